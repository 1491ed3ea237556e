#pragma once

#include <cstdint>
#include <functional>
#include <vector>

// A tensor of doubles and plain loops over it. It includes nothing of nd, so that the two cannot
// share a mistake.

namespace reference {

/// A shape, a list of axes, or the position of one element.
using Ints = std::vector<std::int64_t>;
using Values = std::vector<double>;

struct Tensor {
    Ints shape;
    Values values;  ///< in row-major order

    /// Broadcasts: leading entries of the position, and those for a length of 1, are ignored.
    std::size_t offsetOf(const Ints& position) const;
    double at(const Ints& position) const { return values.at(offsetOf(position)); }
};

using Tensors = std::vector<Tensor>;

/// Calls `element` for each position, in row-major order.
Tensor tabulate(const Ints& shape, const std::function<double(const Ints&)>& element);

/// Applies `function` to the elements that broadcasting puts at each position.
Tensor map(const Tensors& operands, const std::function<double(const Values&)>& function);

/// Applies `function` to the elements that differ only along `axes`, in row-major order.
Tensor reduce(const Tensor& x, const Ints& axes, bool keepDims, double (*function)(const Values&));

/// Replaces each lane along `axis` by `function` of it, which may have another length.
Tensor mapLanes(const Tensor& x, std::int64_t axis, Values (*function)(const Values&));

Tensor matmul(Tensor a, Tensor b);
Tensor gather(const Tensor& x, const Tensor& indices, std::size_t axis);
Tensor scatter(Tensor x, const Tensor& indices, const Tensor& values, std::size_t axis, bool adds);

double sum(const Values& values);
double mean(const Values& values);
double variance(const Values& values, double ddof);

/// A position or an axis that may count from the end.
std::int64_t fromStart(double position, std::int64_t length);

}  // namespace reference
