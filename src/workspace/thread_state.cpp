#include "workspace/thread_state.hpp"

#include <pthread.h>

#include <atomic>
#include <tuple>

#include "core/fail.hpp"

namespace nd::detail {

ThreadState::ThreadState(ThreadId id) : id_(id), heapHome_(Home::create<Home>()) {
    std::ignore = heapHome_->tryHold();  // nobody else knows of it yet
    heapHome_->open();
}

ThreadState::~ThreadState() {
    heapHome_->abandon();
    heapHome_->letGo();
}

ThreadState& ThreadState::create() {
    // A pthread key's destructor runs after those of all thread_local objects, which may use nd.
    static const pthread_key_t key = [] {
        pthread_key_t created{};
        if (pthread_key_create(&created, endThread) != 0) {
            fail("nd cannot start: the process has used up its thread-specific keys");
        }
        return created;
    }();
    static std::atomic<ThreadId> lastId{nobody};

    instance_ = new ThreadState{++lastId};
    if (pthread_setspecific(key, instance_) != 0) {
        endThread(instance_);
        throwOutOfMemory("thread", sizeof(ThreadState));
    }
    return *instance_;
}

void ThreadState::endThread(void* state) noexcept {
    auto* const thread = static_cast<ThreadState*>(state);
    thread->scopes_.removeAfter(0);
    instance_ = nullptr;
    delete thread;
}

}  // namespace nd::detail
