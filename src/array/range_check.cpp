#include "array/range_check.hpp"

#include <algorithm>
#include <array>

#include "array/access.hpp"

namespace nd::detail {
namespace {

/// The least and the greatest, if the host has the integers too, as it does after a copy from it.
std::optional<std::array<std::int64_t, 2>> extremesOnHost(const char* op, Compact integers,
                                                          std::int64_t count) {
    Buffer& buffer = Backlog::ofThisThread()->bufferAt(integers.data);
    if (buffer.holds() >= Record::writerWeight || !buffer.mirror().isOnHost()) {
        return std::nullopt;
    }
    const Compact known{buffer.onHost(op, Access::Read) + StandIns::offsetOf(integers.data),
                        integers.dtype};
    std::array<std::int64_t, 2> extremes{};
    OpScratch scratch{op, Device::cpu()};
    cpuBackend.reduce(ReduceOp::Min, DType::Int64, {1, count}, known, &extremes.front(), scratch);
    cpuBackend.reduce(ReduceOp::Max, DType::Int64, {1, count}, known, &extremes.back(), scratch);
    return extremes;
}

std::array<std::int64_t, 2> extremesOnGpu(const char* op, Device device, Compact integers,
                                          std::int64_t count) {
    integers.data = realAddress(op, integers.data, Access::Read);
    const NDArray found = allocate(op, {2}, DType::Int64, device);
    OpScratch scratch{op, device};
    Gpu::of(device).queue().stream.findRange(
        integers, count, reinterpret_cast<std::int64_t*>(writeData(op, found)), scratch);
    const auto* const extremes = found.data<const std::int64_t>();
    return {extremes[0], extremes[1]};
}

}  // namespace

std::optional<std::int64_t> findOutsideOnGpu(const char* op, Device device, Compact integers,
                                             std::int64_t count, IndexRange range) {
    if (count == 0) {
        return std::nullopt;
    }
    const Suspension suspended;
    const auto known =
        StandIns::isOne(integers.data) ? extremesOnHost(op, integers, count) : std::nullopt;
    for (const std::int64_t value : known ? *known : extremesOnGpu(op, device, integers, count)) {
        if (!range.contains(value)) {
            return value;
        }
    }
    return std::nullopt;
}

}  // namespace nd::detail
