#include "nn/realtime_buffers.hpp"

#include <algorithm>

#include "array/access.hpp"

namespace nd::detail {
namespace {

/// An input of more bytes is read where it is. Its work hides the steps' shape logic.
constexpr std::size_t mostCopiedBytes = 16 << 10;

bool overlap(const void* first, std::size_t firstBytes, const void* second,
             std::size_t secondBytes) noexcept {
    const auto a = reinterpret_cast<std::uintptr_t>(first);
    const auto b = reinterpret_cast<std::uintptr_t>(second);
    return firstBytes > 0 && secondBytes > 0 && a < b + secondBytes && b < a + firstBytes;
}

}  // namespace

void copyCompactly(const Tensor& from, void* to) {
    if (isCompact(from.shape, from.strides)) {
        copyBytes(from.data, from.bytes(), to);
        return;
    }
    const Tensor target = Tensor::compact(to, from.dtype, from.shape);
    cpuBackend.copy(from.shape, from.strided(), target.strided());
}

void RealtimeBuffers::addInput(std::string name, Tensor& tensor, const NDArray& largest) {
    const std::size_t room = std::min(byteCount(largest), mostCopiedBytes);
    inputs_.push_back({&tensor, largest.shape(), bytes_, room});
    inputNames_.push_back(std::move(name));
    bytes_ += roundUp(room, defaultAlignment);
}

void RealtimeBuffers::addOutput(std::string name, const Tensor& tensor, const Shape& largest,
                                DType dtype) {
    outputs_.push_back({&tensor, largest, dtype});
    outputNames_.push_back(std::move(name));
}

RunStatus RealtimeBuffers::refuseCounts(Inputs inputs, Outputs outputs) noexcept {
    return refuse(RunStatus::WrongArguments,
                  "the graph has {} inputs and {} outputs, but the call has {} and {}",
                  inputs_.size(), outputs_.size(), inputs.size(), outputs.size());
}

RunStatus RealtimeBuffers::bind(Inputs inputs, std::byte* copies) noexcept {
    isChecked_ = false;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const auto& [data, dtype, shape] = inputs[i];
        Input& input = inputs_[i];
        const Shape& largest = input.largest;
        const bool hasForm = shape.size() == largest.size() &&
                             std::ranges::all_of(shape, [](std::int64_t n) { return n >= 0; });
        if (!hasForm || !std::ranges::equal(shape, largest, std::less_equal{})) {
            return refuse(hasForm ? RunStatus::InputTooLarge : RunStatus::WrongArguments,
                          "input \"{}\" has the shape {}, but at most {} was prepared",
                          inputNames_[i], shape, largest);
        }
        if (data == nullptr && elementCount(shape) > 0) {
            return refuse(RunStatus::WrongArguments, "input \"{}\" is null", inputNames_[i]);
        }
        *input.tensor = Tensor::compact(data, dtype, shape);
        input.bytes = input.tensor->bytes();
        input.isCopied = input.bytes <= input.room;
        if (input.isCopied) {
            input.tensor->data = copies + input.offset;
        }
    }
    return RunStatus::Ok;
}

RunStatus RealtimeBuffers::checkResults(Outputs outputs) noexcept {
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        Output& output = outputs_[i];
        const Tensor& value = *output.tensor;
        const auto& [data, dtype, capacity] = outputs[i];
        const std::int64_t room = data == nullptr ? 0 : capacity;
        if (dtype != value.dtype || room < value.size()) {
            return refuse(
                dtype != value.dtype ? RunStatus::WrongArguments : RunStatus::OutputTooSmall,
                "output \"{}\" is {} of shape {}, but its buffer has {} of {}", outputNames_[i],
                value.dtype, value.shape, room, dtype);
        }
        output.size = value.size();
        output.bytes = value.bytes();
        output.isCompact = isCompact(value.shape, value.strides);
    }
    for (Input& input : inputs_) {
        input.isViewed = std::ranges::any_of(outputs_, [&](const Output& output) {
            return overlap(output.tensor->data, 1, input.tensor->data, input.bytes);
        });
    }
    isAnyViewed_ = std::ranges::any_of(inputs_, &Input::isViewed);
    return RunStatus::Ok;
}

RunStatus RealtimeBuffers::checkViewedInputs(Inputs inputs, Outputs outputs) noexcept {
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        for (std::size_t k = 0; inputs_[i].isViewed && k < outputs.size(); ++k) {
            if (overlap(outputs[k].data, outputs_[k].bytes, inputs[i].data, inputs_[i].bytes)) {
                return refuse(
                    RunStatus::WrongArguments,
                    "an output is a view of input \"{}\", so none may be written over that",
                    inputNames_[i]);
            }
        }
    }
    return RunStatus::Ok;
}

}  // namespace nd::detail
