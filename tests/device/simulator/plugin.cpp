// Two simulated GPUs, behind the interface of the CUDA plug-in. They run its own kernels.

#include <atomic>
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

constexpr int devices = 2;

std::atomic<bool> refusesGraphs = false;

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
    const char* refusal() const noexcept override { return reason; }

    std::shared_ptr<const std::vector<Task>> tasks;
    const char* reason = refusesGraphs ? "the simulated GPU refused it" : nullptr;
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

    void upload(std::byte* to, const std::byte* from, std::size_t bytes) const override {
        if (bytes == 0 || bytes > mostUploaded) {
            throw Error{"a simulated GPU refused the size of an upload"};
        }
        const Lock lock{mutex};
        ++counts.uploads;
        queue_.add([device = device_, to, copy = std::vector(from, from + bytes)] {
            runningOn = device;
            std::memcpy(translate(to, copy.size(), 1), copy.data(), copy.size());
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

    void gemm(const cuda::Gemm& call, Scratch& scratch) const override {
        useWorkArea(*this, scratch);
        submit([call] { multiply(call); });
    }

    void sortPairs(const cuda::PairSort& call, Scratch& scratch) const override {
        useWorkArea(*this, scratch);
        submit([call] { sort(call); });
    }

    bool tryLibrary(const ConvolutionCall& call, cuda::ChannelOrder order,
                    Scratch& scratch) const override {
        if (!takes(call)) {
            return false;
        }
        useWorkArea(*this, scratch);
        submit([call, order] { simulator::convolve(call, order); });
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

    GpuId id() const override { return {static_cast<unsigned char>(index_)}; }
    GroupId newGroup() override { return {}; }

    // Ranks get past an `Error` by summing on the host, but not past a call that never returns.
    void joinRanks(const GroupId& /*group*/, int /*rank*/, int count) override {
        if (count > devices) {
            throw std::logic_error{"NCCL was entered by ranks that share a GPU, and may hang"};
        }
        throw Error{"a simulated GPU has no NCCL"};
    }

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

extern "C" [[gnu::visibility("default")]] const AcceleratorPlugin ndAcceleratorPlugin2{
    .count = [] { return devices; },
    .name = [](int /*index*/) { return std::string{"a simulated GPU"}; },
    .open = [](int index) -> Accelerator& { return *new SimulatedGpu{index}; },
    .allowTf32 = [](bool /*allowed*/) {}};

extern "C" [[gnu::visibility("default")]] const Control ndSimulatorControl{
    countsSoFar, setCapacity, [](bool refuses) { refusesGraphs = refuses; }};

}  // namespace nd::test::simulator
