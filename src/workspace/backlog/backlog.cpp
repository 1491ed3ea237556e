#include "workspace/backlog/backlog.hpp"

#include <pthread.h>

#include <algorithm>
#include <mutex>
#include <ranges>
#include <thread>

#include "core/fail.hpp"
#include "workspace/buffers/buffer.hpp"

namespace nd::detail {
namespace {

/// Between calls, a table of stand-ins that has grown past this size is given up.
constexpr std::size_t mostStandInsKept = 1 << 17;

constexpr const char* hostReads = "the host reads an array";
constexpr const char* hostWrites = "the host writes to an array";

[[gnu::tls_model("initial-exec")]] constinit thread_local Backlog* threadsBacklog = nullptr;

/// All backlogs of the process. A thread that locks this has no backlog locked.
struct Backlogs {
    std::mutex mutex;
    std::vector<Backlog*> all;

    static Backlogs& get() {
        static auto& one = *new Backlogs;  // threads may outlast the statics
        return one;
    }
};

/// Whether holds of this weight must go before such an access.
bool standsInTheWay(std::uint64_t holds, Access access) noexcept {
    return holds >= (access == Access::Read ? Record::writerWeight : Record::holdWeight);
}

/// The buffer's holds, less those that `known` has taken in the current round.
std::uint64_t holdsBeside(const Buffer& buffer, const StandIns::Known* known,
                          const std::atomic<std::uint64_t>& round) noexcept {
    // A flush starts a new round before it lets go, so this order never counts a hold too many.
    const std::uint64_t holds = buffer.holds();
    const bool isOurs = known != nullptr && known->round == round.load(std::memory_order_relaxed);
    return holds - (isOurs ? known->weight : 0);
}

/// Why a kernel on this buffer cannot wait, or null. No use through a pointer is ever seen.
const char* urgencyOf(const Buffer& buffer, bool writes) noexcept {
    if (buffer.state() == Buffer::State::Foreign || buffer.isPinned()) {
        return "an op uses memory that is wrapped or lent";
    }
    const bool isReached = writes ? buffer.isExposed() : buffer.isExposedToWrites();
    return isReached && buffer.device() == Device::cpu()
               ? "an op uses an array to which data() has given a pointer"
               : nullptr;
}

void noteFailureIn(const Backlog::Slot& slot) noexcept {
    if (slot.buffer == nullptr || slot.isGone) {
        return;
    }
    if (slot.isLazy && (slot.isWritten || slot.buffer->address() == nullptr)) {
        slot.buffer->lose();
    } else if (slot.isWritten) {
        slot.buffer->noteMissedWrite();
    }
}

}  // namespace

Backlog::Scope::Scope(Backlog& backlog, Device device) noexcept {
    backlog.device = backlog.otherDevice = device;
    activeStandIn = threadsBacklog = &backlog;
}

Backlog::Scope::~Scope() {
    activeStandIn = threadsBacklog = nullptr;
}

Backlog::Backlog() = default;
Backlog::~Backlog() = default;

// A child of fork would wait for ever for a flush that was under way.
void Backlog::prepareForFork() {
    const auto lockAll = [] {
        Backlogs::get().mutex.lock();
        std::ranges::for_each(Backlogs::get().all, [](Backlog* one) { one->lock_.lock(); });
    };
    const auto unlockAll = [] {
        std::ranges::for_each(Backlogs::get().all, [](Backlog* one) { one->lock_.unlock(); });
        Backlogs::get().mutex.unlock();
    };
    [[maybe_unused]] static const int registered = pthread_atfork(lockAll, unlockAll, unlockAll);
}

void Backlog::enlist() {
    prepareForFork();
    const std::scoped_lock lock{Backlogs::get().mutex};
    Backlogs::get().all.push_back(this);
}

void Backlog::delist() noexcept {
    const std::scoped_lock lock{Backlogs::get().mutex};
    std::erase(Backlogs::get().all, this);
}

Backlog* Backlog::ofThisThread() noexcept {
    return threadsBacklog;
}

Backlog::Slot* Backlog::slotOf(const Buffer& buffer) noexcept {
    const StandIns::Known* const known = standIns_.find(buffer);
    return known != nullptr && known->round == round_.load(std::memory_order_relaxed)
               ? &slots_[known->slot]
               : nullptr;
}

Backlog::Slot& Backlog::addSlot(StandIns::Known& known, std::int64_t base) noexcept {
    known.round = round_.load(std::memory_order_relaxed);
    known.slot = static_cast<std::uint32_t>(slots_.size());
    known.weight = 0;
    return slots_.emplace_back(Slot{.buffer = known.buffer, .op = op_, .base = base});
}

void Backlog::adopt(const char* op, Buffer& buffer, std::size_t bytes) {
    op_ = op;
    StandIns::Known& known = standIns_.of(buffer);
    Entry entry{*this};
    entry.makeRoom(1);
    if (slots_.size() >= 2 * mostWaiting) [[unlikely]] {
        flushLocked("it is very long", true);
    }
    Slot& slot = addSlot(known, 0);
    slot.bytes = bytes;
    slot.capacity = buffer.lazyCapacity();
    slot.isLazy = true;
    slot.weight = known.weight = Record::holdWeight + Record::writerWeight;
    buffer.holdNew(slot.weight);
}

std::byte* Backlog::standInFor(const char* op, Buffer& buffer, Access access) {
    op_ = op;
    const StandIns::Known& known = standIns_.of(buffer);
    if (standsInTheWay(holdsBeside(buffer, &known, round_), access)) [[unlikely]] {
        flushOthers(buffer, access, this);
        buffer.check(op);
    }
    return StandIns::addressOf(known);
}

Backlog::Reference Backlog::Entry::referToOlder(const void* address, bool writes) noexcept {
    std::vector<Slot>& slots = backlog_.slots_;
    if (!StandIns::isOne(address)) [[unlikely]] {
        urgency_ = "an op works on the host's own numbers";
        slots.push_back({.address = static_cast<std::byte*>(const_cast<void*>(address)),
                         .op = op(),
                         .isUsed = true,
                         .isWritten = writes});
        return {static_cast<std::uint32_t>(slots.size() - 1), 0};
    }
    StandIns::Known& known = backlog_.standIns_.at(address);
    const std::int64_t offset = StandIns::offsetOf(address);
    Slot& slot = known.round == backlog_.round_.load(std::memory_order_relaxed)
                     ? slots[known.slot]
                     : backlog_.addSlot(known, offset);
    slot.isUsed = true;
    slot.isWritten |= writes;
    const std::uint64_t weight = Record::holdWeight + (slot.isWritten ? Record::writerWeight : 0);
    if (weight != slot.weight) {
        if (slot.weight == 0 && backlog_.keepsTooMuchAlive(*slot.buffer)) [[unlikely]] {
            urgency_ = "it has dropped many arrays that waiting ops need";
        }
        slot.buffer->hold(weight - slot.weight, slot.weight == 0);
        slot.weight = known.weight = weight;
    }
    if (const char* const reason = urgencyOf(*slot.buffer, writes)) [[unlikely]] {
        urgency_ = reason;
    }
    return {known.slot, offset - slot.base};
}

/// As arrays that the host fills in a loop would be. It counts them only now and then.
bool Backlog::keepsTooMuchAlive(const Buffer& added) noexcept {
    bytesSinceCount_ += added.size();
    if (bytesSinceCount_ < std::max(limits_.bytesKeptAlive, sizeof(Slot) * slots_.size())) {
        return false;
    }
    bytesSinceCount_ = 0;
    std::size_t bytes = 0;
    for (const Slot& slot : slots_) {
        if (!slot.isLazy && slot.buffer != nullptr && slot.buffer->owners() == 0) {
            bytes += slot.buffer->size();
        }
    }
    return bytes > limits_.bytesKeptAlive;
}

void Backlog::Entry::flush() {
    backlog_.flushLocked(urgency_ != nullptr ? urgency_ : "it is very long", true);
}

void Backlog::noteAdvance(std::weak_ptr<const void> owner, std::uint64_t& count,
                          std::uint64_t before) {
    const std::scoped_lock lock{lock_};
    if (kernels_ > 0) {
        advances_.push_back({std::move(owner), &count, before, count, kernels_ - 1});
    }
}

void Backlog::clearWayTo(Buffer& buffer, Access access) {
    if (threadsBacklog != nullptr) {
        threadsBacklog->clearOwnWayTo(buffer, access);
    }
    if (standsInTheWay(buffer.holds(), access)) {
        flushOthers(buffer, access, threadsBacklog);
    }
}

void Backlog::clearOwnWayTo(Buffer& buffer, Access access) {
    const std::scoped_lock lock{lock_};
    Slot* const slot = slotOf(buffer);
    if (slot == nullptr) {
        return;
    }
    if (slot->isLazy && !slot->isUsed) {
        // As for an array that the host fills: it gets its bytes, and counts as never seen.
        const Suspension suspended;
        buffer.place(slot->op, true);
        standIns_.find(buffer)->round = 0;
        slot->isLazy = false;
        release(*slot);
    } else if (standsInTheWay(slot->weight, access)) {
        flushLocked(access == Access::Read ? hostReads : hostWrites, true);
    }
}

std::uint64_t Backlog::holdsOfOthers(const Buffer& buffer) noexcept {
    return holdsBeside(buffer, standIns_.find(buffer), round_);
}

void Backlog::flushFor(const Buffer& buffer, Access access) noexcept {
    const auto found = std::ranges::find(slots_, &buffer, &Slot::buffer);
    if (found != slots_.end() && standsInTheWay(found->weight, access)) {
        try {
            flushLocked("another thread uses one of its arrays", false);
        } catch (...) {
            failure_ = std::current_exception();
        }
    }
}

// It asks each once, and those that are busy last, since they may have nothing to do with it.
void Backlog::flushOthers(const Buffer& buffer, Access access, Backlog* own) {
    const std::scoped_lock listLock{Backlogs::get().mutex};
    const std::vector<Backlog*>& all = Backlogs::get().all;
    std::ranges::for_each(all, [own](Backlog* one) { one->isAsked_ = one == own; });
    while (standsInTheWay(own != nullptr ? own->holdsOfOthers(buffer) : buffer.holds(), access) &&
           !std::ranges::all_of(all, &Backlog::isAsked_)) {
        for (Backlog* const other : all) {
            if (!other->isAsked_ && other->lock_.tryLock()) {
                other->isAsked_ = true;
                other->flushFor(buffer, access);
                other->lock_.unlock();
            }
        }
        std::this_thread::yield();
    }
}

void Backlog::prepareExpiry(Buffer& buffer, bool survives) noexcept {
    const std::scoped_lock lock{lock_};
    Slot* const slot = slotOf(buffer);
    if (slot == nullptr) {
        return;
    }
    if (slot->isLazy && (!survives || buffer.owners() <= 1)) {  // the cycle's end is one owner
        slot->isGone = true;
        return;
    }
    try {
        flushLocked("a scope closes whose arrays have their elements", true);
    } catch (...) {
        failure_ = std::current_exception();
    }
}

void Backlog::flush(const char* cause) {
    const std::scoped_lock lock{lock_};
    flushLocked(cause, true);
    if (cause == nullptr && standIns_.size() > mostStandInsKept) {
        standIns_.clear();
    }
}

void Backlog::flushLocked(const char* cause, bool isOwnThread) {
    std::exception_ptr failure = isOwnThread ? std::exchange(failure_, nullptr) : nullptr;
    const Suspension suspended;
    round_.fetch_add(1, std::memory_order_relaxed);
    Flush flush{cause, isOwnThread};
    try {
        if (kernels_ > 0 || !slots_.empty()) {
            run(slots_, flush);
        }
    } catch (...) {
        failure = failure ? failure : std::current_exception();
        std::ranges::for_each(slots_, noteFailureIn);
        if (isOwnThread) {
            rewind(flush.firstUndone);
        }
    }
    std::ranges::for_each(slots_, release);
    slots_.clear();
    advances_.clear();
    kernels_ = 0;
    bytesSinceCount_ = 0;
    if (failure) {
        std::rethrow_exception(failure);
    }
}

void Backlog::rewind(std::size_t firstUndone) noexcept {
    for (const Advance& advance : std::views::reverse(advances_)) {
        if (advance.kernel >= firstUndone && !advance.owner.expired() &&
            *advance.count == advance.after) {
            *advance.count = advance.before;
        }
    }
}

void Backlog::release(Slot& slot) noexcept {
    if (Buffer* const buffer = std::exchange(slot.buffer, nullptr)) {
        buffer->releaseHold(slot.weight);
    }
}

std::byte* resolveStandIn(const char* op, const void* standIn, Access access) {
    const Suspension suspended;
    return threadsBacklog->bufferAt(standIn).addressFor(op, access) + StandIns::offsetOf(standIn);
}

}  // namespace nd::detail
