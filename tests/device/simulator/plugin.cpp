// Two simulated GPUs, behind the interface of the CUDA plug-in. They run its own kernels.

#include <cstring>
#include <optional>
#include <vector>

#include <nd/error.hpp>

#include "device/simulator/libraries.hpp"
#include "device/simulator/queue.hpp"

namespace nd::test::simulator {
namespace {

using namespace detail;
using Lock = std::scoped_lock<std::mutex>;

struct Mark final : Event {
    bool isReached() const override {
        const Lock lock{mutex};
        return queue == nullptr || queue->hasDone(number);
    }

    void synchronize() const override {
        const Lock lock{mutex};
        if (queue != nullptr) {
            queue->waitFor(number);
        }
    }

    Queue* queue = nullptr;
    std::uint64_t number = 0;
};

struct Kernels final : Recording {
    std::shared_ptr<const std::vector<Task>> tasks;
};

class SimulatedStream final : public cuda::KernelStream {
public:
    explicit SimulatedStream(int device) : device_(device) {}

    std::byte* allocate(std::size_t bytes) const override {
        const Lock lock{mutex};
        return allocateOn(device_, bytes);
    }

    void release(std::byte* data) const noexcept override {
        const Lock lock{mutex};
        queue_.add([data] { simulator::release(data); });
    }

    void transfer(std::byte* to, const std::byte* from, std::size_t bytes) const override {
        const Lock lock{mutex};
        counts.uploads += isOnDevice(from) ? 0 : 1;
        counts.downloads += isOnDevice(to) ? 0 : 1;
        queue_.add([=] {
            runningOn = -1;
            if (bytes > 0) {
                std::memcpy(translate(to, bytes, 1), translate(from, bytes, 1), bytes);
            }
        });
    }

    void record(Event& event) const override {
        const Lock lock{mutex};
        auto& mark = static_cast<Mark&>(event);
        mark.queue = &queue_;
        mark.number = queue_.added();
    }

    void follow(const Stream& other) const override {
        const Lock lock{mutex};
        Queue& earlier = static_cast<const SimulatedStream&>(other).queue_;
        queue_.add([&earlier, number = earlier.added()] { earlier.runTo(number); });
    }

    void synchronize() const override {
        const Lock lock{mutex};
        queue_.waitFor(queue_.added());
    }

    void beginCapture() override {
        if (capture_) {
            throw Error{"the simulated stream is capturing already"};
        }
        capture_.emplace();
    }

    std::unique_ptr<Recording> endCapture() override {
        if (!capture_) {
            throw Error{"the simulated stream is not capturing"};
        }
        auto kernels = std::make_unique<Kernels>();
        kernels->tasks = std::make_shared<const std::vector<Task>>(std::move(*capture_));
        capture_.reset();
        return kernels;
    }

    void launch(const Recording& recording) const override {
        const Lock lock{mutex};
        ++counts.graphs;
        queue_.add([device = device_, tasks = static_cast<const Kernels&>(recording).tasks] {
            runningOn = device;
            for (const Task& task : *tasks) {
                task();
            }
        });
    }

    void sumOverRanks(Compact /*elements*/, std::int64_t /*count*/) const override {
        throw Error{"a simulated GPU is in no group"};
    }

    void* target() const override { return nullptr; }

    void gemm(const cuda::Gemm& call) const override {
        submit([call] { multiply(call); });
    }

    bool tryLibrary(const ConvolutionCall& call, cuda::ChannelOrder order,
                    Scratch& scratch) const override {
        simulator::convolve(*this, call, order, scratch);
        return true;
    }

    void submit(Task kernel) const {
        if (capture_) {
            capture_->push_back(std::move(kernel));
            return;
        }
        const Lock lock{mutex};
        ++counts.kernels;
        queue_.add([device = device_, run = std::move(kernel)] {
            runningOn = device;
            run();
        });
    }

private:
    int device_;
    mutable Queue queue_;
    mutable std::optional<std::vector<Task>> capture_;
};

class SimulatedGpu final : public Accelerator {
public:
    explicit SimulatedGpu(int index) : index_(index) {}

    Stream& newStream() override {
        const Lock lock{mutex};
        ++counts.streams;
        return streams_.emplace_back(index_);
    }

    std::unique_ptr<Event> newEvent() override { return std::make_unique<Mark>(); }

    std::byte* allocatePinned(std::size_t bytes) override {
        const Lock lock{mutex};
        return simulator::allocatePinned(bytes);
    }

    void releasePinned(std::byte* data) noexcept override {
        const Lock lock{mutex};
        release(data);
    }

    void trim() noexcept override {}

    GroupId newGroup() override { throw Error{"a simulated GPU has no NCCL"}; }
    void joinRanks(const GroupId& /*group*/, int /*rank*/, int /*count*/) override { newGroup(); }

private:
    int index_;
    std::deque<SimulatedStream> streams_;
};

Counts countsSoFar() {
    const Lock lock{mutex};
    return counts;
}

void setCapacity(std::size_t bytes) {
    const Lock lock{mutex};
    capacity = bytes;
}

}  // namespace

void submit(const cuda::KernelStream& stream, Task kernel) {
    static_cast<const SimulatedStream&>(stream).submit(std::move(kernel));
}

extern "C" [[gnu::visibility("default")]] const AcceleratorPlugin ndAcceleratorPlugin1{
    .count = [] { return 2; },
    .name = [](int /*index*/) { return std::string{"a simulated GPU"}; },
    .open = [](int index) -> Accelerator& { return *new SimulatedGpu{index}; },
    .allowTf32 = [](bool /*allowed*/) {}};

extern "C"
    [[gnu::visibility("default")]] const Control ndSimulatorControl{countsSoFar, setCapacity};

}  // namespace nd::test::simulator
