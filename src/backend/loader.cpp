// Finds the devices, and opens them.

#include <pthread.h>

#include <atomic>
#include <cstdlib>

#include "backend/gpu.hpp"
#include "backend/stand_in_backend.hpp"
#include "core/fail.hpp"
#include "core/plugin.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr const char* afterFork =
    "CUDA cannot be used after fork, since the parent had started it. Fork before the first use of "
    "a GPU or of systemInfo, or start the child with exec";

/// Set while the child has only one thread.
bool isForked = false;

/// The plug-in and its GPUs, or why there are none.
class Gpus {
public:
    /// Never destroyed, since arrays may be dropped at any time.
    static Gpus& get() {
        static Gpus& gpus = *new Gpus;
        return gpus;
    }

    Gpu& open(Device device) {
        Gpu::checkProcess();
        if (device.index < 0 || device.index >= count()) {
            fail("the device {} is not available: {}", device,
                 count() == 0 ? reason_
                              : fmt::format("the GPUs have the indices 0 to {}", count() - 1));
        }
        std::atomic<Gpu*>& gpu = opened_[static_cast<std::size_t>(device.index)];
        if (gpu.load() == nullptr) {
            const std::scoped_lock lock{mutex_};
            if (gpu.load() == nullptr) {
                plugin_->allowTf32(isTf32Allowed());
                gpu = new Gpu{device, plugin_->open(device.index)};
                anyIsOpen = true;
            }
        }
        return *gpu.load();
    }

    void list(std::vector<DeviceStatus>& devices) const {
        if (count() == 0 || isForked) {
            devices.push_back({Device::cuda(), false, isForked ? afterFork : reason_});
            return;
        }
        for (int index = 0; index < count(); ++index) {
            devices.push_back({Device::cuda(index), true, "", plugin_->name(index)});
        }
    }

    void passOnTf32() {
        const std::scoped_lock lock{mutex_};
        plugin_->allowTf32(isTf32Allowed());
    }

    static inline std::atomic<bool> anyIsOpen = false;

private:
    Gpus() {
        const char* const chosen = secure_getenv("ND_CUDA_PLUGIN");
        try {
            if (chosen == nullptr && !ND_HAS_CUDA_PLUGIN) {
                fail("this build of nd has no CUDA plug-in");
            }
            plugin_ = static_cast<const AcceleratorPlugin*>(
                loadPlugin(chosen != nullptr ? std::filesystem::absolute(chosen) : "libnd_cuda.so",
                           acceleratorPluginSymbol, PluginSymbols::Private));
            opened_ = std::vector<std::atomic<Gpu*>>(static_cast<std::size_t>(plugin_->count()));
            pthread_atfork(nullptr, nullptr, [] { isForked = true; });
        } catch (const std::runtime_error& error) {
            reason_ = error.what();
        }
    }

    int count() const noexcept { return static_cast<int>(opened_.size()); }

    const AcceleratorPlugin* plugin_ = nullptr;
    std::string reason_;
    std::mutex mutex_;
    std::vector<std::atomic<Gpu*>> opened_;
};

std::atomic<bool> tf32Allowed = false;

}  // namespace

Gpu& Gpu::of(Device device) {
    if (device.type != DeviceType::Cuda) {
        fail("the device {} is not available: the host is one device, with index 0", device);
    }
    return Gpus::get().open(device);
}

void Gpu::checkProcess() {
    if (isForked) {
        fail("{}", afterFork);
    }
}

const Backend& detail::loadBackend(Device device) {
    return Gpu::of(device).queue().stream;
}

void synchronize(Device device) {
    if (activeStandIn != nullptr && activeStandIn->device == device) {
        activeStandIn->flush("it waits for the device");
    }
    if (device != Device::cpu()) {
        Gpu::of(device).queue().stream.synchronize();
    }
}

void setTf32Allowed(bool allowed) {
    if (activeStandIn != nullptr && allowed != tf32Allowed) {
        activeStandIn->flush("it changes the precision");
    }
    tf32Allowed = allowed;
    if (Gpus::anyIsOpen) {
        Gpus::get().passOnTf32();
    }
}

bool isTf32Allowed() noexcept {
    return tf32Allowed;
}

SystemInfo systemInfo() {
    SystemInfo info;
    info.version = ND_VERSION;
    info.devices = {{Device::cpu(), true}};
    Gpus::get().list(info.devices);
    describeCpu(info);
    return info;
}

}  // namespace nd
