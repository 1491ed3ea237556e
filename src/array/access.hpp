#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include <nd/ndarray.hpp>
#include <nd/operand.hpp>

#include "backend/backend.hpp"
#include "core/shapes.hpp"
#include "workspace/buffers/buffer.hpp"

// What the layers from here down do with an array. None of it records a gradient. `op` names the
// user's call, for errors and for the memory report.

namespace nd::detail {

/// Where a view's elements lie in its buffer, counted in elements.
struct Layout {
    Shape shape;
    Strides strides;
    std::int64_t offset = 0;

    static Layout compact(const Shape& shape) { return {shape, compactStrides(shape), 0}; }

    void append(std::int64_t length, std::int64_t stride) {
        shape.append(length);
        strides.append(stride);
    }
};

/// The one door to the private parts of the public array types.
struct ArrayAccess {
    static const Ref& buffer(const NDArray& x) noexcept { return x.buffer_; }
    static const Ref& node(const NDArray& x) noexcept { return x.node_; }
    static Ref& node(NDArray& x) noexcept { return x.node_; }
    static std::int64_t offset(const NDArray& x) noexcept { return x.offset_; }

    /// Handles to one array have the same buffer and the same identity.
    static std::uint64_t identity(const NDArray& x) noexcept { return x.identity_; }

    /// Makes the handle that of another array, on the same elements.
    static void setApart(NDArray& x) noexcept;

    static NDArray view(Ref buffer, DType dtype, const Layout& layout) noexcept;
    static NDArray compact(Ref buffer, DType dtype, const Shape& shape);

    /// An array on `buffer` with the dtype and layout of `model`, which is contiguous.
    static NDArray like(Ref buffer, const NDArray& model) noexcept {
        return {std::move(buffer), model};
    }

    static const NDArray* array(const Operand& operand) noexcept { return operand.array_; }
    static NDArray* expiring(const Operand& operand) noexcept { return operand.expiring_; }
    static const Scalar& value(const Operand& operand) noexcept { return operand.value_; }
    static const NDArray* array(const Out& out) noexcept { return out.array_; }
    static SubscriptKind kind(const Subscript& subscript) noexcept { return subscript.kind_; }
    static const Slice& range(const Subscript& subscript) noexcept { return subscript.range_; }

    template <class ReduceAxes>
    static const std::optional<Axes>& axes(const ReduceAxes& given) noexcept {
        return given.axes_;
    }
};

[[noreturn]] void throwUndefined(const char* op);

/// Throws for a handle to nothing.
inline Buffer& bufferOf(const char* op, const NDArray& x) {
    if (!x.defined()) [[unlikely]] {
        throwUndefined(op);
    }
    return asBuffer(ArrayAccess::buffer(x));
}

inline std::int64_t byteOffset(const NDArray& x) noexcept {
    return ArrayAccess::offset(x) * static_cast<std::int64_t>(itemSize(x.dtype()));
}

/// The address of the first element, for a kernel of its device. Throws if the array is undefined
/// or stale.
inline std::byte* readData(const char* op, const NDArray& x) {
    return bufferOf(op, x).read(op) + byteOffset(x);
}

/// Throws if the array repeats elements.
void checkNotBroadcast(const char* op, const NDArray& x);

/// As `readData`, and counts as a write. Throws if the array is read-only or repeats elements.
inline std::byte* writeData(const char* op, const NDArray& x) {
    if (!x.isContiguous()) {
        checkNotBroadcast(op, x);
    }
    return bufferOf(op, x).write(op) + byteOffset(x);
}

/// The address of the first element for the host's own code, on whichever device the array is.
std::byte* hostData(const char* op, const NDArray& x, Access access);

/// As `hostData`, for a pointer that the user may keep.
inline std::byte* lendElements(const char* op, const NDArray& x, Access access) {
    bufferOf(op, x).expose(access != Access::Read);
    return hostData(op, x, access);
}

/// Throws if the array is undefined or stale.
inline void checkUsable(const char* op, const NDArray& x) {
    bufferOf(op, x).check(op);
}

[[noreturn]] void throwMixedDevices(const char* op, Device a, Device b);

/// Throws unless each of the others is undefined, or on the device of `x`.
template <class... Arrays>
void checkSameDevice(const char* op, const NDArray& x, const Arrays&... others) {
    const Device device = bufferOf(op, x).device();
    for (const NDArray* const other : {&others...}) {
        if (other->defined() && bufferOf(op, *other).device() != device) [[unlikely]] {
            throwMixedDevices(op, device, bufferOf(op, *other).device());
        }
    }
}

inline Layout layoutOf(const NDArray& x) {
    return {x.shape(), x.strides(), ArrayAccess::offset(x)};
}

/// Another view on the buffer of `x`.
inline NDArray viewOf(const NDArray& x, const Layout& layout) noexcept {
    return ArrayAccess::view(ArrayAccess::buffer(x), x.dtype(), layout);
}

inline const Backend& backendOf(const NDArray& x) {
    return backendFor(bufferOf("device", x).device());
}

/// The size of its elements together.
inline std::size_t byteCount(const NDArray& x) noexcept {
    return static_cast<std::size_t>(x.size()) * itemSize(x.dtype());
}

/// Throws if the dtype is complex.
void refuseComplex(const char* op, DType dtype);

/// Throws unless the device has kernels for the dtype.
void checkDeviceTakes(const char* op, Device device, DType dtype);

/// An uninitialised compact array in the current workspace.
NDArray allocate(const char* op, const Shape& shape, DType dtype, Device device);

/// The same with the dtype, shape and device of a contiguous array, whose size needs no check.
inline NDArray allocateLike(const char* op, const NDArray& model) {
    return ArrayAccess::like(newBuffer(op, byteCount(model), bufferOf(op, model).device()), model);
}

/// As `allocate`, but on the heap, for what lasts.
NDArray allocateOnHeap(const char* op, const Shape& shape, DType dtype, Device device);

/// From its lowest byte to past its highest, for an array that is not empty.
ByteRange byteRangeOf(const NDArray& x);

/// The bytes from the lowest address of its elements to the highest, for an array that has them.
std::span<const std::byte> extentOf(const char* op, const NDArray& x);

/// Whether their first elements have one address.
bool startAlike(const char* op, const NDArray& a, const NDArray& b);

/// Whether the two may share a byte. It compares address ranges, so it can err toward true.
bool mayOverlap(const char* op, const NDArray& a, const NDArray& b);

/// Scratch for one kernel call, from the current workspace.
class OpScratch final : public Scratch {
public:
    OpScratch(const char* op, Device device) noexcept : op_(op), device_(device) {}
    OpScratch(const char* op, const NDArray& beside)
        : OpScratch(op, bufferOf(op, beside).device()) {}

    std::byte* take(std::size_t bytes) override {
        Ref& buffer = buffers_.at(count_++);
        buffer =
            newBuffer(op_, bytes + defaultAlignment, device_);  // a workspace may align to less
        return alignUp(asBuffer(buffer).read(op_), defaultAlignment);
    }

private:
    const char* op_;
    Device device_;
    std::size_t count_ = 0;
    std::array<Ref, mostTakes> buffers_;
};

}  // namespace nd::detail
