#include "array/extremes.hpp"

#include <algorithm>

#include "core/dtypes.hpp"

namespace nd::detail {
namespace {

/// The host goes through so many integers of its own copy, and so many more for each that the op
/// handles. A few that are picked from a large array do not repay a pass over it.
constexpr std::int64_t freeScan = 1 << 14;
constexpr std::int64_t scanPerElement = 4;

bool hasIntegersOnGpu(const NDArray& x) {
    return x.defined() && x.device() != Device::cpu() && kindOf(x.dtype()) == Kind::Integer &&
           x.size() > 0;
}

/// No write through a user's pointer would be seen.
void note(Buffer& buffer, DType dtype, ByteRange bytes, Extremes extremes) {
    if (!buffer.isExposedToWrites()) {
        buffer.mirror().noteIntegers({{buffer.version(), dtype, bytes, extremes}});
    }
}

}  // namespace

std::optional<Extremes> knownExtremes(const char* op, Buffer& buffer, DType dtype, ByteRange bytes,
                                      std::int64_t work) {
    Mirror& mirror = buffer.mirror();
    if (const std::optional<KnownIntegers> known = mirror.knownIntegers();
        known && known->version == buffer.version() && known->dtype == dtype &&
        known->bytes.low <= bytes.low && bytes.high <= known->bytes.high) {
        return known->extremes;
    }
    const Lanes all{1, (bytes.high - bytes.low) / static_cast<std::int64_t>(itemSize(dtype))};
    if (all.length > freeScan + scanPerElement * work || buffer.isExposedToWrites() ||
        buffer.holds() >= Record::writerWeight || !mirror.hasCopyOnHost()) {
        return std::nullopt;
    }
    const Suspension suspended;
    const Compact integers{buffer.onHost(op, Access::Read) + bytes.low, dtype};
    Extremes extremes;
    OpScratch scratch{op, Device::cpu()};
    cpuBackend.reduce(ReduceOp::Min, DType::Int64, all, integers, &extremes.least, scratch);
    cpuBackend.reduce(ReduceOp::Max, DType::Int64, all, integers, &extremes.greatest, scratch);
    note(buffer, dtype, bytes, extremes);
    return extremes;
}

std::optional<Extremes> knownExtremes(const char* op, const NDArray& x, std::int64_t work) {
    return hasIntegersOnGpu(x) ? knownExtremes(op, bufferOf(op, x), x.dtype(), byteRangeOf(x), work)
                               : std::nullopt;
}

void noteExtremes(const NDArray& x, Extremes extremes) {
    if (hasIntegersOnGpu(x) && x.isContiguous()) {
        note(asBuffer(ArrayAccess::buffer(x)), x.dtype(), byteRangeOf(x), extremes);
    }
}

void inheritExtremes(const char* op, const NDArray& x, ArrayList sources) {
    if (!hasIntegersOnGpu(x) || !mayBeIndices(x.dtype()) || sources.empty()) {
        return;
    }
    Extremes all{INT64_MAX, INT64_MIN};
    for (const NDArray& source : sources) {
        if (!source.defined() ||
            ArrayAccess::buffer(source).get() == ArrayAccess::buffer(x).get() ||
            itemSize(source.dtype()) > itemSize(x.dtype())) {
            return;
        }
        const std::optional<Extremes> known = knownExtremes(op, source, x.size());
        if (!known) {
            return;
        }
        all = {std::min(all.least, known->least), std::max(all.greatest, known->greatest)};
    }
    noteExtremes(x, all);
}

}  // namespace nd::detail
