#include "train/gradient_norm.hpp"

#include <cmath>
#include <vector>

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

double joined(double a, double b) {
    return std::isnan(a) || std::isnan(b) ? a + b : std::hypot(a, b);
}

}  // namespace

void sumSquaresOnGpu(const char* op, ArrayList arrays, const NDArray& out) {
    const Suspension suspended;
    RecycledTable<std::span<const float>> elements{0};
    for (const NDArray& x : arrays) {
        elements.values().emplace_back(reinterpret_cast<const float*>(readData(op, x)),
                                       static_cast<std::size_t>(x.size()));
    }
    OpScratch scratch{op, out.device()};
    Gpu::of(out.device())
        .queue()
        .stream.sumSquares(elements.values(), reinterpret_cast<double*>(writeData(op, out)),
                           scratch);
}

double jointNorm(const char* op, ArrayList arrays) {
    ValueTable table{0};
    std::vector<NDArray>& together = table.values();
    double total = 0;
    for (const NDArray& x : arrays) {
        if (x.device() == Device::cpu() || x.dtype() != DType::Float32 ||
            (!together.empty() && x.device() != together.front().device())) {
            total = joined(total, lengthOf(op, x));
        } else {
            together.push_back(x);
        }
    }
    if (together.empty()) {
        return total;
    }
    const Suspension suspended;
    const NDArray squares = allocate(op, {}, DType::Float64, together.front().device());
    sumSquaresOnGpu(op, together, squares);
    return joined(total, std::sqrt(squares.item<double>()));
}

}  // namespace nd::detail
