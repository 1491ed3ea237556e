#include "backend/pinned_pool.hpp"

#include <algorithm>
#include <bit>

#include <nd/error.hpp>

namespace nd::detail {
namespace {

/// Pinned pages cannot be swapped, so the pool gives back what is idle beyond this.
constexpr std::size_t mostIdleBytes = std::size_t{1} << 30;

/// With this many of one size still in the device's use, the host is far enough ahead, and waits.
constexpr std::size_t mostInFlight = 4;

/// Four sizes to a doubling, which wastes a fifth at most.
std::size_t sizeClassOf(std::size_t bytes) noexcept {
    const std::size_t step = std::max(std::bit_floor(bytes) / 4, deviceAlignment);
    return (std::max<std::size_t>(bytes, 1) + step - 1) / step * step;
}

}  // namespace

PinnedPool::Loan PinnedPool::takeIdle(std::size_t bytes) {
    Loan loan;
    const std::scoped_lock lock{mutex_};
    Loan& idle = idle_[bytes];
    if (!idle.empty() && (idle.size() >= mostInFlight || idle.front().lastUse->isReached())) {
        loan.splice(loan.end(), idle, idle.begin());
        idleBytes_ -= bytes;
    }
    return loan;
}

PinnedPool::Loan PinnedPool::take(std::size_t bytes) {
    bytes = sizeClassOf(bytes);
    Loan loan = takeIdle(bytes);
    if (!loan.empty()) {
        loan.front().lastUse->synchronize();
        return loan;
    }
    loan.push_back({nullptr, bytes, accelerator_.newEvent()});
    loan.front().data = accelerator_.allocatePinned(bytes);
    if (loan.front().data == nullptr) {
        trim();
        loan.front().data = accelerator_.allocatePinned(bytes);
    }
    return loan.front().data != nullptr ? std::move(loan) : Loan{};
}

void PinnedPool::giveBack(Loan loan) noexcept {
    if (const std::scoped_lock lock{mutex_}; !loan.empty() && idleBytes_ < mostIdleBytes) {
        Loan& idle = idle_.find(loan.front().bytes)->second;
        idleBytes_ += loan.front().bytes;
        idle.splice(idle.end(), loan);
    }
    release(loan);
}

void PinnedPool::trim() noexcept {
    Loan all;
    {
        const std::scoped_lock lock{mutex_};
        for (auto& [bytes, idle] : idle_) {
            all.splice(all.end(), idle);
        }
        idleBytes_ = 0;
    }
    release(all);
}

void PinnedPool::release(const Loan& chunks) noexcept {
    for (const Chunk& chunk : chunks) {
        try {
            chunk.lastUse->synchronize();
        } catch (const Error&) {
            continue;  // the device has failed, and its next use says so
        }
        accelerator_.releasePinned(chunk.data);
    }
}

}  // namespace nd::detail
