// Softmax in three passes over a lane: its maximum, the sum of e^(x - maximum), and the result. A
// lane with NaN or +infinity, or only -infinity, has a NaN among those differences, and so a sum of
// NaN, whatever the maximum makes of it.
//
// The logarithm keeps the maximum's own term of 1 out of the sum, so that a loss near 0 has its
// digits.

#include <algorithm>
#include <array>

#include "cpu/copy/copy.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/normalization/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/elementwise/math_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

// Elements for each thread, which take about 4 us.
constexpr std::int64_t softmaxGrain = 8192;

// A partial sum takes this many terms before it joins a compensated total, so that the error does
// not grow with the length.
constexpr std::int64_t termsPerSum = 32;

// Columns that are worked on together. Their rows are long enough for the prefetcher.
constexpr std::int64_t stripColumns = 256;

// Rows up to this length are transposed and worked on as columns, which needs neither reductions
// across a vector nor partial vectors. One or two rows do not repay that.
constexpr std::int64_t longestShortRow = 32;
constexpr std::int64_t shortRowsAtOnce = 64;

template <class T, SoftmaxKind kind>
class Softmax {
    using D = hn::ScalableTag<T>;
    using V = hn::Vec<D>;
    static constexpr D d{};
    static constexpr bool isLog = kind == SoftmaxKind::Log;
    static constexpr std::int64_t item = sizeof(T);

public:
    static void row(const T* in, T* out, std::int64_t length) {
        const std::int64_t width = widthOf(d);
        const std::int64_t rest = length % width;
        const std::int64_t whole = length - rest;
        const V maximum = maximumOf(in, length);

        V total = hn::Zero(d);
        V excess = hn::Zero(d);
        V ties = hn::Zero(d);
        for (std::int64_t begin = 0; begin < whole; begin += termsPerSum * width) {
            const std::int64_t end = std::min(whole, begin + termsPerSum * width);
            V sum = hn::Zero(d);
            for (std::int64_t i = begin; i < end; i += width) {
                const V term = termOf(hn::LoadU(d, in + i), maximum, ties);
                sum = hn::Add(sum, term);
                if constexpr (!isLog) {
                    hn::StoreU(term, d, out + i);
                }
            }
            accumulate(sum, total, excess);
        }
        V last = hn::Zero(d);
        if (rest > 0) {
            const V x = loadFirstOr(maximum, d, in + whole, rest);
            V lastTies = hn::Zero(d);
            const V term = termOf(x, maximum, lastTies);
            const auto isInside = hn::FirstN(d, static_cast<std::size_t>(rest));
            total = hn::Add(total, hn::IfThenElseZero(isInside, term));
            ties = hn::Add(ties, hn::IfThenElseZero(isInside, lastTies));
            last = isLog ? x : term;
        }

        const V norm = normOf(hn::SumOfLanes(d, total), hn::SumOfLanes(d, ties));
        const T* kept = isLog ? in : out;
        for (std::int64_t i = 0; i < whole; i += width) {
            hn::StoreU(finish(hn::LoadU(d, kept + i), maximum, norm), d, out + i);
        }
        storeFirst(finish(last, maximum, norm), d, out + whole, rest);
    }

    // Up to `stripColumns` lanes side by side, whose elements lie `stride` apart.
    static void columns(const T* in, T* out, std::int64_t length, std::int64_t stride,
                        std::int64_t count) {
        const std::int64_t width = widthOf(d);
        HWY_ALIGN Strip maxima;
        HWY_ALIGN Strip sums;
        HWY_ALIGN Strip totals;
        HWY_ALIGN Strip excesses;
        HWY_ALIGN Strip ties;
        for (std::int64_t j = 0; j < count; j += width) {
            hn::Store(loadUpTo(d, in + j, count - j), d, &maxima[j]);
            for (Strip* strip : {&sums, &totals, &excesses, &ties}) {
                hn::Store(hn::Zero(d), d, &(*strip)[j]);
            }
        }
        for (std::int64_t i = 1; i < length; ++i) {
            for (std::int64_t j = 0; j < count; j += width) {
                const V x = loadUpTo(d, in + i * stride + j, count - j);
                hn::Store(hn::Max(hn::Load(d, &maxima[j]), x), d, &maxima[j]);
            }
        }

        for (std::int64_t i = 0; i < length; ++i) {
            addTerms(in + i * stride, out + i * stride, count, maxima, sums, ties);
            if ((i + 1) % termsPerSum == 0 || i + 1 == length) {
                moveSums(count, sums, totals, excesses);
            }
        }

        Strip& norms = sums;
        for (std::int64_t j = 0; j < count; j += width) {
            hn::Store(normOf(hn::Load(d, &totals[j]), hn::Load(d, &ties[j])), d, &norms[j]);
        }
        const T* kept = isLog ? in : out;
        for (std::int64_t i = 0; i < length; ++i) {
            for (std::int64_t j = 0; j < count; j += width) {
                const V result = finish(loadUpTo(d, kept + i * stride + j, count - j),
                                        hn::Load(d, &maxima[j]), hn::Load(d, &norms[j]));
                storeUpTo(result, d, out + i * stride + j, count - j);
            }
        }
    }

    static void shortRows(T* in, T* out, std::int64_t length, std::int64_t count) {
        const std::int64_t width = widthOf(d);
        HWY_ALIGN std::array<T, longestShortRow * shortRowsAtOnce> transposed;
        const auto planeOf = [](T* data, std::int64_t rowStride, std::int64_t columnStride) {
            return Plane{reinterpret_cast<std::byte*>(data), rowStride * item, columnStride * item};
        };
        const Plane byColumn = planeOf(transposed.data(), shortRowsAtOnce, 1);
        const Plane byRow = planeOf(transposed.data(), 1, shortRowsAtOnce);
        for (std::int64_t first = 0; first < count; first += shortRowsAtOnce) {
            const std::int64_t rows = std::min(shortRowsAtOnce, count - first);
            // Rows of zeros complete the last vector.
            for (std::int64_t i = 0; i < length && rows % width != 0; ++i) {
                hn::Store(hn::Zero(d), d, &transposed[i * shortRowsAtOnce + rows - rows % width]);
            }
            const Plane from = planeOf(in + first * length, 1, length);
            findMove(dtypeOf<T>(), from, byColumn)({length, rows}, from, byColumn);
            for (std::int64_t j = 0; j < rows; j += width) {
                shortColumns(&transposed[j], length);
            }
            const Plane to = planeOf(out + first * length, length, 1);
            findMove(dtypeOf<T>(), byRow, to)({rows, length}, byRow, to);
        }
    }

private:
    using Strip = std::array<T, stripColumns>;

    // Kahan's summation. `excess` is how much too large rounding has left the total.
    static HWY_INLINE void accumulate(V term, V& total, V& excess) {
        const V corrected = hn::Sub(term, excess);
        const V next = hn::Add(total, corrected);
        excess = hn::Sub(hn::Sub(next, total), corrected);
        total = next;
    }

    // `ties` becomes 1 at the first maximum that a vector's lane meets. Later ones go into the sum.
    static HWY_INLINE V termOf(V x, V maximum, V& ties) {
        const V distance = hn::Sub(x, maximum);
        const V term = Math<T>::exp(distance);
        if constexpr (isLog) {
            const auto isTie = hn::Eq(distance, hn::Zero(d));
            const V added = hn::IfThenElse(isTie, ties, term);
            ties = hn::IfThenElse(isTie, term, ties);
            return added;
        }
        return term;
    }

    static HWY_INLINE V normOf(V sum, V ties) {
        return isLog ? Math<T>::log1p(hn::Add(sum, hn::Sub(ties, hn::Set(d, 1))))
                     : hn::Div(hn::Set(d, 1), sum);
    }

    // `kept` is the term and `norm` 1 / sum, or for Log they are x and log(sum).
    static HWY_INLINE V finish(V kept, V maximum, V norm) {
        return isLog ? hn::Sub(hn::Sub(kept, maximum), norm) : hn::Mul(kept, norm);
    }

    // Two chains hide the latency, and the last loads overlap the others.
    static HWY_INLINE V maximumOf(const T* in, std::int64_t length) {
        const std::int64_t width = widthOf(d);
        if (length < 2 * width) {
            return hn::MaxOfLanes(
                d, length < width ? loadFirstOr(hn::Set(d, *in), d, in, length)
                                  : hn::Max(hn::LoadU(d, in), hn::LoadU(d, in + length - width)));
        }
        V first = hn::LoadU(d, in + length - 2 * width);
        V second = hn::LoadU(d, in + length - width);
        for (std::int64_t i = 0; i + 2 * width < length; i += 2 * width) {
            first = hn::Max(first, hn::LoadU(d, in + i));
            second = hn::Max(second, hn::LoadU(d, in + i + width));
        }
        return hn::MaxOfLanes(d, hn::Max(first, second));
    }

    static HWY_INLINE void addTerms(const T* in, T* out, std::int64_t count, const Strip& maxima,
                                    Strip& sums, Strip& ties) {
        for (std::int64_t j = 0; j < count; j += widthOf(d)) {
            V met = hn::Load(d, &ties[j]);
            const V term = termOf(loadUpTo(d, in + j, count - j), hn::Load(d, &maxima[j]), met);
            if constexpr (isLog) {
                hn::Store(met, d, &ties[j]);
            }
            hn::Store(hn::Add(hn::Load(d, &sums[j]), term), d, &sums[j]);
            if constexpr (!isLog) {
                storeUpTo(term, d, out + j, count - j);
            }
        }
    }

    static HWY_INLINE void moveSums(std::int64_t count, Strip& sums, Strip& totals,
                                    Strip& excesses) {
        for (std::int64_t j = 0; j < count; j += widthOf(d)) {
            V total = hn::Load(d, &totals[j]);
            V excess = hn::Load(d, &excesses[j]);
            accumulate(hn::Load(d, &sums[j]), total, excess);
            hn::Store(total, d, &totals[j]);
            hn::Store(excess, d, &excesses[j]);
            hn::Store(hn::Zero(d), d, &sums[j]);
        }
    }

    // One vector of transposed rows, in place.
    static HWY_INLINE void shortColumns(T* data, std::int64_t length) {
        const std::int64_t end = length * shortRowsAtOnce;
        V maximum = hn::Load(d, data);
        for (std::int64_t i = shortRowsAtOnce; i < end; i += shortRowsAtOnce) {
            maximum = hn::Max(maximum, hn::Load(d, data + i));
        }
        V sum = hn::Zero(d);
        V ties = hn::Zero(d);
        for (std::int64_t i = 0; i < end; i += shortRowsAtOnce) {
            const V term = termOf(hn::Load(d, data + i), maximum, ties);
            sum = hn::Add(sum, term);
            if constexpr (!isLog) {
                hn::Store(term, d, data + i);
            }
        }
        const V norm = normOf(sum, ties);
        for (std::int64_t i = 0; i < end; i += shortRowsAtOnce) {
            hn::Store(finish(hn::Load(d, data + i), maximum, norm), d, data + i);
        }
    }
};

template <class T, SoftmaxKind kind>
void run(Lanes lanes, std::int64_t allOuter, void* inData, void* outData) {
    using Kernels = Softmax<T, kind>;
    T* in = static_cast<T*>(inData);
    T* out = static_cast<T*>(outData);
    const std::int64_t length = lanes.length;
    const std::int64_t inner = lanes.inner;
    const std::int64_t strips = (inner + stripColumns - 1) / stripColumns;
    const std::int64_t grain = softmaxGrain / (length * std::min(inner, stripColumns)) + 1;
    parallelFor(lanes.outer * strips, grain, [&](std::int64_t begin, std::int64_t end) {
        if (inner == 1 && length <= longestShortRow && allOuter > 2) {
            Kernels::shortRows(in + begin * length, out + begin * length, length, end - begin);
        } else if (inner == 1) {
            for (std::int64_t i = begin; i < end; ++i) {
                Kernels::row(in + i * length, out + i * length, length);
            }
        } else {
            for (std::int64_t i = begin; i < end; ++i) {
                const std::int64_t column = i % strips * stripColumns;
                const std::int64_t start = i / strips * length * inner + column;
                Kernels::columns(in + start, out + start, length, inner,
                                 std::min(stripColumns, inner - column));
            }
        }
    });
}

void softmaxOnTarget(SoftmaxKind kind, Lanes lanes, std::int64_t allOuter, Compact in, void* out) {
    using enum SoftmaxKind;
    if (in.dtype == DType::Float32) {
        (kind == Log ? run<float, Log> : run<float, Plain>)(lanes, allOuter, in.data, out);
    } else {
        (kind == Log ? run<double, Log> : run<double, Plain>)(lanes, allOuter, in.data, out);
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(softmaxOnTarget);

void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) {
    softmaxOfPart(kind, lanes, lanes.outer, in, out);
}

void softmaxOfPart(SoftmaxKind kind, Lanes lanes, std::int64_t allOuter, Compact in, void* out) {
    if (lanes.outer > 0 && lanes.length > 0 && lanes.inner > 0) {
        HWY_DYNAMIC_DISPATCH(softmaxOnTarget)(kind, lanes, allOuter, in, out);
    }
}

}  // namespace nd::detail::cpu
#endif
