#include <algorithm>

#include "cuda/kernels/floats.hpp"
#include "cuda/kernels/map_bits.hpp"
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

/// For any dtypes and layouts, from position `first` on.
template <class T>
void mapEach(const KernelStream& stream, const Map& map, std::int64_t first = 0) {
    forEach(stream, map.walk.count - first, [=] ND_DEVICE(std::int64_t i) {
        const auto offsets = map.walk.at(first + i);
        const auto input = [&](std::size_t k) {
            return TypedBits{map.in[k].at(offsets[k]), map.in[k].dtype};
        };
        storeBits(map.out.data, offsets[3], map.out.dtype,
                  mapBits<T>(map.op, map.compute, {input(0), input(1), input(2)}, map.out.dtype));
    });
}

/// A thread takes this many quads, a block's width apart, to have enough loads under way.
constexpr int quadsAtOnce = 2;

/// Takes the walk's whole quads. An input that repeats along a row is float32.
void mapQuads(const KernelStream& stream, const Map& map) {
    const std::int64_t quads = map.walk.count / 4;
    const std::int64_t threads =
        partsOf(quads, std::int64_t{quadsAtOnce} * blockThreads) * blockThreads;
    forEach(stream, std::min(quads, threads), [=] ND_DEVICE(std::int64_t thread) {
        const std::int64_t first = thread + (thread & -blockThreads) * (quadsAtOnce - 1);
        if (first >= quads) {
            return;
        }
        std::array<std::array<RawQuad, 3>, quadsAtOnce> raw;
        std::array<std::int64_t, quadsAtOnce> places;
        ND_UNROLL
        for (int turn = 0; turn < quadsAtOnce; ++turn) {
            const std::int64_t quad = first + std::int64_t{turn} * blockThreads;
            const auto offsets = map.walk.at(4 * (quad < quads ? quad : first));
            places[turn] = offsets[3];
            ND_UNROLL
            for (int k = 0; k < 3; ++k) {
                const Input& in = map.in[k];
                if (map.walk.dimensions[0].strides[k] != 0) {
                    raw[turn][k] = loadRawQuad(in.data, offsets[k], in.dtype);
                } else {
                    const auto x = in.data != nullptr ? load<std::uint32_t>(in.data, offsets[k])
                                                      : static_cast<std::uint32_t>(in.number);
                    raw[turn][k] = {{x, x, x, x}};
                }
            }
        }
        const auto input = [&](int k) {
            std::array<Quad<float>, quadsAtOnce> values;
            ND_UNROLL
            for (int turn = 0; turn < quadsAtOnce; ++turn) {
                values[turn] = floatsOf(raw[turn][k], map.in[k].dtype);
            }
            return std::bit_cast<Pack<float, 4 * quadsAtOnce>>(values);
        };
        const auto results = std::bit_cast<std::array<Quad<float>, quadsAtOnce>>(
            apply(map.op, input(0), input(1), input(2)));
        ND_UNROLL
        for (int turn = 0; turn < quadsAtOnce; ++turn) {
            if (first + std::int64_t{turn} * blockThreads < quads) {
                storeFloats(map.out.data, places[turn], map.out.dtype, results[turn]);
            }
        }
    });
}

bool suitsQuads(const Map& map) {
    // Below this, a second launch for the last few elements costs more than wide loads save.
    constexpr std::int64_t fewestWithARest = 1 << 18;
    bool suits =
        isWrittenAsFloats(map.out.dtype) &&
        (map.walk.count % 4 == 0 || map.walk.count >= fewestWithARest) &&
        map.walk.canPack(4, {map.in[0].data, map.in[1].data, map.in[2].data, map.out.data});
    for (std::size_t k = 0; k < map.in.size(); ++k) {
        const DType dtype = map.in[k].dtype;
        const bool repeats = map.walk.dimensions[0].strides[k] == 0;
        suits = suits && (repeats ? dtype == DType::Float32 : isReadAsFloats(dtype));
    }
    return suits;
}

}  // namespace

void KernelStream::map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
                       const Strided& out) const {
    Map map{op, compute, {}, {out.data, out.dtype}, {}};
    Walk<4>::AllStrides strides{nullptr, nullptr, nullptr, out.strides};
    for (std::size_t k = 0; k < map.in.size(); ++k) {
        Input& input = map.in[k];
        input = k < in.size() ? Input::of(in[k]) : Input{.dtype = compute};
        if (input.data != nullptr) {
            strides[k] = in[k].strides;
        } else if (op != MapOp::Where || k > 0) {
            input = {nullptr, recode(input.number, input.dtype, compute), compute};
        }
    }
    map.walk = {shape, strides};
    if (compute == DType::Float32 && suitsQuads(map)) {
        mapQuads(*this, map);
        mapEach<float>(*this, map, map.walk.count / 4 * 4);
    } else if (compute == DType::Float32) {
        mapEach<float>(*this, map);
    } else if (compute == DType::Float64) {
        mapEach<double>(*this, map);
    } else {
        mapEach<std::int64_t>(*this, map);
    }
}

}  // namespace nd::detail::cuda
