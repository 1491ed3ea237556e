#include "core/dtypes.hpp"

#include <algorithm>
#include <array>
#include <ostream>

namespace nd {

DType promoteTypes(DType a, DType b) noexcept {
    // The enum is ordered by kind and then by width. Only two pairs have no larger member.
    const auto [low, high] = std::minmax(a, b);
    if (low == DType::UInt8 && high == DType::Int8) {
        return DType::Int16;
    }
    if (low == DType::Float16 && high == DType::BFloat16) {
        return DType::Float32;
    }
    return high;
}

const char* detail::nameOf(DType dtype) noexcept {
    static constexpr std::array names{"bool",  "uint8",   "int8",     "int16",   "int32",
                                      "int64", "float16", "bfloat16", "float32", "float64"};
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
