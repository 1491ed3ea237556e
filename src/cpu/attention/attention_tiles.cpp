// Attention in tiles, with the running softmax of FlashAttention (Dao et al. 2022). A tile holds
// the scores transposed, with a query in each lane. So the softmax needs no sum across lanes, and
// the products read the keys and values where they are.

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "cpu/attention/attention.hpp"
#include "cpu/matmul/gemm.hpp"
#include "cpu/narrow/narrow_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/attention/attention_tiles.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/copy/transpose_inl.hpp"
#include "cpu/elementwise/exp_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// Transposes the part of a matrix that vectors of `D` cover, from the row `first` on, and returns
/// the row at which that part ends.
template <class D, class T>
HWY_INLINE std::int64_t transposeRows(D d, Matrix<T> from, std::int64_t first, std::int64_t rows,
                                      std::int64_t columns, OutputRows<T> to) {
    for (; first + widthOf(d) <= rows; first += widthOf(d)) {
        std::int64_t j = 0;
#if HWY_TARGET != HWY_SCALAR
        if constexpr (hn::MaxLanes(D{}) > 1) {
            for (; from.columnStride == 1 && j + blockLanes<T> <= columns; j += blockLanes<T>) {
                transposeTile(d, from.at(first, j), from.rowStride, to[j] + first, to.stride);
            }
        }
#endif
        for (; j < columns; ++j) {
            for (std::int64_t i = first; i < first + widthOf(d); ++i) {
                to[j][i] = *from.at(i, j);
            }
        }
    }
    return first;
}

template <class T>
HWY_NOINLINE void transposeInto(OutputRows<T> to, Matrix<T> from, std::int64_t rows,
                                std::int64_t columns) {
    std::int64_t done = transposeRows(hn::ScalableTag<T>{}, from, 0, rows, columns, to);
    done = transposeRows(hn::CappedTag<T, blockLanes<T>>{}, from, done, rows, columns, to);
    transposeRows(hn::CappedTag<T, 1>{}, from, done, rows, columns, to);
}

/// A block of queries on its way over the keys. Each of its matrices has a column for each query,
/// and further ones up to a whole vector, which reach no result.
template <class T>
class QueryBlock {
public:
    QueryBlock(const Head<T>& head, Interval rows, T* room)
        : head_(head),
          call_(head.call),
          rows_(rows),
          width_(partsOf(rows.size(), widthOf(d)) * widthOf(d)),
          work_(roundsOperands(call_) ? room + roomForMatrices(call_) : nullptr),
          room_(room),
          queries_(takeTransposed(head.queries, call_.depth)),
          scores_(take(attentionTileKeys)),
          spare_(take(attentionTileKeys)) {
        const V scale = hn::Set(d, static_cast<T>(call_.scale));
        for (std::int64_t i = 0; i < call_.depth * width_; i += widthOf(d)) {
            hn::Store(hn::Mul(hn::Load(d, queries_.data + i), scale), d, queries_.data + i);
        }
    }

    void forward() {
        const OutputRows<T> mixed = take(call_.columns);
        T* const largest = take(1).data;
        T* const totals = take(1).data;
        std::fill_n(mixed.data, call_.columns * width_, T{0});
        std::fill_n(largest, width_, lowest);
        std::fill_n(totals, width_, T{0});
        for (Interval keys = tileAt(0); keys.size() > 0; keys = tileAt(keys.end)) {
            score(keys);
            for (std::int64_t i = 0; i < width_; i += widthOf(d)) {
                const V before = hn::Load(d, largest + i);
                const V after = hn::Max(before, largestIn(keys.size(), i));
                const V shift = shiftFor(after);
                const V kept = Exponential<T>::weight(hn::Sub(before, shift));
                const V added = weigh(keys.size(), i, shift);
                hn::Store(after, d, largest + i);
                hn::Store(hn::MulAdd(hn::Load(d, totals + i), kept, added), d, totals + i);
                if (keys.begin > 0 && !hn::AllTrue(d, hn::Eq(before, after))) {
                    scaleLanes(mixed, call_.columns, i, kept);
                }
            }
            matmul(mixed, call_.columns, head_.values.from(keys.begin, 0).transposed(), keys.size(),
                   scores_, true);
        }
        for (std::int64_t i = 0; i < width_; i += widthOf(d)) {
            const V total = hn::Load(d, totals + i);
            const V seesNone = hn::Set(d, call_.ignoresHidden ? 0 : -lowest);
            const V factor = hn::IfThenElse(hn::Eq(total, hn::Zero(d)), seesNone,
                                            hn::Div(hn::Set(d, T{1}), total));
            scaleLanes(mixed, call_.columns, i, factor);
            hn::Store(factor, d, totals + i);
            hn::Store(shiftFor(hn::Load(d, largest + i)), d, largest + i);
        }
        deliver(mixed, call_.columns, head_.out);
        if (head_.normalizers != nullptr) {
            std::copy_n(largest, rows_.size(), head_.normalizers + rows_.begin);
            std::copy_n(totals, rows_.size(), head_.normalizers + call_.rows + rows_.begin);
        }
    }

    void backward() {
        const OutputRows<T> gradient = takeTransposed(head_.gradient, call_.columns);
        const OutputRows<T> ofQueries = take(call_.depth);
        const OutputRows<T> perQuery = take(3);  // the shift, the factor, and gradient . out
        std::fill_n(ofQueries.data, (call_.depth + 3) * width_, T{0});
        std::copy_n(head_.normalizers + rows_.begin, rows_.size(), perQuery[0]);
        std::copy_n(head_.normalizers + call_.rows + rows_.begin, rows_.size(), perQuery[1]);
        for (std::int64_t i = 0, row = rows_.begin; row < rows_.end; ++i, ++row) {
            perQuery[2][i] = static_cast<T>(
                sumOfProducts(head_.gradient.at(row, 0), head_.out[row], call_.columns));
        }
        const V scale = hn::Set(d, static_cast<T>(call_.scale));
        for (Interval keys = tileAt(0); keys.size() > 0; keys = tileAt(keys.end)) {
            score(keys);
            matmul(spare_, keys.size(), head_.values.from(keys.begin, 0), call_.columns, gradient,
                   false);
            for (std::int64_t i = 0; i < width_; i += widthOf(d)) {
                weigh(keys.size(), i, hn::Load(d, perQuery[0] + i));
                const V factor = hn::Load(d, perQuery[1] + i);
                const V mean = hn::Load(d, perQuery[2] + i);
                for (std::int64_t j = 0; j < keys.size(); ++j) {
                    const V above = hn::Mul(hn::Sub(hn::Load(d, spare_[j] + i), mean), scale);
                    const V weight = hn::Mul(hn::Load(d, scores_[j] + i), factor);
                    hn::Store(weight, d, scores_[j] + i);
                    hn::Store(hn::Mul(above, weight), d, spare_[j] + i);
                }
            }
            addToKeys(head_.ofValues, keys, scores_, head_.gradient, call_.columns);
            addToKeys(head_.ofKeys, keys, spare_, head_.queries, call_.depth);
            matmul(ofQueries, call_.depth, head_.keys.from(keys.begin, 0).transposed(), keys.size(),
                   spare_, true);
        }
        deliver(ofQueries, call_.depth, head_.ofQueries);
    }

private:
    static constexpr hn::ScalableTag<T> d{};
    using V = hn::Vec<hn::ScalableTag<T>>;
    static constexpr T lowest = -std::numeric_limits<T>::infinity();

    OutputRows<T> take(std::int64_t count) {
        return {std::exchange(room_, room_ + count * width_), width_};
    }

    OutputRows<T> takeTransposed(const Matrix<T>& from, std::int64_t columns) {
        const OutputRows<T> to = take(columns);
        transposeBlock(to, from, columns);
        return to;
    }

    void transposeBlock(OutputRows<T> to, const Matrix<T>& from, std::int64_t columns) const {
        for (std::int64_t j = 0; j < columns && width_ > rows_.size(); ++j) {
            hn::Store(hn::Zero(d), d, to[j] + width_ - widthOf(d));
        }
        transposeInto(to, from.from(rows_.begin, 0), rows_.size(), columns);
    }

    void deliver(OutputRows<T> from, std::int64_t count, OutputRows<T> to) const {
        transposeInto<T>({to[rows_.begin], to.stride}, {from.data, width_, 1}, count, rows_.size());
    }

    Interval tileAt(std::int64_t key) const {
        return {key, std::min(key + attentionTileKeys, call_.reachOf(rows_.end - 1))};
    }

    void multiply(GemmMethod method, const Product<T>& product) const {
        if constexpr (std::is_same_v<T, float>) {
            if (work_ != nullptr && gainsFromPairs(product)) {
                gemmNarrow(product, product.a, product.b, DType::BFloat16, work_);
                return;
            }
        }
        gemm(method, product);
    }

    /// out (count, width) = a (count, depth) x b (depth, width)
    void matmul(OutputRows<T> out, std::int64_t count, const Matrix<T>& a, std::int64_t depth,
                OutputRows<T> b, bool accumulate) const {
        multiply(GemmMethod::InPlace,
                 Product<T>{count, width_, depth, a, Matrix<T>{b.data, width_, 1}, out.data, width_,
                            nullptr, accumulate});
    }

    /// out (keys, columns) += tile (keys, queries) x b (queries, columns)
    void addToKeys(OutputRows<T> out, Interval keys, OutputRows<T> tile, const Matrix<T>& b,
                   std::int64_t columns) const {
        multiply(b.columnStride == 1 ? GemmMethod::InPlace : GemmMethod::Packed,
                 Product<T>{keys.size(), columns, rows_.size(), Matrix<T>{tile.data, width_, 1},
                            b.from(rows_.begin, 0), out[keys.begin], out.stride, nullptr, true});
    }

    void score(Interval keys) const {
        matmul(scores_, keys.size(), head_.keys.from(keys.begin, 0), call_.depth, queries_, false);
        if (head_.terms.data != nullptr) {
            transposeBlock(spare_, head_.terms.from(0, keys.begin), keys.size());
            for (std::int64_t i = 0; i < keys.size() * width_; i += widthOf(d)) {
                hn::Store(hn::Add(hn::Load(d, scores_.data + i), hn::Load(d, spare_.data + i)), d,
                          scores_.data + i);
            }
        } else if (head_.flags.data != nullptr) {
            hide(keys);
        }
        for (std::int64_t key = std::max(keys.begin, call_.reachOf(rows_.begin)); key < keys.end;
             ++key) {
            const std::int64_t firstToSee = key - (call_.length - call_.rows);
            std::fill_n(scores_[key - keys.begin], firstToSee - rows_.begin, lowest);
        }
    }

    void hide(Interval keys) const {
        const Matrix<bool> flags = head_.flags.from(rows_.begin, keys.begin);
        const std::int64_t count = rows_.size();
        const std::int64_t width = width_;
        const V hidden = hn::Set(d, call_.hiding.score);
        if (flags.rowStride == 0) {
            for (std::int64_t j = 0; j < keys.size(); ++j) {
                std::fill_n(scores_[j], *flags.at(0, j) == call_.hiding.where ? width : 0,
                            call_.hiding.score);
            }
            return;
        }
        // A branch on each flag would often be mispredicted, so they become lanes first.
        constexpr std::array<T, 2> numbers{0, 1};
        for (std::int64_t j = 0; j < keys.size(); ++j) {
            T* const lanes = spare_[j];
            hn::Store(hn::Zero(d), d, lanes + width - widthOf(d));
            for (std::int64_t i = 0; i < count; ++i) {
                lanes[i] = numbers[*flags.at(i, j) ? 1 : 0];
            }
        }
        const V where = hn::Set(d, numbers[call_.hiding.where ? 1 : 0]);
        for (std::int64_t i = 0; i < keys.size() * width; i += widthOf(d)) {
            hn::Store(hn::IfThenElse(hn::Eq(hn::Load(d, spare_.data + i), where), hidden,
                                     hn::Load(d, scores_.data + i)),
                      d, scores_.data + i);
        }
    }

    /// It may leave out a NaN, which then reaches the total.
    HWY_INLINE V largestIn(std::int64_t count, std::int64_t lane) const {
        V even = hn::Load(d, scores_[count - 1] + lane);
        V odd = even;
        for (std::int64_t j = 0; j + 1 < count; j += 2) {
            even = hn::Max(even, hn::Load(d, scores_[j] + lane));
            odd = hn::Max(odd, hn::Load(d, scores_[j + 1] + lane));
        }
        return hn::Max(even, odd);
    }

    static HWY_INLINE V shiftFor(V largest) {
        return hn::IfThenZeroElse(hn::Eq(largest, hn::Set(d, lowest)), largest);
    }

    /// Replaces each score with `exp(score - shift)`, and returns their sum.
    HWY_INLINE V weigh(std::int64_t count, std::int64_t lane, V shift) const {
        V total = hn::Zero(d);
        const OutputRows<T> scores{scores_.data + lane, width_};
        std::int64_t j = 0;
        for (; j + 3 <= count; j += 3) {
            total = hn::Add(total, weighAbreast<3>({scores[j], scores.stride}, shift));
        }
        for (; j < count; ++j) {
            total = hn::Add(total, weighAbreast<1>({scores[j], scores.stride}, shift));
        }
        return total;
    }

    template <std::size_t N>
    static HWY_INLINE V weighAbreast(OutputRows<T> scores, V shift) {
        const auto weights = Exponential<T>::weights(inLockstep<N>(
            [&](std::size_t j) HWY_ATTR { return hn::Sub(hn::Load(d, scores[j]), shift); }));
        V total = weights[0];
        HWY_UNROLL(3)
        for (std::size_t j = 0; j < N; ++j) {
            hn::Store(weights[j], d, scores[j]);
            total = j > 0 ? hn::Add(total, weights[j]) : total;
        }
        return total;
    }

    static HWY_INLINE void scaleLanes(OutputRows<T> matrix, std::int64_t count, std::int64_t lane,
                                      V factor) {
        for (std::int64_t j = 0; j < count; ++j) {
            hn::Store(hn::Mul(hn::Load(d, matrix[j] + lane), factor), d, matrix[j] + lane);
        }
    }

    const Head<T>& head_;
    const AttentionCall& call_;
    Interval rows_;
    std::int64_t width_;
    T* work_;  // for rounded products, or null
    T* room_;
    OutputRows<T> queries_;  // times the scale
    OutputRows<T> scores_;
    OutputRows<T> spare_;
};

template <class T>
void runBlock(const Head<T>& head, Interval rows, T* room) {
    QueryBlock<T> block{head, rows, room};
    head.call.isBackward() ? block.backward() : block.forward();
}

template <class T>
bool areFiniteAs(OutputRows<T> matrix, Interval rows, std::int64_t columns) {
    const hn::ScalableTag<T> d;
    auto differences = hn::Zero(d);  // x - x is 0, or else NaN
    for (std::int64_t row = rows.begin; row < rows.end; ++row) {
        for (std::int64_t j = 0; j < columns; j += widthOf(d)) {
            const auto x = loadUpTo(d, matrix[row] + j, columns - j);
            differences = hn::Or(differences, hn::Sub(x, x));
        }
    }
    return hn::AllTrue(d, hn::Eq(differences, hn::Zero(d)));
}

void tilesFloat32(const Head<float>& head, Interval rows, float* room) {
    runBlock(head, rows, room);
}

void tilesFloat64(const Head<double>& head, Interval rows, double* room) {
    runBlock(head, rows, room);
}

bool finiteFloat32(OutputRows<float> matrix, Interval rows, std::int64_t columns) {
    return areFiniteAs(matrix, rows, columns);
}

bool finiteFloat64(OutputRows<double> matrix, Interval rows, std::int64_t columns) {
    return areFiniteAs(matrix, rows, columns);
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(tilesFloat32);
HWY_EXPORT(tilesFloat64);
HWY_EXPORT(finiteFloat32);
HWY_EXPORT(finiteFloat64);

void attendByTiles(const Head<float>& head, Interval rows, float* room) {
    HWY_DYNAMIC_DISPATCH(tilesFloat32)(head, rows, room);
}

void attendByTiles(const Head<double>& head, Interval rows, double* room) {
    HWY_DYNAMIC_DISPATCH(tilesFloat64)(head, rows, room);
}

bool areFinite(OutputRows<float> matrix, Interval rows, std::int64_t columns) {
    return HWY_DYNAMIC_DISPATCH(finiteFloat32)(matrix, rows, columns);
}

bool areFinite(OutputRows<double> matrix, Interval rows, std::int64_t columns) {
    return HWY_DYNAMIC_DISPATCH(finiteFloat64)(matrix, rows, columns);
}

}  // namespace nd::detail::cpu
#endif
