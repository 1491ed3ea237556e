// Shares attention's work between threads, and picks the method.

#include "cpu/attention/attention.hpp"

#include <algorithm>
#include <array>

#include "cpu/kernels.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/narrow/instructions.hpp"
#include "cpu/narrow/narrow_product.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

template <class T>
Head<T> headAt(const AttentionCall& call, std::int64_t index) {
    const std::size_t rank = call.batch.size();
    Head<T> head{call};
    if (call.normalizers != nullptr) {
        head.normalizers = static_cast<T*>(call.normalizers) + 2 * index * call.rows;
    }
    std::array<std::int64_t, maxRank> position{};
    for (std::size_t axis = rank; axis-- > 0; index /= call.batch[axis]) {
        position[axis] = index % call.batch[axis];
    }
    const auto find = [&]<class Element>(const Strided& x, Matrix<Element>& matrix) {
        matrix = {static_cast<const Element*>(x.data), x.strides[rank], x.strides[rank + 1]};
        for (std::size_t axis = 0; axis < rank; ++axis) {
            matrix.data += position[axis] * x.strides[axis];
        }
    };
    const auto output = [&](const Strided& x) {
        Matrix<T> matrix;
        find(x, matrix);
        return OutputRows<T>{const_cast<T*>(matrix.data), matrix.rowStride};
    };
    find(call.queries, head.queries);
    find(call.keys, head.keys);
    head.keys = head.keys.transposed();
    find(call.values, head.values);
    head.out = output(call.out);
    if (call.mask.data != nullptr) {
        call.mask.dtype == DType::Bool ? find(call.mask, head.flags) : find(call.mask, head.terms);
    }
    if (call.isBackward()) {
        find(call.gradients.out, head.gradient);
        head.ofQueries = output(call.gradients.queries);
        head.ofKeys = output(call.gradients.keys);
        head.ofValues = output(call.gradients.values);
    }
    return head;
}

/// A tile has a query in each lane of a vector, so one or two would leave most lanes idle.
template <class T>
bool prefersRows(const Head<T>& head) {
    return head.call.rows <= 2 && head.keys.columnStride == 1 && head.values.columnStride == 1;
}

// GCC takes a function that only prefetches for one without effect, unless it is inlined first.
template <class T>
[[gnu::always_inline]] inline void fetch(const T* data, std::int64_t stride, std::int64_t rows,
                                         std::int64_t columns) {
    for (std::int64_t j = 0; j < columns; j += elementsIn<T>(64)) {
        for (std::int64_t i = 0; i < rows; ++i) {
            __builtin_prefetch(data + (i * stride + j), 0, 2);
        }
    }
}

/// The rows of a short head are single cache lines that lie apart, which no CPU foresees.
template <class T>
[[gnu::always_inline]] inline void prefetch(const Head<T>& head) {
    const AttentionCall& call = head.call;
    fetch(head.queries.data, head.queries.rowStride, call.rows, call.depth);
    fetch(head.keys.data, head.keys.rowStride, call.length, call.depth);
    fetch(head.values.data, head.values.rowStride, call.length, call.columns);
    fetch(head.out.data, head.out.stride, call.rows, call.columns);
    if (call.isBackward()) {
        fetch(head.gradient.data, head.gradient.rowStride, call.rows, call.columns);
        fetch(head.ofQueries.data, head.ofQueries.stride, call.rows, call.depth);
        fetch(head.ofKeys.data, head.ofKeys.stride, call.length, call.depth);
        fetch(head.ofValues.data, head.ofValues.stride, call.length, call.columns);
    }
}

template <class T>
bool repaysPrefetching(const Head<T>& head) {
    return !prefersRows(head) && head.call.rows <= attentionTileRows &&
           head.call.length <= attentionTileKeys && head.queries.columnStride == 1 &&
           head.keys.columnStride == 1 && head.values.columnStride == 1;
}

Interval blockOf(const AttentionCall& call, std::int64_t block) {
    return {block * attentionTileRows, std::min((block + 1) * attentionTileRows, call.rows)};
}

template <class T>
void attendForward(const Head<T>& head, Interval rows, T* room) {
    if (prefersRows(head)) {
        attendByRows(head, rows, room);
        return;
    }
    attendByTiles(head, rows, room);
    if (areFinite(head.out, rows, head.call.columns)) {
        return;
    }
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        if (!areFinite(head.out, {row, row + 1}, head.call.columns)) {
            attendByRows(head, {row, row + 1}, room);
        }
    }
}

template <class T>
void attendBackward(const Head<T>& head, T* room) {
    const AttentionCall& call = head.call;
    const auto runBy = [&](void (*method)(const Head<T>&, Interval, T*)) {
        for (std::int64_t key = 0; key < call.length; ++key) {
            std::fill_n(head.ofKeys[key], call.depth, T{0});
            std::fill_n(head.ofValues[key], call.columns, T{0});
        }
        for (std::int64_t block = 0; block * attentionTileRows < call.rows; ++block) {
            method(head, blockOf(call, block), room);
        }
        return areFinite(head.ofQueries, {0, call.rows}, call.depth) &&
               areFinite(head.ofKeys, {0, call.length}, call.depth) &&
               areFinite(head.ofValues, {0, call.length}, call.columns);
    };
    if (prefersRows(head) || !runBy(attendByTiles)) {
        runBy(attendByRows);
    }
}

template <class T>
void attendAs(const AttentionCall& call, Scratch& scratch) {
    std::int64_t heads = 1;
    for (const std::int64_t extent : call.batch) {
        heads *= extent;
    }
    // All the rows of a head add to the same gradients, so one thread takes them, in order.
    const std::int64_t blocks = call.isBackward() ? 1 : partsOf(call.rows, attentionTileRows);
    const std::int64_t each = std::max(roomForTiles(call), roomForRows(call));
    const std::int64_t repaid =
        threadsForProducts(heads, call.rows, call.length, call.depth + call.columns);
    const Team team{std::min(heads * blocks, repaid)};
    const std::int64_t piece =
        partsOf(heads * blocks, team.size() * piecesForProducts(repaid, team.size()));
    T* const room = takeElements<T>(scratch, team.size() * each);
    if (room == nullptr) {
        return;
    }
    team.balance(heads * blocks, piece, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t i = begin; i < end; ++i) {
            const Head<T> head = headAt<T>(call, i / blocks);
            if (i + 1 < end && repaysPrefetching(head)) {
                prefetch(headAt<T>(call, i + 1));
            }
            if (call.isBackward()) {
                attendBackward(head, room + member * each);
                continue;
            }
            // Causal blocks grow longer, so early and late ones take turns.
            const std::int64_t turn = i % blocks;
            const std::int64_t block = turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2;
            attendForward(head, blockOf(call, block), room + member * each);
        }
    });
}

}  // namespace

bool roundsOperands(const AttentionCall& call) {
    return call.operands == DType::BFloat16 && call.out.dtype == DType::Float32 &&
           multipliesPairs();
}

std::int64_t roomForTiles(const AttentionCall& call) {
    const std::int64_t longest = std::max({attentionTileRows, call.depth, call.columns});
    return roomForMatrices(call) +
           (roundsOperands(call) ? narrowWorkFloats(longest, longest, longest) : 0);
}

void attend(const AttentionCall& call, Scratch& scratch) {
    (call.out.dtype == DType::Float32 ? attendAs<float> : attendAs<double>)(call, scratch);
}

}  // namespace nd::detail::cpu
