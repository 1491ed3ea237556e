#pragma once

#include <optional>

#include "program/ir/draft.hpp"

// Between floats and the integer *levels* that stand for them: value = (level - zero) * scale. Each
// way is a few elementwise nodes, which the passes can find again.

namespace nd::detail {

/// Floats or levels, with a scale and a zero that broadcast to them.
struct Quantization {
    Value* x = nullptr;
    Value* scale = nullptr;
    Value* zero = nullptr;
};

/// The nearest levels, in the dtype of the zero. The floats have that of the scale.
ND_API Value* addQuantize(Draft& draft, const Origin& origin, const Quantization& floats);

/// The values, as float32, which the scale is too.
ND_API Value* addDequantize(Draft& draft, const Origin& origin, const Quantization& levels);

/// `level - zero`, in a floating dtype.
ND_API Value* addCentred(Draft& draft, const Origin& origin, Value* levels, Value* zero,
                         DType dtype);

// What these were given for a value, if it is theirs, with levels of 8 bits and a scale of float32.

std::optional<Quantization> asQuantize(const Value* levels);
std::optional<Quantization> asDequantize(const Value* floats);
std::optional<Quantization> asCentred(const Value* floats);  ///< with no scale

/// Whether it is sure to have no axis.
ND_API bool isSingle(const Value* value);

}  // namespace nd::detail
