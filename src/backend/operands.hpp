#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <nd/dtype.hpp>
#include <nd/shape.hpp>

namespace nd::detail {

/// The lengths of up to `maxRank` dimensions.
using Extents = std::span<const std::int64_t>;

/// An operand with one stride for each extent of the call. Strides count elements, and may be
/// negative or, for an input, zero. Data is aligned to its element type only.
struct Strided {
    void* data = nullptr;
    DType dtype = DType::Float32;
    const std::int64_t* strides = nullptr;

    /// For an input of `copy` or `map`: one element in the host's memory, read during the call.
    bool isNumber = false;
};

/// An operand that is compact and row-major.
struct Compact {
    void* data = nullptr;
    DType dtype = DType::Float32;
};

/// A compact array seen as (outer, length, inner), for work along the middle dimension.
struct Lanes {
    std::int64_t outer = 1;
    std::int64_t length = 1;
    std::int64_t inner = 1;
};

/// A compact array of this shape, as lanes along one axis.
inline Lanes lanesAlong(const Shape& shape, std::size_t axis) {
    Lanes lanes{.length = shape[axis]};
    for (std::size_t other = 0; other < shape.size(); ++other) {
        if (other != axis) {
            (other < axis ? lanes.outer : lanes.inner) *= shape[other];
        }
    }
    return lanes;
}

/// Lends a kernel its working memory, from the caller's workspace.
class Scratch {
public:
    /// How often a kernel of any other device may call `take`.
    static constexpr std::size_t mostTakes = 8;

    /// Returns bytes that are aligned to 64 and valid until the kernel returns, or does not return.
    /// A kernel of the host calls this at most once, on the calling thread, before it writes any
    /// output, and while it owns nothing that a `SoloKernels` caller would have to release.
    virtual std::byte* take(std::size_t bytes) = 0;

protected:
    ~Scratch() = default;
};

template <class T>
T* takeElements(Scratch& scratch, std::int64_t count) {
    return reinterpret_cast<T*>(scratch.take(static_cast<std::size_t>(count) * sizeof(T)));
}

/// While one lives, the host's kernels stay on the calling thread and use nd's own code alone, so
/// they make no heap call, take no lock and make no system call. They also treat subnormal numbers
/// as zero, since those can take a hundred times as long. src/cpu defines it.
class SoloKernels {
public:
    SoloKernels() noexcept;
    ~SoloKernels();
    SoloKernels(const SoloKernels&) = delete;
    SoloKernels& operator=(const SoloKernels&) = delete;

private:
    bool wasSolo_;
    std::uint64_t floatMode_;
};

}  // namespace nd::detail
