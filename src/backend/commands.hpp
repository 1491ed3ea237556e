#pragma once

// A command is one kernel call, written down. Its `fields` shows each argument to a visitor, such
// as a `CommandWriter`, as one of these:
//
//   plain    part of what makes two commands equal. So are `extents`, and `bytes` in one word
//   items    a span, whose items are shown next
//   tunable  a number that may differ between equal commands, and that a CUDA graph fixes
//   input    one that may differ even between launches of a graph
//   read     an address, which may be null, or an operand with so many strides; so too `write`,
//            and `update` for both
//   term     an operand that is read, or a number, which is then an input

#include <array>
#include <tuple>

#include "backend/backend.hpp"

namespace nd::detail::command {

template <class Fields, class... Ts>
void plain(Fields& fields, Ts&... values) {
    (fields.plain(values), ...);
}

template <class Fields, class T, class Each>
void list(Fields& fields, std::span<const T>& items, const Each& each) {
    fields.items(items);
    for (const T& item : items) {
        each(const_cast<T&>(item));  // a writer changes nothing
    }
}

template <class Fields>
void readSequence(Fields& fields, Sequence& in) {
    fields.extents(in.shape);
    Strided operand{in.data, in.dtype, in.strides};
    fields.read(operand, in.shape.size());
    in = {in.shape, operand};
}

template <class Fields>
void pointwise(Fields& fields, Pointwise& function) {
    plain(fields, function.op, function.second, function.third);
}

template <class Fields, class T, class Each>
void optional(Fields& fields, std::optional<T>& value, const Each& each) {
    bool isGiven = value.has_value();
    T item = value.value_or(T{});
    fields.plain(isGiven);
    each(item);
    if constexpr (Fields::isReader) {
        value = isGiven ? std::optional{item} : std::nullopt;
    }
}

inline double product(Extents lengths) {
    double all = 1;
    for (const std::int64_t length : lengths) {
        all *= static_cast<double>(length);
    }
    return all;
}

inline double termsOf(std::int64_t images, const ConvolutionShape& shape) {
    return product(std::array{images, shape.groups, shape.inputs, shape.outputs,
                              shape.window.outPixels(), shape.window.taps()});
}

struct Copy {
    Extents shape;
    Strided in;
    Strided out;

    void fields(auto& f) {
        f.extents(shape);
        f.term(in, shape.size());
        f.write(out, shape.size());
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.copy(shape, in, out); }
};

struct Map {
    MapOp op = MapOp::Add;
    DType compute = DType::Float32;
    Extents shape;
    std::span<const Strided> in;
    Strided out;

    void fields(auto& f) {
        f.bytes(op, compute);
        f.extents(shape);
        list(f, in, [&](Strided& one) { f.term(one, shape.size()); });
        f.write(out, shape.size());
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const {
        on.map(op, compute, shape, in, out);
    }
};

struct Chain {
    ChainCall call;

    void fields(auto& f) {
        f.extents(call.shape);
        f.plain(call.registers);
        f.write(call.total.out);
        if (call.total.out != nullptr) {
            plain(f, call.total.reducer.op, call.total.reducer.divisor, call.total.lanes,
                  call.total.value);
        }
        list(f, call.values, [&](ChainValue& value) {
            f.bytes(value.reg, value.isPerRow, value.isResult);
            value.isResult ? f.write(value.array, call.shape.size())
                           : f.term(value.array, call.shape.size());
        });
        list(f, call.links, [&](ChainLink& link) {
            f.bytes(link.kind, link.op, link.compute, link.softmax, link.reducer.op);
            f.bytes(link.inputCount, link.inputs[0], link.inputs[1], link.inputs[2], link.result);
            f.plain(link.reducer.divisor);
        });
    }
    void launch(const Backend& on, Scratch& scratch) const { on.chain(call, scratch); }
};

struct Reduce {
    Reducer reducer = ReduceOp::Sum;
    DType compute = DType::Float32;
    Lanes lanes;
    Sequence in = Compact{};
    void* out = nullptr;

    void fields(auto& f) {
        plain(f, reducer.op, reducer.divisor, compute, lanes);
        readSequence(f, in);
        f.write(out);
    }
    void launch(const Backend& on, Scratch& scratch) const {
        on.reduce(reducer, compute, lanes, in, out, scratch);
    }
};

struct Scan {
    Lanes lanes;
    Compact in;
    void* out = nullptr;

    void fields(auto& f) {
        plain(f, lanes, in.dtype);
        f.read(in.data);
        f.write(out);
    }
    void launch(const Backend& on, Scratch& scratch) const { on.scan(lanes, in, out, scratch); }
};

struct Argsort {
    SortOrder order = SortOrder::Ascending;
    Lanes lanes;
    std::int64_t count = 0;
    Sequence in = Compact{};
    std::int64_t* out = nullptr;

    void fields(auto& f) {
        plain(f, order, lanes, count);
        readSequence(f, in);
        f.write(out);
    }
    void launch(const Backend& on, Scratch& scratch) const {
        on.argsort(order, lanes, count, in, out, scratch);
    }
};

struct Gather {
    Extents shape;
    Indexed source;
    Strided out;

    void fields(auto& f) {
        f.extents(shape);
        plain(f, source.axisLength, source.axisStride);
        f.read(source.array, shape.size());
        f.read(source.index, shape.size());
        f.write(out, shape.size());
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.gather(shape, source, out); }
};

struct Scatter {
    ScatterMode mode = ScatterMode::Assign;
    Extents shape;
    Strided in;
    Indexed target;

    void fields(auto& f) {
        f.extents(shape);
        plain(f, mode, target.axisLength, target.axisStride);
        f.read(in, shape.size());
        f.read(target.index, shape.size());
        f.update(target.array, shape.size());
    }
    void launch(const Backend& on, Scratch& scratch) const {
        on.scatter(mode, shape, in, target, scratch);
    }
};

struct Matmul {
    MatmulCall call;

    void fields(auto& f) {
        f.extents(call.batch);
        plain(f, call.rows, call.columns, call.depth);
        f.bytes(call.out.dtype, call.accumulate, call.operands, call.combination.op);
        f.read(call.a, call.batch.size() + 2);
        f.read(call.b, call.batch.size() + 2);
        f.read(call.bias);
        list(f, call.combination.terms, [&](Strided& term) { f.term(term, 1); });
        optional(f, call.activation, [&](Pointwise& function) { pointwise(f, function); });
        f.read(call.sums.in);
        if (call.sums.in != nullptr) {
            f.plain(call.sums.lanes);
            f.write(call.sums.out);
        }
        call.accumulate ? f.update(call.out.data) : f.write(call.out.data);
    }
    void launch(const Backend& on, Scratch& scratch) const { on.matmul(call, scratch); }
    double terms() const {
        return product(call.batch) * product(std::array{call.rows, call.columns, call.depth});
    }
};

struct Softmax {
    SoftmaxKind kind = SoftmaxKind::Plain;
    Lanes lanes;
    Compact in;
    void* out = nullptr;

    void fields(auto& f) {
        plain(f, kind, lanes, in.dtype);
        f.read(in.data);
        f.write(out);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.softmax(kind, lanes, in, out); }
};

struct SoftmaxGradient {
    SoftmaxGradientCall call;

    void fields(auto& f) {
        plain(f, call.kind, call.rows, call.length, call.result.dtype, call.pickStride);
        f.read(call.result.data);
        f.read(call.gradient);
        f.read(call.picks);
        f.write(call.out);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.softmaxGradient(call); }
};

struct Normalize {
    NormCall call;

    void fields(auto& f) {
        plain(f, call.rows, call.length, call.epsilon, call.in.dtype);
        f.read(call.in.data);
        f.read(call.scale);
        f.read(call.shift);
        f.read(call.gradient);
        f.write(call.out);
        f.write(call.scaleTerms);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.normalize(call); }
};

struct Convolve {
    ConvolutionCall call;

    void fields(auto& f) {
        plain(f, call.pass, call.dtype, call.operands, call.images, call.shape);
        const auto readUnless = [&](ConvolutionPass pass, const void*& array) {
            if (call.pass != pass) {
                f.read(array);
            }
        };
        readUnless(ConvolutionPass::InputGradient, call.in);
        readUnless(ConvolutionPass::WeightGradient, call.weights);
        readUnless(ConvolutionPass::Output, call.out);
        f.read(call.bias);
        f.write(call.result);
    }
    void launch(const Backend& on, Scratch& scratch) const { on.convolve(call, scratch); }
    double terms() const { return termsOf(call.images, call.shape); }
};

struct Pool {
    PoolCall call;

    void fields(auto& f) {
        plain(f, call.kind, call.dtype, call.outer, call.inner, call.window, call.backward);
        f.read(call.in);
        f.read(call.found);
        f.write(call.out);
        f.write(call.positions);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.pool(call); }
};

struct ConvolvePacked {
    PackedCall call;

    void fields(auto& f) {
        plain(f, call.images, call.shape, call.packing, call.grid.isSigned);
        optional(f, call.activation, [&](Pointwise& function) { pointwise(f, function); });
        f.read(call.in);
        f.read(call.packed);
        f.read(call.grid.scale);
        f.read(call.grid.zero);
        f.read(call.bias);
        f.read(call.residual);
        f.write(call.out);
    }
    void launch(const Backend& on, Scratch& scratch) const { on.convolvePacked(call, scratch); }
    double terms() const { return termsOf(call.images, call.shape); }
};

struct Recur {
    Directions directions;

    void fields(auto& f) {
        list(f, directions, [&](RecurrentCall& call) {
            plain(f, call.cell, call.steps, call.batch, call.width, call.reverse, call.coupled);
            for (Pointwise& function : call.activations) {
                pointwise(f, function);
            }
            optional(f, call.clip, [&](float& bound) { f.plain(bound); });
            f.read(call.weights, 2);
            f.read(call.candidateBias);
            f.read(call.lengths);
            f.read(call.peepholes);
            plain(f, call.keepsGates, call.inputs.depth);
            f.read(call.inputs.x, 3);
            f.read(call.inputs.weights, 2);
            f.read(call.inputs.biases);
            f.update(call.gates);
            f.update(call.hidden);
            f.update(call.cells);
            f.write(call.out, 3);
            f.write(call.cellHistory);
        });
    }
    void launch(const Backend& on, Scratch& scratch) const { on.recur(directions, scratch); }
};

struct RecurBackward {
    RecurrentGradientCall call;

    void fields(auto& f) {
        plain(f, call.cell, call.dtype, call.steps, call.batch, call.width);
        for (const void** const array : {&call.weights, &call.kept, &call.toCell, &call.forget}) {
            f.read(*array);
        }
        for (void** const array : {&call.gates, &call.ofStates, &call.ofHidden, &call.ofCell}) {
            f.update(*array);
        }
    }
    void launch(const Backend& on, Scratch& scratch) const { on.recurBackward(call, scratch); }
};

struct Attend {
    AttentionCall call;

    void fields(auto& f) {
        f.extents(call.batch);
        plain(f, call.rows, call.depth, call.length, call.columns, call.scale, call.nanToZero,
              call.hiding.where, call.hiding.score, call.ignoresHidden, call.causal, call.operands);
        const std::size_t rank = call.batch.size() + 2;
        for (Strided* const operand :
             {&call.queries, &call.keys, &call.mask, &call.values, &call.gradients.out}) {
            f.read(*operand, rank);
        }
        call.isBackward() ? f.read(call.out, rank) : f.write(call.out, rank);
        call.isBackward() ? f.read(call.normalizers) : f.write(call.normalizers);
        for (Strided* const operand :
             {&call.gradients.queries, &call.gradients.keys, &call.gradients.values}) {
            f.write(*operand, rank);
        }
    }
    void launch(const Backend& on, Scratch& scratch) const { on.attend(call, scratch); }
    double terms() const {
        return product(call.batch) *
               product(std::array{call.rows, call.length, call.depth + call.columns});
    }
};

template <class Fields>
void channels(Fields& fields, ChannelCall& call) {
    plain(fields, call.dtype, call.layout);
    fields.read(call.in);
    fields.read(call.gradient);
    fields.read(call.units);
    fields.read(call.pivots);
}

struct SumChannels {
    ChannelCall call;
    double* sums = nullptr;

    void fields(auto& f) {
        channels(f, call);
        f.write(sums);
    }
    void launch(const Backend& on, Scratch& scratch) const { on.sumChannels(call, sums, scratch); }
};

struct MapChannels {
    ChannelCall call;
    ChannelMap map;

    void fields(auto& f) {
        channels(f, call);
        f.read(map.slopes);
        f.read(map.intercepts);
        f.read(map.factors);
        f.write(map.out);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.mapChannels(call, map); }
};

struct Random {
    RandomCall call;

    void fields(auto& f) {
        plain(f, call.distribution, call.count, call.out.dtype);
        call.state = f.input(call.key);  // the counter follows it
        f.input(call.counter);
        for (double* const number : {&call.low, &call.high, &call.mean, &call.deviation}) {
            f.tunable(*number);
        }
        f.tunable(call.first);
        f.tunable(call.choices);
        f.read(call.x);
        f.write(call.y);
        f.write(call.out.data);
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.random(call); }
};

struct Update {
    UpdateCall call;

    void fields(auto& f) {
        plain(f, call.dtype, call.rule, call.beta1, call.beta2, call.epsilon);
        f.read(call.rateFactor);
        if (call.rateFactor == nullptr) {
            call.rateFactor = f.input(call.factor);
        }
        call.scaleOnDevice = f.input(call.gradientScale);
        f.read(call.clipping.squares);
        plain(f, call.clipping.groups, call.clipping.group, call.clipping.limit);
        list(f, call.parts, [&](UpdatePart& part) {
            f.plain(part.count);
            f.tunable(part.rate);
            f.tunable(part.weightDecay);
            f.read(part.gradient);
            f.update(part.parameter);
            f.update(part.mean);
            f.update(part.variance);
            f.update(part.steps);
        });
    }
    void launch(const Backend& on, Scratch& /*scratch*/) const { on.update(call); }
};

using All = std::tuple<Copy, Map, Chain, Reduce, Scan, Argsort, Gather, Scatter, Matmul, Softmax,
                       SoftmaxGradient, Normalize, Convolve, Pool, ConvolvePacked, Recur,
                       RecurBackward, Attend, SumChannels, MapChannels, Random, Update>;

/// A command's place among all.
template <class C, std::size_t kind = 0>
consteval std::size_t kindOf() {
    if constexpr (std::is_same_v<C, std::tuple_element_t<kind, All>>) {
        return kind;
    } else {
        return kindOf<C, kind + 1>();
    }
}

}  // namespace nd::detail::command
