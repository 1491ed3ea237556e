#include "program/passes/packing.hpp"

#include <algorithm>
#include <array>

#include <nd/creation.hpp>
#include <nd/reduction.hpp>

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
bool fits(const NDArray& weights, WeightFormat format) {
    const float largest = std::max(max(weights).item<float>(), -min(weights).item<float>());
    return format == WeightFormat::Float16 ? largest < 0x1p14f && largest >= 0x1p-10f
                                           : largest < 0x1p125f;
}

// `data` would mark a parameter as one that can change through a pointer.
const float* elementsOf(const NDArray& x) {
    return reinterpret_cast<const float*>(hostData("load", x, Access::Read));
}

PackedWeights packOn(Device device, const PlainWeights& weights, const ConvolutionShape& shape,
                     WeightPacking packing) {
    const Backend& backend = backendFor(device);
    const NDArray bytes = empty({backend.packedBytes(shape, packing)}, DType::UInt8);
    backend.packWeights(shape, packing, weights, hostData("load", bytes, Access::Write));
    return {bytes, packing};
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

PackedWeights packFloats(const NDArray& weights, const ConvolutionShape& shape,
                         WeightPacking wanted, Device device) {
    const bool narrows = wanted.format != WeightFormat::Float32 &&
                         gainsFrom(wanted.format, shape) && fits(weights, wanted.format);
    return packOn(device, {elementsOf(weights)}, shape, narrows ? wanted : WeightPacking{});
}

PackedWeights packLevels(const Weights::Levels& levels, const ConvolutionShape& shape,
                         WeightPacking packing) {
    return packOn(Device::cpu(),
                  {elementsOf(levels.values), elementsOf(levels.scales), elementsOf(levels.zeros)},
                  shape, packing);
}

}  // namespace nd::detail
