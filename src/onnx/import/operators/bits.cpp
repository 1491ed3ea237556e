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
    explicit Code(const OnnxNode& node) {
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
    std::int64_t bytesFor(std::int64_t count) const {
        const std::size_t groups = (static_cast<std::size_t>(count) + group_ - 1) / group_;
        return static_cast<std::int64_t>((groups * width_ + 7) / 8);
    }

    /// The bytes start as zeros.
    void pack(std::span<const std::uint8_t> codes, std::span<std::uint8_t> bytes) const {
        for (std::size_t first = 0, bit = 0; first < codes.size(); first += group_) {
            std::uint64_t number = 0;
            for (std::size_t i = std::min(first + group_, codes.size()); i-- > first;) {
                if (codes[i] >= radix_) {
                    fail("its codes must be below {}, but one is {}", radix_, codes[i]);
                }
                number = number * radix_ + codes[i];
            }
            for (std::size_t k = 0; k < width_; ++k, ++bit) {
                bytes[bit / 8] |= static_cast<std::uint8_t>((number >> k & 1) << bit % 8);
            }
        }
    }

    void unpack(std::span<const std::uint8_t> bytes, std::span<std::uint8_t> codes) const {
        for (std::size_t first = 0, bit = 0; first < codes.size(); first += group_) {
            std::uint64_t number = 0;
            for (std::size_t k = 0; k < width_; ++k, ++bit) {
                number |= (std::uint64_t{bytes[bit / 8]} >> bit % 8 & 1) << k;
            }
            for (std::size_t i = first; i < std::min(first + group_, codes.size()); ++i) {
                codes[i] = static_cast<std::uint8_t>(number % radix_);
                number /= radix_;
            }
        }
    }

private:
    std::uint64_t radix_;
    std::size_t group_;
    std::size_t width_;  // of a group, in bits
};

/// Makes each line of `x` along an axis into one of the given length.
NDArray convertLines(const NDArray& x, std::int64_t axis, std::int64_t length, const Code& code,
                     decltype(&Code::pack) convert) {
    const NDArray lines = moveAxis(x, axis, -1);
    const std::vector<std::uint8_t> given = lines.toVector<std::uint8_t>();
    Shape shape = lines.shape();
    const auto from = static_cast<std::size_t>(std::exchange(shape[-1], length));
    const auto to = static_cast<std::size_t>(length);
    const NDArray result = zeros(shape, DType::UInt8);
    auto* const made = result.data<std::uint8_t>();
    for (std::size_t i = 0; i * from < given.size(); ++i) {
        (code.*convert)({given.data() + i * from, from}, {made + i * to, to});
    }
    return moveAxis(result, -1, axis).to(x.device());
}

Value* bytesIn(const OnnxNode& node) {
    if (node.in(0)->dtype != DType::UInt8 ||
        node.dtype("output_type", DType::UInt8) != DType::UInt8) {
        fail("it takes and gives uint8 alone");
    }
    return node.in(0);
}

Value* pack(OnnxNode& node) {
    const auto compute = [code = Code{node},
                          axis = node.integer("axis", -1)](const RoutineCall& call) {
        const NDArray& x = call.inputs[0];
        const std::int64_t count = moveAxis(x, axis, 0).shape()[0];
        return convertLines(x, axis, code.bytesFor(count), code, &Code::pack);
    };
    return node.addRoutine(compute, {bytesIn(node)}, DType::UInt8);
}

Value* unpack(OnnxNode& node) {
    const auto compute = [code = Code{node},
                          axis = node.integer("axis", -1)](const RoutineCall& call) {
        const NDArray& x = call.inputs[0];
        const std::int64_t bytes = moveAxis(x, axis, 0).shape()[0];
        const auto count = call.inputs[1].item<std::int64_t>();
        if (count < 0 || count / 8 > bytes || code.bytesFor(count) != bytes) {
            fail("{} codes do not take {} bytes", count, bytes);
        }
        return convertLines(x, axis, count, code, &Code::unpack);
    };
    return node.addRoutine(compute, {bytesIn(node), node.in(1, Kinds::Integers)}, DType::UInt8);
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
