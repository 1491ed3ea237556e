// The vector loops add and multiply plainly. The few lanes for which that left the range of the
// dtype are found by their results, and reduced again, one element at a time.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "backend/totals.hpp"
#include "core/dtypes.hpp"
#include "cpu/reduction/reduce_work.hpp"

namespace nd::detail::cpu {
namespace {

template <class Total>
Total totalOf(const Lanes& lanes, const Sequence& in, const TermSource* source, std::int64_t lane) {
    const auto load = visitType(in.dtype, []<class T>(std::type_identity<T>) {
        return +[](const void* data, std::int64_t offset) {
            return convertElement<double>(static_cast<const T*>(data)[offset]);
        };
    });
    const std::int64_t first = lane / lanes.inner * lanes.length * lanes.inner + lane % lanes.inner;
    Total total = Total::identity();
    constexpr std::int64_t atOnce = 256;
    alignas(64) std::array<std::byte, atOnce * sizeof(double)> computed;
    for (std::int64_t i = 0; i < lanes.length; ++i) {
        if (source != nullptr && i % atOnce == 0) {
            source->fill(first + i, std::min(atOnce, lanes.length - i), computed.data());
        }
        const double x = source != nullptr ? load(computed.data(), i % atOnce)
                                           : load(in.data, in.offsetOf(first + i * lanes.inner));
        if (std::isnan(x)) {
            return Total::of(x);
        }
        total = total.join(Total::of(x));
    }
    return total;
}

double reduceCarefully(Reducer reducer, const Lanes& lanes, const Sequence& in,
                       const TermSource* source, std::int64_t lane) {
    switch (reducer.op) {
        case ReduceOp::Sum:
            return totalOf<GuardedSum<double>>(lanes, in, source, lane).over(reducer.divisor);
        case ReduceOp::Prod:
            return totalOf<GuardedProduct>(lanes, in, source, lane).value();
        default:
            return totalOf<GuardedSquares<double>>(lanes, in, source, lane)
                .over(reducer.divisor, reducer.op == ReduceOp::Norm);
    }
}

template <class T>
class Finisher {
public:
    Finisher(Reducer reducer, const Lanes& lanes, const Sequence& in, const TermSource* source,
             void* out)
        : reducer_(reducer), lanes_(lanes), in_(in), source_(source), out_(static_cast<T*>(out)) {}

    void finish(Interval all) const {
        for (std::int64_t begin = all.begin; begin < all.end; begin += lanesTogether) {
            const Interval part{begin, std::min(begin + lanesTogether, all.end)};
            int allAreInRange = 1;
            for (std::int64_t lane = part.begin; lane < part.end; ++lane) {
                allAreInRange &= isInRange(out_[lane]);
            }
            allAreInRange != 0 ? finishPlainly(part) : finishEach(part);
        }
    }

private:
    using Limits = std::numeric_limits<T>;
    static constexpr std::int64_t lanesTogether = 256;

    /// An int and no branch, so that a loop of them becomes vector code.
    int isInRange(T total) const {
        return int{std::abs(total) >= least_} & int{std::abs(total) <= most_};
    }

    void finishPlainly(Interval part) const {
        const std::span totals{out_ + part.begin, out_ + part.end};
        if (const auto divisor = static_cast<T>(reducer_.divisor); divisor != 1) {
            std::ranges::for_each(totals, [divisor](T& total) { total /= divisor; });
        }
        if (reducer_.op == ReduceOp::Norm) {
            std::ranges::for_each(totals, [](T& total) { total = std::sqrt(total); });
        }
    }

    // A sum of squares that is 0 usually comes from zeros, which the vector loops can confirm.
    void finishEach(Interval part) const {
        std::array<bool, lanesTogether> hasNonzero{};
        Interval known;
        for (std::int64_t lane = part.begin; lane < part.end; ++lane) {
            const bool mayBeZeros = ofSquares_ && out_[lane] == 0 && lanes_.length > 0;
            if (mayBeZeros && lane >= known.end) {
                known = findNonzeros(lanes_, in_, lane, hasNonzero);
            }
            if (isInRange(out_[lane]) != 0 || (mayBeZeros && !hasNonzero[lane - known.begin])) {
                finishPlainly({lane, lane + 1});
            } else {
                out_[lane] = static_cast<T>(reduceCarefully(reducer_, lanes_, in_, source_, lane));
            }
        }
    }

    Reducer reducer_;
    Lanes lanes_;
    Sequence in_;
    const TermSource* source_;
    T* out_;
    bool ofSquares_ = sumsSquares(reducer_.op);
    T least_ = ofSquares_ ? GuardedSquares<T>::leastPlain
                          : (reducer_.op == ReduceOp::Prod ? Limits::min() : 0);
    T most_ = ofSquares_ ? GuardedSquares<T>::mostPlain : Limits::max();
};

}  // namespace

void finishTotals(Reducer reducer, const Lanes& lanes, const Sequence& in, Compact out,
                  const TermSource* source) {
    parallelFor(lanes.outer * lanes.inner, reduceGrain, [&](std::int64_t begin, std::int64_t end) {
        if (out.dtype == DType::Float32) {
            Finisher<float>{reducer, lanes, in, source, out.data}.finish({begin, end});
        } else {
            Finisher<double>{reducer, lanes, in, source, out.data}.finish({begin, end});
        }
    });
}

}  // namespace nd::detail::cpu
