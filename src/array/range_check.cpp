#include "array/range_check.hpp"

#include "array/extremes.hpp"

namespace nd::detail {

Extremes findExtremesOnGpu(const char* op, Device device, Compact integers, std::int64_t count) {
    const Suspension suspended;
    integers.data = realAddress(op, integers.data, Access::Read);
    const NDArray found = allocate(op, {2}, DType::Int64, device);
    OpScratch scratch{op, device};
    Gpu::of(device).queue().stream.findRange(
        integers, count, reinterpret_cast<std::int64_t*>(writeData(op, found)), scratch);
    const auto* const extremes = found.data<const std::int64_t>();
    return {extremes[0], extremes[1]};
}

std::optional<std::int64_t> findOutsideOnGpu(const char* op, Device device, Compact integers,
                                             std::int64_t count, IndexRange range) {
    if (count == 0) {
        return std::nullopt;
    }
    if (StandIns::isOne(integers.data)) {
        const std::int64_t first = StandIns::offsetOf(integers.data);
        const ByteRange bytes{first,
                              first + count * static_cast<std::int64_t>(itemSize(integers.dtype))};
        Buffer& buffer = Backlog::ofThisThread()->bufferAt(integers.data);
        if (range.contains(knownExtremes(op, buffer, integers.dtype, bytes, count))) {
            return std::nullopt;
        }
    }
    const Extremes extremes = findExtremesOnGpu(op, device, integers, count);
    for (const std::int64_t value : {extremes.least, extremes.greatest}) {
        if (!range.contains(value)) {
            return value;
        }
    }
    return std::nullopt;
}

}  // namespace nd::detail
