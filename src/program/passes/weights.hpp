#pragma once

#include <optional>

#include "program/ir/draft.hpp"

namespace nd::detail {

/// The node that widens a value on its way to being weights or a table: a cast from 16 bits, or the
/// first that dequantizes it. It is null if there is none.
const Node* wideningOf(const Value* weights);

/// The constant weights of a product or a convolution, in the form in which the model has them.
class Weights {
public:
    /// Nothing unless the value is float32, and is or follows from such a constant.
    static std::optional<Weights> of(const Value* value);

    const Shape& shape() const noexcept { return shape_; }

    /// Swaps the first two axes, so that the outputs come first.
    void swap();

    bool isSwapped() const noexcept { return isSwapped_; }

    /// Null unless they are still in the file.
    UnreadConstant* unread() const noexcept { return unread_.get(); }

    /// Whether they are unread, and have another use, with which they could share their packed
    /// form.
    bool hasOtherUses() const noexcept { return hasOtherUses_; }

    NDArray floats() const;

    /// Those of some outputs.
    NDArray floats(std::int64_t first, std::int64_t count) const;

    /// Whether the second takes no more work than its share of the first.
    bool comeInPieces() const noexcept { return !scales_.defined() && !hasBlocks_; }

    /// The host's packing that keeps them as they are, if they are narrow and there is one. Levels
    /// of 8 bits need an input that has levels too.
    std::optional<WeightPacking> exactPacking(bool inputHasLevels) const;

    /// As `PlainWeights` has them for that packing, if it is one of integers.
    struct Levels {
        NDArray values;
        NDArray scales;
        NDArray zeros;
    };
    Levels levels() const;

private:
    NDArray arranged(const NDArray& x) const;
    bool variesByOutputAlone(const NDArray& x) const;

    NDArray stored_;  // undefined if they are unread
    std::shared_ptr<UnreadConstant> unread_;
    NDArray scales_;  // undefined unless levels are stored
    NDArray zeros_;
    Shape shape_;
    bool hasOtherUses_ = false;
    bool isSwapped_ = false;
    bool hasBlocks_ = false;  // whether (rows, blocks, depth of a block) stands for a matrix
};

}  // namespace nd::detail
