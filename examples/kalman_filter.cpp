// Tracks six positions and their speeds from noisy readings of the positions.

#include <iostream>

#include <nd/nd.hpp>

#include "kalman.hpp"

int main() try {
    const KalmanFilter filter = constantSpeedFilter(6, 0.1);
    const nd::NDArray speeds = nd::arange(6.0);
    nd::Generator random{1};
    for (int step = 1; step <= 500; ++step) {
        const auto scope = nd::getWorkspaceManager().getAndActivateWorkspace("step");
        filter.update(speeds * (0.1 * step) + random.normal({6}, 0, 0.5, nd::DType::Float64));
    }
    const nd::NDArray found = filter.state[nd::Slice{6}];
    std::cout << "speeds: " << found << '\n';
    return nd::allClose(found, speeds, 0, 0.1) ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
