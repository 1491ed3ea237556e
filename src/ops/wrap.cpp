#include <nd/creation.hpp>

#include "array/access.hpp"
#include "core/fail.hpp"

namespace nd {

using namespace detail;

NDArray wrap(ForeignMemory memory) {
    auto& [data, dtype, shape, strides, isWritable, owner] = memory;
    constexpr const char* op = "wrap";
    const bool isEmpty = checkedByteSize(op, shape, dtype) == 0;
    if (data == nullptr && !isEmpty) {
        fail("{}: the pointer is null, but the shape is {}", op, shape);
    }
    if (reinterpret_cast<std::uintptr_t>(data) % itemSize(dtype) != 0) {
        fail("{}: the address {} is not aligned for {}", op, data, dtype);
    }
    Layout layout = Layout::compact(shape);
    if (strides && strides->size() != shape.size()) {
        fail("{}: the shape {} and the strides {} differ in length", op, shape, *strides);
    }
    // A stride matters only along a length above 1, and must keep every address in range.
    for (std::size_t axis = 0; strides && !isEmpty && axis < shape.size(); ++axis) {
        if (shape[axis] > 1) {
            const auto most = static_cast<std::int64_t>(largestRequest) / shape[axis];
            if ((*strides)[axis] > most || (*strides)[axis] < -most) {
                fail("{}: the strides {} are too large for the shape {}", op, *strides, shape);
            }
            layout.strides[axis] = (*strides)[axis];
        }
    }
    return ArrayAccess::view(foreignBuffer(const_cast<void*>(data), isWritable, std::move(owner)),
                             dtype, layout);
}

}  // namespace nd
