#pragma once

#include <cstdint>
#include <optional>

#include "cpu/matmul/product.hpp"

/// The product on one thread with weights that were packed beforehand.
namespace nd::detail::cpu {

/// Bounds for results, which are not NaN. A result that is NaN stays so.
struct Clamp {
    float low = 0;
    float high = 0;
};

/// What a product does to its sums before they leave the registers. It does not also accumulate.
struct Epilogue {
    const float* residual = nullptr;  ///< null, or laid out as the output, to which it is added
    std::optional<Clamp> clamp;
};

/// The columns in a panel of float32, on this CPU.
std::int64_t gemmPanelWidth();

/// The floats that weights take as `gemmOnPanels` reads them.
class Panels {
public:
    Panels(std::int64_t depth, std::int64_t columns) : depth_(depth), columns_(columns) {}

    std::int64_t size() const { return partsOf(columns_, width_) * width_ * depth_; }

private:
    std::int64_t depth_;
    std::int64_t columns_;
    std::int64_t width_ = gemmPanelWidth();
};

/// Writes a matrix as `Panels` has it. `panels` is aligned to 64.
void packPanels(const Matrix<float>& b, std::int64_t depth, std::int64_t columns, float* panels);

/// A product whose `b` is packed already, as (panels, depth, `gemmPanelWidth()`). It starts at
/// `b.data`, and its last panel is padded to the full width. The rows of `a` are compact.
void gemmOnPanels(const Product<float>& product, const Epilogue& epilogue = {});

/// The same for one panel, while it fetches the `bytes` at `next` into the cache.
void gemmOnPanel(const Product<float>& strip, const void* next, std::int64_t bytes);

}  // namespace nd::detail::cpu
