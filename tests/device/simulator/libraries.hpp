#pragma once

#include "cuda/kernel_stream.hpp"

// What stands in for cuBLAS, cuDNN and CUB. Each throws if the call breaks a rule of that library.

namespace nd::test::simulator {

/// Takes scratch as a library does, and queues work that leaves garbage there.
void useWorkArea(const detail::cuda::KernelStream& stream, detail::Scratch& scratch);

/// Whether the stand-in for cuDNN has an engine. It has none for uneven padding, or for a dilation
/// with a stride.
bool takes(const detail::ConvolutionCall& call);

// These do their work now.

/// With the host's BLAS, whose column-major interface is the same.
void multiply(const detail::cuda::Gemm& call);
void sort(const detail::cuda::PairSort& call);
void convolve(const detail::ConvolutionCall& call, detail::cuda::ChannelOrder order);

}  // namespace nd::test::simulator
