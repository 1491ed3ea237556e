#pragma once

#include <nd/autograd.hpp>

#include "primitive/primitives.hpp"

namespace nd::detail {

/// A recurrence with the usual activations, step by step in other ops, for gradients of its
/// gradient. Its inputs are the saved arrays. Returns the elements of the outputs, of the last
/// hidden state and of the last cell, one after another.
NDArray recurrenceFormula(const prim::Recurrence& recurrence, const Backward& backward);

}  // namespace nd::detail
