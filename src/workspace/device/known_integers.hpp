#pragma once

#include <cstdint>

#include <nd/dtype.hpp>

namespace nd::detail {

/// Offsets in a buffer.
struct ByteRange {
    std::int64_t low = 0;
    std::int64_t high = 0;
};

/// Bounds of some integers, which none of them need reach.
struct Extremes {
    std::int64_t least = 0;
    std::int64_t greatest = 0;
};

/// What holds for a part of a buffer while that has this version.
struct KnownIntegers {
    std::uint64_t version = 0;
    DType dtype = DType::Int64;
    ByteRange bytes;
    Extremes extremes;
};

}  // namespace nd::detail
