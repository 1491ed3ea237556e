#pragma once

#include <nd/nd.hpp>

/// A linear Kalman filter. Its arrays are made outside any workspace, and so last.
struct KalmanFilter {
    nd::NDArray transition;
    nd::NDArray observation;
    nd::NDArray processNoise;
    nd::NDArray readingNoise;
    nd::NDArray state;
    nd::NDArray covariance;

    void update(const nd::NDArray& reading) const {
        using nd::matmul, nd::transpose;
        const nd::NDArray predicted = matmul(transition, state);
        const nd::NDArray spread =
            matmul(matmul(transition, covariance), transpose(transition)) + processNoise;
        const nd::NDArray seen = matmul(observation, spread);
        const nd::NDArray surprise = matmul(seen, transpose(observation)) + readingNoise;
        const nd::NDArray gain = transpose(nd::linalg::solve(surprise, seen));
        nd::add(predicted, matmul(gain, reading - matmul(observation, predicted)), nd::Out{state});
        nd::subtract(spread, matmul(gain, seen), nd::Out{covariance});
    }
};

/// The state is some positions, which are read, and then their speeds.
inline KalmanFilter constantSpeedFilter(int positions, double interval) {
    constexpr nd::DType dtype = nd::DType::Float64;
    const int size = 2 * positions;
    return {.transition = nd::eye(size, dtype) + nd::eye(size, size, positions, dtype) * interval,
            .observation = nd::eye(positions, size, 0, dtype),
            .processNoise = nd::eye(size, dtype) * 1e-5,
            .readingNoise = nd::eye(positions, dtype) * 0.25,
            .state = nd::zeros({size}, dtype),
            .covariance = nd::eye(size, dtype) * 10};
}
