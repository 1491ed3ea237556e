#include "ops/reference.hpp"

#include <algorithm>
#include <numeric>

namespace reference {
namespace {

std::size_t sizeOf(const Ints& shape) {
    return std::accumulate(shape.begin(), shape.end(), std::size_t{1}, std::multiplies{});
}

void forEach(const Ints& shape, const std::function<void(const Ints&)>& visit) {
    Ints position(shape.size());
    for (std::size_t left = sizeOf(shape); left > 0; --left) {
        visit(position);
        for (std::size_t axis = shape.size(); axis-- > 0;) {
            if (++position[axis] < shape[axis]) {
                break;
            }
            position[axis] = 0;
        }
    }
}

Ints broadcast(Ints a, Ints b) {
    const std::size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    for (std::size_t axis = 0; axis < rank; ++axis) {
        a[axis] = a[axis] == 1 ? b[axis] : a[axis];
    }
    return a;
}

Ints with(Ints list, std::size_t index, std::int64_t value) {
    list.at(index) = value;
    return list;
}

}  // namespace

std::size_t Tensor::offsetOf(const Ints& position) const {
    std::int64_t offset = 0;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] != 1) {
            offset = offset * shape[axis] + position.at(position.size() - shape.size() + axis);
        }
    }
    return static_cast<std::size_t>(offset);
}

Tensor tabulate(const Ints& shape, const std::function<double(const Ints&)>& element) {
    Tensor result{shape, {}};
    forEach(shape, [&](const Ints& position) { result.values.push_back(element(position)); });
    return result;
}

Tensor map(const Tensors& operands, const std::function<double(const Values&)>& function) {
    Ints shape;
    for (const Tensor& x : operands) {
        shape = broadcast(shape, x.shape);
    }
    Values elements(operands.size());
    return tabulate(shape, [&](const Ints& position) {
        for (std::size_t i = 0; i < operands.size(); ++i) {
            elements[i] = operands[i].at(position);
        }
        return function(elements);
    });
}

Tensor reduce(const Tensor& x, const Ints& axes, bool keepDims, double (*function)(const Values&)) {
    const std::int64_t rank = std::ssize(x.shape);
    Tensor result{x.shape, {}};
    Ints dropped;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
        if (std::ranges::count(axes, axis) + std::ranges::count(axes, axis - rank) > 0) {
            result.shape[axis] = 1;
        } else {
            dropped.push_back(x.shape[axis]);
        }
    }
    std::vector<Values> groups(sizeOf(result.shape));
    forEach(x.shape, [&](const Ints& at) { groups[result.offsetOf(at)].push_back(x.at(at)); });
    for (const Values& group : groups) {
        result.values.push_back(function(group));
    }
    return {keepDims ? result.shape : dropped, result.values};
}

Tensor mapLanes(const Tensor& x, std::int64_t axis, Values (*function)(const Values&)) {
    const std::size_t along = axis < 0 ? axis + x.shape.size() : axis;
    Values lane(x.shape[along]);
    Tensor result{with(x.shape, along, std::ssize(function(lane))), {}};
    result.values.resize(sizeOf(result.shape));
    forEach(with(x.shape, along, 1), [&](Ints at) {
        for (at[along] = 0; at[along] < std::ssize(lane); ++at[along]) {
            lane[at[along]] = x.at(at);
        }
        const Values mapped = function(lane);
        for (at[along] = 0; at[along] < std::ssize(mapped); ++at[along]) {
            result.values[result.offsetOf(at)] = mapped[at[along]];
        }
    });
    return result;
}

Tensor matmul(Tensor a, Tensor b) {
    const bool row = a.shape.size() == 1;
    const bool column = b.shape.size() == 1;
    // As (..., rows, depth, 1) and (..., 1, depth, columns), the product is a sum over axis -2.
    a.shape.insert(a.shape.begin(), row ? 1 : 0, 1);
    a.shape.push_back(1);
    b.shape.insert(b.shape.end(), column ? 1 : 0, 1);
    b.shape.insert(b.shape.end() - 2, 1);
    const Tensor terms = map({a, b}, [](const Values& v) { return v[0] * v[1]; });
    Tensor result = reduce(terms, {-2}, false, sum);
    result.shape.erase(result.shape.end() - (row ? 2 : 1), result.shape.end() - (column ? 0 : 1));
    return result;
}

Tensor gather(const Tensor& x, const Tensor& indices, std::size_t axis) {
    return tabulate(broadcast(with(x.shape, axis, 1), indices.shape), [&](const Ints& at) {
        return x.at(with(at, axis, fromStart(indices.at(at), x.shape[axis])));
    });
}

Tensor scatter(Tensor x, const Tensor& indices, const Tensor& values, std::size_t axis, bool adds) {
    forEach(broadcast(with(x.shape, axis, 1), indices.shape), [&](const Ints& at) {
        const Ints target = with(at, axis, fromStart(indices.at(at), x.shape[axis]));
        x.values[x.offsetOf(target)] = (adds ? x.at(target) : 0) + values.at(at);
    });
    return x;
}

double sum(const Values& values) {
    return std::accumulate(values.begin(), values.end(), 0.0);
}

double mean(const Values& values) {
    return sum(values) / static_cast<double>(values.size());
}

double variance(const Values& values, double ddof) {
    const double center = mean(values);
    double squares = 0;
    for (const double value : values) {
        squares += (value - center) * (value - center);
    }
    return squares / std::max(static_cast<double>(values.size()) - ddof, 0.0);
}

std::int64_t fromStart(double position, std::int64_t length) {
    return static_cast<std::int64_t>(position) + (position < 0 ? length : 0);
}

}  // namespace reference
