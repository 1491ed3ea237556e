#include "infer/device_runner.hpp"

#include <algorithm>

#include "array/copy.hpp"
#include "array/range_check.hpp"
#include "core/fail.hpp"

namespace nd::detail::infer {

DeviceRunner::DeviceRunner(const Program& program)
    : WorkspaceRunner(program),
      hostFrame_(program),
      isKnown_(program.valueCount),
      isThere_(program.valueCount) {
    auto value = static_cast<ValueId>(program.inputs.size());
    for (const NDArray& constant : program.constants) {
        isKnown_[value++] = constant.defined();
    }
}

const Backend& DeviceRunner::backend() const {
    return onHost_ ? cpuBackend : backendFor(program().device);
}

void DeviceRunner::runSteps(ArrayList inputs) {
    std::fill(isThere_.begin(), isThere_.end(), false);
    ValueId next = 0;
    for (const ArrayList arrays : {inputs, ArrayList{program().deviceConstants}}) {
        for (const NDArray& array : arrays) {
            if (array.defined()) {
                frame()[next] = Tensor::of(array);
                isThere_[next] = true;
            }
            ++next;
        }
    }
    frame().checkInputs(*this);
    std::size_t number = 0;
    for (const Step& step : program().steps) {
        beginStep(number++);
        onHost_ = step.followsShapes;
        for (const ValueId input : step.inputs) {
            if (input != absent && !onHost_) {
                bringOver(input);
            } else if (input != absent && !isKnown_[input]) {
                hostFrame_[input] = frame()[input];  // for its shape
            }
        }
        step.kernel({step, onHost_ ? hostFrame_ : frame(), *this});
        for (const ValueId output : step.outputs) {
            if (output != absent) {
                isKnown_[output] = onHost_;
                isThere_[output] = !onHost_;
            }
        }
        std::ranges::for_each(step.lastUses, [&](ValueId value) { drop(value); });
    }
    onHost_ = false;
    std::ranges::for_each(program().outputs, [&](ValueId value) { bringOver(value); });
}

void DeviceRunner::release() noexcept {
    WorkspaceRunner::release();
    hostBytes_.clear();
}

NDArray DeviceRunner::constantOf(const Tensor& tensor) const {
    return constantOn(op(), tensor.shape, tensor.dtype, program().device, [&](std::byte* data) {
        cpuBackend.copy(tensor.shape, tensor.strided(),
                        Tensor::compact(data, tensor.dtype, tensor.shape).strided());
    });
}

void DeviceRunner::bringOver(ValueId value) {
    if (!isThere_[value]) {
        hold(value, constantOf(hostFrame_[value]));
        isThere_[value] = true;
    }
}

std::byte* DeviceRunner::take(std::size_t bytes) {
    return onHost_ ? takeOnHost(bytes) : WorkspaceRunner::take(bytes);
}

std::byte* DeviceRunner::make(ValueId value, std::size_t bytes) {
    return onHost_ ? takeOnHost(bytes) : WorkspaceRunner::make(value, bytes);
}

void DeviceRunner::share(ValueId value, ValueId source) {
    if (!onHost_) {
        WorkspaceRunner::share(value, source);
    }
}

const Tensor* DeviceRunner::knownOnHost(ValueId value) const {
    return isKnown_[value] ? &hostFrame_[value] : nullptr;
}

std::byte* DeviceRunner::takeOnHost(std::size_t bytes) {
    return alignUp(hostBytes_.emplace_back(bytes + defaultAlignment).data(), defaultAlignment);
}

void DeviceRunner::download(const Tensor& from, const Tensor& to) {
    const NDArray copy = allocate(op(), to.shape, to.dtype, program().device);
    backend().copy(to.shape, from.strided(),
                   {writeData(op(), copy), to.dtype, copy.strides().data()});
    std::copy_n(hostData(op(), copy, Access::Read), to.bytes(), to.data);
}

void DeviceRunner::upload(const Tensor& from, const Tensor& to) {
    const NDArray copy = constantOf(from);
    backend().copy(to.shape, Tensor::of(copy).strided(), to.strided());
}

void DeviceRunner::checkIndices(std::string_view label, const Tensor& indices,
                                std::int64_t length) {
    checkRangeOnGpu(op(), program().device, indices.flat(), indices.size(), {-length, length},
                    [step = std::string{label}, length](std::int64_t index) {
                        detail::fail("{}: index {} is out of range for a length of {}", step, index,
                                     length);
                    });
}

}  // namespace nd::detail::infer
