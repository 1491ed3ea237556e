#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// The walks have the indexed array, the indices, and the other array.
struct Picker {
    explicit Picker(const Indexed& indexed)
        : array{indexed.array.data, indexed.array.dtype},
          indices(indexed.index.data),
          length(indexed.axisLength),
          stride(indexed.axisStride) {}

    ND_DEVICE std::int64_t offsetOf(std::int64_t start, std::int64_t indexOffset) const {
        auto index = load<std::int64_t>(indices, indexOffset);
        index += index < 0 ? length : 0;
        return start + (index >= 0 && index < length ? index : 0) * stride;
    }

    Compact array;
    const void* indices;
    std::int64_t length;
    std::int64_t stride;
};

ND_DEVICE Bits sumOf(Bits a, Bits b, DType dtype) {
    if (dtype == DType::Float32) {
        return bitsOf(fromBits<float>(a) + fromBits<float>(b));
    }
    return dtype == DType::Float64 ? bitsOf(fromBits<double>(a) + fromBits<double>(b)) : a + b;
}

void gatherEach(const KernelStream& stream, const Walk<3>& walk, Picker source, void* out) {
    forEach(stream, walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = walk.at(i);
        const DType dtype = source.array.dtype;
        storeBits(out, offsets[2], dtype,
                  loadBits(source.array.data, source.offsetOf(offsets[0], offsets[1]), dtype));
    });
}

void scatterEach(const KernelStream& stream, ScatterMode mode, const Walk<3>& apart,
                 const Walk<3>& inTurn, const void* in, Picker target) {
    forEach(stream, apart.count, [=] ND_DEVICE(std::int64_t i) {
        const auto start = apart.at(i);
        const DType dtype = target.array.dtype;
        for (std::int64_t turn = 0; turn < inTurn.count; ++turn) {
            const auto offsets = inTurn.at(turn);
            const std::int64_t at = target.offsetOf(start[0], start[1] + offsets[1]);
            const Bits value = loadBits(in, start[2] + offsets[2], dtype);
            storeBits(target.array.data, at, dtype,
                      mode == ScatterMode::Add
                          ? sumOf(loadBits(target.array.data, at, dtype), value, dtype)
                          : value);
        }
    });
}

}  // namespace

void KernelStream::gather(Extents shape, const Indexed& source, Strided out) const {
    if (source.axisLength > 0) {
        gatherEach(*this, {shape, {source.array.strides, source.index.strides, out.strides}},
                   Picker{source}, out.data);
    }
}

// Positions that may meet in one element belong to one thread, which takes them in order.
void KernelStream::scatter(ScatterMode mode, Extents shape, Strided in,
                           const Indexed& target) const {
    const Walk<3>::AllStrides strides{target.array.strides, target.index.strides, in.strides};
    Walk<3> apart;
    Walk<3> inTurn;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        (target.array.strides[axis] != 0 ? apart : inTurn).wrap(shape[axis], strides, axis);
    }
    if (target.axisLength > 0) {
        scatterEach(*this, mode, apart, inTurn, in.data, Picker{target});
    }
}

}  // namespace nd::detail::cuda
