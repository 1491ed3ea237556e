// A narrow layer is one launch, in which a team takes a row through all steps. A wide one needs
// more multiprocessors for its weights, so each of its steps is a product and a kernel for the
// units.

#include "cuda/kernels/products.hpp"
#include "cuda/kernels/recurrent_products.hpp"
#include "cuda/kernels/recurrent_unit.hpp"

namespace nd::detail::cuda {
namespace {

/// `products` is (batch, gates, width), or for a stage of a GRU has only the gates of that stage.
template <class T>
void runUnits(const KernelStream& stream, const Recurrence& call, std::int64_t step, Stage stage,
              const T* products, T* reset) {
    const Divisor width{call.width};
    const std::int64_t first = stage == Stage::Candidate ? 2 : 0;
    const std::int64_t gates = stage == Stage::Gates ? 2 : gateCount(call.cell) - first;
    forEach(stream, call.batch * call.width, [=] ND_DEVICE(std::int64_t i) {
        std::int64_t row = i;
        const std::int64_t column = width.splitOff(row);
        Unit<T> unit{call, row, column};
        const auto added = packOf<4>([&](int k) {
            return k >= first && k - first < gates
                       ? load<T>(products, (row * gates + k - first) * call.width + column)
                       : T{0};
        });
        unit.run(call, step, unit.gatesIn(call, step).read(call.gates), added, stage);
        stage == Stage::Gates ? store(reset, i, unit.resetHidden()) : unit.end(call);
    });
}

template <class T>
void recurByLaunches(const KernelStream& stream, const RecurrentCall& call, Scratch& scratch) {
    const DType dtype = call.weights.dtype;
    const std::int64_t gates = gateCount(call.cell);
    const std::int64_t states = call.batch * call.width;
    const std::array<std::int64_t, 2> byRows{gates * call.width, 1};
    Strided weights = call.weights;
    const bool isPlain = std::min(weights.strides[0], weights.strides[1]) == 1 &&
                         std::max(weights.strides[0], weights.strides[1]) >=
                             (weights.strides[0] == 1 ? call.width : byRows[0]);
    T* const products =
        takeElements<T>(scratch, (gates + 1) * states + (isPlain ? 0 : call.width * byRows[0]));
    T* const reset = products + gates * states;
    if (!isPlain) {
        weights = {reset + states, dtype, byRows.data()};
        stream.copy(std::array{call.width, byRows[0]}, call.weights, weights);
    }
    RepeatedScratch repeated{scratch};
    const auto project = [&](void* state, std::int64_t firstGate, std::int64_t count) {
        const std::array<std::int64_t, 2> ofState{call.width, 1};
        const Strided part{
            static_cast<T*>(weights.data) + firstGate * call.width * weights.strides[1], dtype,
            weights.strides};
        stream.matmul({{},
                       call.batch,
                       count * call.width,
                       call.width,
                       {state, dtype, ofState.data()},
                       part,
                       {products, dtype}},
                      repeated);
    };
    const Recurrence recurrence{call};
    for (std::int64_t turn = 0; turn < call.steps; ++turn) {
        const std::int64_t step = recurrence.stepOf(turn);
        if (call.cell == Cell::GruResetFirst) {
            project(call.hidden, 0, 2);
            runUnits(stream, recurrence, step, Stage::Gates, products, reset);
            project(reset, 2, 1);
            runUnits(stream, recurrence, step, Stage::Candidate, products, reset);
        } else {
            project(call.hidden, 0, gates);
            runUnits(stream, recurrence, step, Stage::Whole, products, reset);
        }
    }
}

struct NarrowState {
    NarrowVector hidden;
    std::array<float, narrowTeam> products;
};

/// Takes one row of one direction through all steps. The first members also have a unit each.
ND_DEVICE void runRow(const Team& team, NarrowState& shared, const Recurrence& call,
                      const Quad<float>* packed, std::int64_t row) {
    const int rank = team.rank();
    const auto width = static_cast<int>(call.width);
    const auto gates = static_cast<int>(gateCount(call.cell));
    const GateProduct product{packed, rank, gates * width, width};
    Unit<float> unit{call, row, std::min(rank, width - 1)};
    const auto termsOf = [&](std::int64_t turn) {
        return rank < width && turn < call.steps
                   ? unit.gatesIn(call, call.stepOf(turn)).read(call.gates)
                   : Quad<float>{};
    };
    Quad<float> terms = termsOf(0);
    for (std::int64_t turn = 0; turn < call.steps; ++turn) {
        fill(shared.hidden, rank, width, unit.hidden());
        const Quad<float> next = termsOf(turn + 1);  // which is on its way during this step
        team.meet();
        shared.products[rank] = product.with(shared.hidden);
        team.meet();
        if (rank < width) {
            const auto products = packOf<4>(
                [&](int k) { return k < gates ? shared.products[k * width + rank] : 0.0F; });
            unit.run(call, call.stepOf(turn), terms, products, Stage::Whole);
        }
        terms = next;
    }
    if (rank < width) {
        unit.end(call);
    }
}

void recurInOneLaunch(const KernelStream& stream, Directions directions, Scratch& scratch) {
    const RecurrentCall& first = directions.front();
    const auto weightsOf = [](const RecurrentCall& call) {
        const std::int64_t* const strides = call.weights.strides;
        return GateWeights{call.weights.data,       gateCount(call.cell), call.width,
                           call.width * strides[1], strides[0],           strides[1]};
    };
    const std::int64_t each = weightsOf(first).packedQuads();
    auto* const weights = takeElements<Quad<float>>(scratch, each * std::ssize(directions));
    std::array<Recurrence, 2> calls;
    for (std::size_t k = 0; k < directions.size(); ++k) {
        calls[k] = Recurrence{directions[k]};
        packGateWeights(stream, weightsOf(directions[k]),
                        weights + static_cast<std::int64_t>(k) * each);
    }
    const std::int64_t batch = first.batch;
    forEachTile<NarrowState, narrowTeam>(
        stream, batch * std::ssize(directions),
        [=] ND_DEVICE(const Team& team, NarrowState& shared, std::int64_t tile) {
            const int k = tile < batch ? 0 : 1;
            runRow(team, shared, calls[k], weights + k * each, tile - k * batch);
        });
}

}  // namespace

void KernelStream::recur(Directions directions, Scratch& scratch) const {
    const RecurrentCall& first = directions.front();
    const bool isSingle = first.weights.dtype == DType::Float32;
    if (first.steps > 0 && isNarrow(first.cell, first.weights.dtype, first.width)) {
        recurInOneLaunch(*this, directions, scratch);
        return;
    }
    for (const RecurrentCall& call : directions) {
        (isSingle ? recurByLaunches<float> : recurByLaunches<double>)(*this, call, scratch);
    }
}

}  // namespace nd::detail::cuda
