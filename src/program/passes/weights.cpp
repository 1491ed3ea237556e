#include "program/passes/weights.hpp"

#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "program/ir/quantization.hpp"

namespace nd::detail {
namespace {

/// The views between widened weights and their use.
struct Approach {
    explicit Approach(const Value* weights) : wide(weights) {
        const auto* const transpose = behind<prim::Transpose>();
        if (transpose != nullptr && transpose->order == Axes{1, 0}) {
            isTransposed = true;
            wide = wide->producer->inputs[0];
        }
        if (behind<prim::Reshape>() != nullptr) {
            shape = wide->producer->inputs[1];
            wide = wide->producer->inputs[0];
        }
    }

    template <class P>
    const P* behind() const {
        return wide->producer != nullptr ? wide->producer->as<P>() : nullptr;
    }

    /// The value of 16 bits that was cast, or null.
    const Value* halves() const {
        const Value* const x =
            behind<prim::Cast>() != nullptr ? wide->producer->inputs[0] : nullptr;
        return x != nullptr && isFloating(x->dtype) && itemSize(x->dtype) == 2 ? x : nullptr;
    }

    const Value* wide;
    const Value* shape = nullptr;
    bool isTransposed = false;
};

bool broadcastsTo(const NDArray& x, const Shape& shape) {
    bool fits = x.defined() && x.ndim() <= shape.size();
    for (std::size_t i = 0; fits && i < x.ndim(); ++i) {
        fits = x.shape()[i] == 1 || x.shape()[i] == shape[shape.size() - x.ndim() + i];
    }
    return fits;
}

/// Whether the shape joins the last two of three axes.
bool joinsBlocks(const NDArray& shape, const Shape& blocks) {
    return shape.shape() == Shape{2} && blocks.size() == 3 &&
           shape.toVector<std::int64_t>() == std::vector{blocks[0], blocks[1] * blocks[2]};
}

}  // namespace

const Node* wideningOf(const Value* weights) {
    const Approach approach{weights};
    if (weights->dtype != DType::Float32) {
        return nullptr;
    }
    if (asDequantize(approach.wide)) {
        return approach.wide->producer->inputs[0]->producer;
    }
    return approach.halves() != nullptr && approach.shape == nullptr ? approach.wide->producer
                                                                     : nullptr;
}

std::optional<Weights> Weights::of(const Value* value) {
    if (value == nullptr || value->dtype != DType::Float32) {
        return std::nullopt;
    }
    const Approach approach{value};
    Weights weights;
    if (const std::optional<Quantization> levels = asDequantize(approach.wide)) {
        weights.stored_ = levels->x->constant;
        weights.scales_ = levels->scale->constant;
        weights.zeros_ = levels->zero->constant;
        if (!broadcastsTo(weights.scales_, weights.stored_.shape()) ||
            !broadcastsTo(weights.zeros_, weights.stored_.shape())) {
            return std::nullopt;
        }
    } else {
        weights.stored_ =
            (approach.halves() != nullptr ? approach.halves() : approach.wide)->constant;
        const Value& root = *approach.wide;
        weights.hasOtherUses_ =
            root.unread != nullptr && (root.unread.use_count() > 1 || root.readers.size() > 1 ||
                                       !root.unread->packed.empty());
        weights.unread_ = root.unread;
    }
    const Shape stored = weights.shape_ =
        weights.unread_ != nullptr ? weights.unread_->shape : weights.stored_.shape();
    if (approach.shape != nullptr) {
        if (!joinsBlocks(approach.shape->constant, stored)) {
            return std::nullopt;
        }
        weights.hasBlocks_ = true;
        weights.shape_ = {stored[0], stored[1] * stored[2]};
    }
    if ((weights.stored_.size() == 0 && weights.unread_ == nullptr) ||
        (approach.isTransposed && weights.shape_.size() != 2)) {
        return std::nullopt;
    }
    if (approach.isTransposed) {
        weights.swap();
    }
    return weights;
}

void Weights::swap() {
    isSwapped_ = !isSwapped_;
    std::swap(shape_[0], shape_[1]);
}

NDArray Weights::arranged(const NDArray& x) const {
    const NDArray joined = hasBlocks_ ? reshape(x, {x.shape()[0], -1}) : x;
    return isSwapped_ ? swapAxes(joined, 0, 1) : joined;
}

NDArray Weights::floats(std::int64_t first, std::int64_t count) const {
    if (unread_ == nullptr) {
        return astype(slice(arranged(stored_), {first, first + count}, 0), DType::Float32);
    }
    const Shape& stored = unread_->shape;
    const std::int64_t inner = elementCount(axesOf(stored, isSwapped_ ? 2 : 1, stored.size()));
    Shape piece = stored;
    piece[isSwapped_ ? 1 : 0] = count;
    return arranged(reshape(unread_->read({first * inner, count * inner, isSwapped_ ? stored[0] : 1,
                                           stored[1] * inner}),
                            piece));
}

NDArray Weights::floats() const {
    if (unread_ != nullptr) {
        return floats(0, shape_[0]);
    }
    const NDArray wide = astype(stored_, DType::Float32);
    return arranged(scales_.defined() ? (wide - zeros_) * scales_ : wide);
}

bool Weights::variesByOutputAlone(const NDArray& x) const {
    const std::size_t fromEnd = stored_.ndim() - (isSwapped_ ? 1 : 0);
    return x.size() == 1 || (x.ndim() >= fromEnd && x.shape()[x.ndim() - fromEnd] == x.size());
}

std::optional<WeightPacking> Weights::exactPacking(bool inputHasLevels) const {
    if (!scales_.defined()) {
        const bool isBFloat16 = stored_.dtype() == DType::BFloat16;
        return unread_ != nullptr || stored_.dtype() == DType::Float32
                   ? std::nullopt
                   : std::optional{WeightPacking{
                         isBFloat16 ? WeightFormat::BFloat16 : WeightFormat::Float16, true}};
    }
    if (!all(isFinite(scales_)).item<bool>()) {
        return std::nullopt;
    }
    if (!hasBlocks_) {
        return inputHasLevels && variesByOutputAlone(scales_) && variesByOutputAlone(zeros_)
                   ? std::optional{WeightPacking{WeightFormat::Int8, true}}
                   : std::nullopt;
    }
    const std::int64_t depth = stored_.shape()[2];
    const auto isOfBlocks = [](const NDArray& x) { return x.ndim() == 0 || x.shape()[-1] == 1; };
    const auto hasNibbles = [](const NDArray& x) {
        return x.dtype() == DType::UInt8 && max(x).item<int>() < 16;
    };
    return !isSwapped_ && depth % 8 == 0 && depth <= UINT16_MAX && isOfBlocks(scales_) &&
                   isOfBlocks(zeros_) && hasNibbles(stored_) && hasNibbles(zeros_)
               ? std::optional{WeightPacking{WeightFormat::Int4, true,
                                             static_cast<std::uint16_t>(depth)}}
               : std::nullopt;
}

Weights::Levels Weights::levels() const {
    const auto fromLowest = [](const NDArray& x) {
        return astype(x, DType::Float32) + (x.dtype() == DType::Int8 ? 128 : 0);
    };
    const auto spread = [&](const NDArray& x) {
        return asContiguous(hasBlocks_ ? broadcastTo(x, {shape_[0], stored_.shape()[1], 1})
                                       : broadcastTo(ravel(x), {shape_[0]}));
    };
    return {asContiguous(arranged(fromLowest(stored_))), spread(scales_),
            spread(fromLowest(zeros_))};
}

}  // namespace nd::detail
