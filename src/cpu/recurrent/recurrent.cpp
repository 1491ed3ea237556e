#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "cpu/elementwise/row_map.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/recurrent/recurrent_cells.hpp"
#include "cpu/recurrent/recurrent_choice.hpp"
#include "cpu/recurrent/recurrent_row.hpp"
#include "cpu/recurrent/recurrent_weights.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// Null unless the cell is usual.
CellKernel findFusedCell(const RecurrentCall& call) {
    if (!isUsual(call)) {
        return nullptr;
    }
    return call.cell == Cell::Lstm ? findLstmCell() : findGruCell();
}

/// Writes the terms of `call.inputs` to `call.gates`.
template <class T>
void projectInputs(const RecurrentCall& call) {
    const auto& [depth, x, weights, biases] = call.inputs;
    const std::int64_t count = gateCount(call.cell) * call.width;
    const std::int64_t joint = call.cell == Cell::Gru ? 2 * call.width : count;
    const auto* const bias = static_cast<const T*>(biases);
    for (std::int64_t row = 0; row < call.batch && call.steps > 0; ++row) {
        const RowsOf<T> gates{static_cast<T*>(call.gates) + row * count, call.batch * count};
        gemm(Product<T>{
            .rows = call.steps,
            .columns = count,
            .depth = depth,
            .a = {static_cast<const T*>(x.data) + row * x.strides[1], x.strides[0], x.strides[2]},
            .b = {static_cast<const T*>(weights.data), weights.strides[0], 1},
            .out = gates.data,
            .outStride = gates.stride,
            .bias = bias});
        if (bias != nullptr) {
            RowMap<T>{MapOp::Add}({call.steps, joint}, gates, gates,
                                  RowsOf<const T>{bias + count, 0});
        }
    }
}

/// Runs some rows of the batch through time. Rows do not depend on each other.
template <class T>
class Recurrence {
public:
    /// The elements of `room` that a row needs: the gates of one step, and two states.
    static std::int64_t roomForRow(const RecurrentCall& call) {
        return (gateCount(call.cell) + 2) * call.width;
    }

    Recurrence(const RecurrentCall& call, const StateWeights<T>& weights, Interval rows, T* room)
        : call_(call),
          rows_(rows),
          width_(call.width),
          allGates_(gateCount(call.cell) * width_),
          size_{rows.size(), width_},
          weights_(weights),
          hidden_{room, width_},
          cells_(hidden_.from(rows.size())),
          spare_{cells_.from(rows.size()).data, allGates_} {}

    /// Works on a copy of the states, since those of other threads lie next to the originals.
    void run(std::int64_t steps) const {
        copy(mine(call_.hidden, width_), hidden_);
        if (call_.cell == Cell::Lstm) {
            copy(mine(call_.cells, width_), cells_);
        }
        runSteps(steps);
        copy(hidden_, mine(call_.hidden, width_));
        if (call_.cell == Cell::Lstm) {
            copy(cells_, mine(call_.cells, width_));
        }
    }

private:
    void runSteps(std::int64_t steps) const {
        for (std::int64_t i = 0; i < steps; ++i) {
            const std::int64_t step = call_.reverse ? steps - 1 - i : i;
            const RowsOf<T> gates = mine(call_.gates, allGates_).from(step * call_.batch);
            projectState(gates);
            if (fused_ != nullptr) {
                fusedStep(gates, outAt(step));
            } else {
                call_.cell == Cell::Lstm ? lstmStep(gates) : gruStep(gates);
                copy(hidden_, outAt(step));
            }
            if (call_.cellHistory != nullptr) {
                copy(cells_, mine(call_.cellHistory, width_).from(step * call_.batch));
            }
        }
        for (std::int64_t step = steps; step < call_.steps; ++step) {
            for (std::int64_t row = 0; row < rows_.size(); ++row) {
                std::fill_n(outAt(step).from(row).data, width_, T{0});
            }
        }
    }

    RowsOf<T> mine(void* data, std::int64_t stride) const {
        return RowsOf<T>{static_cast<T*>(data), stride}.from(rows_.begin);
    }

    RowsOf<T> outAt(std::int64_t step) const {
        return mine(call_.out.data, call_.out.strides[1]).from(0, step * call_.out.strides[0]);
    }

    RowsOf<T> gate(RowsOf<T> gates, std::int64_t index) const {
        return gates.from(0, index * width_);
    }

    void copy(RowsOf<T> from, RowsOf<T> to) const {
        for (std::int64_t row = 0; row < rows_.size(); ++row) {
            std::copy_n(from.from(row).data, width_, to.from(row).data);
        }
    }

    /// Gives a run of gates the state's terms, added to what they hold if `accumulate` is set.
    void project(RowsOf<T> state, Interval range, RowsOf<T> gates, bool accumulate,
                 const void* bias = nullptr) const {
        Product<T> product{.rows = rows_.size(),
                           .columns = range.size() * width_,
                           .depth = width_,
                           .a = {state.data, state.stride, 1},
                           .out = gate(gates, range.begin).data,
                           .outStride = gates.stride,
                           .bias = static_cast<const T*>(bias),
                           .accumulate = accumulate};
        weights_.matmul(product, range.begin);
    }

    /// All that can be done before any gate is known.
    void projectState(RowsOf<T> gates) const {
        project(hidden_, {0, earlyGates(call_.cell)}, gates, true);
        if (call_.cell == Cell::Gru) {
            project(hidden_, {2, 3}, spare_, false, call_.candidateBias);
        }
    }

    void fusedStep(RowsOf<T> gates, RowsOf<T> out) const {
        if constexpr (std::is_same_v<T, float>) {
            const RowsOf<T> extra = call_.cell == Cell::Lstm ? cells_ : gate(spare_, 2);
            for (std::int64_t row = 0; row < rows_.size(); ++row) {
                fused_({width_, gates.from(row).data, hidden_.from(row).data, extra.from(row).data,
                        out.from(row).data});
            }
        }
    }

    void activate(const RowMap<T>& function, RowsOf<T> gates, Interval range) const {
        const BlockSize size{rows_.size(), range.size() * width_};
        const Plane values = gate(gates, range.begin);
        if (call_.clip) {
            RowMap<T>{{MapOp::Clip, -*call_.clip, *call_.clip}}(size, values, values);
        }
        function(size, values, values);
    }

    void activateWithPeephole(RowsOf<T> gates, std::int64_t index) const {
        const RowsOf<const T> peephole{static_cast<const T*>(call_.peepholes) + index * width_, 0};
        multiplyAdd_(size_, gate(gates, index), cells_, peephole, gate(gates, index));
        activate(forGates_, gates, {index, index + 1});
    }

    void lstmStep(RowsOf<T> gates) const {
        enum Gate : std::uint8_t { Input, Output, Forget, Candidate };
        if (call_.peepholes == nullptr) {
            activate(forGates_, gates, {Input, Candidate});
        } else {
            activateWithPeephole(gates, Input);
            activateWithPeephole(gates, Forget);
        }
        activate(forCandidate_, gates, {Candidate, Candidate + 1});
        if (call_.coupled) {
            T one = 1;
            subtract_(size_, gate(gates, Forget), everywhere(one), gate(gates, Input));
        }
        multiply_(size_, cells_, cells_, gate(gates, Forget));
        multiplyAdd_(size_, cells_, gate(gates, Input), gate(gates, Candidate), cells_);
        if (call_.peepholes != nullptr) {
            activateWithPeephole(gates, Output);
        }
        forOutput_(size_, hidden_, cells_);
        multiply_(size_, hidden_, hidden_, gate(gates, Output));
    }

    void gruStep(RowsOf<T> gates) const {
        enum Gate : std::uint8_t { Update, Reset, Candidate };
        const RowsOf<T> candidate = gate(gates, Candidate);
        activate(forGates_, gates, {Update, Candidate});
        if (call_.cell == Cell::Gru) {
            multiplyAdd_(size_, candidate, gate(gates, Reset), gate(spare_, Candidate), candidate);
        } else {
            multiply_(size_, spare_, hidden_, gate(gates, Reset));
            project(spare_, {Candidate, Candidate + 1}, gates, true);
        }
        activate(forCandidate_, gates, {Candidate, Candidate + 1});
        subtract_(size_, hidden_, hidden_, candidate);
        multiplyAdd_(size_, hidden_, hidden_, gate(gates, Update), candidate);
    }

    const RecurrentCall& call_;
    Interval rows_;
    std::int64_t width_;
    std::int64_t allGates_;
    BlockSize size_;
    StateWeights<T> weights_;
    RowsOf<T> hidden_;
    RowsOf<T> cells_;
    RowsOf<T> spare_;
    CellKernel fused_ = findFusedCell(call_);
    RowMap<T> forGates_{call_.activations[0]};
    RowMap<T> forCandidate_{call_.activations[1]};
    RowMap<T> forOutput_{call_.activations[2]};
    RowMap<T> subtract_{MapOp::Subtract};
    RowMap<T> multiply_{MapOp::Multiply};
    RowMap<T> multiplyAdd_{MapOp::MultiplyAdd};
};

template <class T>
void recurRows(const RecurrentCall& call, const StateWeights<T>& weights, Interval rows, T* room) {
    const auto lengthOf = [&](std::int64_t row) {
        return call.lengths == nullptr ? call.steps : call.lengths[row];
    };
    // Neighbours of one length go together.
    for (std::int64_t begin = rows.begin, next = begin; begin < rows.end; begin = next) {
        while (next < rows.end && lengthOf(next) == lengthOf(begin)) {
            ++next;
        }
        Recurrence<T>{call, weights, {begin, next}, room}.run(lengthOf(begin));
    }
}

/// Threads share the rows of all directions, so two have work even when the batch is one.
std::int64_t threadsFor(Directions directions) {
    const RecurrentCall& sizes = directions.front();
    const std::int64_t count = std::ssize(directions);
    return count * sizes.batch == 1
               ? 1
               : std::min(count * sizes.batch,
                          threadsForProducts(count * sizes.steps, sizes.batch,
                                             gateCount(sizes.cell) * sizes.width, sizes.width));
}

// Prefetchers run on to the end of a page, and would take lines from the next member.
template <class T>
constexpr std::int64_t memberGap = elementsIn<T>(4096);

template <class T>
std::int64_t roomForMember(Directions directions, const Team& team) {
    const RecurrentCall& sizes = directions.front();
    return partsOf(std::ssize(directions) * sizes.batch, team.size()) *
               Recurrence<T>::roomForRow(sizes) +
           memberGap<T>;
}

/// Enough for either way: memory that is planned for this call must hold a smaller one.
template <class T>
T* takeRoom(Directions directions, const Team& team, Scratch& scratch) {
    const std::int64_t count = std::ssize(directions);
    const std::int64_t together = count * StateWeights<T>::roomFor(directions.front()) +
                                  team.size() * roomForMember<T>(directions, team) - memberGap<T>;
    return takeElements<T>(scratch, std::max(together, count * packedForRows(directions.front())));
}

template <class T>
[[gnu::noinline]] void recurTogether(Directions directions, Scratch& scratch) {
    const RecurrentCall& sizes = directions.front();
    const std::int64_t count = std::ssize(directions);
    const std::int64_t batch = sizes.batch;
    const Team team{threadsFor(directions)};
    const std::int64_t room = roomForMember<T>(directions, team);
    const std::int64_t packed = StateWeights<T>::roomFor(sizes);
    T* const panels = takeRoom<T>(directions, team, scratch);
    if (panels == nullptr) {
        return;
    }
    T* const rooms = panels + count * packed;
    std::array<std::optional<StateWeights<T>>, 2> weights;
    for (std::int64_t i = 0; i < count; ++i) {
        weights[i].emplace(directions[i], panels + i * packed);
        if (directions[i].inputs.depth > 0) {
            projectInputs<T>(directions[i]);
        }
    }
    team.share(count * batch, [&](std::int64_t begin, std::int64_t end, int member) {
        std::int64_t first = 0;
        for (std::size_t i = 0; i < directions.size(); ++i, first += batch) {
            recurRows(directions[i], *weights[i],
                      {std::max(begin, first) - first, std::min(end - first, batch)},
                      rooms + member * room);
        }
    });
}

[[gnu::noinline]] void recurRowByRow(Directions directions, Scratch& scratch) {
    const std::int64_t batch = directions.front().batch;
    const std::int64_t room = packedForRows(directions.front());
    const Team team{threadsFor(directions)};
    std::array<float*, 2> packed{};
    if (room > 0) {
        auto* const all = takeRoom<float>(directions, team, scratch);
        if (all == nullptr) {
            return;
        }
        for (std::int64_t i = 0; i < std::ssize(directions); ++i) {
            packForRows(directions[i], packed[i] = all + i * room);
        }
    }
    team.share(std::ssize(directions) * batch,
               [&](std::int64_t begin, std::int64_t end, int /*member*/) {
                   for (std::int64_t i = begin; i < end; ++i) {
                       recurRow(directions[i / batch], packed[i / batch], i % batch);
                   }
               });
}

}  // namespace

void recur(Directions directions, Scratch& scratch) {
    const RecurrentCall& first = directions.front();
    if (!std::ranges::all_of(directions, goesRowByRow)) {
        const bool isFloat32 = first.weights.dtype == DType::Float32;
        (isFloat32 ? recurTogether<float> : recurTogether<double>)(directions, scratch);
    } else if (directions.size() == 1 && first.batch == 1 && packedForRows(first) == 0) {
        recurRow(first, nullptr, 0);  // a single step takes no longer than sharing it out would
    } else {
        recurRowByRow(directions, scratch);
    }
}

}  // namespace nd::detail::cpu
