#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

void movePacks(const KernelStream& stream, const Walk<2>& walk, const void* in, void* out,
               std::int64_t size) {
    forEach(stream, walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = walk.at(i);
        const auto* const from = static_cast<const std::byte*>(in) + offsets[0] * size;
        store(static_cast<std::byte*>(out) + offsets[1] * size, 0, load<Pack<Bits>>(from, 0));
    });
}

void convertEach(const KernelStream& stream, const Walk<2>& walk, Input in, Compact out) {
    forEach(stream, walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = walk.at(i);
        storeBits(out.data, offsets[1], out.dtype, recode(in.at(offsets[0]), in.dtype, out.dtype));
    });
}

}  // namespace

void KernelStream::copy(Extents shape, Strided in, Strided out) const {
    const Walk<2> walk{shape, {in.isNumber ? nullptr : in.strides, out.strides}};
    const auto size = static_cast<std::int64_t>(itemSize(out.dtype));
    const std::int64_t perPack = Pack<std::byte>::size / size;
    if (in.dtype == out.dtype && walk.canPack(perPack, {in.data, out.data}) &&
        walk.dimensions[0].strides[0] == 1) {
        movePacks(*this, walk.packed(perPack), in.data, out.data, size);
    } else {
        convertEach(*this, walk, Input::of(in), {out.data, out.dtype});
    }
}

}  // namespace nd::detail::cuda
