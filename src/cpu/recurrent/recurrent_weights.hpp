#pragma once

#include <cstdint>
#include <type_traits>

#include "backend/network_calls.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/matmul/gemm_panels.hpp"

namespace nd::detail::cpu {

/// The gates whose product with the state comes first. A GRU's candidate has a product of its own.
constexpr std::int64_t earlyGates(Cell cell) {
    return cell == Cell::Lstm ? 4 : 2;
}

/// The weights of a direction's state. Where many steps would each pack them or fetch them from
/// afar, they are packed once.
template <class T>
class StateWeights {
public:
    /// The elements that the packed weights take, or 0 if they stay where they are.
    static std::int64_t roomFor(const RecurrentCall& call) {
        constexpr std::int64_t fewestSteps = 8;
        const std::int64_t all = gateCount(call.cell) * call.width;
        const std::int64_t early = earlyGates(call.cell) * call.width;
        const bool repays = std::is_same_v<T, float> && call.steps >= fewestSteps &&
                            all * call.width > elementsIn<T>(gemmPanelBytes);
        return repays ? Panels{call.width, early}.size() + Panels{call.width, all - early}.size()
                      : 0;
    }

    /// `room` has `roomFor(call)` elements and is aligned to 64.
    StateWeights(const RecurrentCall& call, T* room)
        : width_(call.width),
          matrix_{static_cast<const T*>(call.weights.data), call.weights.strides[0],
                  call.weights.strides[1]} {
        if constexpr (std::is_same_v<T, float>) {
            if (roomFor(call) > 0) {
                const std::int64_t early = earlyGates(call.cell) * width_;
                const std::int64_t late = gateCount(call.cell) * width_ - early;
                early_ = room;
                late_ = room + Panels{width_, early}.size();
                packPanels(matrix_, width_, early, early_);
                if (late > 0) {
                    packPanels(matrix_.from(0, early), width_, late, late_);
                }
            }
        }
    }

    /// Computes the product that starts at this gate, with the weights as its `b`.
    void matmul(Product<T>& product, std::int64_t firstGate) const {
        if constexpr (std::is_same_v<T, float>) {
            if (early_ != nullptr) {
                product.b = {firstGate == 0 ? early_ : late_};
                gemmOnPanels(product);
                return;
            }
        }
        product.b = matrix_.from(0, firstGate * width_);
        gemm(product);
    }

private:
    std::int64_t width_;
    Matrix<T> matrix_;
    T* early_ = nullptr;
    T* late_ = nullptr;
};

}  // namespace nd::detail::cpu
