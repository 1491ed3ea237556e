#include <nd/train/prefetcher.hpp>

#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>

#include <nd/threads.hpp>
#include <nd/workspace_manager.hpp>

#include "backend/stand_in_backend.hpp"
#include "core/fail.hpp"
#include "core/fixed_threads.hpp"

namespace nd::train {

using namespace detail;

/// Batch i, counted from the first, is the work of worker i % workers, and waits in slot
/// i % slots. So each slot has one writer, and the order needs no sorting.
class [[gnu::visibility("hidden")]] Prefetcher::State {
public:
    State(Fill fill, const PrefetcherOptions& options)
        : fill_(std::move(fill)),
          options_(options),
          count_(options.end.value_or(INT64_MAX) - options.first),
          slots_(static_cast<std::size_t>(options.workers) *
                 static_cast<std::size_t>(options.depth)),
          group_(options.workers),
          emptied_(static_cast<std::size_t>(options.workers)) {
        try {
            for (int worker = 0; worker < options.workers; ++worker) {
                threads_.emplace_back([this, worker] { work(worker); });
            }
        } catch (const std::exception& error) {
            stop();
            fail("Prefetcher: cannot start {} threads: {}", options.workers, error.what());
        }
    }

    ~State() { stop(); }
    State(const State&) = delete;
    State& operator=(const State&) = delete;

    bool next(Batch& batch) {
        batch.clear();
        std::unique_lock lock{mutex_};
        if (taken_ >= count_) {
            return false;
        }
        Slot& slot = slotOf(taken_);
        filled_.wait(lock, [&] { return slot.ready; });
        if (slot.error) {
            std::rethrow_exception(slot.error);
        }
        batch.swap(slot.batch);
        slot.ready = false;
        std::condition_variable& writer =
            emptied_[static_cast<std::size_t>(taken_++ % options_.workers)];
        lock.unlock();
        writer.notify_one();
        return true;
    }

private:
    struct Slot {
        Batch batch;
        std::exception_ptr error;
        bool ready = false;
    };

    Slot& slotOf(std::int64_t i) { return slots_[static_cast<std::size_t>(i) % slots_.size()]; }

    void stop() noexcept {
        {
            const std::scoped_lock lock{mutex_};
            stopping_ = true;
        }
        for (std::condition_variable& each : emptied_) {
            each.notify_one();
        }
        for (std::thread& thread : threads_) {
            thread.join();
        }
    }

    void fillInRing(std::int64_t number, Batch& batch, std::vector<Workspace*>& rings) const {
        // There is room for those that wait, the one being made, and the one being used.
        const WorkspaceConfiguration ring{.overallocationLimit = options_.depth + 1.0,
                                          .policySpill = SpillPolicy::Reallocate,
                                          .policyReset = ResetPolicy::EndOfBufferReached};
        rings.resize(options_.devices.size());
        const std::size_t turn = static_cast<std::size_t>(number) % rings.size();
        if (rings[turn] == nullptr) {
            rings[turn] =
                &getWorkspaceManager().createNewWorkspace(ring, {}, options_.devices[turn]);
        }
        const WorkspaceScope scope = rings[turn]->notifyScopeEntered();
        fill_(number, options_.devices[turn], batch);
    }

    // The rings end with the thread.
    void work(int worker) {
        const FixedThreads alone{1};
        std::vector<Workspace*> rings;
        for (std::int64_t i = worker; i < count_; i += options_.workers) {
            std::unique_lock lock{mutex_};
            emptied_[static_cast<std::size_t>(worker)].wait(
                lock, [&] { return stopping_ || i - taken_ < std::ssize(slots_); });
            if (stopping_) {
                return;
            }
            lock.unlock();
            Slot& slot = slotOf(i);
            try {
                fillInRing(options_.first + i, slot.batch, rings);
            } catch (...) {
                slot.error = std::current_exception();
            }
            const bool failed = slot.error != nullptr;
            lock.lock();
            slot.ready = true;
            lock.unlock();
            filled_.notify_all();
            if (failed) {
                return;
            }
        }
    }

    Fill fill_;
    PrefetcherOptions options_;
    std::int64_t count_;
    std::vector<Slot> slots_;
    WorkerGroup group_;
    std::mutex mutex_;
    std::condition_variable filled_;
    std::vector<std::condition_variable> emptied_;  // for each worker
    std::int64_t taken_ = 0;
    bool stopping_ = false;
    std::vector<std::thread> threads_;
};

Prefetcher::Prefetcher(Fill fill, const PrefetcherOptions& options) {
    checkedThreads("Prefetcher: workers", options.workers);
    checkedThreads("Prefetcher: depth", options.depth);
    if (!fill || options.devices.empty() || options.first < 0 ||
        options.end.value_or(INT64_MAX) < options.first) {
        fail(
            "Prefetcher: it needs a function, a device, and batch numbers that rise from 0 or "
            "more");
    }
    for (const Device device : options.devices) {
        backendFor(device);
    }
    state_ = std::make_unique<State>(std::move(fill), options);
}

Prefetcher::Prefetcher(Prefetcher&& other) noexcept = default;
Prefetcher& Prefetcher::operator=(Prefetcher&& other) noexcept = default;
Prefetcher::~Prefetcher() = default;

bool Prefetcher::next(Batch& batch) {
    if (state_ == nullptr) {
        fail("Prefetcher: it was moved from");
    }
    return state_->next(batch);
}

}  // namespace nd::train
