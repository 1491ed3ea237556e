#include <nd/device.hpp>

namespace nd {

std::string toString(Device device) {
    const std::string name = device.type == DeviceType::Cpu ? "cpu" : "cuda";
    return device == Device::cpu() ? name : name + ":" + std::to_string(device.index);
}

}  // namespace nd
