#include <bit>
#include <deque>

#include "cuda/driver/status.hpp"
#include "cuda/driver/stream.hpp"

namespace nd::detail::cuda {
namespace {

class CudaDevice final : public Accelerator {
public:
    explicit CudaDevice(int index)
        : context_(index), id_(std::bit_cast<GpuId>(propertiesOf(index).uuid)) {}

    Stream& newStream() override { return streams_.emplace_back(context_, ranks_); }
    std::unique_ptr<Event> newEvent() override { return makeEvent(context_); }

    // With unified addresses, the device reaches pinned memory at the host's address.
    std::byte* allocatePinned(std::size_t bytes) override {
        const Context::Current current{context_};
        void* data = nullptr;
        const cudaError_t status =
            cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
        ignore(status);
        return status == cudaSuccess ? static_cast<std::byte*>(data) : nullptr;
    }

    void releasePinned(std::byte* data) noexcept override {
        const Context::Current current{context_};
        ignore(cudaFreeHost(data));
    }

    void trim() noexcept override {
        const Context::Current current{context_};
        context_.trim();
    }

    GroupId newGroup() override {
        const Context::Current current{context_};
        return Collective::newGroup();
    }

    void joinRanks(const GroupId& group, int rank, int count) override {
        const Context::Current current{context_};
        ranks_.join(group, rank, count);
    }

    GpuId id() const override { return id_; }

private:
    Context context_;
    GpuId id_;
    Collective ranks_;
    std::deque<CudaStream> streams_;
};

int countDevices() {
    int driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
        throw Error{"there is no NVIDIA driver"};
    }
    int count = 0;
    check("looking for a GPU", cudaGetDeviceCount(&count));
    if (count == 0) {
        throw Error{"there is no GPU"};
    }
    return count;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] constexpr AcceleratorPlugin ndAcceleratorPlugin6{
    .count = countDevices,
    .name = [](int index) { return std::string{propertiesOf(index).name}; },
    .open = [](int index) -> Accelerator& { return *new CudaDevice{index}; },
    .allowTf32 = [](bool allowed) { tf32IsAllowed = allowed; }};

}  // namespace nd::detail::cuda
