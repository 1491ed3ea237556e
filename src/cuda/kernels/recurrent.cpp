// A narrow layer is one launch, in which a team takes a row through all steps. A wide one needs
// more multiprocessors for its weights, so each of its steps is a product and a kernel for the
// units.

#include "cuda/kernels/products.hpp"
#include "cuda/kernels/recurrent_unit.hpp"
#include "cuda/kernels/rows.hpp"

namespace nd::detail::cuda {
namespace {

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

/// A narrow layer has a member for each gate of each unit. Each keeps the first quads of its gate's
/// weights in registers, and the others stay in the level-1 cache.
constexpr int narrowTeam = 512;
constexpr int keptQuads = 16;

struct NarrowState {
    std::array<Quad<float>, narrowTeam / 8> hidden;
    std::array<float, narrowTeam> products;
};

/// Writes the weights as (quads of the width, gates * width) quads, padded with zeros.
void packWeights(const KernelStream& stream, const RecurrentCall& call, Quad<float>* packed) {
    const Divisor columns{gateCount(call.cell) * call.width};
    const std::int64_t width = call.width;
    const void* const weights = call.weights.data;
    const std::array strides{call.weights.strides[0], call.weights.strides[1]};
    forEach(stream, partsOf(width, 4) * columns.length(), [=] ND_DEVICE(std::int64_t i) {
        std::int64_t quad = i;
        const std::int64_t column = columns.splitOff(quad);
        const PackPlace<float, 4> place{4 * quad * strides[0] + column * strides[1],
                                        width - 4 * quad, false, strides[0]};
        store(packed, i, place.read(weights));
    });
}

/// One member's share in a row: the product of one gate's weights with the state.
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

    ND_DEVICE float with(const NarrowState& shared) const {
        Quad<float> sums{};
        const auto add = [&](int quad, const Quad<float>& weights) {
            const Quad<float> hidden = shared.hidden[quad];
            sums = packOf<4>(
                [&](int k) { return sums.items[k] + hidden.items[k] * weights.items[k]; });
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
        if (rank < 4 * static_cast<int>(shared.hidden.size())) {
            shared.hidden[rank / 4].items[rank % 4] = rank < width ? unit.hidden() : 0;
        }
        const Quad<float> next = termsOf(turn + 1);  // which is on its way during this step
        team.meet();
        shared.products[rank] = product.with(shared);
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
    const std::int64_t each = partsOf(first.width, 4) * gateCount(first.cell) * first.width;
    auto* const weights = takeElements<Quad<float>>(scratch, each * std::ssize(directions));
    std::array<Recurrence, 2> calls;
    for (std::size_t k = 0; k < directions.size(); ++k) {
        calls[k] = Recurrence{directions[k]};
        packWeights(stream, directions[k], weights + static_cast<std::int64_t>(k) * each);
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
    if (first.steps > 0 && isSingle && first.cell != Cell::GruResetFirst &&
        gateCount(first.cell) * first.width <= narrowTeam) {
        recurInOneLaunch(*this, directions, scratch);
        return;
    }
    for (const RecurrentCall& call : directions) {
        (isSingle ? recurByLaunches<float> : recurByLaunches<double>)(*this, call, scratch);
    }
}

}  // namespace nd::detail::cuda
