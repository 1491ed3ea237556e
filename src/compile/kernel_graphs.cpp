// How a `KernelRunner` makes one CUDA graph of a program.

#include <algorithm>
#include <bit>

#include "compile/kernel_runner.hpp"
#include "core/assigned.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {
namespace {

/// For each program. Arguments may take turns among a few addresses, as a prefetcher's do.
constexpr std::size_t mostGraphs = 8;

/// After each refusal twice as many runs pass before the next try, up to 2 to this power.
constexpr int mostRefusals = 12;

}  // namespace

/// Does all but the launches, for as long as bytes that it has dropped stay where they are. Returns
/// the number of actions.
std::size_t KernelRunner::placeAhead() {
    const KernelProgram& program = job_->program;
    conditions_.assign({std::bit_cast<Word>(backend_)});
    for (const std::size_t index : program.tunables) {
        conditions_.push_back(job_->numbers[index]);
    }
    for (const std::byte* const address : addresses_) {
        conditions_.push_back(std::bit_cast<Word>(address));
    }
    firstPlaced_ = conditions_.size();
    for (std::size_t i = 0; i < undone_.size(); ++i) {
        const Timetable::Action& action = undone_[i];
        if (action.runs()) {
            if (!takeScratchAhead(program.steps[action.number])) {
                return i;
            }
        } else if (action.kind == Timetable::Action::Kind::Drop) {
            dropSlot(action.number, true);
        } else {
            placeSlot(action.number);
            conditions_.push_back(std::bit_cast<Word>(addresses_[action.number]));
            if (const Ref& made = temporaries_[action.number];
                made && !asBuffer(made).isInDeviceBlock()) {
                return i + 1;
            }
        }
    }
    return undone_.size();
}

bool KernelRunner::takeScratchAhead(const KernelProgram::Step& step) {
    bool isInBlock = true;
    for (const std::size_t bytes : step.scratch) {
        const Buffer& buffer = asBuffer(
            scratch_.emplace_back(newTemporary(step.ops.front(), bytes + defaultAlignment)));
        conditions_.push_back(std::bit_cast<Word>(alignUp(buffer.address(), defaultAlignment)));
        isInBlock = isInBlock && buffer.isInDeviceBlock();
    }
    scratch_.clear();
    return isInBlock;
}

void KernelRunner::launchPlaced(std::size_t count) {
    const Assigned placed{nextPlaced_, conditions_.data() + firstPlaced_};
    for (const Timetable::Action& action : undone_.first(count)) {
        if (action.runs()) {
            launch(action);
            nextPlaced_ += step_->scratch.size() - scratchTaken_;
        } else if (action.kind == Timetable::Action::Kind::Place) {
            addresses_[action.number] = std::bit_cast<std::byte*>(*nextPlaced_++);
        }
    }
}

// Addresses that are new each time would make each run pay for a graph.
KernelProgram::Graph& KernelRunner::graphForThisRun() {
    std::vector<KernelProgram::Graph>& graphs = job_->program.graphs;
    auto found = std::ranges::find(graphs, conditions_, &KernelProgram::Graph::conditions);
    if (found == graphs.end()) {
        const bool isFirst = graphs.empty();
        graphs.resize(std::min(graphs.size() + 1, mostGraphs));
        found = graphs.end() - 1;
        *found = {.conditions = conditions_, .runsToWait = isFirst ? 0U : 1U};
    }
    std::rotate(graphs.begin(), found, found + 1);
    return graphs.front();
}

void KernelRunner::uploadNumbers() {
    KernelProgram& program = job_->program;
    const std::span bytes = std::as_bytes(job_->numbers);
    if (!program.numbersOnDevice) {
        program.numbersOnDevice = heapBuffer("compile", bytes.size(), job_->device);
    }
    std::byte* const there = asBuffer(program.numbersOnDevice).addressForRun(Access::Write);
    const std::span known = std::as_bytes(std::span{program.uploaded});
    for (std::size_t done = 0; done < bytes.size(); done += Stream::mostUploaded) {
        const std::span part =
            bytes.subspan(done, std::min(bytes.size() - done, Stream::mostUploaded));
        if (known.empty() || !std::ranges::equal(part, known.subspan(done, part.size()))) {
            Gpu::of(job_->device).queue().stream.upload(there + done, part.data(), part.size());
        }
    }
    program.uploaded.assign(job_->numbers.begin(), job_->numbers.end());
}

KernelRunner::Outcome KernelRunner::launchAsGraph() {
    KernelProgram::Graph& graph = graphForThisRun();
    if (graph.runsToWait > 0) {
        --graph.runsToWait;
        launchPlaced(undone_.size());
        return Outcome::Launched;
    }
    uploadNumbers();
    Stream& stream = Gpu::of(job_->device).queue().stream;
    if (graph.recording != nullptr) {
        stream.launch(*graph.recording);
        return Outcome::Replayed;
    }
    const Assigned onDevice{deviceNumbers_, reinterpret_cast<const Word*>(
                                                asBuffer(job_->program.numbersOnDevice).address())};
    stream.beginCapture();
    try {
        launchPlaced(undone_.size());
    } catch (...) {
        stream.endCapture();
        throw;
    }
    std::unique_ptr<Recording> recording = stream.endCapture();
    stream.launch(*recording);
    if (refusal_ = recording->refusal(); refusal_ != nullptr) {
        graph.runsToWait = (std::uint64_t{1} << graph.refusals) - 1;
        graph.refusals = std::min(graph.refusals + 1, mostRefusals);
        return Outcome::Refused;
    }
    graph.recording = std::move(recording);
    return Outcome::Captured;
}

}  // namespace nd::detail
