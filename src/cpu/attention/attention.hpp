#pragma once

#include <cstdint>

#include "backend/network_calls.hpp"
#include "cpu/matmul/product.hpp"

// Attention has two methods. Tiles are fast, but multiply hidden values by their weight of 0. Rows
// never touch those, and so serve for few queries, and wherever tiles gave what is not finite.

namespace nd::detail::cpu {

/// A matrix that is written, with compact rows.
template <class T>
struct OutputRows {
    T* data = nullptr;
    std::int64_t stride = 0;

    T* operator[](std::int64_t row) const { return data + row * stride; }
};

/// One entry of an `AttentionCall`'s batch.
template <class T>
struct Head {
    const AttentionCall& call;
    Matrix<T> queries;
    Matrix<T> keys;  ///< (length, depth)
    Matrix<T> values;
    Matrix<bool> flags;  ///< the mask is this, the next, or neither
    Matrix<T> terms;
    OutputRows<T> out;
    T* normalizers = nullptr;
    Matrix<T> gradient;
    OutputRows<T> ofQueries;
    OutputRows<T> ofKeys;
    OutputRows<T> ofValues;
};

/// The most queries and keys of a tile. Its scores take half of a level-1 cache, and the queries
/// fill whole register tiles on every target.
inline constexpr std::int64_t attentionTileRows = 64;
inline constexpr std::int64_t attentionTileKeys = 60;

/// Whether tiles round the operands of their larger products, and multiply them in pairs.
bool roundsOperands(const AttentionCall& call);

/// The elements of scratch that one thread needs. It is aligned to 64.
std::int64_t roomForTiles(const AttentionCall& call);

/// The part of that which comes before the work area of rounded products.
constexpr std::int64_t roomForMatrices(const AttentionCall& call) {
    return attentionTileRows * (2 * attentionTileKeys + 2 * call.depth + call.columns + 3);
}

constexpr std::int64_t roomForRows(const AttentionCall& call) {
    constexpr std::int64_t line = 16;
    return (partsOf(4 * call.length + call.depth + call.columns, line) + 4) * line;
}

// Each does at most `attentionTileRows` queries. A backward call adds to the gradients of the keys
// and values.

void attendByTiles(const Head<float>& head, Interval rows, float* room);
void attendByTiles(const Head<double>& head, Interval rows, double* room);
void attendByRows(const Head<float>& head, Interval rows, float* room);
void attendByRows(const Head<double>& head, Interval rows, double* room);

/// Whether the first `columns` of these rows are all finite.
bool areFinite(OutputRows<float> matrix, Interval rows, std::int64_t columns);
bool areFinite(OutputRows<double> matrix, Interval rows, std::int64_t columns);

}  // namespace nd::detail::cpu
