#include "cpu/narrow/widened_panels.hpp"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/narrow/widened_panels.cpp"
#include <hwy/foreach_target.h>

#include "cpu/copy/bfloat16_inl.hpp"
#include "cpu/matmul/gemm_tile_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<std::int32_t> words;
constexpr hn::Rebind<std::uint16_t, decltype(floats)> halves;
constexpr std::int64_t lanes = lanesOf<float>;
constexpr std::int64_t width = panelWidth<float>;
constexpr std::int64_t unit = WidenedPanel::unit;

// A reader is made from a block's head, and gives one vector of one row of a unit.

struct BFloat16Reader {
    static constexpr std::int64_t unitBytes = 16 * width;

    explicit BFloat16Reader(const std::byte* /*head*/) {}

    HWY_INLINE Vector<float> read(const std::byte* from, int row, std::int64_t vector) const {
        const auto pairs = hn::LoadU(
            words, reinterpret_cast<const std::int32_t*>(from) + row / 2 * width + vector * lanes);
        return row % 2 == 0 ? lowerBFloat16(pairs) : upperBFloat16(pairs);
    }
};

// The weights are finite, so Highway's stand-in for the instruction is right for them.
struct Float16Reader {
    static constexpr std::int64_t unitBytes = 16 * width;

    explicit Float16Reader(const std::byte* /*head*/) {}

    HWY_INLINE Vector<float> read(const std::byte* from, int row, std::int64_t vector) const {
        const auto bits = hn::LoadU(
            halves, reinterpret_cast<const std::uint16_t*>(from) + row * width + vector * lanes);
        return hn::PromoteTo(floats,
                             hn::BitCast(hn::Rebind<hwy::float16_t, decltype(floats)>{}, bits));
    }
};

class NibbleReader {
public:
    static constexpr std::int64_t unitBytes = 4 * width;

    HWY_INLINE explicit NibbleReader(const std::byte* head) {
        const auto* const scales = reinterpret_cast<const float*>(head);
        const auto* const zeros = reinterpret_cast<const std::uint16_t*>(scales + width);
        HWY_UNROLL(4)
        for (std::int64_t v = 0; v < tileVectors; ++v) {
            const auto zero = hn::PromoteTo(words, hn::LoadU(halves, zeros + v * lanes));
            scales_[v] = hn::LoadU(floats, scales + v * lanes);
            offsets_[v] = hn::Mul(hn::ConvertTo(floats, hn::Neg(zero)), scales_[v]);
        }
    }

    HWY_INLINE Vector<float> read(const std::byte* from, int row, std::int64_t vector) const {
        const auto all =
            hn::LoadU(words, reinterpret_cast<const std::int32_t*>(from) + vector * lanes);
        const auto levels = hn::And(hn::ShiftRightSame(all, 4 * row), hn::Set(words, 15));
        return hn::MulAdd(hn::ConvertTo(floats, levels), scales_[vector], offsets_[vector]);
    }

private:
    std::array<Vector<float>, tileVectors> scales_;
    std::array<Vector<float>, tileVectors> offsets_;
};

/// Calls `visit(reader, bytes, k)` for each unit of a panel that begins within `depth`.
template <class Reader, class Visit>
HWY_INLINE void forEachUnit(const WidenedPanel& layout, const std::byte* panel, Interval depth,
                            const Visit& visit) {
    std::int64_t block = depth.begin / layout.blockDepth;
    for (std::int64_t k = depth.begin; k < depth.end; ++block) {
        const std::byte* const head = panel + block * layout.blockBytes();
        const Reader reader{head};
        const std::byte* from =
            head + layout.headBytes + (k - block * layout.blockDepth) / unit * Reader::unitBytes;
        const std::int64_t stop = std::min((block + 1) * layout.blockDepth, depth.end);
        for (; k < stop; k += unit, from += Reader::unitBytes) {
            visit(reader, from, k);
        }
    }
}

/// Multiplies by a panel, to a depth of whole units. One or two rows would have too few sums to
/// keep the FMA units busy, so they have several, which take turns.
template <class Reader, std::int64_t Rows>
HWY_NOINLINE void streamPanel(const Product<float>& tile, const WidenedPanel& layout,
                              const std::byte* panel) {
    constexpr std::int64_t each = Rows * tileVectors;
    constexpr std::int64_t turns = std::max<std::int64_t>(8 / each, 1);
    std::array<Vector<float>, turns * each> sums;
    HWY_UNROLL(16)
    for (Vector<float>& sum : sums) {
        sum = hn::Zero(floats);
    }
    const Matrix<float> a = tile.a;
    const auto add = [&](const Reader& reader, const std::byte* from, std::int64_t k) HWY_ATTR {
        HWY_UNROLL(16)
        for (std::int64_t line = 0; line < Reader::unitBytes; line += 64) {
            __builtin_prefetch(from + streamAheadBytes + line, 0, 2);
        }
        HWY_UNROLL(32)
        for (int i = 0; i < unit * tileVectors; ++i) {
            const int row = i / int{tileVectors};
            const Vector<float> weights = reader.read(from, row, i % tileVectors);
            HWY_UNROLL(4)
            for (std::int64_t r = 0; r < Rows; ++r) {
                Vector<float>& sum = sums[row % turns * each + r * tileVectors + i % tileVectors];
                sum = hn::MulAdd(hn::Set(floats, a.data[r * a.rowStride + k + row]), weights, sum);
            }
        }
    };
    forEachUnit<Reader>(layout, panel, {0, tile.depth}, add);
    alignas(64) std::array<float, Rows * width> totals;
    HWY_UNROLL(16)
    for (std::int64_t i = 0; i < each; ++i) {
        HWY_UNROLL(4)
        for (std::int64_t turn = 1; turn < turns; ++turn) {
            sums[i] = hn::Add(sums[i], sums[turn * each + i]);
        }
        hn::Store(sums[i], floats, totals.data() + i * lanes);
    }
    finishSums(tile, totals.data());
}

/// Widens a part of each panel to the stack, for all rows to use, from this depth on.
template <class Reader>
HWY_NOINLINE void multiplyByCopies(const Product<float>& product, const WidenedPanel& layout,
                                   const std::byte* panels, std::int64_t first) {
    constexpr std::int64_t deepest =
        std::min<std::int64_t>(elementsIn<float>(gemmPanelBytes) / width, 256);
    alignas(64) std::array<float, deepest * width> copy;
    const std::int64_t blocks = partsOf(product.depth - first, deepest);
    for (std::int64_t block = 0; block < blocks; ++block) {
        const Interval part = partOf(product.depth - first, unit, block, blocks);
        const Interval depth{first + part.begin, first + part.end};
        const std::int64_t skipped = depth.begin * layout.blockBytes() / layout.blockDepth;
        const std::int64_t bytes = depth.size() * layout.blockBytes() / layout.blockDepth;
        const auto widen = [&](const Reader& reader, const std::byte* from,
                               std::int64_t k) HWY_ATTR {
            float* const to = copy.data() + (k - depth.begin) * width;
            HWY_UNROLL(32)
            for (int i = 0; i < unit * tileVectors; ++i) {
                hn::Store(reader.read(from, i / int{tileVectors}, i % tileVectors), floats,
                          to + i * lanes);
            }
        };
        const std::byte* panel = panels;
        for (std::int64_t j = 0; j < product.columns; j += width) {
            forEachUnit<Reader>(layout, panel, depth, widen);
            Product<float> strip =
                product.withDepth(depth).withColumns({j, std::min(j + width, product.columns)});
            strip.b = {copy.data(), width, 1};
            panel += layout.bytes();
            const std::byte* const next = j + width < product.columns ? panel + skipped
                                          : block + 1 < blocks        ? panels + skipped + bytes
                                                                      : panel;
            gemmOnPanel(strip, next, bytes);
        }
    }
}

template <class Reader>
void multiplyWidenedBy(const Product<float>& product, const WidenedPanel& layout,
                       const std::byte* panels) {
    constexpr std::array streams{streamPanel<Reader, 1>, streamPanel<Reader, 2>,
                                 streamPanel<Reader, 3>, streamPanel<Reader, 4>};
    static_assert(streams.size() == mostStreamedRows);
    const std::int64_t streamed =
        product.rows <= mostStreamedRows ? product.depth / unit * unit : 0;
    for (std::int64_t j = 0; streamed > 0 && j < product.columns; j += width) {
        streams[static_cast<std::size_t>(product.rows - 1)](
            product.withDepth({0, streamed}).withColumns({j, std::min(j + width, product.columns)}),
            layout, panels + j / width * layout.bytes());
    }
    if (streamed < product.depth) {
        multiplyByCopies<Reader>(product, layout, panels, streamed);
    }
}

void multiplyWidened(const Product<float>& product, WeightPacking packing,
                     const std::byte* panels) {
    const WidenedPanel layout{packing, product.depth};
    if (packing.format == WeightFormat::BFloat16) {
        multiplyWidenedBy<BFloat16Reader>(product, layout, panels);
    } else if (packing.format == WeightFormat::Float16) {
        multiplyWidenedBy<Float16Reader>(product, layout, panels);
    } else {
        multiplyWidenedBy<NibbleReader>(product, layout, panels);
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(multiplyWidened);

void gemmOnWidened(const Product<float>& product, WeightPacking packing, const std::byte* panels) {
    HWY_DYNAMIC_DISPATCH(multiplyWidened)(product, packing, panels);
}

}  // namespace nd::detail::cpu
#endif
