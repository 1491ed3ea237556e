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

/// The elements of an array of any strides, numbered in row-major order.
struct Sequence {
    Sequence(void* elements, DType type) noexcept : data(elements), dtype(type) {}
    Sequence(Compact array) noexcept : Sequence(array.data, array.dtype) {}
    Sequence(Extents lengths, const Strided& array) noexcept
        : data(array.data), dtype(array.dtype), shape(lengths), strides(array.strides) {}

    bool isAdjacent() const noexcept { return shape.empty(); }

    /// Where the element with this number lies.
    std::int64_t offsetOf(std::int64_t number) const noexcept {
        std::int64_t offset = isAdjacent() ? number : 0;
        for (std::size_t axis = shape.size(); axis-- > 0; number /= shape[axis]) {
            offset += number % shape[axis] * strides[axis];
        }
        return offset;
    }

    void* data;
    DType dtype;
    Extents shape;  ///< empty if each element follows the last
    const std::int64_t* strides = nullptr;
};

/// A compact array or a sequence seen as (outer, length, inner), for work along the middle
/// dimension.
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

    /// Returns bytes that are aligned to 64 and valid until the kernel returns. A kernel of the
    /// host calls this at most once, on the calling thread, before it writes any output.
    ///
    /// If there are none, it throws. Where that could call the heap, under `SoloKernels`, it
    /// returns null instead, and the kernel then returns at once.
    virtual std::byte* take(std::size_t bytes) = 0;

protected:
    ~Scratch() = default;
};

/// For a kernel that asks for none.
class NoScratch final : public Scratch {
public:
    std::byte* take(std::size_t /*bytes*/) override { return nullptr; }
};
inline constinit NoScratch noScratch;

template <class T>
T* takeElements(Scratch& scratch, std::int64_t count) {
    return reinterpret_cast<T*>(scratch.take(static_cast<std::size_t>(count) * sizeof(T)));
}

/// While one lives, the host's kernels stay on the calling thread and use nd's own code alone, so
/// they make no heap call, take no lock and make no system call. src/cpu defines it.
class SoloKernels {
public:
    SoloKernels() noexcept;
    ~SoloKernels();
    SoloKernels(const SoloKernels&) = delete;
    SoloKernels& operator=(const SoloKernels&) = delete;

private:
    bool wasSolo_;
};

}  // namespace nd::detail
