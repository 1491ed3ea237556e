#include "program/runners/program_runner.hpp"

namespace nd::detail {

std::byte* ProgramRunner::make(ValueId value, const Tensor& tensor, std::size_t bytes) {
    std::byte* const place = current_->lastingPlace(value, bytes);
    Tensor& kept = (*current_)[value] = tensor;
    return kept.data = place != nullptr ? place : allocate(value, bytes);
}

void ProgramRunner::share(ValueId value, ValueId source, const Tensor& view) {
    alias(value, source);
    current_->setView(value, source, view);
}

void ProgramRunner::runStep(std::size_t number, Frame& frame, Device device) {
    const Step& step = program_.steps[number];
    current_ = &frame;
    setStep(step.origin.op, device);
    beginStep(number);
    if ((step.routine == nullptr && !step.extendsCache) || !runOnArrays(step)) [[likely]] {
        const Context context{step.label, step.inputs, step.outputs, frame.tensors().data(), *this};
        step.primitive.visit([&](const auto& primitive) { primitive.run(context); });
    }
    endStep();
}

void ProgramRunner::runAll() {
    const bool sameShapes = frame_.beginRun();
    std::size_t number = 0;
    for (const Step& step : program_.steps) {
        if (!sameShapes || !frame_.isSettled(step)) {
            runStep(number, frame_, Device::cpu());
            if (hasFailed()) [[unlikely]] {
                return;
            }
        }
        for (const ValueId value : step.lastUses) {
            drop(value);
        }
        ++number;
    }
    frame_.endRun();
}

}  // namespace nd::detail
