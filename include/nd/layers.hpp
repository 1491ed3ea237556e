#pragma once

#include <cstddef>
#include <vector>

#include <nd/layer.hpp>
#include <nd/random.hpp>

// A layer that takes a generator splits a stream of its own from it. Without one, it gets the next
// stream of a fixed sequence, so a program that builds its layers in a fixed order is repeatable.

namespace nd {

/// `linear(x, weight, bias)` on the last axis. The parameters are "weight", of shape (inputs,
/// outputs), and "bias". Both start uniform within ±1/sqrt(inputs).
class ND_API Dense final : public Layer {
public:
    Dense(Index inputs, Index outputs, DType dtype = DType::Float32);
    Dense(Index inputs, Index outputs, Generator& generator, DType dtype = DType::Float32);

private:
    void initialize(std::int64_t inputs, std::int64_t outputs, Generator stream, DType dtype);
    NDArray compute(const LayerCall& call) override;

    NDArray weight_;
    NDArray bias_;
};

/// The randomized leaky rectifier of Xu et al. (2015): `x` where it is positive, else `x * slope`.
///
/// In training, each element of each call gets a slope of its own, uniform in [lower, upper). At
/// inference the slope is the mean of the two.
class ND_API RReLU final : public Layer {
public:
    /// Throws `Error` unless the bounds are finite and `lower <= upper`.
    explicit RReLU(double lower = 1.0 / 8, double upper = 1.0 / 3);
    explicit RReLU(Generator& generator, double lower = 1.0 / 8, double upper = 1.0 / 3);

private:
    RReLU(double lower, double upper, Generator stream);
    NDArray compute(const LayerCall& call) override;
    NDArray spareSlopes(const NDArray& x);

    double lower_;
    double upper_;
    Generator stream_;
    std::vector<NDArray> slopes_;  // one for each call that backward may still need, oldest next
    std::size_t nextSlopes_ = 0;
};

}  // namespace nd
