#include "program/runners/workspace_runner.hpp"

#include <algorithm>

#include "array/access.hpp"
#include "core/fail.hpp"

namespace nd::detail {

WorkspaceRunner::WorkspaceRunner(const Program& program)
    : ProgramRunner(program), buffers_(program.values.size()) {}

void WorkspaceRunner::release() noexcept {
    scratch_.clear();
    std::ranges::fill(buffers_, Ref{});
}

void WorkspaceRunner::hold(ValueId value, const NDArray& array) {
    frame()[value] = Tensor::of(array);
    buffers_[value] = ArrayAccess::buffer(array);
}

void WorkspaceRunner::runSteps(ArrayList inputs) {
    for (ValueId i = 0; i < inputs.size(); ++i) {
        if (inputs[i].device() != Device::cpu()) {
            detail::fail(
                "feedForward: the model was loaded for the host, but input \"{}\" is on {}",
                program().inputs[i].name, inputs[i].device());
        }
        frame()[i] = Tensor::of(inputs[i]);
    }
    detail::checkInputs(program(), frame().tensors(), *this);
    runAll();
}

NDArray WorkspaceRunner::arrayFor(ValueId value) {
    const Tensor& tensor = frame()[value];
    if (const Ref& buffer = buffers_[value]) {
        const std::int64_t offset = (tensor.data - asBuffer(buffer).unreadAddress(op())) /
                                    static_cast<std::int64_t>(itemSize(tensor.dtype));
        return ArrayAccess::view(buffer, tensor.dtype, {tensor.shape, tensor.strides, offset});
    }
    NDArray copy = detail::allocate(op(), tensor.shape, tensor.dtype, program().device);
    backend().copy(tensor.shape, tensor.strided(),
                   {writeData(op(), copy), copy.dtype(), copy.strides().data()});
    return copy;
}

void WorkspaceRunner::beginStep(std::size_t /*number*/) {
    scratch_.clear();
}

std::byte* WorkspaceRunner::take(std::size_t bytes) {
    scratch_.push_back(newBuffer(op(), bytes + defaultAlignment,
                                 program().device));  // a workspace may align to less
    return alignUp(asBuffer(scratch_.back()).read(op()), defaultAlignment);
}

std::byte* WorkspaceRunner::allocate(ValueId value, std::size_t bytes) {
    buffers_[value] = newBuffer(op(), bytes, program().device);
    return asBuffer(buffers_[value]).write(op());
}

void WorkspaceRunner::report(const Message& message) {
    throw Error{message.data()};
}

}  // namespace nd::detail
