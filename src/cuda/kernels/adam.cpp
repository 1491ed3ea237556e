#include <cmath>

#include "cuda/kernels/access.hpp"

namespace nd::detail::cuda {
namespace {

template <class T>
void adamAs(const KernelStream& stream, const AdamCall& call) {
    // 1 - beta^t is -expm1(t log beta), which keeps its digits in the narrow type too.
    const auto logOfBeta1 = static_cast<T>(std::log(call.beta1));
    const auto logOfBeta2 = static_cast<T>(std::log(call.beta2));
    const auto beta1 = static_cast<T>(call.beta1);
    const auto beta2 = static_cast<T>(call.beta2);
    const auto gradientWeight = static_cast<T>(1 - call.beta1);
    const auto squareWeight = static_cast<T>(1 - call.beta2);
    const auto epsilon = static_cast<T>(call.epsilon);
    forEach(stream, call.count, [=] ND_DEVICE(std::int64_t i) {
        const auto t = static_cast<T>(load<std::int64_t>(call.step, 0));
        const auto rate = static_cast<T>(
            call.rate * (call.rateFactor != nullptr ? load<double>(call.rateFactor, 0) : 1));
        const T slope = load<T>(call.gradient, i);
        const T mean = beta1 * load<T>(call.mean, i) + gradientWeight * slope;
        const T variance = beta2 * load<T>(call.variance, i) + squareWeight * slope * slope;
        const T deviation = std::sqrt(variance) / std::sqrt(-std::expm1(t * logOfBeta2)) + epsilon;
        store(call.mean, i, mean);
        store(call.variance, i, variance);
        store(call.parameter.data, i,
              load<T>(call.parameter.data, i) +
                  rate / std::expm1(t * logOfBeta1) * (mean / deviation));
    });
}

}  // namespace

void KernelStream::adam(const AdamCall& call) const {
    (call.parameter.dtype == DType::Float32 ? adamAs<float> : adamAs<double>)(*this, call);
}

}  // namespace nd::detail::cuda
