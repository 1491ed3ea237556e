#pragma once

#include "cuda/kernels/epilogue.hpp"

namespace nd::detail::cuda {

inline Epilogue epilogueOf(const PackedCall& call) {
    return {call.out, call.bias, call.residual, call.activation};
}

/// Multiplies the call's floating operands, with this epilogue in place of the call's own. It may
/// take scratch for a copy of each operand, or for two if the call is narrow, and at most once
/// more.
void matmulWithEpilogue(const KernelStream& stream, const MatmulCall& call,
                        const Epilogue& epilogue, Scratch& scratch);

/// Applies the epilogue to products that a library has left in its `out`.
void finishInPlace(const KernelStream& stream, DType dtype, const Epilogue& epilogue,
                   std::int64_t rows, std::int64_t columns);

/// Whether nd's own tiles should compute a float32 product, and not a library.
bool suitsTiles(ProductSizes sizes);

/// nd's own convolution, for any window. The call's bias is left out.
void convolveInTiles(const KernelStream& stream, const ConvolutionCall& call, Scratch& scratch);
void convolvePackedInTiles(const KernelStream& stream, const PackedCall& call, Scratch& scratch);

}  // namespace nd::detail::cuda
