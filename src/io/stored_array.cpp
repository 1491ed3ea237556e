#include "io/stored_array.hpp"

#include <cstring>

#include "array/copy.hpp"
#include "io/error_context.hpp"

namespace nd::detail {
namespace {

template <std::size_t Size>
void reverseEach(std::span<std::byte> bytes) noexcept {
    for (std::size_t at = 0; at < bytes.size(); at += Size) {
        std::ranges::reverse(bytes.subspan(at).first<Size>());
    }
}

void swapByteOrder(std::span<std::byte> bytes, std::size_t size) noexcept {
    if (size == 2) {
        reverseEach<2>(bytes);
    } else if (size == 4) {
        reverseEach<4>(bytes);
    } else if (size == 8) {
        reverseEach<8>(bytes);
    }
}

/// In place: going from the last element to the first overwrites only what has been read.
template <class Narrow, class Wide>
void widen(std::byte* data, std::size_t count) noexcept {
    for (std::size_t i = count; i-- > 0;) {
        Narrow narrow = 0;
        std::memcpy(&narrow, data + i * sizeof(Narrow), sizeof(Narrow));
        const Wide wide = narrow;
        std::memcpy(data + i * sizeof(Wide), &wide, sizeof(Wide));
    }
}

void checkFitInt64(const std::byte* data, std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
        std::uint64_t value = 0;
        std::memcpy(&value, data + i * sizeof value, sizeof value);
        if (value > INT64_MAX) {
            fail("uint64 loads as int64, which cannot hold the value {}", value);
        }
    }
}

/// Fills the compact array `target` in the order of the file.
void readElements(const char* op, ByteSource& source, const StoredArray& stored,
                  const NDArray& target) {
    const auto count = static_cast<std::size_t>(target.size());
    const std::span<std::byte> bytes{hostData(op, target, Access::Overwrite),
                                     count * stored.type.size};
    source.read("the data", bytes);
    if (stored.byteOrder != std::endian::native) {
        swapByteOrder(bytes, stored.type.size);
    }
    if (stored.type == storedUInt16) {
        widen<std::uint16_t, std::int32_t>(bytes.data(), count);
    } else if (stored.type == storedUInt32) {
        widen<std::uint32_t, std::int64_t>(bytes.data(), count);
    } else if (stored.type == storedUInt64) {
        checkFitInt64(bytes.data(), count);
    } else if (stored.type.dtype == DType::Bool) {
        for (std::byte& value : bytes) {  // kernels count on a bool being 0 or 1
            value = static_cast<std::byte>(value != std::byte{0});
        }
    }
}

}  // namespace

std::uint64_t StoredArray::bytes() const {
    return checkedByteSize("in the header", shape, type.dtype) / itemSize(type.dtype) * type.size;
}

void checkAllFound(const Names& names, const NamedArrays& found) {
    for (const std::string& name : names) {
        if (!found.contains(name)) {
            fail("it has no {}", arrayContext(name));
        }
    }
}

NDArray readArray(const char* op, ByteSource& source, const StoredArray& stored) {
    source.require("the data", stored.bytes());
    NDArray result = allocate(op, stored.shape, stored.type.dtype, Device::cpu());
    if (!stored.columnMajor || result.ndim() < 2 || result.size() == 0) {
        readElements(op, source, stored, result);
        return result;
    }
    const NDArray asStored = allocate(op, {result.size()}, result.dtype(), Device::cpu());
    readElements(op, source, stored, asStored);
    Layout columns;
    std::int64_t stride = 1;
    for (const std::int64_t length : stored.shape) {
        columns.append(length, stride);
        stride *= length;
    }
    copyInto(op, viewOf(asStored, columns), result);
    return result;
}

}  // namespace nd::detail
