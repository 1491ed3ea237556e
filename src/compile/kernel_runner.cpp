#include "compile/kernel_runner.hpp"

#include <bit>
#include <chrono>

#include "core/fail.hpp"
#include "workspace/workspace_core.hpp"

namespace nd::detail {

KernelRunner::Outcome KernelRunner::run(const Job& job) try {
    job_ = &job;
    undone_ = job.program.timetable.actions;
    backend_ = &directBackendFor(job.device);
    bindOlderSlots();
    if (job.program.knowsScratch && job.workspace != nullptr &&
        job.workspace->tracer() == nullptr && !job.program.steps.empty()) {
        const std::size_t placed = placeAhead();
        if (placed == undone_.size()) {
            return launchAsGraph();
        }
        launchPlaced(placed);
        undone_ = undone_.subspan(placed);
    }
    job.program.knowsScratch = false;
    runStraight();
    job.program.knowsScratch = job.device != Device::cpu();
    return Outcome::Launched;
} catch (...) {
    temporaries_.clear();
    scratch_.clear();
    throw;
}

void KernelRunner::bindOlderSlots() {
    addresses_.resize(job_->slots.size());
    temporaries_.resize(job_->slots.size());
    for (std::size_t i = 0; i < job_->slots.size(); ++i) {
        Backlog::Slot& slot = job_->slots[i];
        addresses_[i] = slot.address;
        if (job_->program.slots[i].isTemporary()) {
            Backlog::release(slot);
        } else if (!slot.isLazy && slot.buffer != nullptr) {
            const Access access = slot.isWritten ? Access::Write : Access::Read;
            addresses_[i] = slot.buffer->addressForRun(access) + slot.base;
        }
    }
}

Ref KernelRunner::newTemporary(const char* op, std::size_t bytes) const {
    WorkspaceCore* const workspace = job_->workspace;
    if (workspace == nullptr) {
        return heapBuffer(op, bytes, job_->device);
    }
    return job_->device == Device::cpu() ? workspace->allocate(op, bytes)
                                         : workspace->allocateOn(op, bytes, Gpu::of(job_->device));
}

void KernelRunner::placeSlot(SlotId number) {
    Backlog::Slot& slot = job_->slots[number];
    if (job_->program.slots[number].isKept) {
        slot.buffer->place(slot.op, job_->isOwnThread);
        addresses_[number] = slot.buffer->addressForRun(Access::Write);
    } else {
        temporaries_[number] = newTemporary(slot.op, job_->program.slots[number].capacity);
        addresses_[number] = asBuffer(temporaries_[number]).address();
    }
}

// An array with an owner stays held, so that no other thread gets ahead of kernels that are held
// back. Nor may bytes go back to the system, or to another thread's workspace, before those.
void KernelRunner::dropSlot(SlotId number, bool isHoldingBack) noexcept {
    Backlog::Slot& slot = job_->slots[number];
    if (slot.isLazy) {
        temporaries_[number] = {};
    } else if (slot.buffer != nullptr && slot.buffer->owners() == 0 &&
               (!isHoldingBack ||
                (slot.buffer->isInDeviceBlock() && slot.buffer->workspace() == job_->workspace))) {
        Backlog::release(slot);
    }
}

void KernelRunner::launch(const Timetable::Action& action) {
    step_ = &job_->program.steps[action.number];
    scratchTaken_ = 0;
    CommandReader{*this, room_}.with(
        &job_->program.words[step_->start],
        [this](const auto& command) { command.launch(*backend_, *this); });
    scratch_.clear();
}

std::byte* KernelRunner::take(std::size_t bytes) {
    std::vector<std::size_t>& known = step_->scratch;
    if (nextPlaced_ != nullptr) {
        if (scratchTaken_ == known.size() || known[scratchTaken_] < bytes) {
            job_->program.knowsScratch = false;
            fail("{}: a kernel asks for more scratch than in its last run", step_->ops.front());
        }
        ++scratchTaken_;
        return std::bit_cast<std::byte*>(*nextPlaced_++);
    }
    mostScratch_ = std::max(mostScratch_, bytes + defaultAlignment);
    if (job_->device != Device::cpu()) {
        known.push_back(bytes);
    }
    // A workspace may align to less.
    scratch_.push_back(newTemporary(step_->ops.front(), bytes + defaultAlignment));
    return alignUp(asBuffer(scratch_.back()).address(), defaultAlignment);
}

void KernelRunner::runStraight() {
    const bool isTimed = job_->workspace != nullptr && job_->workspace->tracer() != nullptr;
    for (; !undone_.empty(); undone_ = undone_.subspan(1)) {
        const Timetable::Action& action = undone_.front();
        if (action.runs()) {
            job_->program.steps[action.number].scratch.clear();
            isTimed ? runTimed(action) : launch(action);
        } else if (action.kind == Timetable::Action::Kind::Place) {
            placeSlot(action.number);
        } else {
            dropSlot(action.number, false);
        }
    }
}

void KernelRunner::runTimed(const Timetable::Action& action) {
    synchronize(job_->device);
    const auto start = std::chrono::steady_clock::now();
    launch(action);
    synchronize(job_->device);
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    job_->workspace->tracer()->noteStep(step_->ops, time.count(),
                                        action.kind == Timetable::Action::Kind::Repeat);
}

}  // namespace nd::detail
