#include <nd/ndarray.hpp>

#include "array/copy.hpp"
#include "array/element_range.hpp"
#include "array/grad_mode.hpp"
#include "array/tracer.hpp"
#include "core/fail.hpp"

namespace nd {

using namespace detail;

Device NDArray::device() const {
    return bufferOf("device", *this).device();
}

void* NDArray::rawData(DType expected, bool forWriting) const {
    checkUsable("data", *this);
    if (expected != dtype_) {
        fail("data: the array holds {}, not {}. To convert it, call astype", dtype_, expected);
    }
    if (!contiguous_) {
        fail(
            "data: the array is not contiguous: its shape is {} and its strides are {}. Call "
            "asContiguous first",
            shape_, strides_);
    }
    void* const data = lendElements("data", *this, forWriting ? Access::Write : Access::Read);
    if (activeTracer != nullptr) [[unlikely]] {
        activeTracer->noteLent(*this);
    }
    return data;
}

void NDArray::copyOut(const char* op, void* out, std::int64_t count, DType dtype) const {
    checkUsable(op, *this);
    if (count != size_) {
        fail("{}: the array must have one element, but its shape is {}", op, shape_);
    }
    const NDArray from = forHost(op, *this);
    checkElementsFit(op, from, dtype);
    cpuBackend.copy(shape_, {hostData(op, from, Access::Read), dtype_, from.strides_.data()},
                    {out, dtype, compactStrides(shape_).data()});
}

void NDArray::assign(const NDArray& values) const {
    checkUntracked("assign", values);
    copyInto("assign", values, *this);
}

void NDArray::assign(Scalar value) const {
    fill("assign", *this, value);
}

NDArray NDArray::dup() const {
    return withHistoryOf(*this, compactCopy("dup", *this, dtype_));
}

NDArray NDArray::to(Device device) const {
    checkUsable("to", *this);
    if (device == this->device()) {
        return *this;
    }
    NDArray copy = allocate("to", shape_, dtype_, device);
    copyInto("to", *this, copy);
    return withHistoryOf(*this, std::move(copy));
}

bool NDArray::requiresGrad() const noexcept {
    return collects(nodeOf(*this));
}

bool NDArray::isAttached() const noexcept {
    return defined() && asBuffer(buffer_).workspace() != nullptr;
}

bool NDArray::isInScope() const noexcept {
    return defined() && asBuffer(buffer_).state() != Buffer::State::Stale;
}

void assertValidArray(const NDArray& array, std::string_view message) {
    if (!array.isInScope()) {
        checkUsable(std::string{message}.c_str(), array);
    }
}

}  // namespace nd
