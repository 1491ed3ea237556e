#include "core/dtypes.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <ostream>

#include "core/fail.hpp"

namespace nd {
namespace {

/// For two dtypes of which one is only for the host.
DType promoteRarely(DType a, DType b) noexcept {
    using detail::kindOf;
    const auto isLess = [](DType x, DType y) {
        return std::pair{kindOf(x), itemSize(x)} < std::pair{kindOf(y), itemSize(y)};
    };
    const auto [low, high] = std::minmax(a, b, isLess);
    if (isComplex(high)) {
        return low == DType::Float64 ? DType::Complex128 : high;
    }
    if (kindOf(low) != kindOf(high) || isUnsigned(low) == isUnsigned(high)) {
        return high;
    }
    const auto [signless, other] = isUnsigned(low) ? std::pair{low, high} : std::pair{high, low};
    if (itemSize(other) > itemSize(signless)) {
        return other;
    }
    return signless == DType::UInt16   ? DType::Int32
           : signless == DType::UInt32 ? DType::Int64
                                       : DType::Float64;
}

}  // namespace

DType promoteTypes(DType a, DType b) noexcept {
    const auto [low, high] = std::minmax(a, b);
    if (!detail::isPortable(high)) [[unlikely]] {
        return promoteRarely(a, b);
    }
    // The others are ordered by kind and then by width. Only two pairs have no larger member.
    if (low == DType::UInt8 && high == DType::Int8) {
        return DType::Int16;
    }
    if (low == DType::Float16 && high == DType::BFloat16) {
        return DType::Float32;
    }
    return high;
}

FloatInfo finfo(DType dtype) {
    switch (realType(dtype)) {
        case DType::Float16:
            return {0x1p-10, 65504, 0x1p-14};
        case DType::BFloat16:
            return {0x1p-7, 0x1.fep127, FLT_MIN};
        case DType::Float32:
            return {FLT_EPSILON, FLT_MAX, FLT_MIN};
        case DType::Float64:
            return {DBL_EPSILON, DBL_MAX, DBL_MIN};
        default:
            detail::fail("finfo: the dtype must be floating or complex, but is {}", dtype);
    }
}

IntegerInfo iinfo(DType dtype) {
    if (!isInteger(dtype)) {
        detail::fail("iinfo: the dtype must be one of integers, but is {}", dtype);
    }
    const std::uint64_t ones = UINT64_MAX >> (64 - 8 * itemSize(dtype));
    return isUnsigned(dtype) ? IntegerInfo{0, ones}
                             : IntegerInfo{-static_cast<std::int64_t>(ones / 2) - 1, ones / 2};
}

const char* detail::nameOf(DType dtype) noexcept {
    static constexpr std::array names{"bool",   "uint8",   "int8",     "int16",     "int32",
                                      "int64",  "float16", "bfloat16", "float32",   "float64",
                                      "uint16", "uint32",  "uint64",   "complex64", "complex128"};
    const auto index = static_cast<std::size_t>(dtype);
    return index < names.size() ? names[index] : "unknown";
}

std::string toString(DType dtype) {
    return detail::nameOf(dtype);
}

std::ostream& operator<<(std::ostream& out, DType dtype) {
    return out << toString(dtype);
}

}  // namespace nd
