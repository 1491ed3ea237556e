#include <cstdint>

#include "backend/step_products.hpp"
#include "cpu/kernels.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
void scale(T* __restrict values, const T* __restrict factors, std::int64_t count) {
    for (std::int64_t i = 0; i < count; ++i) {
        values[i] *= factors[i];
    }
}

/// All of one step but the product, for one row of the batch.
template <class T>
void passRowBack(const RecurrentGradientCall& call, std::int64_t step, std::int64_t row) {
    const std::int64_t width = call.width;
    const std::int64_t first = (step * call.batch + row) * width;
    const auto at = [&](const void* array) { return static_cast<const T*>(array) + first; };
    T* const ofState = static_cast<T*>(call.ofStates) + first;
    T* const ofHidden = static_cast<T*>(call.ofHidden) + row * width;
    T* const ofCell = static_cast<T*>(call.ofCell) + row * width;
    T* const gates = static_cast<T*>(call.gates) + first * gateCount(call.cell);
    const bool isLstm = call.cell == Cell::Lstm;
    for (std::int64_t i = 0; i < width; ++i) {
        ofHidden[i] = ofState[i] += ofHidden[i];
    }
    if (isLstm) {
        const T* const toCell = at(call.toCell);
        for (std::int64_t i = 0; i < width; ++i) {
            ofCell[i] += ofState[i] * toCell[i];
        }
    }
    for (std::int64_t gate = 0; gate < gateCount(call.cell); ++gate) {
        const bool feedsCell = isLstm && gate != RecurrentGradientCall::outputGate;
        scale(gates + gate * width, feedsCell ? ofCell : ofState, width);
    }
    if (isLstm) {
        scale(ofCell, at(call.forget), width);
    }
    if (call.kept != nullptr) {
        scale(ofHidden, at(call.kept), width);
    }
}

template <class T>
void recurBackwardAs(const RecurrentGradientCall& call) {
    const StepProducts products{call};
    for (std::int64_t step = call.steps; step-- > 0;) {
        for (std::int64_t row = 0; row < call.batch; ++row) {
            passRowBack<T>(call, step, row);
        }
        matmul(products.at(step), noScratch);
    }
}

}  // namespace

void recurBackward(const RecurrentGradientCall& call) {
    (call.dtype == DType::Float32 ? recurBackwardAs<float> : recurBackwardAs<double>)(call);
}

}  // namespace nd::detail::cpu
