#pragma once

// The values of Resize's attributes, in the order of the enums of `prim::Resize`.

#include <array>
#include <string_view>

namespace nd::detail::resizing {

inline constexpr std::array<std::string_view, 3> filters{"nearest", "linear", "cubic"};
inline constexpr std::array<std::string_view, 4> roundings{"round_prefer_floor",
                                                           "round_prefer_ceil", "floor", "ceil"};
inline constexpr std::array<std::string_view, 3> aspects{"stretch", "not_larger", "not_smaller"};
inline constexpr std::array<std::string_view, 7> grids{
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",  "align_corners",
    "asymmetric", "tf_crop_and_resize",   "tf_half_pixel_for_nn"};

}  // namespace nd::detail::resizing
