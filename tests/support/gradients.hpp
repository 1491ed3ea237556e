#pragma once

#include <algorithm>
#include <functional>
#include <iterator>
#include <vector>

#include <nd/nd.hpp>

#include "support/closeness.hpp"

namespace nd::test {

/// Compares the first derivatives of `compute()` along random directions, each with central
/// differences of the one before. The arrays are float64, and collect a gradient.
inline void expectRightHigherGradients(const std::vector<NDArray>& arrays,
                                       const std::function<NDArray()>& compute, int highest = 3) {
    Generator random{6};
    const auto noiseLike = [&](const NDArray& x) {
        return random.uniform(x.shape(), -1, 1, DType::Float64).to(x.device());
    };
    // The arctangent makes the gradient that reaches the op depend on the arrays too.
    const NDArray weights = noiseLike(compute());
    std::function<NDArray()> function = [&] { return sum(arctan(compute()) * weights); };
    for (int order = 1; order <= highest; ++order) {
        std::vector<NDArray> directions;
        std::ranges::transform(arrays, std::back_inserter(directions), noiseLike);
        const auto along = [directions](const std::vector<NDArray>& gradients) {
            NDArray total = sum(gradients[0] * directions[0]);
            for (std::size_t i = 1; i < gradients.size(); ++i) {
                total = total + sum(gradients[i] * directions[i]).to(total.device());
            }
            return total;
        };
        constexpr double step = 1e-6;
        const auto move = [&](double distance) {
            const NoGrad noGrad;
            for (std::size_t i = 0; i < arrays.size(); ++i) {
                arrays[i] += directions[i] * distance;
            }
        };
        move(step);
        const auto above = function().item<double>();
        move(-2 * step);
        const double expected = (above - function().item<double>()) / (2 * step);
        move(step);
        const double tolerance = 1e-5 * (1 + std::abs(expected));

        const NDArray value = function();
        EXPECT_NEAR(along(gradientsOf(value, arrays)).item<double>(), expected, tolerance)
            << "derivative " << order;
        std::ranges::for_each(arrays, &NDArray::zeroGrad);
        value.backward();
        std::vector<NDArray> collected;
        std::ranges::transform(arrays, std::back_inserter(collected), &NDArray::grad);
        EXPECT_NEAR(along(collected).item<double>(), expected, tolerance)
            << "derivative " << order << ", by backward";
        function = [&arrays, along, before = std::move(function)] {
            return along(gradientsOf(before(), arrays));
        };
    }
}

/// Compares the gradient of each array, which is float64 and collects one, with central
/// differences of a random weighting of `compute()`.
inline void expectRightFirstGradients(const std::vector<NDArray>& arrays,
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

inline void expectRightGradients(const std::vector<NDArray>& arrays,
                                 const std::function<NDArray()>& compute, int highest = 3) {
    expectRightFirstGradients(arrays, compute);
    expectRightHigherGradients(arrays, compute, highest);
}

}  // namespace nd::test
