// Each pass folds chunks of a lane into partial results, until one is left. No atomic op is used,
// so a result is the same in every run.

#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

template <class T>
struct Partial {
    T value;
    std::int64_t position;  ///< of an extreme; -1 if there was no element
};

template <class T>
ND_DEVICE Partial<T> combine(ReduceOp op, Partial<T> a, Partial<T> b) {
    if (op == ReduceOp::Sum || op == ReduceOp::Prod) {
        if constexpr (std::is_integral_v<T>) {
            return {op == ReduceOp::Sum ? IntegerOps<T>::add(a.value, b.value)
                                        : IntegerOps<T>::multiply(a.value, b.value),
                    0};
        } else {
            return {op == ReduceOp::Sum ? a.value + b.value : a.value * b.value, 0};
        }
    }
    if (a.position < 0 || b.position < 0) {
        return a.position < 0 ? b : a;
    }
    const Partial<T> first = a.position < b.position ? a : b;
    const Partial<T> second = a.position < b.position ? b : a;
    const bool wantsLeast = op == ReduceOp::Min || op == ReduceOp::ArgMin;
    const bool isBetter = wantsLeast ? second.value < first.value : second.value > first.value;
    return !isNan(first.value) && (isBetter || isNan(second.value)) ? second : first;
}

struct Pass {
    ReduceOp op;
    DType compute;
    Lanes lanes;
    std::int64_t chunk;
    std::int64_t parts;
    Compact in;
    bool readsPartials;
    void* out;  ///< partials, unless there is one part
};

template <class T>
void runPass(const KernelStream& stream, const Pass& pass) {
    const Lanes lanes = pass.lanes;
    const std::int64_t sideBySide = lanes.inner == 1 ? std::min(lanes.length, pass.chunk) : 1;
    forEachRow(stream, lanes.outer * pass.parts * lanes.inner, sideBySide,
               [=] ND_DEVICE(const Team& team, std::int64_t row) {
                   std::int64_t outer = row;
                   const std::int64_t inner = splitOff(outer, lanes.inner);
                   const std::int64_t begin = splitOff(outer, pass.parts) * pass.chunk;
                   const std::int64_t start = (outer * lanes.length + begin) * lanes.inner + inner;
                   const auto term = [&](std::int64_t i) {
                       const std::int64_t at = start + i * lanes.inner;
                       return pass.readsPartials
                                  ? load<Partial<T>>(pass.in.data, at)
                                  : Partial<T>{valueOf<T>(loadBits(pass.in.data, at, pass.in.dtype),
                                                          pass.in.dtype, pass.compute),
                                               begin + i};
                   };
                   const std::int64_t rest = lanes.length - begin;
                   const Partial<T> total = team.fold(
                       rest < pass.chunk ? rest : pass.chunk,
                       Partial<T>{static_cast<T>(pass.op == ReduceOp::Prod ? 1 : 0), -1}, term,
                       [&](Partial<T> a, Partial<T> b) { return combine(pass.op, a, b); });
                   if (!team.isFirst()) {
                       return;
                   }
                   if (pass.parts > 1) {
                       store(pass.out, row, total);
                   } else if (pass.op == ReduceOp::ArgMin || pass.op == ReduceOp::ArgMax) {
                       store(pass.out, row, total.position);
                   } else {
                       storeBits(pass.out, row, pass.compute, bitsOf(total.value));
                   }
               });
}

template <class T>
void reduceAs(const KernelStream& stream, Pass pass, void* out, Scratch& scratch) {
    // One thread adds at most 64 values in a row, whether it is alone or one of a full team.
    pass.chunk = pass.lanes.inner == 1 ? 64 * blockThreads : 64;
    for (;;) {
        pass.parts = std::max<std::int64_t>(partsOf(pass.lanes.length, pass.chunk), 1);
        pass.out = pass.parts == 1 ? out
                                   : takeElements<Partial<T>>(
                                         scratch, pass.lanes.outer * pass.parts * pass.lanes.inner);
        runPass<T>(stream, pass);
        if (pass.parts == 1) {
            return;
        }
        pass.lanes.length = pass.parts;
        pass.in.data = pass.out;
        pass.readsPartials = true;
    }
}

}  // namespace

void KernelStream::reduce(ReduceOp op, DType compute, Lanes lanes, Compact in, void* out,
                          Scratch& scratch) const {
    const Pass pass{op, compute, lanes, 0, 0, in, false, nullptr};
    if (compute == DType::Float32) {
        reduceAs<float>(*this, pass, out, scratch);
    } else if (compute == DType::Float64) {
        reduceAs<double>(*this, pass, out, scratch);
    } else {
        reduceAs<std::int64_t>(*this, pass, out, scratch);
    }
}

}  // namespace nd::detail::cuda
