#include <array>

#include "primitive/parts.hpp"

namespace nd::detail {
namespace {

/// Inside, time is the first axis.
class Recurrent : prim::Recurrence {
public:
    explicit Recurrent(const prim::Recurrence& recurrence) : prim::Recurrence(recurrence) {}

    void operator()(const Context& context) const {
        const Sizes sizes = check(context);
        if (context.hasFailed()) {
            return;
        }
        const DType dtype = context.in(X).dtype;
        const DType compute = computeType(dtype);
        const Tensor x = leavesInputsToKernel(context)
                             ? context.converted(timeFirst(context.in(X)), compute)
                             : context.arranged(timeFirst(context.in(X)), compute);
        const Tensor states = startStates(
            context, {cell == Cell::Lstm ? 2 : 1, directions_, sizes.batch, sizes.width}, compute);
        if (context.hasFailed()) {
            return;
        }

        const Shape shape = isBatchFirst
                                ? Shape{sizes.batch, sizes.steps, directions_, sizes.width}
                                : Shape{sizes.steps, directions_, sizes.batch, sizes.width};
        const Tensor gates =
            context.make(Gates, {directions_, sizes.steps, sizes.batch, sizes.gates}, compute);
        const Tensor cells =
            cell == Cell::Lstm && context.wants(CellHistory)
                ? context.make(CellHistory, withLength(gates.shape, 3, sizes.width), compute)
                : Tensor{};
        context.produce(0, shape, dtype, compute, [&](const Tensor& y) {
            if (sizes.batch > 0) {
                runDirections(context, x, gates, cells, states,
                              isBatchFirst ? y.swapped(0, 1).swapped(1, 2) : y);
            }
        });
        for (std::int64_t i = 0; i < states.shape[0]; ++i) {
            if (const auto output = static_cast<std::size_t>(i + 1); context.wants(output)) {
                const Tensor last = timeFirst(states.at(0, i));
                context.copy(last, context.make(output, last.shape, dtype));
            }
        }
    }

private:
    struct Sizes {
        std::int64_t steps;
        std::int64_t batch;
        std::int64_t width;
        std::int64_t gates;
    };

    Tensor timeFirst(const Tensor& x) const { return isBatchFirst ? x.swapped(0, 1) : x; }

    Sizes check(const Context& context) const {
        const Tensor& x = context.in(X);
        const Tensor& r = context.in(R);
        if (!context.require(x.rank() == 3 && r.rank() == 3 && r.size() > 0,
                             "X and R need three dimensions, but have the shapes {} and {}",
                             x.shape, r.shape)) {
            return {};
        }
        const std::int64_t units = r.shape[2];
        if (!context.require(width.value_or(units) == units,
                             "hidden_size is {}, but R has the shape {}", width.value_or(0),
                             r.shape)) {
            return {};
        }
        const Sizes sizes{x.shape[isBatchFirst ? 1 : 0], x.shape[isBatchFirst ? 0 : 1], units,
                          gateCount(cell) * units};
        const auto expect = [&](Input input, const char* name, const Shape& shape) {
            if (context.has(input)) {
                context.requireShape(name, context.in(input), shape);
            }
        };
        const Shape state = isBatchFirst ? Shape{sizes.batch, directions_, units}
                                         : Shape{directions_, sizes.batch, units};
        expect(W, "W", {directions_, sizes.gates, x.shape[2]});
        expect(R, "R", {directions_, sizes.gates, units});
        expect(Bias, "B", {directions_, 2 * sizes.gates});
        expect(Hidden, "initial_h", state);
        expect(Cells, "initial_c", state);
        expect(Peepholes, "P", {directions_, 3 * units});
        if (context.has(Lengths)) {
            context.requireShape("sequence_lens", context.in(Lengths), {sizes.batch});
            for (const std::int64_t length : context.integers(Lengths)) {
                if (!context.require(length >= 0 && length <= sizes.steps,
                                     "a sequence has the length {}, but there are {} steps", length,
                                     sizes.steps)) {
                    return {};
                }
            }
        }
        return sizes;
    }

    /// States that are carried stay where the runner has them.
    Tensor startStates(const Context& context, const Shape& shape, DType dtype) const {
        const CarriedState carried =
            direction == Direction::Forward
                ? context.carriedState(context.checkedBytes(shape, dtype), Hidden, Cells)
                : CarriedState{};
        const Tensor states = carried.data != nullptr ? Tensor::compact(carried.data, dtype, shape)
                                                      : context.make(nowhere, shape, dtype);
        if (context.hasFailed() || carried.isStarted) {
            return states;
        }
        context.fill(states, 0);
        for (const Input input : {Hidden, Cells}) {
            if (context.has(input)) {
                context.copy(timeFirst(context.in(input)), states.at(0, input - Hidden));
            }
        }
        return states;
    }

    /// Whether the inputs are so few that the kernel finds their terms while it waits for a state.
    bool leavesInputsToKernel(const Context& context) const {
        constexpr std::int64_t mostInputs = 8;
        constexpr std::int64_t mostRows = 2;
        const Shape& shape = context.in(X).shape;
        return context.runner().isOnHost() && !context.wants(Gates) &&
               shape[isBatchFirst ? 0 : 1] <= mostRows && shape[2] > 0 && shape[2] <= mostInputs &&
               context.in(W).strides[1] == 1;
    }

    /// Writes the inputs' terms to `gates`, and the biases but for the one that must stay apart.
    void project(const Context& context, const Tensor& x, const Tensor& w, const Tensor& biases,
                 const Tensor& gates) const {
        const std::int64_t count = gates.shape[2];
        Tensor bias;
        if (context.has(Bias)) {
            const std::int64_t joint = cell == Cell::Gru ? count / 3 * 2 : count;
            bias = context.make(nowhere, {count}, gates.dtype);
            if (context.hasFailed()) {
                return;
            }
            const auto part = [](const Tensor& of, std::int64_t start, std::int64_t length) {
                return of.sliced(0, start, length).reshaped({length});
            };
            context.map(MapOp::Add, {part(biases, 0, joint), part(biases, count, joint)},
                        part(bias, 0, joint));
            if (joint < count) {
                context.copy(part(biases, joint, count - joint), part(bias, joint, count - joint));
            }
        }
        matmulInto(context, x, w, bias.data, gates);
    }

    /// `y` has the axes of time, direction, batch and width.
    void runDirections(const Context& context, const Tensor& x, const Tensor& gates,
                       const Tensor& cells, const Tensor& states, const Tensor& y) const {
        std::array<RecurrentCall, 2> directions;
        std::array<Tensor, 2> weights;  // the calls point to the strides of these three
        std::array<Tensor, 2> inputWeights;
        std::array<Tensor, 2> outputs;
        const std::int64_t* const lengths =
            context.has(Lengths)
                ? context.arranged(context.in(Lengths), DType::Int64).as<std::int64_t>()
                : nullptr;
        for (std::int64_t d = 0; d < directions_; ++d) {
            const auto i = static_cast<std::size_t>(d);
            const Tensor& w = inputWeights[i] =
                context.converted(context.in(W).at(0, d).swapped(0, 1), gates.dtype);
            const Tensor biases = context.has(Bias)
                                      ? context.arranged(context.in(Bias).at(0, d), gates.dtype)
                                      : Tensor{};
            if (context.hasFailed()) {
                return;
            }
            RecurrentCall::Inputs inputs;
            if (leavesInputsToKernel(context)) {
                inputs = {x.shape[2], x.strided(), w.strided(), biases.data};
            } else {
                project(context, x, w, biases, gates.at(0, d));
            }
            weights[i] = context.converted(context.in(R).at(0, d).swapped(0, 1), gates.dtype);
            outputs[i] = y.at(1, d);
            directions[i] = {
                .cell = cell,
                .steps = y.shape[0],
                .batch = y.shape[2],
                .width = y.shape[3],
                .gates = gates.at(0, d).data,
                .weights = weights[i].strided(),
                .candidateBias = cell == Cell::Gru && context.has(Bias)
                                     ? biases.sliced(0, 5 * y.shape[3], 1).data
                                     : nullptr,
                .hidden = states.at(1, d).data,
                .cells = cell == Cell::Lstm ? states.at(1, d).at(0, 1).data : nullptr,
                .out = outputs[i].strided(),
                .cellHistory = cells.rank() > 0 ? cells.at(0, d).data : nullptr,
                .lengths = lengths,
                .reverse = direction == Direction::Reverse || d == 1,
                .activations = activations[i],
                .clip = clip,
                .peepholes =
                    context.has(Peepholes)
                        ? context.arranged(context.in(Peepholes).at(0, d), gates.dtype).data
                        : nullptr,
                .coupled = isCoupled,
                .keepsGates = context.wants(Gates),
                .inputs = inputs};
        }
        context.launch(&Backend::recur, {directions.data(), static_cast<std::size_t>(directions_)},
                       context.runner());
    }

    static constexpr std::size_t nowhere = Context::nowhere;

    std::int64_t directions_ = direction == Direction::Both ? 2 : 1;
};

}  // namespace

void prim::Recurrence::run(const Context& context) const {
    Recurrent{*this}(context);
}

}  // namespace nd::detail
