#include "device/simulator/convolution.hpp"

#include <algorithm>
#include <numeric>

#include "device/simulator/memory.hpp"
#include "device/simulator/tf32.hpp"

namespace nd::test::simulator {
namespace {

using Offsets = std::array<std::int64_t, 3>;

/// For each tap of each window that lies in the image, the offsets in the three arrays.
std::vector<Offsets> termsOf(const Convolution& call) {
    const auto& [in, weights, out] = call.arrays;
    std::vector<Offsets> terms{{}};
    for (std::size_t d = 0; d < call.before.size(); ++d) {
        std::vector<Offsets> more;
        for (std::int64_t i = 0; i < out.lengths[d + 2] * weights.lengths[d + 2]; ++i) {
            const std::int64_t output = i / weights.lengths[d + 2];
            const std::int64_t tap = i % weights.lengths[d + 2];
            const std::int64_t at =
                output * call.strides[d] + tap * call.dilations[d] - call.before[d];
            for (std::size_t k = 0; k < terms.size() && at >= 0 && at < in.lengths[d + 2]; ++k) {
                more.push_back({terms[k][0] + at * in.strides[d + 2],
                                terms[k][1] + tap * weights.strides[d + 2],
                                terms[k][2] + output * out.strides[d + 2]});
            }
        }
        terms = std::move(more);
    }
    return terms;
}

template <class T, class Stored = T>
void runAs(const Convolution& call, bool onTensorCores) {
    std::array<std::span<Stored>, 3> stored;
    std::ranges::transform(call.arrays, stored.begin(), [](const Convolution::Array& array) {
        const std::int64_t extent = std::inner_product(
            array.lengths.begin(), array.lengths.end(), array.strides.begin(), std::int64_t{1},
            std::plus{},
            [](std::int64_t length, std::int64_t stride) { return (length - 1) * stride; });
        return elementsAt<Stored>(array.data, extent, array.alignment);
    });
    std::array<std::vector<T>, 3> data;
    for (std::size_t k = 0; k < data.size(); ++k) {
        data[k] = k == call.result ? std::vector<T>(stored[k].size())
                                   : std::vector<T>(stored[k].begin(), stored[k].end());
    }
    const auto& [in, weights, out] = call.arrays;
    const std::int64_t inputs = weights.lengths[1];
    const std::int64_t outputsOfGroup = out.lengths[1] / (in.lengths[1] / inputs);
    const std::vector<Offsets> terms = termsOf(call);
    for (std::int64_t i = 0; i < out.lengths[0] * out.lengths[1] * inputs; ++i) {
        const std::int64_t image = i / inputs / out.lengths[1];
        const std::int64_t output = i / inputs % out.lengths[1];
        const Offsets starts{
            image * in.strides[0] + (output / outputsOfGroup * inputs + i % inputs) * in.strides[1],
            output * weights.strides[0] + i % inputs * weights.strides[1],
            image * out.strides[0] + output * out.strides[1]};
        for (const Offsets& term : terms) {
            const auto element = [&](std::size_t k) -> T& {
                return data[k % 3][starts[k % 3] + term[k % 3]];
            };
            const T a = element(call.result + 1);
            const T b = element(call.result + 2);
            element(call.result) += onTensorCores ? onTensorCore(a) * onTensorCore(b) : a * b;
        }
    }
    std::ranges::transform(data[call.result], stored[call.result].begin(),
                           [](T sum) { return Stored{sum}; });
}

}  // namespace

bool Convolution::isValid() const {
    const auto& [in, weights, out] = arrays;
    const std::size_t rank = before.size();
    bool agrees =
        (rank == 2 || rank == 3) && after.size() == rank && strides.size() == rank &&
        dilations.size() == rank &&
        std::ranges::all_of(arrays, [&](const Array& x) { return x.lengths.size() == rank + 2; }) &&
        in.lengths[0] == out.lengths[0] && weights.lengths[0] == out.lengths[1] &&
        in.lengths[1] % weights.lengths[1] == 0 &&
        out.lengths[1] % (in.lengths[1] / weights.lengths[1]) == 0;
    for (std::size_t d = 0; agrees && d < rank; ++d) {
        const std::int64_t room = in.lengths[d + 2] + before[d] + after[d] -
                                  (weights.lengths[d + 2] - 1) * dilations[d] - 1;
        agrees = room >= 0 && out.lengths[d + 2] == room / strides[d] + 1;
    }
    return agrees;
}

void Convolution::run(bool onTensorCores) const {
    if (itemSize(dtype) == 2) {
        (dtype == DType::Float16 ? runAs<float, Float16> : runAs<float, BFloat16>)(*this, false);
    } else {
        (dtype == DType::Float32 ? runAs<float> : runAs<double>)(*this, onTensorCores);
    }
}

}  // namespace nd::test::simulator
