#pragma once

#include <limits>

#include "cuda/kernels/functions.hpp"

namespace nd::detail::cuda {

/// A `RecurrentCall` in the form that travels with a launch.
struct Recurrence : RecurrentCall {
    Recurrence() = default;
    explicit Recurrence(const RecurrentCall& call)
        : RecurrentCall(call),
          bound(call.clip.value_or(std::numeric_limits<float>::infinity())),
          outStrides{call.out.strides[0], call.out.strides[1]} {}

    constexpr std::int64_t stepOf(std::int64_t turn) const {
        return reverse ? steps - 1 - turn : turn;
    }

    float bound = 0;
    std::array<std::int64_t, 2> outStrides{};
};

/// A GRU that resets first needs a second product, between its gates and its candidate.
enum class Stage : std::uint8_t { Whole, Gates, Candidate };

/// One unit of one row. It has its state in registers, so that a step waits for no load.
template <class T>
class Unit {
public:
    ND_DEVICE Unit(const Recurrence& call, std::int64_t row, std::int64_t column)
        : row_(row),
          column_(column),
          length_(call.lengths != nullptr ? load<std::int64_t>(call.lengths, row) : call.steps),
          hidden_(load<T>(call.hidden, stateOf(call))),
          cell_(call.cell == Cell::Lstm ? load<T>(call.cells, stateOf(call)) : 0) {
        const void* const extras = call.cell == Cell::Lstm ? call.peepholes : call.candidateBias;
        extras_ = packOf<4>([&](int k) {
            return extras != nullptr && k < (call.cell == Cell::Lstm ? 3 : 1)
                       ? load<T>(extras, k * call.width + column)
                       : T{0};
        });
    }

    /// Where this unit's gates are, in an array of (rows, gates, width).
    ND_DEVICE PackPlace<T, 4> gatesIn(const Recurrence& call, std::int64_t step) const {
        const std::int64_t gates = gateCount(call.cell);
        return {(step * call.batch + row_) * gates * call.width + column_, gates, false,
                call.width};
    }

    /// `terms` is what the call's gates hold for the step, and `products` what the state adds.
    ND_DEVICE void run(const Recurrence& call, std::int64_t step, Quad<T> terms,
                       const Quad<T>& products, Stage stage) {
        const bool isLive = step < length_;
        if (isLive) {
            call.cell == Cell::Lstm ? lstm(call, terms, products)
                                    : gru(call, terms, products, stage);
            gatesIn(call, step).write(call.gates, terms);
            if (call.cell == Cell::Lstm && call.cellHistory != nullptr) {
                store(call.cellHistory, step * call.batch * call.width + stateOf(call), cell_);
            }
        }
        store(call.out.data, step * call.outStrides[0] + row_ * call.outStrides[1] + column_,
              isLive ? hidden_ : 0);
    }

    ND_DEVICE void end(const Recurrence& call) const {
        store(call.hidden, stateOf(call), hidden_);
        if (call.cell == Cell::Lstm) {
            store(call.cells, stateOf(call), cell_);
        }
    }

    ND_DEVICE T hidden() const { return hidden_; }

    /// After `Stage::Gates`, what the second product takes.
    ND_DEVICE T resetHidden() const { return cell_; }

private:
    ND_DEVICE std::int64_t stateOf(const Recurrence& call) const {
        return row_ * call.width + column_;
    }

    /// Adds a term to the gate's, and leaves the gate's value in its place.
    ND_DEVICE static T open(const Recurrence& call, int activation, T& gate, T term) {
        return gate = apply(call.activations[activation],
                            minimum<T>(maximum<T>(gate + term, -call.bound), call.bound));
    }

    ND_DEVICE void lstm(const Recurrence& call, Quad<T>& gates, const Quad<T>& products) {
        enum Gate : std::uint8_t { Input, Output, Forget, Candidate };
        const auto gate = [&](Gate which) {
            const T seen = call.peepholes != nullptr ? cell_ * extras_.items[which] : 0;
            return open(call, 0, gates.items[which], products.items[which] + seen);
        };
        const T input = gate(Input);
        const T forget = call.coupled ? 1 - input : gate(Forget);
        cell_ = cell_ * forget +
                input * open(call, 1, gates.items[Candidate], products.items[Candidate]);
        hidden_ = gate(Output) * apply(call.activations[2], cell_);
    }

    ND_DEVICE void gru(const Recurrence& call, Quad<T>& gates, const Quad<T>& products,
                       Stage stage) {
        enum Gate : std::uint8_t { Update, Reset, Candidate };
        T term = products.items[Candidate];
        if (stage != Stage::Candidate) {
            open(call, 0, gates.items[Update], products.items[Update]);
            const T reset = open(call, 0, gates.items[Reset], products.items[Reset]);
            if (stage == Stage::Gates) {
                cell_ = hidden_ * reset;
                return;
            }
            term = reset * (term + extras_.items[0]);
        }
        const T candidate = open(call, 1, gates.items[Candidate], term);
        hidden_ = (hidden_ - candidate) * gates.items[Update] + candidate;
    }

    std::int64_t row_;
    std::int64_t column_;
    std::int64_t length_;
    T hidden_;
    T cell_;
    Quad<T> extras_;  // the peepholes, or the candidate's bias
};

}  // namespace nd::detail::cuda
