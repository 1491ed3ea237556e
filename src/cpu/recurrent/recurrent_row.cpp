#include "cpu/recurrent/recurrent_row.hpp"

#include <algorithm>
#include <array>

#include "cpu/arithmetic.hpp"
#include "cpu/kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/recurrent/recurrent_row.cpp"
#include <hwy/foreach_target.h>

#include "cpu/recurrent/gate_math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// A row's units are cut into *blocks* of one vector. The last is moved back to end with the row,
/// and computes some units a second time.
///
/// `Width` is 0, or the row's width. Its weights are then compact, and every stride is a constant.
template <class D, Cell Kind, bool IsPacked, std::int64_t Width = 0>
class Row {
    using V = hn::Vec<D>;
    using Math = GateMath<D>;
    static constexpr D d{};
    static constexpr auto lanes = static_cast<std::int64_t>(hn::MaxLanes(D{}));
    static constexpr std::int64_t gates = gateCount(Kind);

public:
    HWY_INLINE Row(const RecurrentCall& call, const float* packed, std::int64_t row)
        : call_(call),
          width_(Width > 0 ? Width : call.width),
          row_(row),
          weights_(IsPacked ? packed : static_cast<const float*>(call.weights.data)),
          strides_{IsPacked    ? gates * lanes
                   : Width > 0 ? gates * Width
                               : call.weights.strides[0],
                   IsPacked ? lanes : width_},
          cells_(Kind == Cell::Lstm ? static_cast<float*>(call.cells) + row * width_ : nullptr) {}

    HWY_INLINE void run() {
        const std::int64_t steps = call_.lengths == nullptr ? call_.steps : call_.lengths[row_];
        float* const hidden = static_cast<float*>(call_.hidden) + row_ * width_;
        last_ = hidden;
        for (std::int64_t i = 0; i < steps; ++i) {
            step_ = call_.reverse ? steps - 1 - i : i;
            next_ = outAt(step_);
            runStep(i % 2 == 1);
            last_ = next_;
        }
        for (std::int64_t block = 0; block < blocks(); ++block) {
            hn::StoreU(hn::LoadU(d, last_ + firstOf(block)), d, hidden + firstOf(block));
        }
        for (std::int64_t step = steps; step < call_.steps; ++step) {
            std::fill_n(outAt(step), width_, 0.0f);
        }
    }

private:
    struct WeightStrides {
        std::int64_t term;
        std::int64_t gate;
    };

    /// For each gate. A GRU keeps the inputs' terms of its candidate apart, as the fourth.
    using Sums = std::array<V, 4>;

    struct Block {
        std::int64_t first;
        const float* weights;
        Sums sums;
        V state;  ///< an LSTM's cells, or a GRU's last output
    };

    HWY_INLINE std::int64_t blocks() const { return partsOf(width_, lanes); }
    HWY_INLINE std::int64_t firstOf(std::int64_t block) const {
        return std::min(block * lanes, width_ - lanes);
    }

    HWY_INLINE float* outAt(std::int64_t step) const {
        return static_cast<float*>(call_.out.data) + step * call_.out.strides[0] +
               row_ * call_.out.strides[1];
    }
    HWY_INLINE float* ofStep(void* data, std::int64_t length) const {
        return static_cast<float*>(data) + (step_ * call_.batch + row_) * length;
    }
    HWY_INLINE float* gateOf(const Block& block, std::int64_t gate) const {
        return ofStep(call_.gates, gates * width_) + gate * width_ + block.first;
    }

    /// Blocks go in pairs, and the two that may overlap are one pair. Packed weights may outgrow a
    /// cache, so every other step goes backward, and starts with those that are still in it.
    HWY_INLINE void runStep(bool isOdd) const {
        const std::int64_t count = blocks();
        if (count % 2 == 1) {
            Block alone = start(0);
            addTerms(alone, {0, width_});
            finish(alone);
        }
        for (std::int64_t pair = 0; pair < count / 2; ++pair) {
            runPair(IsPacked && isOdd ? count - 2 - 2 * pair : count % 2 + 2 * pair);
        }
    }

    /// Both blocks read before either writes, and they share their loads of the state. Its last
    /// block is the last to be known, so the first of the pair takes those terms alone, and its
    /// activations overlap the second's terms.
    HWY_INLINE void runPair(std::int64_t number) const {
        const std::int64_t late = (blocks() - 1) * lanes;
        Block first = start(number);
        Block second = start(number + 1);
        HWY_UNROLL(1)
        for (std::int64_t k = 0; k < late; ++k) {
            const V factor = hn::Set(d, last_[k]);
            addTerm(first.sums, first.weights + k * strides_.term, strides_.gate, factor);
            addTerm(second.sums, second.weights + k * strides_.term, strides_.gate, factor);
        }
        addTerms(first, {late, width_});
        finish(first);
        addTerms(second, {late, width_});
        finish(second);
    }

    static HWY_INLINE void addTerm(Sums& sums, const float* weights, std::int64_t gateStride,
                                   V factor) {
        HWY_UNROLL(4)
        for (std::int64_t gate = 0; gate < gates; ++gate) {
            sums[gate] = hn::MulAdd(factor, hn::LoadU(d, weights + gate * gateStride), sums[gate]);
        }
    }

    /// One block has too few sums to keep the FMA units busy, so every other term goes to more.
    HWY_INLINE void addTerms(Block& block, Interval terms) const {
        const auto [termStride, gateStride] = strides_;
        Sums more{hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)};
        std::int64_t k = terms.begin;
        const float* weights = block.weights + k * termStride;
        HWY_UNROLL(1)
        for (; k + 1 < terms.end; k += 2, weights += 2 * termStride) {
            addTerm(block.sums, weights, gateStride, hn::Set(d, last_[k]));
            addTerm(more, weights + termStride, gateStride, hn::Set(d, last_[k + 1]));
        }
        if (k < terms.end) {
            addTerm(block.sums, weights, gateStride, hn::Set(d, last_[k]));
        }
        HWY_UNROLL(4)
        for (std::int64_t gate = 0; gate < gates; ++gate) {
            block.sums[gate] = hn::Add(block.sums[gate], more[gate]);
        }
    }

    /// A block with all but the state's terms.
    HWY_INLINE Block start(std::int64_t number) const {
        const std::int64_t first = firstOf(number);
        Block block{first,
                    weights_ + (IsPacked ? number * width_ * gates * lanes : first),
                    {hn::Zero(d), hn::Zero(d), hn::Zero(d), hn::Zero(d)},
                    hn::LoadU(d, (Kind == Cell::Lstm ? cells_ : last_) + first)};
        if (call_.inputs.depth > 0) {
            projectInputs(block);
        } else {
            HWY_UNROLL(4)
            for (std::int64_t gate = 0; gate < gates; ++gate) {
                block.sums[gate] = hn::LoadU(d, gateOf(block, gate));
            }
        }
        if constexpr (Kind == Cell::Gru) {
            const auto* const bias = static_cast<const float*>(call_.candidateBias);
            block.sums[3] = block.sums[2];
            block.sums[2] = bias != nullptr ? hn::LoadU(d, bias + first) : hn::Zero(d);
        }
        return block;
    }

    HWY_INLINE void projectInputs(Block& block) const {
        const auto& [depth, x, weights, biases] = call_.inputs;
        if (biases != nullptr) {
            const float* const bias = static_cast<const float*>(biases) + block.first;
            HWY_UNROLL(4)
            for (std::int64_t gate = 0; gate < gates; ++gate) {
                block.sums[gate] = hn::LoadU(d, bias + gate * width_);
                if (Kind == Cell::Lstm || gate < 2) {
                    block.sums[gate] =
                        hn::Add(block.sums[gate], hn::LoadU(d, bias + (gates + gate) * width_));
                }
            }
        }
        const float* const inputs =
            static_cast<const float*>(x.data) + step_ * x.strides[0] + row_ * x.strides[1];
        const float* const columns = static_cast<const float*>(weights.data) + block.first;
        for (std::int64_t k = 0; k < depth; ++k) {
            addTerm(block.sums, columns + k * weights.strides[0], width_,
                    hn::Set(d, inputs[k * x.strides[2]]));
        }
    }

    HWY_INLINE void finish(const Block& block) const {
        if constexpr (Kind == Cell::Lstm) {
            finishLstm(block);
        } else {
            finishGru(block);
        }
    }

    HWY_INLINE void finishLstm(const Block& block) const {
        enum Gate : std::uint8_t { Input, Output, Forget, Candidate };
        const V forget = Math::sigmoidDivisor(block.sums[Forget]);
        const V input = Math::sigmoidDivisor(block.sums[Input]);
        const auto candidate = Math::tanh(block.sums[Candidate]);
        const V cell = hn::Add(hn::Div(block.state, forget), candidate.over(input));
        const V output = Math::sigmoidDivisor(block.sums[Output]);
        hn::StoreU(Math::tanh(cell).over(output), d, next_ + block.first);
        hn::StoreU(cell, d, cells_ + block.first);
        if (call_.cellHistory != nullptr) {
            hn::StoreU(cell, d, ofStep(call_.cellHistory, width_) + block.first);
        }
        if (call_.keepsGates) {
            hn::StoreU(inverse(input), d, gateOf(block, Input));
            hn::StoreU(inverse(output), d, gateOf(block, Output));
            hn::StoreU(inverse(forget), d, gateOf(block, Forget));
            hn::StoreU(candidate.value(), d, gateOf(block, Candidate));
        }
    }

    HWY_INLINE void finishGru(const Block& block) const {
        enum Gate : std::uint8_t { Update, Reset, Candidate, OfInputs };
        const V reset = inverse(Math::sigmoidDivisor(block.sums[Reset]));
        const V update = inverse(Math::sigmoidDivisor(block.sums[Update]));
        const V candidate =
            Math::tanh(hn::MulAdd(reset, block.sums[Candidate], block.sums[OfInputs])).value();
        hn::StoreU(hn::MulAdd(hn::Sub(block.state, candidate), update, candidate), d,
                   next_ + block.first);
        if (call_.keepsGates) {
            hn::StoreU(update, d, gateOf(block, Update));
            hn::StoreU(reset, d, gateOf(block, Reset));
            hn::StoreU(candidate, d, gateOf(block, Candidate));
        }
    }

    static HWY_INLINE V inverse(V x) { return hn::Div(hn::Set(d, 1.0f), x); }

    const RecurrentCall& call_;
    std::int64_t width_;
    std::int64_t row_;
    const float* weights_;
    WeightStrides strides_;
    float* cells_;
    std::int64_t step_ = 0;
    const float* last_ = nullptr;
    float* next_ = nullptr;
};

constexpr auto mostLanes = static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<float>{}));

/// Each block gets (terms, gates, lanes), for the longest vector that the row fills.
template <std::int64_t Lanes>
void packBlocks(const RecurrentCall& call, float* packed) {
    if constexpr (Lanes > narrowestRow) {
        if (call.width < Lanes) {
            packBlocks<Lanes / 2>(call, packed);
            return;
        }
    }
    const hn::CappedTag<float, Lanes> d;
    const std::int64_t width = call.width;
    const std::int64_t gates = gateCount(call.cell);
    const std::array from{call.weights.strides[0], width * call.weights.strides[1],
                          call.weights.strides[1]};
    for (std::int64_t unit = 0; unit < width; unit += Lanes, packed += width * gates * Lanes) {
        float* const first =
            static_cast<float*>(call.weights.data) + std::min(unit, width - Lanes) * from[2];
        if (from[2] != 1) {
            const std::array to{gates * Lanes, Lanes, std::int64_t{1}};
            copy(std::array{width, gates, Lanes}, {first, DType::Float32, from.data()},
                 {packed, DType::Float32, to.data()});
            continue;
        }
        for (std::int64_t k = 0; k < width; ++k) {
            for (std::int64_t gate = 0; gate < gates; ++gate) {
                hn::Store(hn::LoadU(d, first + k * from[0] + gate * width), d,
                          packed + (k * gates + gate) * Lanes);
            }
        }
    }
}

void packAnyRow(const RecurrentCall& call, float* packed) {
    packBlocks<mostLanes>(call, packed);
}

template <std::int64_t Lanes, Cell Kind, bool IsPacked, std::int64_t Width = 0>
HWY_NOINLINE void runRowAs(const RecurrentCall& call, const float* packed, std::int64_t row) {
    Row<hn::CappedTag<float, Lanes>, Kind, IsPacked, Width>{call, packed, row}.run();
}

template <std::int64_t Lanes, Cell Kind>
HWY_INLINE void runRow(const RecurrentCall& call, const float* packed, std::int64_t row) {
    if constexpr (Lanes > narrowestRow) {
        if (call.width < Lanes) {
            runRow<Lanes / 2, Kind>(call, packed, row);
            return;
        }
    }
    auto* run = packed != nullptr ? runRowAs<Lanes, Kind, true> : runRowAs<Lanes, Kind, false>;
    // In a row of few vectors, working out addresses would take a tenth of the time or more.
    if constexpr (Lanes == std::max(mostLanes, 2 * narrowestRow)) {
        constexpr std::array fixed{runRowAs<Lanes, Kind, false, Lanes>,
                                   runRowAs<Lanes, Kind, false, 2 * Lanes>,
                                   runRowAs<Lanes, Kind, false, 3 * Lanes>};
        if (packed == nullptr && call.width % Lanes == 0 && call.width <= 3 * Lanes &&
            call.weights.strides[0] == gateCount(Kind) * call.width) {
            run = fixed[static_cast<std::size_t>(call.width / Lanes - 1)];
        }
    }
    run(call, packed, row);
}

void runAnyRow(const RecurrentCall& call, const float* packed, std::int64_t row) {
    call.cell == Cell::Lstm ? runRow<mostLanes, Cell::Lstm>(call, packed, row)
                            : runRow<mostLanes, Cell::Gru>(call, packed, row);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(packAnyRow);
HWY_EXPORT(runAnyRow);

std::int64_t roomForRowWeights(const RecurrentCall& call) {
    constexpr std::int64_t line = elementsIn<float>(64);  // which holds the longest vector
    return partsOf(call.width, line) * line * gateCount(call.cell) * call.width;
}

void packForRows(const RecurrentCall& call, float* packed) {
    HWY_DYNAMIC_DISPATCH(packAnyRow)(call, packed);
}

void recurRow(const RecurrentCall& call, const float* packed, std::int64_t row) {
    HWY_DYNAMIC_DISPATCH(runAnyRow)(call, packed, row);
}

}  // namespace nd::detail::cpu
#endif
