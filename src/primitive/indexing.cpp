#include <algorithm>
#include <utility>

#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "autograd/pass.hpp"
#include "primitive/compose.hpp"

namespace nd::detail {
namespace {

using prim::IndexRule;

Tensor indicesFor(const Context& context, std::size_t axis, IndexRule rule) {
    const std::int64_t length = context.in(0).shape[axis];
    return context.indices(
        1, rule == IndexRule::Trusted
               ? std::nullopt
               : std::optional{IndexRange{rule == IndexRule::FromStart ? 0 : -length, length}});
}

/// An array and positions along one of its axes, both seen in the shape of the picked elements.
class Picks {
public:
    /// As `prim::Take` picks them.
    static Picks inPlaceOf(const Tensor& x, const Tensor& indices, std::size_t axis) {
        Picks picks{x, indices, axis};
        for (std::size_t i = 0; i < x.rank(); ++i) {
            for (std::size_t j = 0; j < (i == axis ? indices.rank() : 1); ++j) {
                i == axis ? picks.append(indices.shape[j], 0, indices.strides[j])
                          : picks.append(x.shape[i], x.strides[i], 0);
            }
        }
        return picks;
    }

    /// As `prim::Gather` picks them, for shapes that `suit`.
    static Picks along(const Tensor& x, const Tensor& indices, std::size_t axis, bool broadcasts) {
        Picks picks{x, indices, axis};
        for (std::size_t i = 0; i < x.rank(); ++i) {
            const bool isOne = i == axis || x.shape[i] == 1;
            picks.append(isOne || !broadcasts ? indices.shape[i] : x.shape[i],
                         isOne ? 0 : x.strides[i], indices.shape[i] == 1 ? 0 : indices.strides[i]);
        }
        return picks;
    }

    static bool suit(const Context& context, std::size_t axis, bool broadcasts) {
        const Shape& shape = context.in(0).shape;
        const Shape& indices = context.in(1).shape;
        if (context.hasFailed() ||
            !context.require(
                indices.size() == shape.size(),
                "the indices need as many dimensions as the array, but the shapes are {} and {}",
                indices, shape)) {
            return false;
        }
        for (std::size_t i = 0; i < shape.size(); ++i) {
            const bool fits = broadcasts
                                  ? shape[i] == 1 || indices[i] == 1 || indices[i] == shape[i]
                                  : indices[i] <= shape[i];
            if (!context.require(i == axis || fits,
                                 "indices of shape {} do not match the shape {} along axis {}",
                                 indices, shape, i)) {
                return false;
            }
        }
        return true;
    }

    const Shape& shape() const noexcept { return shape_; }

    Indexed indexed() const {
        return {{x_.data, x_.dtype, along_.data()},
                {indices_, DType::Int64, through_.data()},
                x_.shape[axis_],
                x_.strides[axis_]};
    }

    void gather(const Context& context) const {
        context.launch(&Backend::gather, shape_, indexed(),
                       context.make(0, shape_, x_.dtype).strided());
    }

private:
    Picks(const Tensor& x, const Tensor& indices, std::size_t axis)
        : x_(x), indices_(indices.data), axis_(axis) {}

    void append(std::int64_t length, std::int64_t stride, std::int64_t indexStride) {
        shape_.append(length);
        along_.append(stride);
        through_.append(indexStride);
    }

    const Tensor& x_;
    void* indices_;
    std::size_t axis_;
    Shape shape_;
    Strides along_;
    Strides through_;
};

/// Adds values of the picked shape to the elements of `total` that `pick(total, indices)` gives.
template <class Pick>
void addToPicks(const char* op, const NDArray& total, const NDArray& indices, const NDArray& values,
                const Pick& pick) {
    const NDArray positions = convert(op, indices, DType::Int64);
    const NDArray terms = convert(op, values, total.dtype());
    Tensor target = Tensor::of(total);
    target.data = writeData(op, total);
    const Picks picks = pick(target, Tensor::of(positions));
    OpScratch scratch{op, total};
    backendOf(total).scatter(ScatterMode::Add, picks.shape(), Tensor::of(terms).strided(),
                             picks.indexed(), scratch);
}

/// `pick(x, indices)` gives the elements that the primitive reads.
template <class Gather, class Pick>
void recordGather(const Gather& gather, Application& applied, Pick pick) {
    applied.differentiate(
        {applied.array(0)}, {applied.array(1)},
        [op = applied.op(), gather, pick](const Backward& backward) {
            const NDArray& indices = backward.saved(0);
            const auto add = [&](const NDArray& total) {
                addToPicks(op, total, indices, backward.gradient(), pick);
            };
            givePart(backward, add, {&indices, 1}, [op, gather](const Backward& second) {
                return apply(op, gather, {second.gradient(), second.saved(0)});
            });
        });
}

/// `gather` reads the places to which the primitive has written.
template <class Gather>
void recordScatter(const Primitive& primitive, Application& applied, std::optional<MapOp> combine,
                   Gather gather) {
    if (!combine) {
        recordMoves(primitive, applied, 2);
    } else if (combine != MapOp::Add) {
        applied.refuseGradient("a scatter that multiplies or compares");
    } else {
        applied.differentiate(
            {applied.array(0), applied.array(2)}, {applied.array(1)},
            [op = applied.op(), gather](const Backward& backward) {
                backward.give(0, backward.gradient());
                if (backward.needs(1)) {
                    backward.give(1, apply(op, gather, {backward.gradient(), backward.saved(0)}));
                }
            });
    }
}

/// The slabs of `x` that input 1 picks.
struct Slabs {
    Slabs(const Context& context, const Tensor& x, std::int64_t batchAxes) {
        const Tensor& indices = context.in(1);
        const auto batch = static_cast<std::size_t>(batchAxes);
        if (!context.require(batch < std::min(indices.rank(), x.rank()) && indices.shape[-1] >= 1 &&
                                 std::cmp_less_equal(indices.shape[-1], x.rank() - batch) &&
                                 axesOf(indices.shape, 0, batch) == axesOf(x.shape, 0, batch),
                             "indices of the shape {} do not suit the shape {}", indices.shape,
                             x.shape)) {
            return;
        }
        const std::size_t end = batch + static_cast<std::size_t>(indices.shape[-1]);
        if (!context.requireRoom(indices.rank() - 1 + x.rank() - end)) {
            return;
        }
        shape =
            joined(axesOf(indices.shape, 0, indices.rank() - 1), axesOf(x.shape, end, x.rank()));
        size = x.sizeOf(end, x.rank());
        numbers = context.makeOnHost({indices.sizeOf(0, indices.rank() - 1)}, DType::Int64);
        const std::int64_t perBatch = indices.sizeOf(batch, indices.rank() - 1);
        const std::int64_t* next = context.integers(1).data();
        for (std::int64_t i = 0; i < numbers.size() && !context.hasFailed(); ++i) {
            std::int64_t number = i / perBatch;
            for (std::size_t axis = batch; axis < end; ++axis) {
                number = number * x.shape[axis] + context.checkedIndex(*next++, x.shape[axis]);
            }
            numbers.as<std::int64_t>()[i] = number;
        }
    }

    Shape shape;  ///< of all the slabs that are picked
    std::int64_t size = 0;
    Tensor numbers;  ///< on the host
};

/// Writes a copy of input 0, and then the slabs of input 2 over those with the given numbers.
void scatterSlabs(const Context& context, std::optional<MapOp> reduction, const Tensor& numbers,
                  std::int64_t size) {
    const Tensor& x = context.in(0);
    const DType compute = reduction ? computeType(x.dtype) : x.dtype;
    const Tensor updates = context.arranged(context.in(2), compute);
    const std::int64_t bytes = size * static_cast<std::int64_t>(itemSize(compute));
    context.produce(0, x.shape, x.dtype, compute, [&](const Tensor& out) {
        context.copy(x, out);
        for (std::int64_t i = 0; i < numbers.size() && size > 0; ++i) {
            const Tensor slab =
                Tensor::compact(out.data + numbers.as<std::int64_t>()[i] * bytes, compute, {size});
            const Tensor update = Tensor::compact(updates.data + i * bytes, compute, {size});
            if (reduction) {
                context.map(*reduction, {slab, update}, slab);
            } else if (context.runner().isOnHost() && Backlog::active() == nullptr) {
                std::copy_n(update.data, bytes, slab.data);
            } else {
                context.copy(update, slab);
            }
        }
    });
}

/// For what the kernel cannot combine. The indices and the values have one shape.
void scatterOneByOne(const Context& context, std::size_t axis, MapOp combine) {
    const Tensor& x = context.in(0);
    const Tensor indices = context.onHost(1, DType::Int64);
    const Strides strides = compactStrides(x.shape);
    const Tensor numbers = context.makeOnHost(indices.shape, DType::Int64);
    if (context.hasFailed()) {
        return;
    }
    for (std::int64_t i = 0, count = numbers.size(); i < count; ++i) {
        const std::int64_t index =
            context.checkedIndex(indices.as<std::int64_t>()[i], x.shape[axis]);
        std::int64_t number = 0;
        std::int64_t rest = i;
        for (std::size_t other = x.rank(); other-- > 0; rest /= indices.shape[other]) {
            number += (other == axis ? index : rest % indices.shape[other]) * strides[other];
        }
        numbers.as<std::int64_t>()[i] = number;
    }
    scatterSlabs(context, combine, numbers, 1);
}

}  // namespace

void recordMoves(const Primitive& primitive, Application& applied, std::size_t second) {
    const char* const op = applied.op();
    const std::array moved{applied.array(0), applied.array(second)};
    const std::array<Shape, 2> shapes{moved[0].shape(), moved[1].shape()};
    const std::array<std::int64_t, 3> starts{1, 1 + moved[0].size(),
                                             1 + moved[0].size() + moved[1].size()};

    // The number 0 is for the elements that come from neither.
    const NDArray all = arange(starts[2], moved[0].device());
    std::array<NDArray, 2> numbers;
    std::array<Input, 4> inputs;
    std::ranges::copy(applied.inputs(), inputs.begin());
    for (std::size_t i = 0; i < 2 && (i == 0 || second < inputs.size()); ++i) {
        numbers[i] = moved[i].defined()
                         ? reshapeAs(op, all[nd::Slice{starts[i], starts[i + 1]}], shapes[i])
                         : NDArray{};
        inputs[i == 0 ? 0 : second] = ifDefined(numbers[i]);
    }
    NDArray sources;
    applyAny(primitive, {op, inputs, {&sources, 1}});

    applied.differentiate(moved, {sources}, [op, shapes, starts](const Backward& backward) {
        const NDArray& g = backward.gradient();
        const NDArray total = apply(op, prim::Scatter{0, IndexRule::Trusted, true, MapOp::Add},
                                    {zeros({starts[2]}, computeType(g.dtype()), g.device()),
                                     ravel(backward.saved(0)), ravel(g)});
        for (std::size_t i = 0; i < 2; ++i) {
            if (backward.needs(i)) {
                backward.give(i,
                              reshapeAs(op, total[nd::Slice{starts[i], starts[i + 1]}], shapes[i]));
            }
        }
    });
}

void prim::Take::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const std::size_t along = context.axis(axis, x.rank());
    if (context.hasFailed() || !context.requireRoom(x.rank() - 1 + context.in(1).rank())) {
        return;
    }
    if (const Tensor indices = indicesFor(context, along, rule); !context.hasFailed()) {
        Picks::inPlaceOf(x, indices, along).gather(context);
    }
}

void prim::Take::record(Application& applied) const {
    recordGather(Take{axis, IndexRule::Trusted}, applied,
                 [along = applied.context().axis(axis, applied.array(0).ndim())](
                     const Tensor& x, const Tensor& indices) {
                     return Picks::inPlaceOf(x, indices, along);
                 });
}

void prim::Gather::run(const Context& context) const {
    const Tensor& x = context.in(0);
    if (const std::size_t along = context.axis(axis, x.rank());
        Picks::suit(context, along, broadcasts)) {
        if (const Tensor indices = indicesFor(context, along, rule); !context.hasFailed()) {
            Picks::along(x, indices, along, broadcasts).gather(context);
        }
    }
}

void prim::Gather::record(Application& applied) const {
    recordGather(Gather{axis, IndexRule::Trusted, broadcasts}, applied,
                 [along = applied.context().axis(axis, applied.array(0).ndim()),
                  spreads = broadcasts](const Tensor& x, const Tensor& indices) {
                     return Picks::along(x, indices, along, spreads);
                 });
}

void prim::Scatter::run(const Context& context) const {
    const Tensor& x = context.in(0);
    const std::size_t along = context.axis(axis, x.rank());
    if (!Picks::suit(context, along, broadcasts) ||
        (!broadcasts && !context.requireShape("the updates", context.in(2), context.in(1).shape))) {
        return;
    }
    if (combine && combine != MapOp::Add) {
        scatterOneByOne(context, along, *combine);
        return;
    }
    const Tensor indices = indicesFor(context, along, rule);
    context.produce(
        0, x.shape, x.dtype, combine ? accumulatorType(x.dtype) : x.dtype, [&](const Tensor& out) {
            const Picks picks = Picks::along(out, indices, along, broadcasts);
            const Tensor values = context.converted(context.in(2), out.dtype);
            if (!context.hasFailed() && context.requireBroadcast(values.shape, picks.shape())) {
                context.copy(x, out);
                context.launch(&Backend::scatter, combine ? ScatterMode::Add : ScatterMode::Assign,
                               picks.shape(), values.broadcast(picks.shape()).strided(),
                               picks.indexed(), context.runner());
            }
        });
}

void prim::Scatter::record(Application& applied) const {
    recordScatter(Scatter{axis, IndexRule::Trusted, broadcasts}, applied, combine,
                  Gather{axis, IndexRule::Trusted, broadcasts});
}

void prim::GatherSlabs::run(const Context& context) const {
    const Tensor x = context.arranged(context.in(0), context.in(0).dtype);
    const Slabs slabs{context, x, batchAxes};
    const Shape rows{slabs.numbers.size(), slabs.size};
    Tensor numbers = slabs.numbers;
    if (!context.runner().isOnHost()) {
        numbers = context.make(Context::nowhere, numbers.shape, numbers.dtype);
        context.runner().upload(slabs.numbers, numbers);
    }
    constexpr Strides across{0, 1};
    constexpr Strides down{1, 0};
    context.launch(&Backend::gather, rows,
                   {{x.data, x.dtype, across.data()},
                    {numbers.data, DType::Int64, down.data()},
                    x.size(),
                    slabs.size},
                   context.make(0, slabs.shape, x.dtype).reshaped(rows).strided());
}

void prim::GatherSlabs::record(Application& applied) const {
    recordMoves(*this, applied);
}

void prim::ScatterSlabs::run(const Context& context) const {
    const Slabs slabs{context, context.in(0), 0};
    context.requireShape("the updates", context.in(2), slabs.shape);
    scatterSlabs(context, combine, slabs.numbers, slabs.size);
}

void prim::ScatterSlabs::record(Application& applied) const {
    recordScatter(*this, applied, combine, GatherSlabs{});
}

}  // namespace nd::detail
