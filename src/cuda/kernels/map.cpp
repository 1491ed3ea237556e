#include <algorithm>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// An input that the op lacks is the number 0. The walk has the three inputs, then the output.
struct Map {
    MapOp op;
    DType compute;
    std::array<Input, 3> in;
    Compact out;
    Walk<4> walk;
};

template <class T>
void mapEach(const KernelStream& stream, const Map& map) {
    const bool selects = map.op == MapOp::Where;
    forEach(stream, map.walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = map.walk.at(i);
        const Bits first = map.in[0].at(offsets[0]);
        const T x = selects ? static_cast<T>(recode(first, map.in[0].dtype, DType::Bool))
                            : valueOf<T>(first, map.in[0].dtype, map.compute);
        const T y =
            apply(map.op, x, valueOf<T>(map.in[1].at(offsets[1]), map.in[1].dtype, map.compute),
                  valueOf<T>(map.in[2].at(offsets[2]), map.in[2].dtype, map.compute));
        // The bits above a narrow integer's are ignored from here on.
        const Bits bits = map.compute == DType::Bool ? bitsOf(y) & 1 : bitsOf(y);
        storeBits(map.out.data, offsets[3], map.out.dtype,
                  givesBool(map.op) ? recode(y != 0 ? 1 : 0, DType::Bool, map.out.dtype)
                                    : recode(bits, map.compute, map.out.dtype));
    });
}

ND_DEVICE Pack<float> packAt(const Input& in, std::int64_t offset, std::int64_t step) {
    if (step != 0) {
        return load<Pack<float>>(static_cast<const float*>(in.data) + offset, 0);
    }
    const float x = in.data != nullptr ? load<float>(in.data, offset) : fromBits<float>(in.number);
    return {{x, x, x, x}};
}

void mapPacks(const KernelStream& stream, const Map& map) {
    forEach(stream, map.walk.count, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = map.walk.at(i);
        const auto& steps = map.walk.dimensions[0].strides;
        Pack<float> x = packAt(map.in[0], offsets[0], steps[0]);
        const Pack<float> a = packAt(map.in[1], offsets[1], steps[1]);
        const Pack<float> b = packAt(map.in[2], offsets[2], steps[2]);
        ND_UNROLL
        for (int k = 0; k < Pack<float>::size; ++k) {
            x.items[k] = apply(map.op, x.items[k], a.items[k], b.items[k]);
        }
        store(static_cast<float*>(map.out.data) + offsets[3], 0, x);
    });
}

}  // namespace

void KernelStream::map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
                       const Strided& out) const {
    Map map{op, compute, {}, {out.data, out.dtype}, {}};
    Walk<4>::AllStrides strides{nullptr, nullptr, nullptr, out.strides};
    bool allFloats = compute == DType::Float32 && out.dtype == compute;
    for (std::size_t k = 0; k < map.in.size(); ++k) {
        Input& input = map.in[k];
        input = k < in.size() ? Input::of(in[k]) : Input{.dtype = compute};
        if (input.data != nullptr) {
            strides[k] = in[k].strides;
        } else if (op != MapOp::Where || k > 0) {
            input = {nullptr, recode(input.number, input.dtype, compute), compute};
        }
        allFloats = allFloats && input.dtype == compute;
    }
    map.walk = {shape, strides};
    if (allFloats && map.walk.canPack(Pack<float>::size,
                                      {map.in[0].data, map.in[1].data, map.in[2].data, out.data})) {
        map.walk = map.walk.packed(Pack<float>::size);
        mapPacks(*this, map);
    } else if (compute == DType::Float32) {
        mapEach<float>(*this, map);
    } else if (compute == DType::Float64) {
        mapEach<double>(*this, map);
    } else {
        mapEach<std::int64_t>(*this, map);
    }
}

}  // namespace nd::detail::cuda
