// Operators of object detectors, on boxes in an image.

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/matmul.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "core/dtypes.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::region_operators {
namespace {

struct Box {
    Box(const float* numbers, bool isCentred) {
        for (std::size_t axis = 0; axis < 2; ++axis) {
            const float a = numbers[axis];
            const float b = numbers[axis + 2];
            low[axis] = isCentred ? a - b / 2 : std::min(a, b);
            high[axis] = isCentred ? a + b / 2 : std::max(a, b);
        }
    }

    float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

    /// The area of the intersection over that of the union.
    float overlap(const Box& other) const {
        float shared = 1;
        for (std::size_t axis = 0; axis < 2; ++axis) {
            shared *= std::max(
                std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]),
                0.0f);
        }
        return shared > 0 ? shared / (area() + other.area() - shared) : 0;
    }

    std::array<float, 2> low{};
    std::array<float, 2> high{};
};

NDArray suppress(const RoutineCall& call, bool isCentred) {
    const Shape& shape = call.inputs[1].shape();
    if (shape.size() != 3 || call.inputs[0].shape() != Shape{shape[0], shape[2], 4}) {
        fail("boxes of the shape {} do not suit scores of the shape {}", call.inputs[0].shape(),
             shape);
    }
    const auto given = [&]<class T>(std::size_t input, T otherwise) {
        return call.inputs[input].defined() ? call.inputs[input].template item<T>() : otherwise;
    };
    const std::int64_t most = given(2, std::int64_t{0});
    const float mostOverlap = given(3, 0.0f);
    const float leastScore = given(4, -std::numeric_limits<float>::infinity());
    const std::vector<float> corners = call.inputs[0].toVector<float>();
    const std::vector<float> scores = call.inputs[1].toVector<float>();
    std::vector<std::int64_t> rows;
    for (std::int64_t lane = 0; !scores.empty() && lane < shape[0] * shape[1]; ++lane) {
        const float* const own = scores.data() + lane * shape[2];
        std::vector<std::int64_t> order(static_cast<std::size_t>(shape[2]));
        std::iota(order.begin(), order.end(), 0);
        std::erase_if(order, [&](std::int64_t i) { return !(own[i] > leastScore); });
        std::ranges::stable_sort(order, std::greater{}, [&](std::int64_t i) { return own[i]; });
        std::vector<Box> kept;
        for (auto next = order.begin(); next != order.end() && std::ssize(kept) < most; ++next) {
            const Box box{corners.data() + 4 * (lane / shape[1] * shape[2] + *next), isCentred};
            if (std::ranges::none_of(
                    kept, [&](const Box& other) { return box.overlap(other) > mostOverlap; })) {
                kept.push_back(box);
                rows.insert(rows.end(), {lane / shape[1], lane % shape[1], *next});
            }
        }
    }
    return array(rows, {rows.size() / 3, 3}, call.device);
}

Value* nonMaxSuppression(OnnxNode& node) {
    return node.addRoutine(
        [isCentred = node.flag("center_point_box")](const RoutineCall& call) {
            return suppress(call, isCentred);
        },
        {node.in(0, Kinds::Floats), node.in(1, Kinds::Floats), node.in(2, Kinds::Integers),
         node.in(3, Kinds::Floats), node.in(4, Kinds::Floats)},
        DType::Int64);
}

/// Pools each row of input 1 with `pool(number, row)`, to (channels, height, width).
template <class Pool>
NDArray poolRegions(const RoutineCall& call, std::int64_t rowLength,
                    std::array<std::int64_t, 2> bins, const Pool& pool) {
    const NDArray& x = call.inputs[0];
    const NDArray& regions = call.inputs[1];
    if (x.ndim() != 4 || x.shape()[2] * x.shape()[3] == 0 || regions.ndim() != 2 ||
        regions.shape()[1] != rowLength) {
        fail("regions of the shape {} do not suit images of the shape {}", regions.shape(),
             x.shape());
    }
    const std::vector<float> numbers = regions.toVector<float>();
    std::vector<NDArray> pooled;
    pooled.reserve(static_cast<std::size_t>(regions.shape()[0]));
    for (std::int64_t i = 0; i < regions.shape()[0]; ++i) {
        pooled.push_back(pool(i, numbers.data() + i * rowLength));
    }
    return pooled.empty() ? zeros({0, x.shape()[1], bins[0], bins[1]}, x.dtype(), call.device)
                          : astype(stack(pooled), x.dtype());
}

void checkCoordinate(float value) {
    constexpr float limit = 1 << 20;
    if (!(std::abs(value) <= limit)) {
        fail("a region reaches {}, and the limit is {}", value, limit);
    }
}

/// Along one axis of a region: the pixels round the samples of each bin, and their weights.
///
/// A pixel comes once in a bin, with the mean of its weights. For a maximum it comes twice, with
/// the least and the greatest of them. So there are no more than the image has, however large the
/// region.
struct Samples {
    Samples(float start, float extent, std::int64_t bins, std::int64_t ratio, std::int64_t length,
            bool isForMax) {
        checkCoordinate(start);
        checkCoordinate(extent);
        const float bin = extent / static_cast<float>(bins);
        const std::int64_t wanted = ratio > 0 ? ratio : static_cast<std::int64_t>(std::ceil(bin));
        const auto count = static_cast<float>(std::max<std::int64_t>(wanted, 1));
        const auto last = static_cast<float>(length - 1);
        std::vector<std::map<std::int64_t, std::vector<float>>> all(static_cast<std::size_t>(bins));
        float index = 0;
        for (auto& own : all) {
            for (std::int64_t i = 0; i < std::max<std::int64_t>(wanted, 1); ++i) {
                const float at = start + (index++ + 0.5f) * bin / count;
                const float counts = wanted > 0 && at >= -1 && at <= last + 1 ? 1 : 0;
                const float inside = std::clamp(at, 0.0f, last);
                const auto low = std::min(static_cast<std::int64_t>(inside), length - 1);
                const float part = inside - static_cast<float>(low);
                own[low].push_back(counts * (1 - part));
                own[std::min(low + 1, length - 1)].push_back(counts * part);
            }
            each = std::max(each, std::ssize(own) * (isForMax ? 2 : 1));
        }
        for (const auto& own : all) {
            const std::size_t end = pixels.size() + static_cast<std::size_t>(each);
            for (const auto& [pixel, given] : own) {
                const auto [least, greatest] = std::ranges::minmax(given);
                weights.insert(weights.end(), isForMax ? 1 : 0, least);
                weights.push_back(isForMax ? greatest
                                           : std::reduce(given.begin(), given.end()) / count);
                pixels.resize(weights.size(), pixel);
            }
            weights.resize(end, isForMax ? float{weights.back()} : 0);
            pixels.resize(end, own.rbegin()->first);
        }
    }

    std::int64_t each = 0;  ///< the entries of a bin
    std::vector<std::int64_t> pixels;
    std::vector<float> weights;
};

Value* roiAlign(OnnxNode& node) {
    const std::array bins{node.count("output_height", 1), node.count("output_width", 1)};
    if (const std::int64_t most = std::max({bins[0], bins[1], node.integer("sampling_ratio", 0)});
        most > 1024) {
        fail<Unsupported>("{} bins or samples along an axis, where the limit is 1024", most);
    }
    const bool isCentred =
        node.opset() >= 16 &&
        node.choice("coordinate_transformation_mode", {"half_pixel", "output_half_pixel"}) == 0;
    const auto compute = [bins, isCentred, scale = node.number("spatial_scale", 1),
                          ratio = node.integer("sampling_ratio", 0),
                          takesMax =
                              node.choice("mode", {"avg", "max"}) == 1](const RoutineCall& call) {
        const NDArray x = asContiguous(astype(call.inputs[0], computeType(call.inputs[0].dtype())));
        const std::vector<std::int64_t> images = call.inputs[2].toVector<std::int64_t>();
        if (std::ssize(images) * 4 != call.inputs[1].size()) {
            fail("it needs the number of an image for each region");
        }
        return poolRegions(call, 4, bins, [&](std::int64_t number, const float* corners) {
            const auto along = [&](std::size_t axis) {
                const float start = corners[1 - axis] * scale - (isCentred ? 0.5f : 0);
                const float extent = (corners[3 - axis] - corners[1 - axis]) * scale;
                return Samples{start,
                               isCentred ? extent : std::max(extent, 1.0f),
                               bins[axis],
                               ratio,
                               x.shape()[2 + axis],
                               takesMax};
            };
            const Samples down = along(0);
            const Samples across = along(1);
            const NDArray places = expandDims(array(down.pixels, call.device), 1) * x.shape()[3] +
                                   array(across.pixels, call.device);
            const NDArray planes =
                reshape(x[images.begin()[number]], {x.shape()[1], x.shape()[2] * x.shape()[3]});
            const NDArray terms =
                reshape(take(planes, places, 1) * outer(array(down.weights, call.device),
                                                        array(across.weights, call.device)),
                        {x.shape()[1], bins[0], down.each, bins[1], across.each});
            return takesMax ? max(max(terms, 2), 3) : sum(sum(terms, 2), 3);
        });
    };
    return node.addRoutine(compute,
                           {node.in(0, Kinds::Floats), node.like(1), node.in(2, Kinds::Integers)},
                           node.in(0)->dtype);
}

/// The maxima of equal parts of the pixels from `first` to `last`. An empty part gives 0.
NDArray binMaxima(const NDArray& x, std::int64_t axis, float first, float last, std::int64_t bins) {
    checkCoordinate(first);
    checkCoordinate(last);
    const float bin =
        std::max(std::round(last) - std::round(first) + 1, 1.0f) / static_cast<float>(bins);
    const auto bound = [&](float offset) {
        return std::max(static_cast<std::int64_t>(std::round(first) + offset), std::int64_t{0});
    };
    std::vector<NDArray> maxima;
    for (std::int64_t i = 0; i < bins; ++i) {
        const NDArray part = slice(x,
                                   {bound(std::floor(static_cast<float>(i) * bin)),
                                    bound(std::ceil(static_cast<float>(i + 1) * bin))},
                                   axis);
        maxima.push_back(part.shape()[axis] > 0 ? max(part, axis) : sum(part, axis));
    }
    return stack(maxima, axis);
}

Value* maxRoiPool(OnnxNode& node) {
    const std::vector<std::int64_t> shape = node.integers("pooled_shape");
    if (shape.size() != 2 || std::ranges::min(shape) < 1 ||
        std::ranges::max(shape) > WindowAxis::limit) {
        fail<Unsupported>("a pooled_shape that is not two lengths");
    }
    const auto compute = [bins = std::array{shape[0], shape[1]},
                          scale = node.number("spatial_scale", 1)](const RoutineCall& call) {
        return poolRegions(call, 5, bins, [&](std::int64_t /*number*/, const float* row) {
            checkCoordinate(row[0]);
            const NDArray image = call.inputs[0][static_cast<std::int64_t>(row[0])];
            return binMaxima(binMaxima(image, 1, row[2] * scale, row[4] * scale, bins[0]), 2,
                             row[1] * scale, row[3] * scale, bins[1]);
        });
    };
    return node.addRoutine(compute, {node.in(0, Kinds::Floats), node.like(1)}, node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"NonMaxSuppression", nonMaxSuppression, {2, 5}, "center_point_box"},
    {"RoiAlign",
     roiAlign,
     {3, 3},
     "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},
    {"MaxRoiPool", maxRoiPool, {2, 2}, "pooled_shape spatial_scale"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::region_operators
