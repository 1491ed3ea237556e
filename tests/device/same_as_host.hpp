#pragma once

#include <functional>

#include "device/device_test.hpp"

namespace nd::test {

using Arrays = const std::vector<NDArray>&;

/// Compares the results, and the gradients of all floating inputs if there are any.
inline void expectSame(Arrays inputs, const std::function<NDArray(Arrays)>& call,
                       double tolerance = 2e-5) {
    std::array<std::vector<NDArray>, 2> found;
    for (const Device device : {Device::cpu(), gpu}) {
        std::vector<NDArray> leaves;
        for (const NDArray& input : inputs) {
            leaves.push_back(input.to(device).dup());
            leaves.back().setRequiresGrad(isFloating(input.dtype()));
        }
        const NDArray result = call(leaves);
        EXPECT_EQ(result.device(), device);
        std::vector<NDArray>& mine = found[device == gpu ? 1 : 0];
        mine.push_back(result);
        if (result.requiresGrad()) {
            result.backward(noise(result.shape(), 5).to(device));
            for (const NDArray& leaf : leaves) {
                mine.push_back(leaf.requiresGrad() ? leaf.grad() : leaf);
            }
        }
    }
    for (std::size_t i = 0; i < found[0].size(); ++i) {
        EXPECT_TRUE(isNear(found[1].at(i), found[0][i], tolerance))
            << (i == 0 ? "the result" : "a gradient") << ", for " << inputs[0].shape();
    }
}

}  // namespace nd::test
