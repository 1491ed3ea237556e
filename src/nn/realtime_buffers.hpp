#pragma once

#include <cstring>
#include <span>
#include <string>
#include <vector>

#include <nd/realtime.hpp>

#include "primitive/runner.hpp"
#include "primitive/tensor.hpp"

namespace nd::detail {

inline void copyBytes(const void* from, std::size_t bytes, void* to) noexcept {
    if (bytes == sizeof(float)) {  // one sample, which a call would take longer to copy
        std::memcpy(to, from, sizeof(float));
    } else if (bytes > 0) {
        std::memcpy(to, from, bytes);
    }
}

void copyCompactly(const Tensor& from, void* to);

/// Checks the buffers that a real-time call passes, and moves elements between those and the
/// program's tensors. Small inputs are copied, so that their tensors keep their addresses. A check
/// that fails writes the message. No call after the last `add` uses the heap.
class RealtimeBuffers {
public:
    using Inputs = std::span<const RealtimeInput>;
    using Outputs = std::span<const RealtimeOutput>;

    struct Output {
        const Tensor* tensor;
        Shape shape;  ///< in the last run that succeeded
        DType dtype;

        // Of the last run that was checked.
        std::int64_t size = 0;
        std::size_t bytes = 0;
        bool isCompact = false;
    };

    explicit RealtimeBuffers(Message& message) noexcept : message_(message) {}

    void addInput(std::string name, Tensor& tensor, const NDArray& largest);
    void addOutput(std::string name, const Tensor& tensor, const Shape& largest, DType dtype);

    /// What the copies of inputs take.
    std::size_t bytes() const noexcept { return bytes_; }

    const std::vector<std::string>& inputNames() const noexcept { return inputNames_; }
    const std::vector<std::string>& outputNames() const noexcept { return outputNames_; }
    std::span<const Output> outputs() const noexcept { return outputs_; }

    RunStatus checkCounts(Inputs inputs, Outputs outputs) noexcept {
        return inputs.size() == inputs_.size() && outputs.size() == outputs_.size()
                   ? RunStatus::Ok
                   : refuseCounts(inputs, outputs);
    }

    /// Whether the checks of the last run hold for this one, and the tensors are ready for it.
    bool repeatLastCall(Inputs inputs, Outputs outputs) const noexcept {
        if (!isChecked_) {
            return false;
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const auto& [data, dtype, shape] = inputs[i];
            const Tensor& last = *inputs_[i].tensor;
            if (dtype != last.dtype || shape != last.shape ||
                (inputs_[i].isCopied ? data == nullptr : data != last.data)) {
                return false;
            }
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const auto& [data, dtype, capacity] = outputs[i];
            if (dtype != outputs_[i].dtype || data == nullptr || capacity < outputs_[i].size) {
                return false;
            }
        }
        return true;
    }

    /// Checks the inputs, and sets their tensors. `copies` has room for `bytes()`.
    RunStatus bind(Inputs inputs, std::byte* copies) noexcept;

    void copyIn(Inputs inputs) const noexcept {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (inputs_[i].isCopied) {
                copyBytes(inputs[i].data, inputs_[i].bytes, inputs_[i].tensor->data);
            }
        }
    }

    /// After the first run that follows a `bind`.
    RunStatus checkResults(Outputs outputs) noexcept;

    RunStatus checkOverlaps(Inputs inputs, Outputs outputs) noexcept {
        return isAnyViewed_ ? checkViewedInputs(inputs, outputs) : RunStatus::Ok;
    }

    void copyOut(Outputs outputs, bool repeats) noexcept {
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            Output& output = outputs_[i];
            if (!repeats) {
                output.shape = output.tensor->shape;
            }
            output.isCompact ? copyBytes(output.tensor->data, output.bytes, outputs[i].data)
                             : copyCompactly(*output.tensor, outputs[i].data);
        }
        isChecked_ = true;
    }

    template <class... Args>
    RunStatus refuse(RunStatus status, Format<Args...> format, const Args&... args) noexcept {
        setMessage(message_, "", format, args...);
        return status;
    }

private:
    struct Input {
        Tensor* tensor;
        Shape largest;
        std::size_t offset;  ///< of the room for its copy
        std::size_t room;

        // Of the last run.
        std::size_t bytes = 0;
        bool isCopied = false;
        bool isViewed = false;  ///< by an output
    };

    RunStatus refuseCounts(Inputs inputs, Outputs outputs) noexcept;
    RunStatus checkViewedInputs(Inputs inputs, Outputs outputs) noexcept;

    Message& message_;
    std::vector<Input> inputs_;
    std::vector<Output> outputs_;
    std::vector<std::string> inputNames_;
    std::vector<std::string> outputNames_;
    std::size_t bytes_ = 0;
    bool isAnyViewed_ = false;
    bool isChecked_ = false;  // whether a run has succeeded since the last `bind`
};

}  // namespace nd::detail
