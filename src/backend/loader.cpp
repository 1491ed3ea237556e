#include "backend/backend.hpp"
#include "core/fail.hpp"

namespace nd {
namespace {

const char* whyAbsent(Device device) noexcept {
    return device.type == DeviceType::Cuda ? "this build of nd has no CUDA back end"
                                           : "the host is one device, with index 0";
}

}  // namespace

const detail::Backend& detail::loadBackend(Device device) {
    fail("the device {} is not available: {}", device, whyAbsent(device));
}

SystemInfo systemInfo() {
    SystemInfo info;
    info.version = ND_VERSION;
    info.devices = {{Device::cpu(), true, ""}, {Device::cuda(), false, whyAbsent(Device::cuda())}};
    detail::cpuBackend.describe(info);
    return info;
}

}  // namespace nd
