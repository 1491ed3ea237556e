#pragma once

#include <array>

#include "backend/backend.hpp"

namespace nd::detail {

/// The products of a `RecurrentGradientCall`. Each adds to `ofHidden` if the call has `kept`.
class StepProducts {
public:
    explicit StepProducts(const RecurrentGradientCall& call)
        : call_(call), ofGates_{gateCount(call.cell) * call.width, 1}, ofWeights_{call.width, 1} {}

    /// It points into this object.
    MatmulCall at(std::int64_t step) const {
        const auto item = static_cast<std::int64_t>(itemSize(call_.dtype));
        return {
            .rows = call_.batch,
            .columns = call_.width,
            .depth = ofGates_[0],
            .a = {static_cast<std::byte*>(call_.gates) + step * call_.batch * ofGates_[0] * item,
                  call_.dtype, ofGates_.data()},
            .b = {const_cast<void*>(call_.weights), call_.dtype, ofWeights_.data()},
            .out = {call_.ofHidden, call_.dtype},
            .accumulate = call_.kept != nullptr};
    }

private:
    const RecurrentGradientCall& call_;
    std::array<std::int64_t, 2> ofGates_;
    std::array<std::int64_t, 2> ofWeights_;
};

}  // namespace nd::detail
