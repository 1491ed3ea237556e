#pragma once

#include <cstdint>
#include <string_view>

#include <nd/dtype.hpp>

/// Who computes a matrix product. These functions are pure.
namespace nd::detail::cpu {

enum class MatmulRoute : std::uint8_t { Own, OpenBlas, OneDnn };

/// The steps in x86 vector units that matter to a matrix product. Other CPUs count as `Baseline`.
enum class VectorLevel : std::uint8_t { Baseline, Avx2, Avx512 };

/// What OpenBLAS says about itself, and what the CPU can do.
struct BlasFacts {
    bool usesOpenMp = false;
    std::string_view core;  ///< the name of the kernels that it chose
    VectorLevel cpu = VectorLevel::Baseline;
};

/// Why OpenBLAS should not be used, or nothing if it should.
std::string_view objectionToOpenBlas(const BlasFacts& facts);

/// The route for large products of a dtype.
MatmulRoute routeForLarge(DType dtype, const BlasFacts& facts);

/// Whether a product is large enough to repay a library for packing both operands.
constexpr bool isLargeProduct(std::int64_t rows, std::int64_t columns, std::int64_t depth) {
    constexpr std::int64_t shortestSide = 256;
    constexpr std::int64_t fewestTerms = std::int64_t{1} << 29;
    return rows > shortestSide && columns > shortestSide && depth > shortestSide &&
           rows * columns >= fewestTerms / depth;
}

}  // namespace nd::detail::cpu
