// Each step is the state's product with the weights, and one kernel with a thread for each unit.

#include <limits>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/products.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// A GRU that resets first needs a second product, between its gates and its candidate.
enum class Stage : std::uint8_t { Whole, Gates, Candidate };

template <class T>
struct Step {
    RecurrentCall call;
    float clip;
    std::int64_t number;
    std::int64_t outStart;
    std::int64_t outStride;
    T* products;  ///< as the gates of one step
    T* reset;     ///< as the state
};

/// One unit of one row in one step.
template <class T>
class Unit {
public:
    ND_DEVICE Unit(const Step<T>& step, std::int64_t state)
        : step_(step),
          call_(step.call),
          state_(state),
          row_(state),
          column_(splitOff(row_, call_.width)) {}

    ND_DEVICE void run(Stage stage) const {
        T output = 0;
        if (call_.lengths == nullptr || step_.number < load<std::int64_t>(call_.lengths, row_)) {
            output = call_.cell == Cell::Lstm ? lstm() : gru(stage);
            store(call_.hidden, state_, output);
        }
        store(call_.out.data, step_.outStart + row_ * step_.outStride + column_, output);
    }

private:
    ND_DEVICE std::int64_t inStep(std::int64_t gate) const {
        return (row_ * gateCount(call_.cell) + gate) * call_.width + column_;
    }
    ND_DEVICE std::int64_t inAll(std::int64_t gate) const {
        return step_.number * call_.batch * gateCount(call_.cell) * call_.width + inStep(gate);
    }
    ND_DEVICE T product(std::int64_t gate) const { return load<T>(step_.products, inStep(gate)); }

    /// Adds a term to the gate's, and leaves the gate's value in its place.
    ND_DEVICE T open(std::int64_t gate, Pointwise function, T term) const {
        const T sum = load<T>(call_.gates, inAll(gate)) + term;
        const T value = apply(function, minimum<T>(maximum<T>(sum, -step_.clip), step_.clip));
        store(call_.gates, inAll(gate), value);
        return value;
    }

    ND_DEVICE T lstm() const {
        enum Gate : std::uint8_t { Input, Output, Forget, Candidate };
        T cell = load<T>(call_.cells, state_);
        const auto gate = [&](Gate which) {
            const T seen = call_.peepholes != nullptr
                               ? cell * load<T>(call_.peepholes, which * call_.width + column_)
                               : 0;
            return open(which, call_.activations[0], product(which) + seen);
        };
        const T input = gate(Input);
        const T forget = call_.coupled ? 1 - input : gate(Forget);
        cell = cell * forget + input * open(Candidate, call_.activations[1], product(Candidate));
        store(call_.cells, state_, cell);
        if (call_.cellHistory != nullptr) {
            store(call_.cellHistory, step_.number * call_.batch * call_.width + state_, cell);
        }
        return gate(Output) * apply(call_.activations[2], cell);
    }

    ND_DEVICE T gru(Stage stage) const {
        enum Gate : std::uint8_t { Update, Reset, Candidate };
        const T hidden = load<T>(call_.hidden, state_);
        T term = 0;
        if (stage == Stage::Candidate) {
            term = product(Candidate);
        } else {
            open(Update, call_.activations[0], product(Update));
            const T reset = open(Reset, call_.activations[0], product(Reset));
            if (stage == Stage::Gates) {
                store(step_.reset, state_, hidden * reset);
                return hidden;
            }
            term = reset *
                   (product(Candidate) +
                    (call_.candidateBias != nullptr ? load<T>(call_.candidateBias, column_) : 0));
        }
        const T candidate = open(Candidate, call_.activations[1], term);
        return (hidden - candidate) * load<T>(call_.gates, inAll(Update)) + candidate;
    }

    const Step<T>& step_;
    const RecurrentCall& call_;
    std::int64_t state_;
    std::int64_t row_;
    std::int64_t column_;
};

template <class T>
void runUnits(const KernelStream& stream, const Step<T>& step, Stage stage) {
    forEach(stream, step.call.batch * step.call.width,
            [=] ND_DEVICE(std::int64_t i) { Unit<T>{step, i}.run(stage); });
}

template <class T>
void recurAs(const KernelStream& stream, const RecurrentCall& call, Scratch& scratch) {
    const std::int64_t gates = gateCount(call.cell);
    const std::int64_t states = call.batch * call.width;
    T* const room = takeElements<T>(scratch, states * (gates + 1));
    Step<T> step{call,
                 call.clip.value_or(std::numeric_limits<float>::infinity()),
                 0,
                 0,
                 call.out.strides[1],
                 room + states,
                 room};
    Products products{stream, scratch};
    const BlasMatrices weights = products.prepare({}, call.width, gates * call.width, call.weights);
    const auto project = [&](void* state, std::int64_t firstGate, std::int64_t count) {
        const std::int64_t skipped = firstGate * call.width;
        BlasMatrices part = weights;
        part.data += skipped * (weights.transposed ? weights.leading : 1) * std::int64_t{sizeof(T)};
        products.multiply(call.weights.dtype, {1, call.batch, count * call.width, call.width},
                          {static_cast<std::byte*>(state), false, static_cast<int>(call.width)},
                          part,
                          {reinterpret_cast<std::byte*>(step.products + skipped), false,
                           static_cast<int>(gates * call.width)},
                          false);
    };
    for (std::int64_t i = 0; i < call.steps; ++i) {
        step.number = call.reverse ? call.steps - 1 - i : i;
        step.outStart = step.number * call.out.strides[0];
        if (call.cell == Cell::GruResetFirst) {
            project(call.hidden, 0, 2);
            runUnits(stream, step, Stage::Gates);
            project(step.reset, 2, 1);
            runUnits(stream, step, Stage::Candidate);
        } else {
            project(call.hidden, 0, gates);
            runUnits(stream, step, Stage::Whole);
        }
    }
}

}  // namespace

void KernelStream::recur(Directions directions, Scratch& scratch) const {
    for (const RecurrentCall& call : directions) {
        (call.weights.dtype == DType::Float32 ? recurAs<float> : recurAs<double>)(*this, call,
                                                                                  scratch);
    }
}

}  // namespace nd::detail::cuda
