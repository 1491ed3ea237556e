#include "cpu/chain/vector_run.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>

namespace nd::detail::cpu {
namespace {

using Code = VectorRun::Code;

/// A result of this size would not stay in any cache, so it goes past them. That saves reading it.
constexpr std::int64_t uncachedFloats = 8 << 20;

/// An input of this size is likely to come from memory. A CPU does not read far enough
/// ahead in it by itself, since a run takes turns among its arrays.
constexpr std::int64_t distantFloats = 2 << 20;

/// With the accumulator as the first operand, and as the second.
// clang-format off
std::optional<std::array<Code, 2>> codesOf(MapOp op) {
    switch (op) {
        case MapOp::Negative:     return {{Code::Negative}};
        case MapOp::Abs:          return {{Code::Abs}};
        case MapOp::Square:       return {{Code::Square}};
        case MapOp::Sqrt:         return {{Code::Sqrt}};
        case MapOp::Relu:         return {{Code::Relu}};
        case MapOp::Add:          return {{Code::Add, Code::Add}};
        case MapOp::Subtract:     return {{Code::Subtract, Code::SubtractFrom}};
        case MapOp::Multiply:     return {{Code::Multiply, Code::Multiply}};
        case MapOp::Divide:       return {{Code::Divide, Code::DivideInto}};
        case MapOp::ChainProduct: return {{Code::ChainProduct, Code::ChainProduct}};
        case MapOp::Maximum:      return {{Code::Maximum, Code::MaximumSecond}};
        case MapOp::Minimum:      return {{Code::Minimum, Code::MinimumSecond}};
        default:                  return std::nullopt;
    }
}
// clang-format on

std::span<const std::uint8_t> inputsOf(const ChainLink& link) {
    return std::span{link.inputs}.first(link.inputCount);
}

std::int64_t positionsOf(const ChainCall& call) {
    return std::reduce(call.shape.begin(), call.shape.end(), std::int64_t{1}, std::multiplies{});
}

/// Whether a link reads the array's memory, under this name or another.
bool isRead(const ChainCall& call, const ChainValue& array) {
    const auto readsIt = [&](std::uint8_t value) {
        return call.values[value].array.data == array.array.data;
    };
    return std::ranges::any_of(call.links, [&](const ChainLink& link) {
        return std::ranges::any_of(inputsOf(link), readsIt);
    });
}

bool goesPastCaches(const ChainCall& call, const ChainValue& result) {
    return result.array.data != nullptr && positionsOf(call) >= uncachedFloats &&
           call.total.out == nullptr && !isRead(call, result);
}

/// Whether the value is a large input that these links are the first to read.
bool isFetchedIn(const ChainCall& call, std::size_t begin, std::size_t end, std::uint8_t value,
                 const Plane& plane) {
    const auto readsIt = [&](const ChainLink& link) {
        return std::ranges::count(inputsOf(link), value) > 0;
    };
    return !call.values[value].isResult && plane.columnStride != 0 && plane.rowStride != 0 &&
           positionsOf(call) >= distantFloats &&
           std::ranges::none_of(call.links.first(begin), readsIt) &&
           std::ranges::any_of(call.links.first(end), readsIt);
}

}  // namespace

bool VectorRun::takes(const ChainCall& call, const ChainLink& link) {
    const auto isFloat = [&](std::uint8_t value) {
        return call.values[value].array.dtype == DType::Float32;
    };
    const bool isSimple =
        link.kind == ChainLink::Kind::Copy ||
        (link.kind == ChainLink::Kind::Map && link.compute == DType::Float32 && codesOf(link.op));
    return isSimple && !call.values[link.result].isPerRow && isFloat(link.result) &&
           std::ranges::all_of(inputsOf(link), isFloat);
}

VectorRun::Step* VectorRun::translate(const ChainCall& call, std::size_t begin, std::size_t end,
                                      std::span<const Plane> planes, Step* steps) {
    std::array<int, ChainCall::mostValues> reads{};
    for (const ChainLink& link : call.links) {
        std::ranges::for_each(inputsOf(link), [&](std::uint8_t value) { ++reads[value]; });
    }
    reads[call.total.value] += call.total.out != nullptr ? 1 : 0;
    const auto add = [&](Code code, std::uint8_t value) {
        *steps++ = {code, planes[value].columnStride == 0, value};
    };
    for (std::size_t i = 0; i < call.values.size(); ++i) {
        if (const auto value = static_cast<std::uint8_t>(i);
            isFetchedIn(call, begin, end, value, planes[i])) {
            add(Code::Prefetch, value);
        }
    }
    for (std::size_t i = begin; i < end; ++i) {
        const ChainLink& link = call.links[i];
        const auto holds = [&](std::size_t k) {
            return i > begin && k < link.inputCount && link.inputs[k] == call.links[i - 1].result;
        };
        const std::size_t held = !holds(0) && holds(1) ? 1 : 0;
        if (!holds(held)) {
            add(Code::Load, link.inputs[0]);
        }
        if (const auto codes = codesOf(link.op); codes && link.kind == ChainLink::Kind::Map) {
            add((*codes)[held], link.inputs[link.inputCount - 1 - held]);
        }
        const ChainValue& result = call.values[link.result];
        const bool isHandedOn =
            i + 1 < end && std::ranges::count(inputsOf(call.links[i + 1]), link.result) > 0;
        if (result.array.data != nullptr || reads[link.result] > (isHandedOn ? 1 : 0)) {
            add(goesPastCaches(call, result) ? Code::StorePastCaches : Code::Store, link.result);
        }
    }
    return steps;
}

}  // namespace nd::detail::cpu
