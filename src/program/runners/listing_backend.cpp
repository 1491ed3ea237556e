#include "program/runners/listing_backend.hpp"

#include <cstring>
#include <functional>
#include <numeric>

#include "backend/compactness.hpp"

namespace nd::detail {
namespace {

/// The bytes that a copy moves if both sides are one run of them, and otherwise 0.
std::size_t bytesInOneRun(Extents shape, const Strided& in, const Strided& out) {
    if (in.dtype != out.dtype || in.isNumber || std::ranges::count(shape, 0) > 0 ||
        !isOneRun(shape, in) || !isOneRun(shape, out)) {
        return 0;
    }
    const std::int64_t count =
        std::reduce(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
    return static_cast<std::size_t>(count) * itemSize(in.dtype);
}

}  // namespace

Extents ListingBackend::kept(Extents shape) const noexcept {
    const std::int64_t* const lengths = list_.keep(shape);
    return {lengths, lengths != nullptr ? shape.size() : 0};
}

Strided ListingBackend::kept(Strided operand, std::size_t rank) const noexcept {
    if (operand.strides != nullptr) {
        operand.strides = list_.keep(Extents{operand.strides, rank});
    }
    if (operand.isNumber) {
        operand.data = list_.keep(
            std::span{static_cast<const std::byte*>(operand.data), itemSize(operand.dtype)});
    }
    return operand;
}

Indexed ListingBackend::kept(Indexed operand, std::size_t rank) const noexcept {
    operand.array = kept(operand.array, rank);
    operand.index = kept(operand.index, rank);
    return operand;
}

Sequence ListingBackend::kept(Sequence operand) const noexcept {
    operand.strides = list_.keep(Extents{operand.strides, operand.shape.size()});
    operand.shape = kept(operand.shape);
    return operand;
}

// Each lists its call first, since the kernel moves the position when it takes its scratch.

void ListingBackend::copy(Extents shape, Strided in, Strided out) const {
    if (const std::size_t bytes = bytesInOneRun(shape, in, out); bytes > 0) {
        add([to = out.data, from = in.data, bytes] { std::memcpy(to, from, bytes); });
    } else {
        add([lengths = kept(shape), from = kept(in, shape.size()), to = kept(out, shape.size())] {
            cpuBackend.copy(lengths, from, to);
        });
    }
    cpuBackend.copy(shape, in, out);
}

void ListingBackend::map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
                         const Strided& out) const {
    Strided* const operands = list_.keep(in);
    for (std::size_t i = 0; operands != nullptr && i < in.size(); ++i) {
        operands[i] = kept(in[i], shape.size());
    }
    add([op, compute, lengths = kept(shape), operands, count = in.size(),
         to = kept(out, shape.size())] {
        cpuBackend.map(op, compute, lengths, {operands, count}, to);
    });
    cpuBackend.map(op, compute, shape, in, out);
}

void ListingBackend::reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in,
                            void* out, Scratch& scratch) const {
    list_.add(position_, [=, from = kept(in)](Scratch& later) {
        cpuBackend.reduce(reducer, compute, lanes, from, out, later);
    });
    cpuBackend.reduce(reducer, compute, lanes, in, out, scratch);
}

void ListingBackend::scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const {
    list_.add(position_, [=](Scratch& later) { cpuBackend.scan(lanes, in, out, later); });
    cpuBackend.scan(lanes, in, out, scratch);
}

void ListingBackend::argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                             std::int64_t* out, Scratch& scratch) const {
    list_.add(position_, [=, from = kept(in)](Scratch& later) {
        cpuBackend.argsort(order, lanes, count, from, out, later);
    });
    cpuBackend.argsort(order, lanes, count, in, out, scratch);
}

void ListingBackend::gather(Extents shape, const Indexed& source, Strided out) const {
    add([lengths = kept(shape), from = kept(source, shape.size()), to = kept(out, shape.size())] {
        cpuBackend.gather(lengths, from, to);
    });
    cpuBackend.gather(shape, source, out);
}

void ListingBackend::scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                             Scratch& scratch) const {
    list_.add(position_, [mode, lengths = kept(shape), from = kept(in, shape.size()),
                          to = kept(target, shape.size())](Scratch& later) {
        cpuBackend.scatter(mode, lengths, from, to, later);
    });
    cpuBackend.scatter(mode, shape, in, target, scratch);
}

void ListingBackend::matmul(const MatmulCall& call, Scratch& scratch) const {
    MatmulCall same = call;
    same.batch = kept(call.batch);
    same.a = kept(call.a, call.batch.size() + 2);
    same.b = kept(call.b, call.batch.size() + 2);
    list_.add(position_, [same](Scratch& later) { cpuBackend.matmul(same, later); });
    cpuBackend.matmul(call, scratch);
}

void ListingBackend::softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const {
    add([=] { cpuBackend.softmax(kind, lanes, in, out); });
    cpuBackend.softmax(kind, lanes, in, out);
}

void ListingBackend::normalize(const NormCall& call) const {
    add([call] { cpuBackend.normalize(call); });
    cpuBackend.normalize(call);
}

void ListingBackend::convolve(const ConvolutionCall& call, Scratch& scratch) const {
    list_.add(position_, [call](Scratch& later) { cpuBackend.convolve(call, later); });
    cpuBackend.convolve(call, scratch);
}

void ListingBackend::pool(const PoolCall& call) const {
    add([call] { cpuBackend.pool(call); });
    cpuBackend.pool(call);
}

void ListingBackend::convolvePacked(const PackedCall& call, Scratch& scratch) const {
    list_.add(position_, [call](Scratch& later) { cpuBackend.convolvePacked(call, later); });
    cpuBackend.convolvePacked(call, scratch);
}

void ListingBackend::recur(Directions directions, Scratch& scratch) const {
    RecurrentCall* const same = list_.keep(directions);
    for (RecurrentCall& call : std::span{same, same != nullptr ? directions.size() : 0}) {
        call.weights = kept(call.weights, 2);
        call.out = kept(call.out, 3);
        call.inputs.x = kept(call.inputs.x, 3);
        call.inputs.weights = kept(call.inputs.weights, 2);
    }
    list_.add(position_, [same, count = directions.size()](Scratch& later) {
        cpuBackend.recur({same, count}, later);
    });
    cpuBackend.recur(directions, scratch);
}

void ListingBackend::attend(const AttentionCall& call, Scratch& scratch) const {
    AttentionCall same = call;
    same.batch = kept(call.batch);
    for (Strided* const operand :
         {&same.queries, &same.keys, &same.mask, &same.values, &same.out, &same.gradients.out,
          &same.gradients.queries, &same.gradients.keys, &same.gradients.values}) {
        *operand = kept(*operand, call.batch.size() + 2);
    }
    list_.add(position_, [same](Scratch& later) { cpuBackend.attend(same, later); });
    cpuBackend.attend(call, scratch);
}

void ListingBackend::mapChannels(const ChannelCall& call, const ChannelMap& map) const {
    add([call, map] { cpuBackend.mapChannels(call, map); });
    cpuBackend.mapChannels(call, map);
}

}  // namespace nd::detail
