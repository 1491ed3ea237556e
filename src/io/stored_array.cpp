#include "io/stored_array.hpp"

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

/// Fills the compact array `target` in the order of the file.
void readElements(const char* op, ByteSource& source, const StoredArray& stored,
                  const NDArray& target) {
    const std::span<std::byte> bytes{hostData(op, target, Access::Overwrite), byteCount(target)};
    source.read("the data", bytes);
    if (stored.byteOrder != std::endian::native) {
        swapByteOrder(bytes, itemSize(realType(stored.type)));
    }
    if (stored.type == DType::Bool) {
        for (std::byte& value : bytes) {  // kernels count on a bool being 0 or 1
            value = static_cast<std::byte>(value != std::byte{0});
        }
    }
}

}  // namespace

std::uint64_t StoredArray::bytes() const {
    return checkedByteSize("in the header", shape, type);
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
    NDArray result = allocate(op, stored.shape, stored.type, Device::cpu());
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
