#include <nd/realtime.hpp>

#include <algorithm>
#include <cstring>

#include <nd/autograd.hpp>
#include <nd/workspace_manager.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "nn/graph_program.hpp"
#include "nn/realtime_buffers.hpp"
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
                buffers_.addInput(allInputs[i], runner_.frame()[static_cast<ValueId>(i)],
                                  largest[i]);
            }
        }
        for (std::size_t i = 0; i < allOutputs.size(); ++i) {
            if (std::ranges::count(loops_, i, &Loop::output) == 0) {
                buffers_.addOutput(allOutputs[i], result(i), plan().outputs[i].shape,
                                   plan().outputs[i].dtype);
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
        if (const RunStatus status = buffers_.checkCounts(inputs, outputs);
            status != RunStatus::Ok) {
            return status;
        }
        const bool repeats = buffers_.repeatLastCall(inputs, outputs);
        if (const RunStatus status = repeats ? RunStatus::Ok : bind(inputs);
            status != RunStatus::Ok) {
            return status;
        }
        buffers_.copyIn(inputs);
        RunStatus status = runner_.run() ? RunStatus::Ok : RunStatus::Failed;
        if (status == RunStatus::Ok && !repeats) {
            status = checkResults(outputs);
        }
        if (status == RunStatus::Ok) {
            status = buffers_.checkOverlaps(inputs, outputs);
        }
        if (status == RunStatus::Ok) {
            deliver(outputs, repeats);
        } else {
            copyBytes(stateAt(Current), plan().carriedBytes, stateAt(Next));
        }
        return status;
    }

    const RealtimeBuffers::Output& output(std::size_t i) const {
        if (i >= buffers_.outputs().size()) {
            fail("{}: there are {} outputs, so there is none at {}", op, buffers_.outputs().size(),
                 i);
        }
        return buffers_.outputs()[i];
    }

    void reset() noexcept { startFrom(stateAt(First), false); }

    std::size_t savedBytes() const noexcept { return sizeof(StateHeader) + stateBytes_; }

    RunStatus save(std::span<std::byte> room) noexcept {
        message()[0] = '\0';
        if (room.size() < savedBytes()) {
            return buffers_.refuse(RunStatus::OutputTooSmall,
                                   "the state has {} bytes, but the room has {}", savedBytes(),
                                   room.size());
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
            return buffers_.refuse(WrongArguments, "the state has {} bytes, but the call has {}",
                                   savedBytes(), saved.size());
        }
        StateHeader header;
        std::memcpy(&header, saved.data(), sizeof header);
        if (!header.isOfThisVersion()) {
            return buffers_.refuse(WrongArguments,
                                   "the bytes are no state that this version of nd saves");
        }
        if (header.layout != layout_) {
            return buffers_.refuse(WrongArguments, "the bytes are the state of another graph");
        }
        startFrom(saved.data() + sizeof header, header.hasRun != 0);
        return Ok;
    }

    const RealtimeBuffers& buffers() const noexcept { return buffers_; }
    Message& message() noexcept { return runner_.message(); }
    const MemoryPlan& plan() const noexcept { return runner_.plan(); }
    std::size_t memoryBytes() noexcept { return blockBytes() + runner_.tableBytes(); }

private:
    /// Between runs, the next state equals the current one. A run advances the next, so that one
    /// which fails can go back.
    enum Copy : std::uint8_t { First, Current, Next, Copies };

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
        return plan().bytes + Copies * stateBytes_ + buffers_.bytes();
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

    [[gnu::noinline]] RunStatus bind(std::span<const RealtimeInput> inputs) noexcept {
        runner_.forgetCalls();
        if (const RunStatus status = buffers_.bind(inputs, stateAt(Copies));
            status != RunStatus::Ok) {
            return status;
        }
        Frame& frame = runner_.frame();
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
                return buffers_.refuse(
                    RunStatus::Failed, "the state \"{}\" would change its shape to {}",
                    program_->inputs[loop.input].name, result(loop.output).shape);
            }
        }
        return buffers_.checkResults(outputs);
    }

    /// The current state changes last, since a result may be a view of it.
    void deliver(std::span<const RealtimeOutput> outputs, bool repeats) noexcept {
        for (const Loop& loop : loops_) {
            copyCompactly(result(loop.output), stateAt(Next) + loop.offset);
        }
        buffers_.copyOut(outputs, repeats);
        for (const auto& [slot, dtype] : parts_) {
            zeroSubnormals({stateAt(Next) + slot.offset, dtype}, slot.bytes);
        }
        copyBytes(stateAt(Next), stateBytes_, stateAt(Current));
        if (!hasRun_) {
            setHasRun(true);
        }
    }

    std::shared_ptr<const Program> program_;
    PlannedRunner runner_;
    RealtimeBuffers buffers_{runner_.message()};
    std::vector<Part> parts_;
    std::vector<Loop> loops_;
    std::size_t stateBytes_;
    Ref buffer_;
    std::byte* block_ = nullptr;
    bool hasRun_ = false;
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
    return state().buffers().inputNames();
}

const std::vector<std::string>& RealtimeGraph::outputNames() const {
    return state().buffers().outputNames();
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
