#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/matmul/product.hpp"

// Products of bfloat16 whose neighbours along the depth share a word. The first is the lower half.

namespace nd::detail::cpu {

/// The instruction for pairs takes numbers below 2^-126 for zeros, so its operands need not keep
/// them.
enum class Subnormals : std::uint8_t { MayFlush, Keep };

/// Rounds `a`, one of whose strides is 1, and returns its (rows, half the depth) words. The same
/// stride is 1 there, and nothing is padded but an odd depth.
Matrix<std::int32_t> joinPairs(const Matrix<float>& a, std::int64_t rows, std::int64_t depth,
                               std::int32_t* words, Subnormals subnormals = Subnormals::MayFlush);

/// Computes the product from `a` and from panels of words, `panelBytes` apart, in place of its own
/// operands.
void gemmOnPairs(const Product<float>& product, const Matrix<std::int32_t>& a,
                 const std::byte* panels, std::int64_t panelBytes);

}  // namespace nd::detail::cpu
