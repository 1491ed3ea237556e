// Pack and Unpack, which store small codes in a stream of bits, the least significant first.

#include <bit>
#include <span>

#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "onnx/import/operators.hpp"

namespace nd::detail::bit_operators {
namespace {

/// Each group of codes is stored as the digits of one number.
class Code {
public:
    Code(const OnnxNode& node, DType words) : wordBits_(8 * itemSize(words)) {
        if (words != DType::UInt8 && words != DType::UInt32) {
            fail("its words must be uint8 or uint32, but are {}", words);
        }
        const bool hasBits = node.find<std::int64_t>("bits") != nullptr;
        if (hasBits && (node.count("bits") > 8 || node.find<std::int64_t>("radix") != nullptr ||
                        node.find<std::int64_t>("group_size") != nullptr)) {
            fail("it needs either up to 8 bits, or a radix and a group_size");
        }
        radix_ =
            static_cast<std::uint64_t>(hasBits ? 1 << node.count("bits") : node.count("radix"));
        group_ = static_cast<std::size_t>(hasBits ? 1 : node.count("group_size"));
        std::uint64_t numbers = 1;
        for (std::size_t i = 0; i < group_; ++i, numbers *= radix_) {
            if (radix_ < 2 || radix_ > 256 || numbers > std::uint64_t{INT64_MAX} / radix_) {
                fail("its radix must be from 2 to 256, and a group must fit in 63 bits");
            }
        }
        width_ = std::bit_width(numbers - 1);
    }

    /// The count is at most the elements of a tensor.
    std::int64_t wordsFor(std::int64_t count) const {
        const std::size_t groups = (static_cast<std::size_t>(count) + group_ - 1) / group_;
        return static_cast<std::int64_t>((groups * width_ + wordBits_ - 1) / wordBits_);
    }

    /// The words start as zeros.
    void pack(std::span<const std::uint32_t> codes, std::span<std::uint32_t> words) const {
        for (std::size_t first = 0, bit = 0; first < codes.size(); first += group_) {
            std::uint64_t number = 0;
            for (std::size_t i = std::min(first + group_, codes.size()); i-- > first;) {
                if (codes[i] >= radix_) {
                    fail("its codes must be below {}, but one is {}", radix_, codes[i]);
                }
                number = number * radix_ + codes[i];
            }
            for (std::size_t k = 0; k < width_; ++k, ++bit) {
                words[bit / wordBits_] |=
                    static_cast<std::uint32_t>((number >> k & 1) << bit % wordBits_);
            }
        }
    }

    void unpack(std::span<const std::uint32_t> words, std::span<std::uint32_t> codes) const {
        for (std::size_t first = 0, bit = 0; first < codes.size(); first += group_) {
            std::uint64_t number = 0;
            for (std::size_t k = 0; k < width_; ++k, ++bit) {
                number |= (std::uint64_t{words[bit / wordBits_]} >> bit % wordBits_ & 1) << k;
            }
            for (std::size_t i = first; i < std::min(first + group_, codes.size()); ++i) {
                codes[i] = static_cast<std::uint32_t>(number % radix_);
                number /= radix_;
            }
        }
    }

private:
    std::size_t wordBits_;
    std::uint64_t radix_;
    std::size_t group_;
    std::size_t width_;  // of a group, in bits
};

/// Makes each line of `x` along an axis into one of the given length.
NDArray convertLines(const NDArray& x, std::int64_t axis, std::int64_t length, const Code& code,
                     decltype(&Code::pack) convert, DType dtype) {
    const NDArray lines = moveAxis(x, axis, -1);
    const std::vector<std::uint32_t> given = lines.toVector<std::uint32_t>();
    Shape shape = lines.shape();
    const auto from = static_cast<std::size_t>(std::exchange(shape[-1], length));
    const auto to = static_cast<std::size_t>(length);
    const NDArray result = zeros(shape, DType::UInt32);
    auto* const made = result.data<std::uint32_t>();
    for (std::size_t i = 0; i * from < given.size(); ++i) {
        (code.*convert)({given.data() + i * from, from}, {made + i * to, to});
    }
    return astype(moveAxis(result, -1, axis), dtype).to(x.device());
}

Value* pack(OnnxNode& node) {
    if (node.in(0)->dtype != DType::UInt8) {
        fail("its codes must be uint8, but are {}", node.in(0)->dtype);
    }
    const DType dtype = node.dtype("output_type", DType::UInt8);
    const auto compute = [code = Code{node, dtype}, dtype,
                          axis = node.integer("axis", -1)](const RoutineCall& call) {
        const NDArray& x = call.inputs[0];
        const std::int64_t count = moveAxis(x, axis, 0).shape()[0];
        return convertLines(x, axis, code.wordsFor(count), code, &Code::pack, dtype);
    };
    return node.addRoutine(compute, {node.in(0)}, dtype);
}

Value* unpack(OnnxNode& node) {
    const auto compute = [code = Code{node, node.in(0)->dtype},
                          axis = node.integer("axis", -1)](const RoutineCall& call) {
        const NDArray& x = call.inputs[0];
        const std::int64_t words = moveAxis(x, axis, 0).shape()[0];
        const auto count = call.inputs[1].item<std::int64_t>();
        if (count < 0 || count / 32 > words || code.wordsFor(count) != words) {
            fail("{} codes do not take {} words", count, words);
        }
        return convertLines(x, axis, count, code, &Code::unpack, DType::UInt8);
    };
    return node.addRoutine(compute, {node.in(0), node.in(1, Kinds::Integers)}, DType::UInt8);
}

constexpr auto operators = std::to_array<Operator>({
    {"Pack", pack, {}, "axis bits group_size output_type radix"},
    {"Unpack", unpack, {2, 2}, "axis bits group_size radix"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::bit_operators
