#include "program/runners/workspace_runner.hpp"

#include <algorithm>
#include <bit>

#include "array/access.hpp"
#include "core/fail.hpp"
#include "program/runners/cache_growth.hpp"
#include "program/runners/device_runner.hpp"
#include "program/runners/routines.hpp"

namespace nd::detail {

WorkspaceRunner::WorkspaceRunner(const Program& program)
    : ProgramRunner(program), buffers_(program.values.size()) {}

std::unique_ptr<WorkspaceRunner> WorkspaceRunner::of(const Program& program) {
    if (program.device != Device::cpu()) {
        return std::make_unique<DeviceRunner>(program);
    }
    return std::make_unique<WorkspaceRunner>(program);
}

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
    growth_ = program().hasCaches ? CacheGrowth::of(program()) : nullptr;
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

const NDArray* WorkspaceRunner::constantFor(ValueId value) const {
    const Program& own = program();
    const auto& constants = own.device == Device::cpu() ? own.constants : own.deviceConstants;
    return value >= inputs_.size() && value - inputs_.size() < constants.size()
               ? &constants[value - inputs_.size()]
               : nullptr;
}

bool WorkspaceRunner::runOnArrays(const Step& step) {
    if (step.routine == nullptr) {
        return growth_ != nullptr && extendCache(step);
    }
    callRoutine(step);
    return true;
}

void WorkspaceRunner::callRoutine(const Step& step) {
    ValueTable inputs{0};
    for (const ValueId id : step.inputs) {
        inputs.values().push_back(id == absent                 ? NDArray{}
                                  : id < inputs_.size()        ? inputs_[id]
                                  : constantFor(id) != nullptr ? *constantFor(id)
                                                               : arrayFor(id));
    }
    const auto runBody = [&](std::size_t number, ArrayList given, std::span<NDArray> outputs) {
        const Program& body = *step.routine->bodies[number];
        std::unique_ptr<WorkspaceRunner>& runner = bodies_[&body];
        runner = runner != nullptr ? std::move(runner) : of(body);
        runner->run(given, [&](std::size_t i, NDArray result) { outputs[i] = std::move(result); });
    };
    ValueTable results{step.outputs.size()};
    runRoutine(step, program().device, inputs.values(), results.values(), std::cref(runBody));
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
        const NDArray& result = results.values()[i];
        const auto isItsConstant = [&](ValueId id) {
            return constantFor(id) != nullptr &&
                   &bufferOf(op(), *constantFor(id)) == &bufferOf(op(), result);
        };
        if (step.outputs[i] != absent) {
            hold(step.outputs[i],
                 std::ranges::any_of(step.inputs, isItsConstant) ? result.dup() : result);
        }
    }
}

// The primitive is left to report shapes that do not go together.
bool WorkspaceRunner::extendCache(const Step& step) {
    const Tensor& past = frame()[step.inputs[0]];
    const Tensor& added = frame()[step.inputs[1]];
    const std::int64_t given = step.primitive.as<prim::Concat>()->axis;
    const auto axis = static_cast<std::size_t>(given < 0 ? given + std::ssize(past.shape) : given);
    if (axis >= past.rank() || added.rank() != past.rank() || added.size() == 0 ||
        withLength(added.shape, axis, past.shape[axis]) != past.shape) {
        return false;
    }
    const NDArray present = growth_->extend(
        step.inputs[0], withLength(past.shape, axis, past.shape[axis] + added.shape[axis]), axis);
    writeData(op(), present);
    hold(step.outputs[0], present);
    backend().copy(
        added.shape, added.strided(),
        frame()[step.outputs[0]].sliced(axis, past.shape[axis], added.shape[axis]).strided());
    return true;
}

void WorkspaceRunner::beginStep(std::size_t number) {
    step_ = number;
    scratch_.clear();
}

void WorkspaceRunner::endStep() {
    if (afterStep) [[unlikely]] {
        afterStep(step_);
    }
}

// While caches grow, so do masks and scores. A plan then holds until their lengths have doubled.
std::size_t WorkspaceRunner::withRoom(std::size_t bytes) const {
    constexpr std::size_t least = 4096;
    return growth_ != nullptr && growth_->isUnderWay() ? std::bit_ceil(std::max(bytes, least))
                                                       : bytes;
}

std::byte* WorkspaceRunner::take(std::size_t bytes) {
    scratch_.push_back(newBuffer(op(), withRoom(bytes) + defaultAlignment,
                                 program().device));  // a workspace may align to less
    return alignUp(asBuffer(scratch_.back()).read(op()), defaultAlignment);
}

std::byte* WorkspaceRunner::allocate(ValueId value, std::size_t bytes) {
    buffers_[value] = newBuffer(op(), withRoom(bytes), program().device);
    return asBuffer(buffers_[value]).write(op());
}

void WorkspaceRunner::report(const Message& message) {
    throw Error{message.data()};
}

}  // namespace nd::detail
