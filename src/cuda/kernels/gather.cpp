#include "cuda/kernels/picker.hpp"

namespace nd::detail::cuda {
namespace {

void gatherEach(const KernelStream& stream, const Walk<3>& walk, Picker source, void* out) {
    forEach(stream, walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = walk.at(i);
        const DType dtype = source.array.dtype;
        const std::int64_t from = offsets[0] + source.indexAt(offsets[1]) * source.stride;
        storeBits(out, offsets[2], dtype, loadBits(source.array.data, from, dtype));
    });
}

/// For rows that are picked whole, and consist of aligned packs.
void gatherPacks(const KernelStream& stream, const Walk<3>& walk, Picker source, void* out,
                 std::int64_t bytes) {
    const std::int64_t size = Pack<std::byte>::size / bytes;
    forEach(stream, walk.count / size, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = walk.at(i * size);
        const std::int64_t from = offsets[0] + source.indexAt(offsets[1]) * source.stride;
        store(static_cast<std::byte*>(out) + offsets[2] * bytes, 0,
              load<Pack<Bits>>(static_cast<const std::byte*>(source.array.data) + from * bytes, 0));
    });
}

}  // namespace

void KernelStream::gather(Extents shape, const Indexed& source, Strided out) const {
    if (source.axisLength == 0) {
        return;
    }
    const Walk<3> walk{shape, {source.array.strides, source.index.strides, out.strides}};
    const auto bytes = static_cast<std::int64_t>(itemSize(out.dtype));
    const std::int64_t size = Pack<std::byte>::size / bytes;
    if (walk.dimensions[0].strides == Walk<3>::Offsets{1, 0, 1} &&
        (walk.count | source.axisStride) % size == 0 &&
        walk.canPack(size, {source.array.data, nullptr, out.data})) {
        gatherPacks(*this, walk, Picker{source}, out.data, bytes);
    } else {
        gatherEach(*this, walk, Picker{source}, out.data);
    }
}

}  // namespace nd::detail::cuda
