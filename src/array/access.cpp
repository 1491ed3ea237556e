#include "array/access.hpp"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "core/dtypes.hpp"
#include "core/fail.hpp"

namespace nd::detail {

ByteRange byteRangeOf(const NDArray& x) {
    const auto item = static_cast<std::int64_t>(itemSize(x.dtype()));
    ByteRange range{byteOffset(x), byteOffset(x) + item};
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        const std::int64_t reach = (x.shape()[axis] - 1) * x.strides()[axis] * item;
        (reach < 0 ? range.low : range.high) += reach;
    }
    return range;
}

namespace {

/// From the first's buffer to the second's, if they can share bytes at all.
std::optional<std::int64_t> distanceOf(const char* op, const NDArray& a, const NDArray& b) {
    checkUsable(op, a);
    checkUsable(op, b);
    const Buffer& first = bufferOf(op, a);
    const Buffer& second = bufferOf(op, b);
    if (&first == &second) {
        return 0;
    }
    if (first.state() != Buffer::State::Foreign && second.state() != Buffer::State::Foreign) {
        return std::nullopt;
    }
    return std::bit_cast<std::int64_t>(second.address()) -
           std::bit_cast<std::int64_t>(first.address());
}

}  // namespace

void ArrayAccess::setApart(NDArray& x) noexcept {
    // Each thread takes its numbers in blocks, so that views need no common counter.
    constexpr std::uint64_t block = 1 << 12;
    static constinit std::atomic<std::uint64_t> blocks{0};
    [[gnu::tls_model("initial-exec")]] static constinit thread_local std::uint64_t next = 0;
    if (next % block == 0) [[unlikely]] {
        next = (blocks.fetch_add(1, std::memory_order_relaxed) + 1) * block;
    }
    x.identity_ = next++ & 0xffff'ffff'ffff;
}

NDArray ArrayAccess::view(Ref buffer, DType dtype, const Layout& layout) noexcept {
    NDArray x;
    x.buffer_ = std::move(buffer);
    x.dtype_ = dtype;
    x.shape_ = layout.shape;
    x.strides_ = layout.strides;
    x.size_ = elementCount(layout.shape);
    x.offset_ = x.size_ == 0 ? 0 : layout.offset;  // an empty view must not point past its buffer
    x.contiguous_ = isCompact(layout.shape, layout.strides);
    setApart(x);
    return x;
}

NDArray ArrayAccess::compact(Ref buffer, DType dtype, const Shape& shape) {
    NDArray x;
    x.buffer_ = std::move(buffer);
    x.dtype_ = dtype;
    x.shape_ = shape;
    setCompactStrides(shape, x.strides_);
    x.size_ = elementCount(shape);
    return x;
}

void throwUndefined(const char* op) {
    fail("{}: the handle refers to no array: it was default-constructed or moved from", op);
}

void throwNoSuchArray(std::size_t index, std::size_t count) {
    fail("the list has {} arrays, so there is none at {}", count, index);
}

void checkNotBroadcast(const char* op, const NDArray& x) {
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        if (x.strides()[axis] == 0 && x.shape()[axis] > 1) {
            fail("{}: cannot write to a broadcast view, whose elements repeat along axis {}", op,
                 axis);
        }
    }
}

void throwMixedDevices(const char* op, Device a, Device b) {
    fail("{}: the arrays must be on one device, but are on {} and {}. Move one with to()", op, a,
         b);
}

std::byte* hostData(const char* op, const NDArray& x, Access access) {
    if (access != Access::Read && !x.isContiguous()) {
        checkNotBroadcast(op, x);
    }
    return bufferOf(op, x).onHost(op, access) + byteOffset(x);
}

void refuseComplex(const char* op, DType dtype) {
    if (isComplex(dtype)) {
        fail("{}: it takes real numbers, but got {}. Call real or abs first", op, dtype);
    }
}

void checkDeviceTakes(const char* op, Device device, DType dtype) {
    if (!isPortable(dtype) && device != Device::cpu()) [[unlikely]] {
        fail("{}: arrays of {} are for the host alone, and cannot be on {}", op, dtype, device);
    }
}

NDArray allocate(const char* op, const Shape& shape, DType dtype, Device device) {
    checkDeviceTakes(op, device, dtype);
    return ArrayAccess::compact(newBuffer(op, checkedByteSize(op, shape, dtype), device), dtype,
                                shape);
}

NDArray allocateOnHeap(const char* op, const Shape& shape, DType dtype, Device device) {
    checkDeviceTakes(op, device, dtype);
    return ArrayAccess::compact(heapBuffer(op, checkedByteSize(op, shape, dtype), device), dtype,
                                shape);
}

std::span<const std::byte> extentOf(const char* op, const NDArray& x) {
    checkUsable(op, x);
    const auto [low, high] = x.size() == 0 ? ByteRange{} : byteRangeOf(x);
    return {bufferOf(op, x).address() + low, static_cast<std::size_t>(high - low)};
}

bool startAlike(const char* op, const NDArray& a, const NDArray& b) {
    const std::optional<std::int64_t> distance = distanceOf(op, a, b);
    return distance && byteOffset(a) == *distance + byteOffset(b);
}

bool mayOverlap(const char* op, const NDArray& a, const NDArray& b) {
    if (a.size() == 0 || b.size() == 0) {
        return false;
    }
    const std::optional<std::int64_t> distance = distanceOf(op, a, b);
    if (!distance) {
        return false;
    }
    const ByteRange first = byteRangeOf(a);
    const ByteRange second = byteRangeOf(b);
    return first.low < *distance + second.high && *distance + second.low < first.high;
}

}  // namespace nd::detail
