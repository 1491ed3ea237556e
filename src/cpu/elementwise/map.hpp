#pragma once

#include <cstdint>

#include "backend/map_op.hpp"
#include "cpu/block.hpp"

namespace nd::detail::cpu {

/// Elements for each thread, which take about as long as `memoryGrain` elements of a copy.
inline constexpr std::int32_t polynomialGrain = 8192;
inline constexpr std::int32_t libmGrain = 1024;

/// One elementwise op in one compute type.
struct MapKernel {
    /// Takes a block whose rows are contiguous. The output may lie exactly over an input.
    void (*run)(const Block& block) = nullptr;
    std::int32_t grain = memoryGrain;
    DType result = DType::Float32;
    DType firstInput = DType::Float32;  ///< any other input has the compute type
    bool broadcasts = false;            ///< whether an input's column stride may also be 0

    /// Null, or as `run` for an op that memory bounds. It does not fetch the lines that it writes.
    void (*runPastCaches)(const Block& block) = nullptr;

    DType inputType(std::size_t k, DType compute) const { return k == 0 ? firstInput : compute; }

    /// Whether it can take input `k` as it is.
    bool reads(std::size_t k, DType compute, DType dtype, const Plane& plane) const {
        return dtype == inputType(k, compute) &&
               (plane.columnStride == bytesOf(dtype) || (plane.columnStride == 0 && broadcasts));
    }

    bool writes(DType dtype, const Plane& plane) const {
        return dtype == result && plane.columnStride == bytesOf(dtype);
    }
};

/// The kernel for float32 or float64, or null if the op has no vector form.
const MapKernel* findVectorMap(MapOp op, DType compute);

/// The kernel for a complex type, or for making one of its parts. It may be null.
const MapKernel* findComplexMap(MapOp op, DType dtype);

/// That for `Abs` among them.
const MapKernel* findMagnitudeMap(DType parts);

/// The kernel for any other type, or for a floating op that has no vector form.
const MapKernel* findPlainMap(MapOp op, DType compute);

inline const MapKernel& findMap(MapOp op, DType compute) {
    const MapKernel* kernel = isFloating(compute) ? findVectorMap(op, compute) : nullptr;
    return kernel != nullptr ? *kernel : *findPlainMap(op, compute);
}

}  // namespace nd::detail::cpu
