#include "device/simulator/threads.hpp"

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include <boost/context/fiber.hpp>

#include "device/simulator/runtime.hpp"

namespace nd::test::simulator {
namespace {

using boost::context::fiber;

constexpr std::size_t warpSize = 32;
constexpr std::size_t mostThreads = 1024;

enum class State : std::uint8_t { New, Ready, AtShuffle, AtBarrier, Ended };

/// A stack. Starting a thread on one that is in use already takes no switch, so it runs one thread
/// after another until one has to wait.
struct Worker {
    fiber own;
    fiber scheduler;

    void resume() { own = std::move(own).resume(); }
    void yield() { scheduler = std::move(scheduler).resume(); }
};

struct Thread {
    State state = State::New;
    bool mayReach = false;
    Worker* worker = nullptr;
    std::uint64_t value = 0;
    int source = 0;
};

class Block {
public:
    /// Throws the first fault of any thread, once all have ended.
    void run(const std::function<void()>& kernel, bool startsEarly) {
        kernel_ = &kernel;
        const std::span threads = std::span{threads_}.first(blockDim.x);
        std::ranges::fill(threads, Thread{.mayReach = !startsEarly});
        do {
            for (std::size_t end = threads.size(); end > 0; end -= warpSize) {
                runWarp(threads.subspan(end - warpSize, warpSize));
            }
        } while (release(threads, State::AtBarrier));
        if (const std::exception_ptr fault = std::exchange(fault_, {})) {
            std::rethrow_exception(fault);
        }
    }

    Thread& running() { return threads_[threadIdx.x]; }

    void wait(State state) {
        running().state = state;
        running().worker->yield();
    }

private:
    static bool release(std::span<Thread> threads, State state) {
        bool any = false;
        for (Thread& thread : threads) {
            any = any || thread.state == state;
            thread.state = thread.state == state ? State::Ready : thread.state;
        }
        return any;
    }

    void runWarp(std::span<Thread> warp) {
        do {
            for (std::size_t lane = warpSize; lane-- > 0;) {
                if (Thread& thread = warp[lane];
                    thread.state == State::New || thread.state == State::Ready) {
                    threadIdx.x = static_cast<unsigned>(&thread - threads_.data());
                    (thread.state == State::New ? idleWorker() : *thread.worker).resume();
                }
            }
        } while (exchange(warp));
    }

    bool exchange(std::span<Thread> warp) {
        if (std::ranges::count(warp, State::AtShuffle, &Thread::state) == 0) {
            return false;
        }
        if (std::ranges::count(warp, State::AtBarrier, &Thread::state) > 0 && !fault_) {
            fault_ = std::make_exception_ptr(
                Fault{"some lanes wait at a barrier for others that shuffle"});
        }
        std::array<std::uint64_t, warpSize> values{};
        std::ranges::transform(warp, values.begin(), [](const Thread& thread) {
            return thread.state == State::AtShuffle ? thread.value : ~std::uint64_t{0};
        });
        for (Thread& thread : warp) {
            thread.value = values[static_cast<std::size_t>(thread.source)];
        }
        return release(warp, State::AtShuffle);
    }

    Worker& idleWorker() {
        if (idle_.empty()) {
            Worker& worker = workers_.emplace_back();
            worker.own = fiber{[this, &worker](fiber&& scheduler) -> fiber {
                worker.scheduler = std::move(scheduler);
                for (;;) {
                    work(worker);
                    idle_.push_back(&worker);
                    worker.yield();
                }
            }};
            return worker;
        }
        Worker& worker = *idle_.back();
        idle_.pop_back();
        return worker;
    }

    void work(Worker& worker) {
        for (;; --threadIdx.x) {
            running().worker = &worker;
            try {
                (*kernel_)();
            } catch (const Fault&) {
                fault_ = fault_ ? fault_ : std::current_exception();
            }
            running().state = State::Ended;
            if (threadIdx.x % warpSize == 0 || threads_[threadIdx.x - 1].state != State::New) {
                return;
            }
        }
    }

    const std::function<void()>* kernel_ = nullptr;
    std::array<Thread, mostThreads> threads_;
    std::deque<Worker> workers_;
    std::vector<Worker*> idle_;
    std::exception_ptr fault_;
};

Block& block = *new Block;  // never destroyed, as all else here

}  // namespace

cudaError_t launchKernel(const cudaLaunchConfig_t& configuration, std::function<void()> kernel) {
    return runtimeCall([&] {
        const dim3 grid = configuration.gridDim;
        const dim3 threads = configuration.blockDim;
        require(grid.x > 0 && grid.x <= INT32_MAX && threads.x > 0 && threads.x <= mostThreads,
                "a launch has no threads, or too many");
        require(grid.y * grid.z * threads.y * threads.z == 1 && threads.x % warpSize == 0,
                "only whole warps in one dimension are simulated");
        const bool startsEarly = std::ranges::any_of(
            std::span{configuration.attrs, configuration.numAttrs},
            [](const cudaLaunchAttribute& attribute) {
                return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
                       attribute.val.programmaticStreamSerializationAllowed != 0;
            });
        require(!startsEarly || ptxVersionOn(currentDevice()) >= 90,
                "a kernel that was compiled for 8.0 starts early, but cannot wait");
        return submit(configuration.stream, [=, run = std::move(kernel)] {
            blockDim = threads;
            // A kernel must not count on which of its blocks is the first or the last.
            static unsigned launches = 0;
            const unsigned last = launches++ % grid.x;
            for (unsigned left = grid.x; left-- > 0;) {
                blockIdx.x = (last + left) % grid.x;
                block.run(run, startsEarly);
            }
        });
    });
}

void awaitBlock() {
    block.wait(State::AtBarrier);
}

void awaitEarlierKernel() {
    block.running().mayReach = true;
}

std::uint64_t shuffle(unsigned mask, std::uint64_t value, int source) {
    require(mask == ~0U, "only shuffles of whole warps are simulated");
    Thread& thread = block.running();
    thread.value = value;
    thread.source = source;
    block.wait(State::AtShuffle);
    return thread.value;
}

std::byte* reachFromKernel(const void* address, std::size_t bytes, std::size_t alignment) {
    require(block.running().mayReach, "a kernel that starts early did not wait for the one before");
    ++counts.accesses;
    counts.accessedBytes += bytes;
    return translate(address, bytes, alignment);
}

}  // namespace nd::test::simulator
