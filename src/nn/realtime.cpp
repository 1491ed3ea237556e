#include <nd/realtime.hpp>

#include <algorithm>
#include <cstring>

#include <nd/autograd.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "nn/graph_program.hpp"
#include "nn/state_header.hpp"
#include "primitive/state.hpp"
#include "program/optimize.hpp"
#include "program/runners/planned_runner.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr const char* op = "RealtimeGraph";

NDArray checkedContiguous(const NDArray& array) {
    checkUsable(op, array);
    if (!array.isContiguous()) {
        fail("{}: an array of the shape {} is not contiguous", op, array.shape());
    }
    if (array.device() != Device::cpu()) {
        fail("{}: it runs on the host only, but an array is on {}", op, array.device());
    }
    return array;
}

std::size_t positionOf(const char* what, const std::vector<std::string>& names,
                       const std::string& name) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
        fail("{}: the graph has no {} \"{}\" to feed back", op, what, name);
    }
    return static_cast<std::size_t>(found - names.begin());
}

void copyBytes(const void* from, std::size_t bytes, void* to) noexcept {
    if (bytes == sizeof(float)) {  // one sample, which a call would take longer to copy
        std::memcpy(to, from, sizeof(float));
    } else if (bytes > 0) {
        std::memcpy(to, from, bytes);
    }
}

bool overlap(const void* first, std::size_t firstBytes, const void* second,
             std::size_t secondBytes) noexcept {
    const auto a = reinterpret_cast<std::uintptr_t>(first);
    const auto b = reinterpret_cast<std::uintptr_t>(second);
    return firstBytes > 0 && secondBytes > 0 && a < b + secondBytes && b < a + firstBytes;
}

void copyCompactly(const Tensor& from, void* to) {
    if (isCompact(from.shape, from.strides)) {
        copyBytes(from.data, from.bytes(), to);
        return;
    }
    const Tensor target = Tensor::compact(to, from.dtype, from.shape);
    cpuBackend.copy(from.shape, from.strided(), target.strided());
}

}  // namespace

RealtimeInput::RealtimeInput(const NDArray& array)
    : data(lendElements(op, checkedContiguous(array), Access::Read)),
      dtype(array.dtype()),
      shape(array.shape()) {}

RealtimeOutput::RealtimeOutput(const NDArray& array)
    : data(lendElements(op, checkedContiguous(array), Access::Write)),
      dtype(array.dtype()),
      capacity(array.size()) {}

/// The block holds the activations, three copies of the state, and copies of small inputs. So all
/// that a run reads keeps its address, and the runner can make the last run's kernel calls again.
class [[gnu::visibility("hidden")]] RealtimeGraph::State {
public:
    State(std::shared_ptr<const Program> program, ArrayList largest,
          const std::vector<std::string>& allInputs, const std::vector<std::string>& allOutputs,
          const RealtimeOptions& options)
        : program_(std::move(program)),
          runner_(*program_, planMemory(*program_, largest, options.carryState)),
          stateBytes_(plan().carriedBytes) {
        addCarriedParts();
        for (const auto& [output, input] : options.feedback) {
            addLoop(positionOf("output", allOutputs, output), positionOf("input", allInputs, input),
                    largest);
        }
        for (std::size_t i = 0; i < allInputs.size(); ++i) {
            if (std::ranges::count(loops_, i, &Loop::input) == 0) {
                addInput(i, largest[i]);
                inputNames.push_back(allInputs[i]);
            }
        }
        for (std::size_t i = 0; i < allOutputs.size(); ++i) {
            if (std::ranges::count(loops_, i, &Loop::output) == 0) {
                outputs_.push_back({i, plan().outputs[i].shape, plan().outputs[i].dtype});
                outputNames.push_back(allOutputs[i]);
            }
        }
        layout_ = StateHeader::layoutOf(describeState());
        allocateBlock(options.memoryLimit.value_or(SIZE_MAX));
        for (const Loop& loop : loops_) {
            copyCompactly(Tensor::of(largest[loop.input]), stateAt(First) + loop.offset);
        }
        reset();
    }

    RunStatus run(std::span<const RealtimeInput> inputs,
                  std::span<const RealtimeOutput> outputs) noexcept {
        const SoloKernels solo;
        message()[0] = '\0';
        if (inputs.size() != inputs_.size() || outputs.size() != outputs_.size()) {
            return refuse(RunStatus::WrongArguments,
                          "the graph has {} inputs and {} outputs, but the call has {} and {}",
                          inputs_.size(), outputs_.size(), inputs.size(), outputs.size());
        }
        const bool repeats = repeatsLastCall(inputs, outputs);
        if (const RunStatus status = repeats ? RunStatus::Ok : bind(inputs);
            status != RunStatus::Ok) {
            return status;
        }
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            if (inputs_[i].isCopied) {
                copyBytes(inputs[i].data, inputs_[i].bytes, inputs_[i].tensor->data);
            }
        }
        RunStatus status = runner_.run() ? RunStatus::Ok : RunStatus::Failed;
        if (status == RunStatus::Ok && !repeats) {
            status = checkResults(outputs);
        }
        if (status == RunStatus::Ok) {
            status = checkOverlaps(inputs, outputs);
        }
        if (status == RunStatus::Ok) {
            deliver(outputs, repeats);
        } else {
            copyBytes(stateAt(Current), plan().carriedBytes, stateAt(Next));
        }
        return status;
    }

    struct Output {
        std::size_t number;  ///< among all of the graph's
        Shape shape;         ///< in the last run that succeeded
        DType dtype;

        // Of the last run that was checked.
        const Tensor* tensor = nullptr;
        std::int64_t size = 0;
        std::size_t bytes = 0;
        bool isCompact = false;
    };

    const Output& output(std::size_t i) const {
        if (i >= outputs_.size()) {
            fail("{}: there are {} outputs, so there is none at {}", op, outputs_.size(), i);
        }
        return outputs_[i];
    }

    void reset() noexcept { startFrom(stateAt(First), false); }

    std::size_t savedBytes() const noexcept { return sizeof(StateHeader) + stateBytes_; }

    RunStatus save(std::span<std::byte> room) noexcept {
        message()[0] = '\0';
        if (room.size() < savedBytes()) {
            return refuse(RunStatus::OutputTooSmall, "the state has {} bytes, but the room has {}",
                          savedBytes(), room.size());
        }
        const StateHeader header{.hasRun = hasRun_, .layout = layout_};
        std::memcpy(room.data(), &header, sizeof header);
        std::copy_n(stateAt(Current), stateBytes_, room.data() + sizeof header);
        return RunStatus::Ok;
    }

    RunStatus restore(std::span<const std::byte> saved) noexcept {
        using enum RunStatus;
        message()[0] = '\0';
        if (saved.size() != savedBytes()) {
            return refuse(WrongArguments, "the state has {} bytes, but the call has {}",
                          savedBytes(), saved.size());
        }
        StateHeader header;
        std::memcpy(&header, saved.data(), sizeof header);
        if (!header.isOfThisVersion()) {
            return refuse(WrongArguments, "the bytes are no state that this version of nd saves");
        }
        if (header.layout != layout_) {
            return refuse(WrongArguments, "the bytes are the state of another graph");
        }
        startFrom(saved.data() + sizeof header, header.hasRun != 0);
        return Ok;
    }

    Message& message() noexcept { return runner_.message(); }
    const MemoryPlan& plan() const noexcept { return runner_.plan(); }
    std::size_t memoryBytes() noexcept { return blockBytes() + runner_.tableBytes(); }

    std::vector<std::string> inputNames;
    std::vector<std::string> outputNames;

private:
    /// Between runs, the next state equals the current one. A run advances the next, so that one
    /// which fails can go back.
    enum Copy : std::uint8_t { First, Current, Next, Copies };

    /// An input of more bytes is read where it is. Its work hides the steps' shape logic.
    static constexpr std::size_t mostCopiedBytes = 16 << 10;

    struct Input {
        Tensor* tensor;  ///< in the frame
        Shape largest;
        std::size_t offset;  ///< of the room for its copy, from the first input's
        std::size_t room;

        // Of the last run.
        std::size_t bytes = 0;
        bool isCopied = false;
        bool isViewed = false;  ///< by an output
    };

    /// What is carried for one step, or fed back to one input.
    struct Part {
        MemoryPlan::Slot slot;
        DType dtype;
    };

    struct Loop {
        std::size_t output;
        std::size_t input;
        std::size_t offset;
    };

    std::size_t blockBytes() const noexcept {
        return plan().bytes + Copies * stateBytes_ + inputBytes_;
    }
    std::byte* stateAt(Copy copy) const { return block_ + plan().bytes + copy * stateBytes_; }
    const Tensor& result(std::size_t output) { return runner_.frame()[program_->outputs[output]]; }

    void addCarriedParts() {
        for (std::size_t i = 0; i < program_->steps.size(); ++i) {
            if (plan().carried[i].bytes > 0) {
                const ValueId x = program_->steps[i].inputs[prim::Recurrence::X];
                parts_.push_back({plan().carried[i], computeType(program_->values[x].dtype)});
            }
        }
    }

    void addInput(std::size_t number, const NDArray& largest) {
        const std::size_t room = std::min(Tensor::of(largest).bytes(), mostCopiedBytes);
        inputs_.push_back(
            {&runner_.frame()[static_cast<ValueId>(number)], largest.shape(), inputBytes_, room});
        inputBytes_ += roundUp(room, defaultAlignment);
    }

    void addLoop(std::size_t output, std::size_t input, ArrayList largest) {
        const auto& [shape, dtype] = plan().outputs[output];
        const std::string& name = program_->inputs[input].name;
        if (shape != largest[input].shape() || dtype != largest[input].dtype()) {
            fail("{}: input \"{}\" is {} of shape {}, but would be fed {} of shape {}", op, name,
                 largest[input].dtype(), largest[input].shape(), dtype, shape);
        }
        if (std::ranges::count(loops_, input, &Loop::input) > 0) {
            fail("{}: two outputs are fed back to input \"{}\"", op, name);
        }
        loops_.push_back({output, input, stateBytes_});
        parts_.push_back({{stateBytes_, Tensor::of(largest[input]).bytes()}, dtype});
        stateBytes_ += roundUp(parts_.back().slot.bytes, defaultAlignment);
    }

    std::string describeState() {
        std::string text;
        for (std::size_t i = 0; i < program_->steps.size(); ++i) {
            if (const std::size_t bytes = plan().carried[i].bytes; bytes > 0) {
                const Step& step = program_->steps[i];
                const Tensor& weights = runner_.frame()[step.inputs[prim::Recurrence::R]];
                text += fmt::format("{} {} {} {};", step.origin.name, bytes,
                                    toString(weights.dtype), toString(weights.shape));
            }
        }
        for (const Loop& loop : loops_) {
            const auto& [shape, dtype] = plan().outputs[loop.output];
            text += fmt::format("{} {} {};", program_->inputs[loop.input].name, toString(dtype),
                                toString(shape));
        }
        return text;
    }

    void allocateBlock(std::size_t limit) {
        if (memoryBytes() > limit) {
            fail<WorkspaceFullError>("{}: the graph needs {} bytes, and the limit is {}", op,
                                     memoryBytes(), limit);
        }
        buffer_ = heapBuffer(op, blockBytes());
        block_ = asBuffer(buffer_).write(op);
        std::fill_n(block_, blockBytes(), std::byte{0});  // so that no run waits for a page
    }

    template <class... Args>
    RunStatus refuse(RunStatus status, Format<Args...> format, const Args&... args) noexcept {
        setMessage(message(), "", format, args...);
        return status;
    }

    /// Before the first run, a carried state starts from the model's own.
    void setHasRun(bool hasRun) noexcept {
        hasRun_ = hasRun;
        runner_.useMemory(block_, {stateAt(Next), hasRun});
    }

    void startFrom(const std::byte* state, bool hasRun) noexcept {
        copyBytes(state, stateBytes_, stateAt(Current));
        copyBytes(state, stateBytes_, stateAt(Next));
        if (!hasRun || !hasRun_) {
            setHasRun(hasRun);
        }
    }

    /// Whether the checks of the last run hold for this one, and the frame is ready for it.
    bool repeatsLastCall(std::span<const RealtimeInput> inputs,
                         std::span<const RealtimeOutput> outputs) const noexcept {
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

    [[gnu::noinline]] RunStatus bind(std::span<const RealtimeInput> inputs) noexcept {
        isChecked_ = false;
        runner_.forgetCalls();
        Frame& frame = runner_.frame();
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const auto& [data, dtype, shape] = inputs[i];
            Input& input = inputs_[i];
            const Shape& largest = input.largest;
            const bool hasForm = shape.size() == largest.size() &&
                                 std::ranges::all_of(shape, [](std::int64_t n) { return n >= 0; });
            if (!hasForm || !std::ranges::equal(shape, largest, std::less_equal{})) {
                return refuse(hasForm ? RunStatus::InputTooLarge : RunStatus::WrongArguments,
                              "input \"{}\" has the shape {}, but at most {} was prepared",
                              inputNames[i], shape, largest);
            }
            if (data == nullptr && elementCount(shape) > 0) {
                return refuse(RunStatus::WrongArguments, "input \"{}\" is null", inputNames[i]);
            }
            *input.tensor = Tensor::compact(data, dtype, shape);
            input.bytes = input.tensor->bytes();
            input.isCopied = input.bytes <= input.room;
            if (input.isCopied) {
                input.tensor->data = stateAt(Copies) + input.offset;
            }
        }
        for (const Loop& loop : loops_) {
            const auto& [shape, dtype] = plan().outputs[loop.output];
            frame[static_cast<ValueId>(loop.input)] =
                Tensor::compact(stateAt(Current) + loop.offset, dtype, shape);
        }
        return runner_.checkInputs() ? RunStatus::Ok : RunStatus::WrongArguments;
    }

    [[gnu::noinline]] RunStatus checkResults(std::span<const RealtimeOutput> outputs) noexcept {
        for (const Loop& loop : loops_) {
            if (result(loop.output).shape != plan().outputs[loop.output].shape) {
                return refuse(RunStatus::Failed, "the state \"{}\" would change its shape to {}",
                              program_->inputs[loop.input].name, result(loop.output).shape);
            }
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Tensor& value = result(outputs_[i].number);
            const auto& [data, dtype, capacity] = outputs[i];
            const std::int64_t room = data == nullptr ? 0 : capacity;
            if (dtype != value.dtype || room < value.size()) {
                return refuse(
                    dtype != value.dtype ? RunStatus::WrongArguments : RunStatus::OutputTooSmall,
                    "output \"{}\" is {} of shape {}, but its buffer has {} of {}", outputNames[i],
                    value.dtype, value.shape, room, dtype);
            }
            Output& output = outputs_[i];
            output.tensor = &value;
            output.size = value.size();
            output.bytes = value.bytes();
            output.isCompact = isCompact(value.shape, value.strides);
        }
        for (Input& input : inputs_) {
            input.isViewed = std::ranges::any_of(outputs_, [&](const Output& output) {
                return overlap(output.tensor->data, 1, input.tensor->data, input.bytes);
            });
        }
        return RunStatus::Ok;
    }

    RunStatus checkOverlaps(std::span<const RealtimeInput> inputs,
                            std::span<const RealtimeOutput> outputs) noexcept {
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            for (std::size_t k = 0; inputs_[i].isViewed && k < outputs.size(); ++k) {
                if (overlap(outputs[k].data, outputs_[k].bytes, inputs[i].data, inputs_[i].bytes)) {
                    return refuse(
                        RunStatus::WrongArguments,
                        "an output is a view of input \"{}\", so none may be written over that",
                        inputNames[i]);
                }
            }
        }
        return RunStatus::Ok;
    }

    /// The current state changes last, since a result may be a view of it.
    void deliver(std::span<const RealtimeOutput> outputs, bool repeats) noexcept {
        for (const Loop& loop : loops_) {
            copyCompactly(result(loop.output), stateAt(Next) + loop.offset);
        }
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            Output& output = outputs_[i];
            if (!repeats) {
                output.shape = output.tensor->shape;
            }
            output.isCompact ? copyBytes(output.tensor->data, output.bytes, outputs[i].data)
                             : copyCompactly(*output.tensor, outputs[i].data);
        }
        for (const auto& [slot, dtype] : parts_) {
            zeroSubnormals({stateAt(Next) + slot.offset, dtype}, slot.bytes);
        }
        copyBytes(stateAt(Next), stateBytes_, stateAt(Current));
        if (!hasRun_) {
            setHasRun(true);
        }
        isChecked_ = true;
    }

    std::shared_ptr<const Program> program_;
    PlannedRunner runner_;
    std::vector<Input> inputs_;
    std::vector<Output> outputs_;
    std::vector<Part> parts_;
    std::vector<Loop> loops_;
    std::size_t stateBytes_;
    std::size_t inputBytes_ = 0;
    Ref buffer_;
    std::byte* block_ = nullptr;
    bool hasRun_ = false;
    bool isChecked_ = false;  // whether a run has succeeded with the inputs that are in the frame
    std::uint64_t layout_ = 0;
};

RealtimeGraph::RealtimeGraph(const Graph& graph, ArrayList largest,
                             const RealtimeOptions& options) {
    const Suspension suspended{"it prepares a model"};
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const NoGrad noGrad;
    if (graph.device() != Device::cpu()) {
        fail("{}: it runs on the host only, but the graph is on {}", op, graph.device());
    }
    std::vector<NDArray> examples;
    for (const NDArray& example : largest) {
        examples.push_back(compactAs(op, example, example.dtype()).to(Device::cpu()));
    }
    auto [program, isOptimized, lengths] =
        programOf(op, graph, examples, Reach::Shorter, options.trustLengths);
    if (!isOptimized) {
        program = std::make_shared<const Program>(optimize(Draft{*program}));
    }
    if (!program->unbounded.empty()) {
        fail("{}: the sizes have no bound, since {}", op, program->unbounded);
    }
    state_ = std::make_unique<State>(std::move(program), examples, graph.inputNames(),
                                     graph.outputNames(), options);
}

RealtimeGraph::RealtimeGraph(RealtimeGraph&& other) noexcept = default;
RealtimeGraph& RealtimeGraph::operator=(RealtimeGraph&& other) noexcept = default;
RealtimeGraph::~RealtimeGraph() = default;

RealtimeGraph::State& RealtimeGraph::state() const {
    if (state_ == nullptr) {
        fail("{}: it was moved from", op);
    }
    return *state_;
}

RunStatus RealtimeGraph::run(std::span<const RealtimeInput> inputs,
                             std::span<const RealtimeOutput> outputs) noexcept {
    const Suspension suspended;
    return state_ != nullptr ? state_->run(inputs, outputs) : RunStatus::WrongArguments;
}

const char* RealtimeGraph::message() const noexcept {
    return state_ != nullptr ? state_->message().data() : "it was moved from";
}

void RealtimeGraph::reset() noexcept {
    if (state_ != nullptr) {
        state_->reset();
    }
}

std::size_t RealtimeGraph::stateBytes() const noexcept {
    return state_ != nullptr ? state_->savedBytes() : 0;
}

RunStatus RealtimeGraph::saveState(std::span<std::byte> room) noexcept {
    return state_ != nullptr ? state_->save(room) : RunStatus::WrongArguments;
}

RunStatus RealtimeGraph::restoreState(std::span<const std::byte> saved) noexcept {
    return state_ != nullptr ? state_->restore(saved) : RunStatus::WrongArguments;
}

const std::vector<std::string>& RealtimeGraph::inputNames() const {
    return state().inputNames;
}

const std::vector<std::string>& RealtimeGraph::outputNames() const {
    return state().outputNames;
}

const Shape& RealtimeGraph::outputShape(std::size_t output) const {
    return state().output(output).shape;
}

DType RealtimeGraph::outputDType(std::size_t output) const {
    return state().output(output).dtype;
}

std::size_t RealtimeGraph::memoryBytes() const {
    return state().memoryBytes();
}

std::size_t RealtimeGraph::activationBytes() const {
    return state().plan().bytes;
}

std::size_t RealtimeGraph::peakLiveBytes() const {
    return state().plan().peakLiveBytes;
}

}  // namespace nd
