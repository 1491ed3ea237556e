#pragma once

#include <cudnn.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "cuda/kernel_stream.hpp"

namespace nd::detail::cuda {

/// cuDNN for one thread at a time. It starts at its first convolution, and lasts.
class Dnn {
public:
    Dnn();
    ~Dnn();

    /// As `KernelStream::tryLibrary`.
    bool convolve(const KernelStream& stream, const ConvolutionCall& call, ChannelOrder order,
                  Scratch& scratch);

private:
    class Plan;
    using Key = std::array<std::int64_t, 8 + 5 * Window::rank>;

    cudnnHandle_t handle_ = nullptr;
    std::map<Key, std::unique_ptr<Plan>> plans_;
};

}  // namespace nd::detail::cuda
