// Each pass folds chunks of a lane into partial results, until one is left. No atomic op is used,
// so a result is the same in every run.

#include <limits>

#include "cuda/kernels/fold_pass.hpp"

namespace nd::detail::cuda {
namespace {

struct IntegerTotal {
    using Partial = std::int64_t;
    using Ops = IntegerOps<Partial>;

    ND_DEVICE Partial identity() const { return multiplies ? 1 : 0; }
    ND_DEVICE static Partial of(Partial value, std::int64_t /*position*/) { return value; }

    ND_DEVICE Partial operator()(Partial a, Partial b) const {
        return multiplies ? Ops::multiply(a, b) : Ops::add(a, b);
    }

    ND_DEVICE static void write(void* out, std::int64_t lane, Partial total) {
        store(out, lane, total);
    }

    bool multiplies;
};

template <class T>
struct Extreme {
    struct Partial {
        T value;
        std::int64_t position;
    };

    ND_DEVICE Partial identity() const {
        using Limits = std::numeric_limits<T>;
        const T most = Limits::has_infinity ? Limits::infinity() : Limits::max();
        const T least = Limits::has_infinity ? -most : Limits::lowest();
        return {wantsLeast ? most : least, INT64_MAX};
    }

    ND_DEVICE static Partial of(T value, std::int64_t position) { return {value, position}; }

    ND_DEVICE Partial operator()(Partial a, Partial b) const {
        const bool isBetter = wantsLeast ? b.value < a.value : b.value > a.value;
        const bool isEarlier = b.position < a.position;
        const bool wins = isNan(b.value) ? !isNan(a.value) || isEarlier
                                         : isBetter || (b.value == a.value && isEarlier);
        return wins ? b : a;
    }

    ND_DEVICE void write(void* out, std::int64_t lane, Partial best) const {
        wantsPosition ? store(out, lane, best.position)
                      : storeBits(out, lane, compute, bitsOf(best.value));
    }

    bool wantsLeast;
    bool wantsPosition;
    DType compute;
};

struct Range {
    using Partial = Pack<std::int64_t, 2>;

    ND_DEVICE static Partial identity() { return {{INT64_MAX, INT64_MIN}}; }
    ND_DEVICE static Partial of(std::int64_t value, std::int64_t /*position*/) {
        return {{value, value}};
    }

    ND_DEVICE Partial operator()(Partial a, Partial b) const {
        return {{std::min(a.items[0], b.items[0]), std::max(a.items[1], b.items[1])}};
    }

    ND_DEVICE static void write(void* out, std::int64_t /*lane*/, Partial range) {
        store(out, 0, range.items[0]);
        store(out, 1, range.items[1]);
    }
};

template <class T>
struct ConvertedElements {
    static constexpr int width = 1;

    ND_DEVICE Bits read(std::int64_t item) const { return in.at(item); }

    template <class Fold>
    ND_DEVICE auto partialOf(const Fold& fold, Bits x, std::int64_t item) const {
        return fold.of(valueOf<T>(x, in.dtype, compute), item);
    }

    SequenceReader in;
    DType compute;
};

template <class Partial>
struct Partials {
    static constexpr int width = 1;

    ND_DEVICE Partial read(std::int64_t item) const { return load<Partial>(data, item); }

    template <class Fold>
    ND_DEVICE static Partial partialOf(const Fold& /*fold*/, Partial x, std::int64_t /*item*/) {
        return x;
    }

    const void* data;
};

template <class Fold, class Source>
void reduceFrom(const KernelStream& stream, Fold fold, Source source, Lanes lanes, void* out,
                Scratch& scratch) {
    using Partial = typename Fold::Partial;
    FoldPass pass{fold, source, lanes, out};
    pass.partials = pass.parts.length() > 1 ? takeElements<Partial>(scratch, pass.rows) : nullptr;
    forEachRow(stream, pass.rows, pass.teams, pass);
    if (pass.partials != nullptr) {
        reduceFrom(stream, fold, Partials<Partial>{pass.partials},
                   {lanes.outer, pass.parts.length(), lanes.inner}, out, scratch);
    }
}

template <class T, class Fold>
void reduceWith(const KernelStream& stream, Fold fold, DType compute, Lanes lanes,
                const Sequence& in, void* out, Scratch& scratch) {
    if (in.dtype != dtypeOf<T>() || in.dtype != compute || !in.isAdjacent()) {
        reduceFrom(stream, fold, ConvertedElements<T>{SequenceReader{in}, compute}, lanes, out,
                   scratch);
        return;
    }
    if constexpr (std::is_same_v<T, float>) {
        if (hasQuads(lanes, in.data)) {
            reduceFrom(stream, fold, Elements<T, 4>{in.data}, lanes, out, scratch);
            return;
        }
    }
    reduceFrom(stream, fold, Elements<T, 1>{in.data}, lanes, out, scratch);
}

template <class T>
void reduceAs(const KernelStream& stream, Reducer reducer, DType compute, Lanes lanes,
              const Sequence& in, void* out, Scratch& scratch) {
    const ReduceOp op = reducer.op;
    const auto run = [&](auto fold) {
        reduceWith<T>(stream, fold, compute, lanes, in, out, scratch);
    };
    if (!givesTotal(op)) {
        run(Extreme<T>{op == ReduceOp::Min || op == ReduceOp::ArgMin, givesPositions(op), compute});
    } else if constexpr (std::is_integral_v<T>) {
        run(IntegerTotal{op == ReduceOp::Prod});
    } else if (op == ReduceOp::Sum) {
        run(FloatTotal<T, GuardedSum<T>>{reducer});
    } else if (op == ReduceOp::Prod) {
        run(FloatTotal<T, GuardedProduct>{reducer});
    } else {
        run(FloatTotal<T, GuardedSquares<T>>{reducer});
    }
}

}  // namespace

void KernelStream::reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in,
                          void* out, Scratch& scratch) const {
    const auto run = compute == DType::Float32   ? reduceAs<float>
                     : compute == DType::Float64 ? reduceAs<double>
                                                 : reduceAs<std::int64_t>;
    run(*this, reducer, compute, lanes, in, out, scratch);
}

void KernelStream::findRange(Compact integers, std::int64_t count, std::int64_t* out,
                             Scratch& scratch) const {
    reduceWith<std::int64_t>(*this, Range{}, DType::Int64, {.length = count}, integers, out,
                             scratch);
}

}  // namespace nd::detail::cuda
