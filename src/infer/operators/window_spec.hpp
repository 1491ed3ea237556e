#pragma once

#include <vector>

#include "infer/node.hpp"

namespace nd::detail::infer {

/// The attributes that convolution and pooling share.
class WindowSpec {
public:
    /// Throws `Error` for a value that is out of range.
    explicit WindowSpec(const Node& node);

    /// The attribute kernel_shape, which may be empty for a convolution.
    Extents sizes() const noexcept { return sizes_; }

    /// The window without an image, unless the attributes do not go with these sizes.
    std::optional<Window> forSizes(Extents sizes) const;

    /// The window over images of the shape (batch, channels, pixels...).
    Window over(const Call& call, const Shape& images, Extents sizes) const;

    /// The window of the convolution whose output has the pixels of `images`.
    Window backFrom(const Call& call, const Shape& images, Extents sizes) const;

private:
    enum class Padding : std::uint8_t { Given, Valid, SameUpper, SameLower };

    Window checkedFor(const Call& call, const Shape& images, Extents sizes) const;
    bool isSame() const { return padding_ == Padding::SameUpper || padding_ == Padding::SameLower; }

    std::vector<std::int64_t> sizes_;
    std::vector<std::int64_t> strides_;
    std::vector<std::int64_t> dilations_;
    std::vector<std::int64_t> pads_;
    std::vector<std::int64_t> outputPadding_;
    std::vector<std::int64_t> outputShape_;
    Padding padding_;
    bool roundsUp_;
};

}  // namespace nd::detail::infer
