// A thread takes a few positions through all the links of a chain.

#include <algorithm>

#include "cuda/kernels/functions.hpp"
#include "cuda/kernels/walk.hpp"

namespace nd::detail::cuda {
namespace {

/// The positions of a thread, a block's width apart. They share the cost of choosing each op.
constexpr int positionsAtOnce = 4;

using Floats = Pack<float, positionsAtOnce>;
using ChainWalk = Walk<ChainCall::mostArrays + 1>;

struct Chain {
    /// With no data it is a register, or else a number.
    struct Value {
        void* data;
        float number;
        std::uint8_t place;  ///< among the arrays of the walk, or among the registers
        bool isNumber;
        bool isBool;
    };
    struct Link {
        MapOp op;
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

/// One thread's part of a chain.
class ChainWorker {
public:
    ND_DEVICE ChainWorker(const Chain& chain, std::int64_t first) : chain_(chain) {
        for (int k = 0; k < positionsAtOnce; ++k) {
            const std::int64_t position = first + std::int64_t{k} * blockThreads;
            count_ += position < chain.walk.count ? 1 : 0;
            offsets_[k] = chain.walk.at(position < chain.walk.count ? position : first);
        }
    }

    ND_DEVICE void run(const Chain::Link& link) {
        const Floats x = read(link.inputs[0]);
        const Floats a = link.inputCount > 1 ? read(link.inputs[1]) : x;
        const Floats b = link.inputCount > 2 ? read(link.inputs[2]) : x;
        write(link.result, link.isCopy ? x : apply(link.op, x, a, b));
    }

private:
    ND_DEVICE Floats read(std::uint8_t number) const {
        const Chain::Value& value = chain_.values[number];
        if (value.data == nullptr && !value.isNumber) {
            return registers_[value.place];
        }
        return packOf<positionsAtOnce>([&](int k) -> float {
            if (value.isNumber) {
                return value.number;
            }
            const std::int64_t offset = offsets_[k][value.place];
            return value.isBool ? static_cast<float>(load<std::uint8_t>(value.data, offset))
                                : load<float>(value.data, offset);
        });
    }

    ND_DEVICE void write(std::uint8_t number, const Floats& x) {
        const Chain::Value& value = chain_.values[number];
        if (value.data == nullptr) {
            registers_[value.place] = packOf<positionsAtOnce>(
                [&](int k) { return value.isBool ? (x.items[k] != 0 ? 1.0F : 0.0F) : x.items[k]; });
            return;
        }
        ND_UNROLL
        for (int k = 0; k < positionsAtOnce; ++k) {
            if (k < count_ && value.isBool) {
                store<bool>(value.data, offsets_[k][value.place], x.items[k] != 0);
            } else if (k < count_) {
                store(value.data, offsets_[k][value.place], x.items[k]);
            }
        }
    }

    const Chain& chain_;
    int count_ = 0;
    std::array<ChainWalk::Offsets, positionsAtOnce> offsets_;
    std::array<Floats, ChainCall::mostRegisters> registers_;
};

}  // namespace

void KernelStream::chain(const ChainCall& call, Scratch& /*scratch*/) const {
    Chain chain{.linkCount = call.links.size()};
    ChainWalk::AllStrides strides{};
    std::uint8_t arrays = 1;  // the first has no strides, for numbers that are on the device
    for (std::size_t i = 0; i < call.values.size(); ++i) {
        const Strided& array = call.values[i].array;
        Chain::Value& value =
            chain.values[i] = {array.isNumber ? nullptr : array.data, 0, call.values[i].reg,
                               array.isNumber, array.dtype == DType::Bool};
        if (array.isNumber) {
            value.number = valueOf<float>(Input::of(array).number, array.dtype, DType::Float32);
        } else if (array.data != nullptr) {
            const bool moves = std::any_of(array.strides, array.strides + call.shape.size(),
                                           [](std::int64_t stride) { return stride != 0; });
            value.place = moves ? arrays++ : 0;
            strides[value.place] = array.strides;
        }
    }
    std::ranges::transform(call.links, chain.links.begin(), [](const ChainLink& link) {
        return Chain::Link{link.op, link.kind == ChainLink::Kind::Copy, link.inputCount,
                           link.result, link.inputs};
    });
    chain.walk = {call.shape, strides};
    const std::int64_t threads =
        partsOf(chain.walk.count, std::int64_t{positionsAtOnce} * blockThreads) * blockThreads;
    forEach(*this, std::min(chain.walk.count, threads), [=] ND_DEVICE(std::int64_t thread) {
        const std::int64_t first = thread + (thread & -blockThreads) * (positionsAtOnce - 1);
        if (first < chain.walk.count) {
            ChainWorker worker{chain, first};
            ND_NO_UNROLL
            for (std::size_t i = 0; i < chain.linkCount; ++i) {
                worker.run(chain.links[i]);
            }
        }
    });
}

}  // namespace nd::detail::cuda
