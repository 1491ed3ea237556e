#include "train/gradient_norm.hpp"

#include <cmath>
#include <optional>

#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "array/access.hpp"
#include "array/value_table.hpp"
#include "backend/totals.hpp"
#include "ops/reduce.hpp"

namespace nd::detail {
namespace {

/// A product is the fastest way, but the gradients that most need clipping overflow it.
double lengthOf(const char* op, const NDArray& x) {
    const NDArray flat = ravel(x);
    const auto squares = matmul(flat, flat).item<double>();
    if (std::isfinite(squares) && squares >= GuardedSquares<float>::leastPlain) {
        return std::sqrt(squares);
    }
    return Reduction{op, flat, {}, KeepDims::No}
        .run(ReduceOp::Norm, flat, DType::Float64)
        .item<double>();
}

double lengthOnGpu(const char* op, Device device, FloatArrays arrays) {
    const NDArray squares = allocate(op, {}, DType::Float64, device);
    OpScratch scratch{op, device};
    Gpu::of(device).queue().stream.sumSquares(
        arrays, reinterpret_cast<double*>(writeData(op, squares)), scratch);
    return std::sqrt(squares.item<double>());
}

double joined(double a, double b) {
    return std::isnan(a) || std::isnan(b) ? a + b : std::hypot(a, b);
}

}  // namespace

double jointNorm(const char* op, ArrayList arrays) {
    RecycledTable<std::span<const float>> together{0};
    std::optional<Device> gpu;
    double total = 0;
    for (const NDArray& x : arrays) {
        if (x.device() == Device::cpu() || x.dtype() != DType::Float32 ||
            x.device() != gpu.value_or(x.device())) {
            total = joined(total, lengthOf(op, x));
        } else {
            const Suspension suspended;
            gpu = x.device();
            together.values().emplace_back(reinterpret_cast<const float*>(readData(op, x)),
                                           static_cast<std::size_t>(x.size()));
        }
    }
    const Suspension suspended;
    return gpu ? joined(total, lengthOnGpu(op, *gpu, together.values())) : total;
}

}  // namespace nd::detail
