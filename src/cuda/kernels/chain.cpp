// A thread takes a few neighbours of a row through all the links of a chain.

#include <algorithm>

#include "cuda/kernels/map_bits.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

using ChainWalk = Walk<ChainCall::mostArrays + 1>;

struct Chain {
    struct Value {
        enum class Kind : std::uint8_t { Register, Number, Array };

        Bits word;  ///< a number, or the address of an array
        Kind kind;
        DType dtype;
        std::uint8_t place;  ///< among the arrays of the walk, or among the registers
        bool isWide;         ///< whether its rows consist of aligned quads

        ND_DEVICE void* data() const { return std::bit_cast<void*>(word); }
    };
    struct Link {
        MapOp op;
        DType compute;
        bool isCopy;
        std::uint8_t inputCount;
        std::uint8_t result;
        std::array<std::uint8_t, 3> inputs;
    };

    ChainWalk walk;
    std::array<Value, ChainCall::mostValues> values;
    std::array<Link, ChainCall::mostLinks> links;
    std::size_t linkCount;
};
static_assert(sizeof(Chain) < 4000, "the arguments of a launch may take 4096 bytes");

/// A thread's first position. The offsets of all arrays would not fit its registers, so it works
/// each out when it is needed.
class Position {
public:
    ND_DEVICE Position(const ChainWalk& walk, std::int64_t row, std::int64_t column)
        : walk_(walk), column_(column), matrix_(row), row_(row) {
        if (walk.rank > 2) {
            row_ = walk.dimensions[1].divisor.splitOff(matrix_);
        }
    }

    ND_DEVICE std::int64_t offsetIn(std::uint8_t array) const {
        std::int64_t offset = column_ * stepOf(array) + row_ * walk_.dimensions[1].strides[array];
        std::int64_t rest = matrix_;
        ND_NO_UNROLL
        for (int d = 2; d < static_cast<int>(walk_.rank); ++d) {
            offset +=
                walk_.dimensions[d].divisor.splitOff(rest) * walk_.dimensions[d].strides[array];
        }
        return offset;
    }

    ND_DEVICE std::int64_t stepOf(std::uint8_t array) const {
        return walk_.dimensions[0].strides[array];
    }

    /// The positions from this one to the end of the row.
    ND_DEVICE std::int64_t rest() const { return walk_.dimensions[0].length() - column_; }

private:
    const ChainWalk& walk_;
    std::int64_t column_;
    std::int64_t matrix_;
    std::int64_t row_;
};

/// For a chain that computes in float32 on float32 and bool.
struct InQuads {
    static constexpr int width = 4;
    using Item = Quad<float>;

    ND_DEVICE static Item repeat(float x) { return {{x, x, x, x}}; }
    ND_DEVICE static Item number(const Chain::Value& value) {
        return repeat(valueOf<float>(value.word, value.dtype, DType::Float32));
    }

    ND_DEVICE static Item read(const Chain::Value& value, const Position& at) {
        return value.dtype == DType::Bool ? readAs<std::uint8_t>(value, at)
                                          : readAs<float>(value, at);
    }

    ND_DEVICE static void write(const Chain::Value& value, const Position& at, const Item& x) {
        if (value.dtype == DType::Bool) {
            placeOf<bool>(value, at).write(value.data(),
                                           packOf<4>([&](int k) { return x.items[k] != 0; }));
        } else {
            placeOf<float>(value, at).write(value.data(), x);
        }
    }

    ND_DEVICE static Item run(const Chain& chain, const Chain::Link& link,
                              const std::array<Item, 3>& in) {
        const Item y = link.isCopy ? in[0] : apply(link.op, in[0], in[1], in[2]);
        return chain.values[link.result].dtype == DType::Bool
                   ? packOf<4>([&](int k) { return y.items[k] != 0 ? 1.0F : 0.0F; })
                   : y;
    }

private:
    template <class T>
    ND_DEVICE static PackPlace<T, 4> placeOf(const Chain::Value& value, const Position& at) {
        return {at.offsetIn(value.place), at.rest(), value.isWide, at.stepOf(value.place)};
    }

    template <class T>
    ND_DEVICE static Item readAs(const Chain::Value& value, const Position& at) {
        const PackPlace<T, 4> place = placeOf<T>(value, at);
        if (place.step == 0) {
            return repeat(load<T>(value.data(), place.first));
        }
        const Quad<T> x = place.read(value.data());
        return packOf<4>([&](int k) -> float { return x.items[k]; });
    }
};

/// For any dtypes.
struct InBits {
    static constexpr int width = 1;
    using Item = Bits;

    ND_DEVICE static Item number(const Chain::Value& value) { return value.word; }

    ND_DEVICE static Item read(const Chain::Value& value, const Position& at) {
        return loadBits(value.data(), at.offsetIn(value.place), value.dtype);
    }

    ND_DEVICE static void write(const Chain::Value& value, const Position& at, Item x) {
        storeBits(value.data(), at.offsetIn(value.place), value.dtype, x);
    }

    ND_DEVICE static Item run(const Chain& chain, const Chain::Link& link,
                              const std::array<Item, 3>& in) {
        const auto typed = [&](std::size_t k) {
            return TypedBits{in[k], chain.values[link.inputs[k < link.inputCount ? k : 0]].dtype};
        };
        const std::array inputs{typed(0), typed(1), typed(2)};
        const DType result = chain.values[link.result].dtype;
        if (link.isCopy) {
            return recode(in[0], inputs[0].dtype, result);
        }
        if (link.compute == DType::Float32) {
            return mapBits<float>(link.op, DType::Float32, inputs, result);
        }
        return link.compute == DType::Float64
                   ? mapBits<double>(link.op, DType::Float64, inputs, result)
                   : mapBits<std::int64_t>(link.op, link.compute, inputs, result);
    }
};

template <class Way>
void runChain(const KernelStream& stream, const Chain& chain) {
    using Item = typename Way::Item;
    using Kind = Chain::Value::Kind;
    const std::int64_t length = chain.walk.dimensions[0].length();
    const Divisor items{partsOf(length, Way::width)};
    forEach(stream, chain.walk.count / length * items.length(), [=] ND_DEVICE(std::int64_t row) {
        const std::int64_t column = items.splitOff(row) * Way::width;
        const Position at{chain.walk, row, column};
        std::array<Item, ChainCall::mostRegisters> registers;
        Item last{};
        int lastValue = -1;
        const auto read = [&](std::uint8_t number) {
            const Chain::Value& value = chain.values[number];
            if (number == lastValue) {
                return last;
            }
            if (value.kind == Kind::Array) {
                return Way::read(value, at);
            }
            return value.kind == Kind::Number ? Way::number(value) : registers[value.place];
        };
        ND_NO_UNROLL
        for (std::size_t i = 0; i < chain.linkCount; ++i) {
            const Chain::Link& link = chain.links[i];
            const Item x = read(link.inputs[0]);
            last = Way::run(chain, link,
                            {x, link.inputCount > 1 ? read(link.inputs[1]) : x,
                             link.inputCount > 2 ? read(link.inputs[2]) : x});
            lastValue = link.result;
            if (const Chain::Value& result = chain.values[link.result];
                result.kind == Kind::Array) {
                Way::write(result, at, last);
            } else {
                registers[result.place] = last;
            }
        }
    });
}

bool isOfFloats(const ChainCall& call) {
    return std::ranges::all_of(
               call.links, [](const ChainLink& link) { return link.compute == DType::Float32; }) &&
           std::ranges::all_of(call.values, [](const ChainValue& value) {
               return ChainCall::isFastOnGpu(value.array.dtype);
           });
}

}  // namespace

void KernelStream::chain(const ChainCall& call, Scratch& /*scratch*/) const {
    using Kind = Chain::Value::Kind;
    Chain chain{.linkCount = call.links.size()};
    ChainWalk::AllStrides strides{};
    std::uint8_t arrays = 1;  // the first has no strides, for numbers that are on the device
    for (std::size_t i = 0; i < call.values.size(); ++i) {
        const Strided& array = call.values[i].array;
        Chain::Value& value =
            chain.values[i] = {0, Kind::Register, array.dtype, call.values[i].reg};
        if (array.isNumber) {
            value = {Input::of(array).number, Kind::Number, array.dtype};
        } else if (array.data != nullptr) {
            const bool moves = std::any_of(array.strides, array.strides + call.shape.size(),
                                           [](std::int64_t stride) { return stride != 0; });
            value = {std::bit_cast<Bits>(array.data), Kind::Array, array.dtype,
                     moves ? arrays++ : std::uint8_t{0}};
            strides[value.place] = array.strides;
        }
    }
    std::ranges::transform(call.links, chain.links.begin(), [](const ChainLink& link) {
        return Chain::Link{link.op,         link.compute, link.kind == ChainLink::Kind::Copy,
                           link.inputCount, link.result,  link.inputs};
    });
    chain.walk = {call.shape, strides};
    const auto& dimensions = chain.walk.dimensions;
    for (Chain::Value& value : std::span{chain.values}.first(call.values.size())) {
        value.isWide =
            value.kind == Kind::Array && value.word % (4 * itemSize(value.dtype)) == 0 &&
            dimensions[0].strides[value.place] == 1 &&
            std::all_of(dimensions.begin() + 1, dimensions.end(),
                        [&](const auto& along) { return along.strides[value.place] % 4 == 0; });
    }
    (isOfFloats(call) ? runChain<InQuads> : runChain<InBits>)(*this, chain);
}

}  // namespace nd::detail::cuda
