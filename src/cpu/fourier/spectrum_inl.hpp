// Complex transforms of any length, on signals whose real and imaginary parts lie apart.
#if defined(ND_CPU_SPECTRUM_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef ND_CPU_SPECTRUM_INL_HPP
#undef ND_CPU_SPECTRUM_INL_HPP
#else
#define ND_CPU_SPECTRUM_INL_HPP
#endif

#include <algorithm>
#include <cstdint>

#include "cpu/arithmetic.hpp"
#include "cpu/copy/transpose_inl.hpp"
#include "cpu/fourier/stockham_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {

template <class T>
inline constexpr auto signalsAbreast =
    static_cast<std::int64_t>(hn::MaxLanes(hn::ScalableTag<T>{}));

template <class T>
struct SplitSignals {
    T* re;
    T* im;

    /// The inverse transform is the forward one with the parts exchanged.
    SplitSignals exchanged() const { return {im, re}; }
};

/// Holds `Width` signals, term by term: 1, or one for each lane.
template <class T, std::int64_t Width>
class Spectrum {
    using Z = Phasors<T>;
    static constexpr hn::ScalableTag<T> d{};
    static constexpr std::int64_t lanes = signalsAbreast<T>;

public:
    /// The elements that it needs, which are aligned to 64, and so many.
    static std::int64_t roomFor(const FourierPlan& plan) {
        return (Width == lanes ? 2 : 4) * partLength(plan) + 2 * bufferLength(plan);
    }

    Spectrum(const FourierPlan& plan, const T* table, T* room)
        : plan_(plan),
          table_(table),
          first_(reinterpret_cast<Z*>(room)),
          second_(reinterpret_cast<Z*>(room + bufferLength(plan))),
          signals_{room + 2 * bufferLength(plan),
                   room + 2 * bufferLength(plan) + partLength(plan)} {}

    /// They have room for one term more than the core.
    SplitSignals<T> signals() const { return signals_; }

    /// Transforms the core in place, which is `signals` or their exchange.
    void transform(SplitSignals<T> x) const {
        if (!plan_.isConvolution()) {
            transformPadded(x);
            return;
        }
        multiply(x, table_ + plan_.chirpAt, plan_.core);
        for (T* const part : {x.re, x.im}) {
            std::fill(part + plan_.core * Width, part + plan_.padded * Width, T{0});
        }
        transformPadded(x);
        multiply(x, table_ + plan_.filterAt, plan_.padded);
        transformPadded(x.exchanged());
        multiply(x, table_ + plan_.chirpAt, plan_.core);
    }

    /// A single signal is taken as a matrix, so that vectors can go across it: its columns are
    /// transformed and twiddled, and then those of the transpose (Bailey 1990).
    HWY_NOINLINE void transformPadded(SplitSignals<T> x) const {
        if constexpr (Width == lanes) {
            store<true>(transformColumns<true>(x, plan_.padded, lanes, 0), x, plan_.padded, lanes,
                        0);
        } else {
            plan_.rows % lanes == 0 && plan_.padded % (plan_.rows * lanes) == 0
                ? transformAsMatrix<true>(x)
                : transformAsMatrix<false>(x);
        }
    }

private:
    // An odd number of cache lines keeps the arrays in different sets of the cache.
    static std::int64_t inLines(std::int64_t count) {
        return (partsOf(count, elementsIn<T>(64)) | 1) * elementsIn<T>(64);
    }
    static std::int64_t partLength(const FourierPlan& plan) {
        return inLines((plan.padded + 1) * Width);
    }
    static std::int64_t bufferLength(const FourierPlan& plan) {
        return inLines(2 * lanes * (Width == lanes ? plan.padded : plan.padded / plan.rows));
    }

    static HWY_NOINLINE void multiply(SplitSignals<T> x, const T* factors, std::int64_t count) {
        for (std::int64_t i = 0; i < count * Width; i += lanes) {
            const std::int64_t left = count * Width - i;
            const Z factor = Width == lanes ? Z::all(factors[i / lanes], factors[count + i / lanes])
                                            : Z{loadUpTo(d, factors + i, left),
                                                loadUpTo(d, factors + count + i, left)};
            const Z product = Z{loadUpTo(d, x.re + i, left), loadUpTo(d, x.im + i, left)} * factor;
            storeUpTo(product.re, d, x.re + i, left);
            storeUpTo(product.im, d, x.im + i, left);
        }
    }

    /// How many of the columns from `j` on one vector takes.
    template <bool IsWhole>
    static HWY_INLINE std::int64_t lanesAt(std::int64_t columns, std::int64_t j) {
        return IsWhole ? lanes : std::min(lanes, columns - j);
    }

    /// `IsWhole` says that the rows and the columns are both whole vectors.
    template <bool IsWhole>
    HWY_INLINE void transformAsMatrix(SplitSignals<T> x) const {
        const std::int64_t rows = plan_.rows;
        const std::int64_t columns = plan_.padded / rows;
        const SplitSignals<T> turned{signals_.im + partLength(plan_),
                                     signals_.im + 2 * partLength(plan_)};
        const T* const twiddles = table_ + plan_.twiddlesAt;
        for (std::int64_t j = 0; j < columns; j += lanes) {
            const std::int64_t count = lanesAt<IsWhole>(columns, j);
            Z* const done = transformColumns<IsWhole>(x, rows, columns, j);
            for (std::int64_t i = 1; i < rows; ++i) {
                const T* const at = twiddles + i * columns + j;
                done[i] =
                    done[i] * Z{loadUpTo(d, at, count), loadUpTo(d, at + plan_.padded, count)};
            }
            const T* const parts = reinterpret_cast<const T*>(done);
            storeTransposed(parts, rows, count, turned.re + j * rows);
            storeTransposed(parts + lanes, rows, count, turned.im + j * rows);
        }
        for (std::int64_t j = 0; j < rows; j += lanes) {
            store<IsWhole>(transformColumns<IsWhole>(turned, columns, rows, j), x, columns, rows,
                           j);
        }
    }

    /// Up to one vector of the columns of a matrix, from column `j` on.
    template <bool IsWhole>
    HWY_INLINE Z* transformColumns(SplitSignals<T> x, std::int64_t rows, std::int64_t columns,
                                   std::int64_t j) const {
        Z* const buffer = first_;
        for (std::int64_t i = 0; i < rows; ++i) {
            buffer[i] = {loadUpTo(d, x.re + i * columns + j, lanesAt<IsWhole>(columns, j)),
                         loadUpTo(d, x.im + i * columns + j, lanesAt<IsWhole>(columns, j))};
        }
        return Stockham<T>{rows, table_ + FourierPlan::rootsAt, plan_.padded}.transform(buffer,
                                                                                        second_);
    }

    template <bool IsWhole>
    static HWY_INLINE void store(const Z* from, SplitSignals<T> x, std::int64_t rows,
                                 std::int64_t columns, std::int64_t j) {
        for (std::int64_t i = 0; i < rows; ++i) {
            storeUpTo(from[i].re, d, x.re + i * columns + j, lanesAt<IsWhole>(columns, j));
            storeUpTo(from[i].im, d, x.im + i * columns + j, lanesAt<IsWhole>(columns, j));
        }
    }

    /// From one part of so many `Phasors`, of which `count` lanes are in use.
    static HWY_INLINE void storeTransposed(const T* from, std::int64_t rows, std::int64_t count,
                                           T* to) {
        std::int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
        for (; count == lanes && i + lanes <= rows; i += lanes) {
            for (std::int64_t lane = 0; lane < lanes; lane += blockLanes<T>) {
                transposeTile(d, from + 2 * lanes * i + lane, 2 * lanes, to + lane * rows + i,
                              rows);
            }
        }
#endif
        for (; i < rows; ++i) {
            for (std::int64_t lane = 0; lane < count; ++lane) {
                to[lane * rows + i] = from[2 * lanes * i + lane];
            }
        }
    }

    const FourierPlan& plan_;
    const T* table_;
    Z* first_;
    Z* second_;
    SplitSignals<T> signals_;
};

}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
