// Each thread takes a chunk of a lane. The totals of the chunks are scanned first, in the same way.

#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

constexpr std::int64_t chunk = 256;

/// Without `out`, it writes each chunk's total. With it, `totals` is null or has their running
/// sums.
template <class T, class Sum>
void sumChunks(const KernelStream& stream, Lanes lanes, const void* in, Sum* totals, void* out) {
    const std::int64_t parts = partsOf(lanes.length, chunk);
    forEach(stream, lanes.outer * parts * lanes.inner, [=] ND_DEVICE(std::int64_t number) {
        std::int64_t outer = number;
        const std::int64_t inner = splitOff(outer, lanes.inner);
        const std::int64_t begin = splitOff(outer, parts) * chunk;
        Sum sum = out != nullptr && begin > 0 ? load<Sum>(totals, number - lanes.inner) : 0;
        for (std::int64_t i = begin; i < begin + chunk && i < lanes.length; ++i) {
            const std::int64_t at = (outer * lanes.length + i) * lanes.inner + inner;
            sum = i == 0 ? load<T>(in, at) : sum + load<T>(in, at);
            if (out != nullptr) {
                store(out, at, static_cast<T>(sum));
            }
        }
        if (out == nullptr) {
            store(totals, number, sum);
        }
    });
}

template <class T, class Sum>
void scanAs(const KernelStream& stream, Lanes lanes, const void* in, void* out, Scratch& scratch) {
    const Lanes ofTotals{lanes.outer, partsOf(lanes.length, chunk), lanes.inner};
    Sum* totals = nullptr;
    if (ofTotals.length > 1) {
        totals = takeElements<Sum>(scratch, ofTotals.outer * ofTotals.length * ofTotals.inner);
        sumChunks<T>(stream, lanes, in, totals, nullptr);
        scanAs<Sum, Sum>(stream, ofTotals, totals, totals, scratch);
    }
    sumChunks<T>(stream, lanes, in, totals, out);
}

}  // namespace

void KernelStream::scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const {
    if (in.dtype == DType::Float32) {
        scanAs<float, double>(*this, lanes, in.data, out, scratch);
    } else if (in.dtype == DType::Float64) {
        scanAs<double, double>(*this, lanes, in.data, out, scratch);
    } else {
        scanAs<std::uint64_t, std::uint64_t>(*this, lanes, in.data, out, scratch);
    }
}

}  // namespace nd::detail::cuda
