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
        Unit<T> unit;
        unit.begin(call, row, column);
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

struct NarrowMember {
    std::array<Quad<float>, keptQuads> weights;
    Unit<float> unit;
    Quad<float> terms;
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

/// One row of one direction.
class NarrowRow {
public:
    ND_DEVICE NarrowRow(const Team& team, NarrowState& shared, const Recurrence& call,
                        const Quad<float>* weights)
        : team_(team),
          shared_(shared),
          call_(call),
          weights_(weights),
          width_(static_cast<int>(call.width)),
          gates_(static_cast<int>(gateCount(call.cell))),
          quads_((width_ + 3) / 4),
          members_(team) {}

    ND_DEVICE void run(std::int64_t row) {
        team_.each([&](int rank) { begin(rank, row); });
        for (std::int64_t turn = 0; turn < call_.steps; ++turn) {
            team_.meet();
            team_.each([&](int rank) { project(rank); });
            team_.meet();
            team_.each([&](int rank) { advance(rank, turn); });
        }
        team_.each([&](int rank) {
            if (rank < width_) {
                members_[rank].unit.end(call_);
            }
        });
    }

private:
    ND_DEVICE Quad<float> weightsAt(int quad, int rank) const {
        return load<Quad<float>>(weights_, quad * gates_ * width_ + rank);
    }

    ND_DEVICE void begin(int rank, std::int64_t row) {
        NarrowMember& member = members_[rank];
        ND_UNROLL
        for (int quad = 0; quad < keptQuads; ++quad) {
            member.weights[quad] =
                quad < quads_ && rank < gates_ * width_ ? weightsAt(quad, rank) : Quad<float>{};
        }
        if (rank < width_) {
            member.unit.begin(call_, row, rank);
            member.terms = member.unit.gatesIn(call_, call_.stepOf(0)).read(call_.gates);
        }
        if (rank < 4 * static_cast<int>(shared_.hidden.size())) {
            shared_.hidden[rank / 4].items[rank % 4] = rank < width_ ? member.unit.hidden() : 0;
        }
    }

    ND_DEVICE void project(int rank) {
        if (rank >= gates_ * width_) {
            return;
        }
        Quad<float> sums{};
        const auto add = [&](int quad, const Quad<float>& weights) {
            const Quad<float> hidden = shared_.hidden[quad];
            sums = packOf<4>(
                [&](int k) { return sums.items[k] + hidden.items[k] * weights.items[k]; });
        };
        ND_UNROLL
        for (int quad = 0; quad < keptQuads; ++quad) {
            if (quad / 4 * 4 < quads_) {
                add(quad, members_[rank].weights[quad]);
            }
        }
        forEachItem<4>(keptQuads, quads_, 1, [&](int quad) { return weightsAt(quad, rank); }, add);
        shared_.products[rank] = (sums.items[0] + sums.items[1]) + (sums.items[2] + sums.items[3]);
    }

    /// The next step's terms are on their way from memory during this one.
    ND_DEVICE void advance(int rank, std::int64_t turn) {
        if (rank >= width_) {
            return;
        }
        NarrowMember& member = members_[rank];
        const Quad<float> terms = member.terms;
        if (turn + 1 < call_.steps) {
            member.terms = member.unit.gatesIn(call_, call_.stepOf(turn + 1)).read(call_.gates);
        }
        const auto products = packOf<4>(
            [&](int k) { return k < gates_ ? shared_.products[k * width_ + rank] : 0.0f; });
        member.unit.run(call_, call_.stepOf(turn), terms, products, Stage::Whole);
        shared_.hidden[rank / 4].items[rank % 4] = member.unit.hidden();
    }

    const Team& team_;
    NarrowState& shared_;
    const Recurrence& call_;
    const Quad<float>* weights_;
    int width_;
    int gates_;
    int quads_;
    Team::Own<NarrowMember> members_;
};

void recurInOneLaunch(const KernelStream& stream, Directions directions, Scratch& scratch) {
    const RecurrentCall& first = directions.front();
    const std::int64_t each = partsOf(first.width, 4) * gateCount(first.cell) * first.width;
    Quad<float>* const weights = takeElements<Quad<float>>(scratch, each * std::ssize(directions));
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
            NarrowRow{team, shared, calls[k], weights + k * each}.run(tile - k * batch);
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
