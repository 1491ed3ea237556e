#include "cuda/kernels/floats.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// The walk has the input, then the output.
struct Copy {
    Walk<2> walk;
    Input in;
    Compact out;

    ND_DEVICE void convert(std::int64_t position) const {
        const auto offsets = walk.at(position);
        storeBits(out.data, offsets[1], out.dtype, recode(in.at(offsets[0]), in.dtype, out.dtype));
    }

    /// For the threads beyond the last whole pack, which take an element each.
    ND_DEVICE bool convertsRest(std::int64_t thread, std::int64_t packs, std::int64_t size) const {
        if (thread >= packs) {
            convert(packs * size + (thread - packs));
        }
        return thread >= packs;
    }
};

void convertEach(const KernelStream& stream, const Copy& copy) {
    forEach(stream, copy.walk.count, [=] ND_DEVICE(std::int64_t i) { copy.convert(i); });
}

/// The input has the output's dtype. It is an array, or a number that is then repeated.
void movePacks(const KernelStream& stream, const Copy& copy) {
    const auto bytes = static_cast<std::int64_t>(itemSize(copy.out.dtype));
    const std::int64_t size = Pack<std::byte>::size / bytes;
    const std::int64_t packs = copy.walk.count / size;
    Pack<std::byte> repeated{};
    for (std::int64_t k = 0; k < size; ++k) {
        std::memcpy(repeated.items + k * bytes, &copy.in.number, static_cast<std::size_t>(bytes));
    }
    const auto number = std::bit_cast<Pack<Bits>>(repeated);
    forEach(stream, packs + copy.walk.count % size, [=] ND_DEVICE(std::int64_t i) {
        if (!copy.convertsRest(i, packs, size)) {
            const auto offsets = copy.walk.at(i * size);
            const auto* const from = static_cast<const std::byte*>(copy.in.data);
            store(static_cast<std::byte*>(copy.out.data) + offsets[1] * bytes, 0,
                  from != nullptr ? load<Pack<Bits>>(from + offsets[0] * bytes, 0) : number);
        }
    });
}

void convertQuads(const KernelStream& stream, const Copy& copy) {
    const std::int64_t quads = copy.walk.count / 4;
    forEach(stream, quads + copy.walk.count % 4, [=] ND_DEVICE(std::int64_t i) {
        if (!copy.convertsRest(i, quads, 4)) {
            const auto offsets = copy.walk.at(i * 4);
            const RawQuad raw = loadRawQuad(copy.in.data, offsets[0], copy.in.dtype);
            storeFloats(copy.out.data, offsets[1], copy.out.dtype, floatsOf(raw, copy.in.dtype));
        }
    });
}

/// Where the input's elements are neighbours along one dimension and the output's along another.
struct Transposition {
    Walk<2> others;
    Walk<2>::Dimension ofInput;
    Walk<2>::Dimension ofOutput;
};

constexpr int tileSide = 64;

std::optional<Transposition> transpositionIn(const Walk<2>& walk) {
    const auto dimensions = std::span{walk.dimensions}.first(walk.rank);
    const auto adjacentIn = [&](std::size_t operand) {
        return std::ranges::find_if(dimensions, [&](const Walk<2>::Dimension& dimension) {
            return dimension.strides[operand] == 1 && dimension.length() >= tileSide / 4;
        });
    };
    const std::array found{adjacentIn(0), adjacentIn(1)};
    // A small copy stays in the cache in any order, and is sooner done with a thread an element.
    constexpr std::int64_t fewest = 1 << 16;
    if (walk.count < fewest || found[0] == found[1] ||
        std::max(found[0], found[1]) == dimensions.end()) {
        return {};
    }
    Transposition result{{}, *found[0], *found[1]};
    for (auto other = dimensions.begin(); other != dimensions.end(); ++other) {
        if (other != found[0] && other != found[1]) {
            result.others.wrap(other->length(), {other->strides.data(), &other->strides[1]}, 0);
        }
    }
    return result;
}

/// The odd length keeps the elements of a column in different banks.
template <class T>
using Tile = std::array<std::array<T, tileSide + 1>, tileSide>;

/// Turns square tiles in shared memory, so that both the loads and the stores are of neighbours.
template <class T>
void transpose(const KernelStream& stream, const Transposition& plan, const void* in, void* out) {
    const std::int64_t width = plan.ofInput.length();
    const std::int64_t height = plan.ofOutput.length();
    const Divisor across{partsOf(width, tileSide)};
    const Divisor down{partsOf(height, tileSide)};
    forEachTile<Tile<T>>(
        stream, plan.others.count * across.length() * down.length(),
        [=] ND_DEVICE(const Team& team, Tile<T>& tile, std::int64_t number) {
            const std::int64_t left = across.splitOff(number) * tileSide;
            const std::int64_t top = down.splitOff(number) * tileSide;
            const auto starts = plan.others.at(number);
            constexpr int lines = blockThreads / tileSide;
            const int place = team.rank() % tileSide;
            const auto lineOf = [&](int k) { return team.rank() / tileSide + k * lines; };
            const auto values = packOf<tileSide / lines>([&](int k) {
                const std::int64_t y = top + lineOf(k);
                return left + place < width && y < height
                           ? load<T>(in, starts[0] + y * plan.ofOutput.strides[0] + left + place)
                           : T{0};
            });
            ND_UNROLL
            for (int k = 0; k < tileSide / lines; ++k) {
                tile[lineOf(k)][place] = values.items[k];
            }
            team.meet();
            ND_UNROLL
            for (int k = 0; k < tileSide / lines; ++k) {
                if (const std::int64_t x = left + lineOf(k); x < width && top + place < height) {
                    store(out, starts[1] + x * plan.ofInput.strides[1] + top + place,
                          tile[place][lineOf(k)]);
                }
            }
        });
}

}  // namespace

void KernelStream::copy(Extents shape, Strided in, Strided out) const {
    Copy copy{{shape, {in.isNumber ? nullptr : in.strides, out.strides}},
              Input::of(in),
              {out.data, out.dtype}};
    if (in.isNumber) {
        copy.in = {nullptr, recode(copy.in.number, in.dtype, out.dtype), out.dtype};
    }
    const auto bytes = static_cast<std::int64_t>(itemSize(out.dtype));
    const auto canPack = [&](std::int64_t size) {
        return (in.isNumber || copy.walk.dimensions[0].strides[0] == 1) &&
               copy.walk.canPack(size, {copy.in.data, out.data});
    };
    const bool converts = copy.in.dtype != out.dtype;
    if (!converts && canPack(Pack<std::byte>::size / bytes)) {
        movePacks(*this, copy);
    } else if (converts && isReadAsFloats(in.dtype) && isWrittenAsFloats(out.dtype) && canPack(4)) {
        convertQuads(*this, copy);
    } else if (const auto plan = transpositionIn(copy.walk); plan && !converts) {
        const auto run = bytes <= 2
                             ? (bytes == 1 ? transpose<std::uint8_t> : transpose<std::uint16_t>)
                             : (bytes == 4 ? transpose<std::uint32_t> : transpose<Bits>);
        run(*this, *plan, in.data, out.data);
    } else {
        convertEach(*this, copy);
    }
}

}  // namespace nd::detail::cuda
