// The residual and the activation of a packed convolution.

#include <limits>

#include "cpu/convolution/packed.hpp"
#include "cpu/elementwise/row_map.hpp"

namespace nd::detail::cpu {
namespace {

/// A rectangle of the output, as one long row if it has all the channels.
class Rectangle {
public:
    Rectangle(const PackedCall& call, Interval pixels, Interval channels)
        : stride_(call.shape.groups * call.shape.outputs),
          first_(pixels.begin * stride_ + channels.begin),
          size_(channels.size() == stride_ ? BlockSize{1, pixels.size() * stride_}
                                           : BlockSize{pixels.size(), channels.size()}) {}

    BlockSize size() const { return size_; }
    Plane in(const float* array) const { return RowsOf<const float>{array + first_, stride_}; }

private:
    std::int64_t stride_;
    std::int64_t first_;
    BlockSize size_;
};

}  // namespace

void finishPacked(const PackedCall& call, Interval pixels, Interval channels) {
    if (call.residual != nullptr) {
        const Rectangle part{call, pixels, channels};
        RowMap<float>{MapOp::Add}(part.size(), part.in(call.out), part.in(call.out),
                                  part.in(call.residual));
    }
    activatePacked(call, pixels, channels);
}

void activatePacked(const PackedCall& call, Interval pixels, Interval channels) {
    if (call.activation) {
        const Rectangle part{call, pixels, channels};
        RowMap<float>{*call.activation}(part.size(), part.in(call.out), part.in(call.out));
    }
}

std::optional<Clamp> clampOf(const PackedCall& call) {
    if (!call.activation) {
        return std::nullopt;
    }
    const auto [op, low, high] = *call.activation;
    if (op == MapOp::Relu) {
        return Clamp{0, std::numeric_limits<float>::infinity()};
    }
    return op == MapOp::Clip && low <= high ? std::optional{Clamp{low, high}} : std::nullopt;
}

}  // namespace nd::detail::cpu
