#include <deque>

#include "cuda/driver/status.hpp"
#include "cuda/driver/stream.hpp"

namespace nd::detail::cuda {
namespace {

cudaDeviceProp propertiesOf(int index) {
    cudaDeviceProp properties{};
    check("asking about a device", cudaGetDeviceProperties(&properties, index));
    return properties;
}

class CudaDevice final : public Accelerator {
public:
    explicit CudaDevice(int index) : context_{index} {
        const cudaDeviceProp properties = propertiesOf(index);
        if (properties.major < 8) {
            throw Error{std::string{properties.name} +
                        " is too old: nd needs compute capability 8.0"};
        }
        check("selecting a device", cudaSetDevice(index));
        if (properties.memoryPoolsSupported != 0) {
            // A pool of nd's own, which keeps what is freed until it is trimmed.
            cudaMemPoolProps settings{};
            settings.allocType = cudaMemAllocationTypePinned;
            settings.location.type = cudaMemLocationTypeDevice;
            settings.location.id = index;
            check("making a memory pool", cudaMemPoolCreate(&context_.pool, &settings));
            std::uint64_t kept = UINT64_MAX;
            check("making a memory pool",
                  cudaMemPoolSetAttribute(context_.pool, cudaMemPoolAttrReleaseThreshold, &kept));
        }
    }

    Stream& newStream() override { return streams_.emplace_back(context_); }

    std::unique_ptr<Event> newEvent() override {
        check("selecting a device", select(context_.index));
        return makeEvent();
    }

    // With unified addresses, the device reaches pinned memory at the host's address.
    std::byte* allocatePinned(std::size_t bytes) override {
        check("selecting a device", select(context_.index));
        void* data = nullptr;
        const cudaError_t status =
            cudaHostAlloc(&data, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
        ignore(status);
        return status == cudaSuccess ? static_cast<std::byte*>(data) : nullptr;
    }

    void releasePinned(std::byte* data) noexcept override {
        ignore(select(context_.index));
        ignore(cudaFreeHost(data));
    }

    void trim() noexcept override {
        if (context_.pool != nullptr) {
            ignore(cudaMemPoolTrimTo(context_.pool, 0));
        }
    }

    GroupId newGroup() override {
        check("selecting a device", select(context_.index));
        return Collective::newGroup();
    }

    void joinRanks(const GroupId& group, int rank, int count) override {
        check("selecting a device", select(context_.index));
        context_.ranks.join(group, rank, count);
    }

private:
    DeviceContext context_;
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

extern "C" [[gnu::visibility("default")]] constexpr AcceleratorPlugin ndAcceleratorPlugin1{
    .count = countDevices,
    .name = [](int index) { return std::string{propertiesOf(index).name}; },
    .open = [](int index) -> Accelerator& { return *new CudaDevice{index}; },
    .allowTf32 = [](bool allowed) { tf32IsAllowed = allowed; }};

}  // namespace nd::detail::cuda
