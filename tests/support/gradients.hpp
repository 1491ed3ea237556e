#pragma once

#include <functional>
#include <vector>

#include <nd/nd.hpp>

#include "support/closeness.hpp"

namespace nd::test {

/// Compares the gradient of each array, which is float64 and collects one, with central
/// differences of a random weighting of `compute()`.
inline void expectRightGradients(const std::vector<NDArray>& arrays,
                                 const std::function<NDArray()>& compute) {
    const NDArray weights = Generator{5}.normal(compute().shape(), 0, 1, DType::Float64);
    std::ranges::for_each(arrays, &NDArray::zeroGrad);
    compute().backward(weights);
    const NoGrad noGrad;
    for (const NDArray& x : arrays) {
        std::vector<double> slopes;
        for (std::int64_t i = 0; i < x.size(); ++i) {
            constexpr double step = 1e-6;
            const double value = x.data<const double>()[i];
            const auto lossAt = [&](double moved) {
                x.data<double>()[i] = moved;
                return sum(compute() * weights).item<double>();
            };
            slopes.push_back((lossAt(value + step) - lossAt(value - step)) / (2 * step));
            x.data<double>()[i] = value;
        }
        EXPECT_TRUE(isNear(x.grad(), array(slopes, x.shape()), 1e-6))
            << "array " << &x - arrays.data();
    }
}

}  // namespace nd::test
