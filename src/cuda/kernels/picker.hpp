#pragma once

#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {

/// The indexed side of a gather or scatter. Their walks have the indexed array, the indices, and
/// the other array.
struct Picker {
    explicit Picker(const Indexed& indexed)
        : array{indexed.array.data, indexed.array.dtype},
          indices(indexed.index.data),
          length(indexed.axisLength),
          stride(indexed.axisStride) {}

    /// It lies in [0, length).
    ND_DEVICE std::int64_t indexAt(std::int64_t offset) const {
        auto index = load<std::int64_t>(indices, offset);
        index += index < 0 ? length : 0;
        return index >= 0 && index < length ? index : 0;
    }

    Compact array;
    const void* indices;
    std::int64_t length;
    std::int64_t stride;
};

}  // namespace nd::detail::cuda
