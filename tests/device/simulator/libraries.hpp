#pragma once

#include "cuda/kernel_stream.hpp"

// What stands in for cuBLAS and cuDNN. Each throws if the call breaks a rule of that library.

namespace nd::test::simulator {

/// Multiplies now, with the host's BLAS, whose column-major interface is the same.
void multiply(const detail::cuda::Gemm& call);

/// Queues nd's direct convolution, but with only what cuDNN would be told.
void convolve(const detail::cuda::KernelStream& stream, detail::ConvolutionCall call,
              detail::cuda::ChannelOrder order, detail::Scratch& scratch);

}  // namespace nd::test::simulator
