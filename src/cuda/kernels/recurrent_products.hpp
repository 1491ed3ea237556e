#pragma once

#include "cuda/kernels/rows.hpp"

// The products within a recurrent layer's loop, forward and backward.

namespace nd::detail::cuda {

/// Gives each step's product the same bytes.
class RepeatedScratch final : public Scratch {
public:
    explicit RepeatedScratch(Scratch& source) noexcept : source_(source) {}

    std::byte* take(std::size_t bytes) override {
        if (data_ == nullptr || bytes > size_) {
            data_ = source_.take(size_ = bytes);
        }
        return data_;
    }

private:
    Scratch& source_;
    std::byte* data_ = nullptr;
    std::size_t size_ = 0;
};

/// A narrow layer has a member for each gate of each unit. Each keeps the first quads of its gate's
/// weights in registers, and the others stay in the level-1 cache.
inline constexpr int narrowTeam = 512;
inline constexpr int keptQuads = 16;

/// Whether one team can take a row of the batch through all steps.
constexpr bool isNarrow(Cell cell, DType dtype, std::int64_t width) {
    return dtype == DType::Float32 && cell != Cell::GruResetFirst &&
           gateCount(cell) * width <= narrowTeam;
}

/// A value for each unit, in shared memory, and then zeros.
using NarrowVector = std::array<Quad<float>, narrowTeam / 8>;

/// Each member gives the value at its rank.
ND_DEVICE inline void fill(NarrowVector& vector, int rank, int width, float value) {
    if (rank < 4 * static_cast<int>(vector.size())) {
        vector[rank / 4].items[rank % 4] = rank < width ? value : 0;
    }
}

/// Square matrices of float32, one for each gate.
struct GateWeights {
    const void* data;
    std::int64_t gates;
    std::int64_t width;
    std::int64_t gateStride;
    std::int64_t termStride;
    std::int64_t unitStride;

    std::int64_t packedQuads() const { return partsOf(width, 4) * gates * width; }
};

/// Writes the weights as (quads of terms, gates, units) quads, padded with zeros.
inline void packGateWeights(const KernelStream& stream, const GateWeights& weights,
                            Quad<float>* packed) {
    const Divisor units{weights.width};
    const Divisor gates{weights.gates};
    forEach(stream, weights.packedQuads(), [=] ND_DEVICE(std::int64_t i) {
        std::int64_t quad = i;
        const std::int64_t unit = units.splitOff(quad);
        const std::int64_t gate = gates.splitOff(quad);
        const PackPlace<float, 4> place{
            4 * quad * weights.termStride + gate * weights.gateStride + unit * weights.unitStride,
            weights.width - 4 * quad, false, weights.termStride};
        store(packed, i, place.read(weights.data));
    });
}

/// One member's share in a row: the product of one gate's weights with a vector.
class GateProduct {
public:
    ND_DEVICE GateProduct(const Quad<float>* packed, int column, int columns, int width)
        : weights_(packed + column),
          columns_(columns),
          quads_(column < columns ? (width + 3) / 4 : 0) {
        ND_UNROLL
        for (int quad = 0; quad < keptQuads; ++quad) {
            kept_[quad] = quad < quads_ ? weightsAt(quad) : Quad<float>{};
        }
    }

    ND_DEVICE float with(const NarrowVector& vector) const {
        Quad<float> sums{};
        const auto add = [&](int quad, const Quad<float>& weights) {
            const Quad<float> terms = vector[quad];
            sums =
                packOf<4>([&](int k) { return sums.items[k] + terms.items[k] * weights.items[k]; });
        };
        ND_UNROLL
        for (int quad = 0; quad < keptQuads; ++quad) {
            if (quad / 4 * 4 < quads_) {
                add(quad, kept_[quad]);
            }
        }
        forEachItem<4>(keptQuads, quads_, 1, [&](int quad) { return weightsAt(quad); }, add);
        return (sums.items[0] + sums.items[1]) + (sums.items[2] + sums.items[3]);
    }

private:
    ND_DEVICE Quad<float> weightsAt(int quad) const {
        return load<Quad<float>>(weights_, std::int64_t{quad} * columns_);
    }

    const Quad<float>* weights_;
    int columns_;
    int quads_;
    std::array<Quad<float>, keptQuads> kept_;
};

}  // namespace nd::detail::cuda
