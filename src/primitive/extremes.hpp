#pragma once

#include "primitive/primitives.hpp"

// The primitives that know bounds for a result of integers on a GPU, and note them.

namespace nd::detail {

void noteExtremesOf(const prim::Cast& cast, Application& applied);
void noteExtremesOf(const prim::Reshape& reshape, Application& applied);
void noteExtremesOf(const prim::Concat& concat, Application& applied);
void noteExtremesOf(const prim::Take& take, Application& applied);
void noteExtremesOf(const prim::Gather& gather, Application& applied);
void noteExtremesOf(const prim::Reduce& reduce, Application& applied);
void noteExtremesOf(const prim::Sort& sort, Application& applied);

}  // namespace nd::detail
