#include "program/passes/packing.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <nd/creation.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "array/access.hpp"

namespace nd::detail {
namespace {

/// With fewer terms in a sum, converting the input costs more than narrow products save.
constexpr std::int64_t fewestTerms = 16;

bool gainsFrom(WeightFormat format, const ConvolutionShape& shape) {
    return !shape.isDepthwise() && shape.depth() >= fewestTerms &&
           (format != WeightFormat::Int8 || shape.depth() <= WeightPacking::mostInt8Terms);
}

/// It leaves room for Winograd's transform, which can make a weight 9/4 times as large. And most of
/// float16's should be normal numbers, which have all the digits.
bool fits(float largest, WeightFormat format) {
    return format == WeightFormat::Float16 ? largest < 0x1p14f && largest >= 0x1p-10f
                                           : largest < 0x1p125f;
}

bool isDenseOnHost(const ConvolutionShape& shape, Device device) {
    return device == Device::cpu() && shape.groups == 1 && shape.window.taps() == 1;
}

/// How many outputs to pack at a time. Only the host's dense layers can be cut.
std::int64_t pieceFor(const FloatRows& rows, const ConvolutionShape& shape, Device device) {
    constexpr std::int64_t fittingCache = 1 << 16;
    const std::int64_t all = shape.groups * shape.outputs;
    if (!isDenseOnHost(shape, device) || rows.fewest >= all) {
        return all;
    }
    const std::int64_t width = hostPanelWidth();
    return (std::max(rows.fewest, fittingCache / shape.depth()) / width + 1) * width;
}

// `data` would mark a parameter as one that can change through a pointer.
const float* elementsOf(const NDArray& x) {
    return reinterpret_cast<const float*>(hostData("load", x, Access::Read));
}

}  // namespace

WeightPacking packingFor(Precision precision) {
    constexpr std::array formats{WeightFormat::Float32, WeightFormat::BFloat16,
                                 WeightFormat::Float16, WeightFormat::Int8};
    return {formats.at(static_cast<std::size_t>(precision))};
}

std::optional<WeightPacking> exactPacking(const Weights& weights, const ConvolutionShape& shape,
                                          Precision precision, Device device, bool inputHasLevels) {
    const std::optional<WeightPacking> exact =
        device == Device::cpu() ? weights.exactPacking(inputHasLevels) : std::nullopt;
    return exact && gainsFrom(exact->format, shape) &&
                   (precision == Precision::Float32 || exact->format >= WeightFormat::Int8 ||
                    (exact->format == packingFor(precision).format && shape.window.taps() == 1))
               ? exact
               : std::nullopt;
}

PackedWeights packFloats(const FloatRows& rows, const ConvolutionShape& shape, WeightPacking wanted,
                         Device device) {
    const std::int64_t all = shape.groups * shape.outputs;
    const std::int64_t piece = pieceFor(rows, shape, device);
    const NDArray whole = piece >= all ? rows.get(0, all) : NDArray{};
    const auto from = [&](std::int64_t first) {
        return whole.defined() ? whole : rows.get(first, std::min(piece, all - first));
    };
    bool narrows = wanted.format != WeightFormat::Float32 && gainsFrom(wanted.format, shape);
    float largest = 0;
    for (std::int64_t first = 0; narrows && first < all; first += piece) {
        const NDArray some = from(first);
        const float own = std::max(max(some).item<float>(), -min(some).item<float>());
        narrows = !std::isnan(own);
        largest = std::max(largest, own);
    }
    const WeightPacking packing =
        narrows && fits(largest, wanted.format) ? wanted : WeightPacking{};

    const Backend& backend = backendFor(device);
    const NDArray bytes = empty({backend.packedBytes(shape, packing)}, DType::UInt8);
    std::byte* to = hostData("load", bytes, Access::Write);
    for (std::int64_t first = 0; first < all; first += piece) {
        NDArray some = from(first);
        const bool hasOutputsLast = isDenseOnHost(shape, device) && transpose(some).isContiguous();
        some = hasOutputsLast ? some : asContiguous(some);
        ConvolutionShape part = shape;
        part.outputs = some.shape()[0] / shape.groups;
        backend.packWeights(part, packing,
                            {.values = elementsOf(some), .hasOutputsLast = hasOutputsLast}, to);
        to += backend.packedBytes(part, packing);
    }
    return {bytes, packing};
}

PackedWeights packLevels(const Weights::Levels& levels, const ConvolutionShape& shape,
                         WeightPacking packing) {
    const NDArray bytes = empty({cpuBackend.packedBytes(shape, packing)}, DType::UInt8);
    cpuBackend.packWeights(
        shape, packing,
        {elementsOf(levels.values), elementsOf(levels.scales), elementsOf(levels.zeros)},
        hostData("load", bytes, Access::Write));
    return {bytes, packing};
}

}  // namespace nd::detail
