#pragma once

// Functions that operators of several families have in them.

#include "onnx/import/expression.hpp"

namespace nd::detail {

// These two take no 16-bit floats.
Expression geluOf(const Expression& x, bool isApproximate);
Expression swishOf(const Expression& x, float slope);

/// Over all axes from this one on. The result has the dtype of the scale.
Expression rmsNormOf(const Expression& x, std::int64_t axis, float epsilon,
                     const Expression& scale);

}  // namespace nd::detail
