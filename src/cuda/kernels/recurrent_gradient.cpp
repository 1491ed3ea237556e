// As in the forward pass, a narrow layer takes all its steps in one launch, and a wide one has a
// product and a kernel for the units in each step.

#include "backend/step_products.hpp"
#include "cuda/kernels/recurrent_products.hpp"

namespace nd::detail::cuda {
namespace {

/// One unit of one row, with the gradients of its state in registers.
template <class T>
class UnitGradient {
public:
    /// What the call has for the unit at one step.
    struct Factors {
        Quad<T> gates;
        T ofState;
        T kept;
        T toCell;
        T forget;
    };

    ND_DEVICE UnitGradient(const RecurrentGradientCall& call, std::int64_t row, std::int64_t column)
        : call_(call),
          row_(row),
          column_(column),
          ofHidden_(load<T>(call.ofHidden, placeAt(0))),
          ofCell_(isLstm() ? load<T>(call.ofCell, placeAt(0)) : 0) {}

    ND_DEVICE Factors factorsAt(std::int64_t step) const {
        const auto in = [&](const void* array) {
            return array != nullptr ? load<T>(array, placeAt(step)) : T{0};
        };
        return {gatesAt(step).read(call_.gates), in(call_.ofStates), in(call_.kept),
                in(call_.toCell), in(call_.forget)};
    }

    /// Does all of a step but its product, and returns the gradients of the gates.
    ND_DEVICE Quad<T> passBack(std::int64_t step, const Factors& factors) {
        const T ofState = factors.ofState + ofHidden_;
        const T ofCell = ofCell_ + ofState * factors.toCell;
        const Quad<T> gates = packOf<4>([&](int k) {
            const bool feedsCell = isLstm() && k != RecurrentGradientCall::outputGate;
            return factors.gates.items[k] * (feedsCell ? ofCell : ofState);
        });
        store(call_.ofStates, placeAt(step), ofState);
        gatesAt(step).write(call_.gates, gates);
        ofCell_ = ofCell * factors.forget;
        ofHidden_ = call_.kept != nullptr ? ofState * factors.kept : 0;
        return gates;
    }

    ND_DEVICE void addProduct(T product) { ofHidden_ += product; }

    ND_DEVICE void end() const {
        store(call_.ofHidden, placeAt(0), ofHidden_);
        if (isLstm()) {
            store(call_.ofCell, placeAt(0), ofCell_);
        }
    }

private:
    ND_DEVICE bool isLstm() const { return call_.cell == Cell::Lstm; }

    ND_DEVICE std::int64_t placeAt(std::int64_t step) const {
        return (step * call_.batch + row_) * call_.width + column_;
    }

    ND_DEVICE PackPlace<T, 4> gatesAt(std::int64_t step) const {
        const std::int64_t gates = gateCount(call_.cell);
        return {(step * call_.batch + row_) * gates * call_.width + column_, gates, false,
                call_.width};
    }

    const RecurrentGradientCall& call_;
    std::int64_t row_;
    std::int64_t column_;
    T ofHidden_;
    T ofCell_;
};

template <class T>
void passBackByLaunches(const KernelStream& stream, const RecurrentGradientCall& call,
                        Scratch& scratch) {
    const Divisor width{call.width};
    const StepProducts products{call};
    RepeatedScratch repeated{scratch};
    for (std::int64_t step = call.steps; step-- > 0;) {
        forEach(stream, call.batch * call.width, [=] ND_DEVICE(std::int64_t row) {
            const std::int64_t column = width.splitOff(row);
            UnitGradient<T> unit{call, row, column};
            unit.passBack(step, unit.factorsAt(step));
            unit.end();
        });
        stream.matmul(products.at(step), repeated);
    }
}

struct NarrowGradients {
    std::array<NarrowVector, 4> gates;
    std::array<float, narrowTeam> products;
};

/// A member finds what one gate of all units gives one unit. The first members also have a unit
/// each.
ND_DEVICE void passRowBack(const Team& team, NarrowGradients& shared,
                           const RecurrentGradientCall& call, const Quad<float>* packed,
                           std::int64_t row) {
    using Factors = UnitGradient<float>::Factors;
    const int rank = team.rank();
    const auto width = static_cast<int>(call.width);
    const auto gates = static_cast<int>(gateCount(call.cell));
    const bool hasUnit = rank < width;
    const GateProduct product{packed, rank, gates * width, width};
    const NarrowVector& vector = shared.gates[std::min(rank / width, gates - 1)];
    UnitGradient<float> unit{call, row, std::min(rank, width - 1)};
    Factors factors = hasUnit ? unit.factorsAt(call.steps - 1) : Factors{};
    for (std::int64_t step = call.steps; step-- > 0;) {
        const Quad<float> ofGates = hasUnit ? unit.passBack(step, factors) : Quad<float>{};
        ND_UNROLL
        for (int k = 0; k < 4; ++k) {
            fill(shared.gates[k], rank, width, ofGates.items[k]);
        }
        if (hasUnit && step > 0) {
            factors = unit.factorsAt(step - 1);  // which are on their way during the product
        }
        team.meet();
        shared.products[rank] = product.with(vector);
        team.meet();
        for (int k = 0; hasUnit && k < gates; ++k) {
            unit.addProduct(shared.products[k * width + rank]);
        }
    }
    if (hasUnit) {
        unit.end();
    }
}

void passBackInOneLaunch(const KernelStream& stream, const RecurrentGradientCall& call,
                         Scratch& scratch) {
    const std::int64_t width = call.width;
    const GateWeights weights{call.weights, gateCount(call.cell), width, width * width, width, 1};
    auto* const packed = takeElements<Quad<float>>(scratch, weights.packedQuads());
    packGateWeights(stream, weights, packed);
    forEachTile<NarrowGradients, narrowTeam>(
        stream, call.batch,
        [=] ND_DEVICE(const Team& team, NarrowGradients& shared, std::int64_t row) {
            passRowBack(team, shared, call, packed, row);
        });
}

}  // namespace

void KernelStream::recurBackward(const RecurrentGradientCall& call, Scratch& scratch) const {
    const auto byLaunches =
        call.dtype == DType::Float32 ? passBackByLaunches<float> : passBackByLaunches<double>;
    (isNarrow(call.cell, call.dtype, call.width) ? passBackInOneLaunch : byLaunches)(*this, call,
                                                                                     scratch);
}

}  // namespace nd::detail::cuda
