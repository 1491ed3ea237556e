#include "cpu/reduce_leaves.hpp"

#include <cstdint>
#include <type_traits>

#include "cpu/arithmetic.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/reduce_leaves.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "cpu/simd_inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace nd::detail::cpu::HWY_NAMESPACE {
namespace {

/// Few targets multiply 64-bit integers in vectors, so their products take one lane.
template <ReduceOp Op, class T>
using TagFor = std::conditional_t<Op == ReduceOp::Prod && std::is_integral_v<T>,
                                  hn::CappedTag<T, 1>, hn::ScalableTag<T>>;

template <ReduceOp Op, class D>
HWY_INLINE hn::Vec<D> combine([[maybe_unused]] D d, hn::Vec<D> a, hn::Vec<D> b) {
    constexpr bool integral = std::is_integral_v<hn::TFromD<D>>;
    if constexpr (Op == ReduceOp::Sum) {
        return hn::Add(a, b);
    } else if constexpr (Op == ReduceOp::Prod && integral) {
        return hn::Set(d, hn::GetLane(a) * hn::GetLane(b));
    } else if constexpr (Op == ReduceOp::Prod) {
        return hn::Mul(a, b);
    } else if constexpr (integral) {
        return Op == ReduceOp::Min ? hn::Min(a, b) : hn::Max(a, b);
    } else {
        // What Highway's Min and Max make of NaN depends on the target.
        const auto beyond = Op == ReduceOp::Min ? hn::Lt(b, a) : hn::Gt(b, a);
        return hn::IfThenElse(hn::Or(beyond, hn::IsNaN(b)), b, a);
    }
}

/// Combines `Count` vectors that are `stride` apart, as a balanced tree.
template <ReduceOp Op, std::int64_t Count, class D>
HWY_INLINE hn::Vec<D> combineTree(D d, const hn::TFromD<D>* in, std::int64_t stride) {
    if constexpr (Count == 1) {
        return hn::LoadU(d, in);
    } else {
        return combine<Op>(d, combineTree<Op, Count / 2>(d, in, stride),
                           combineTree<Op, Count / 2>(d, in + Count / 2 * stride, stride));
    }
}

/// Combines the lanes of `partial` and `count` more elements, fewer than a vector, by halving.
template <ReduceOp Op, class D>
HWY_INLINE hn::TFromD<D> combineLanes([[maybe_unused]] D d, hn::Vec<D> partial,
                                      [[maybe_unused]] const hn::TFromD<D>* in,
                                      [[maybe_unused]] std::int64_t count) {
#if HWY_TARGET != HWY_SCALAR
    if constexpr (hn::MaxLanes(D{}) > 1) {
        const hn::Half<D> half;
        auto halved = combine<Op>(half, hn::LowerHalf(half, partial), hn::UpperHalf(half, partial));
        if ((count & widthOf(half)) != 0) {
            halved = combine<Op>(half, halved, hn::LoadU(half, in));
            in += widthOf(half);
        }
        return combineLanes<Op>(half, halved, in, count);
    }
#endif
    return hn::GetLane(partial);
}

/// Combines the first four pages of a row. Four streams come from memory a fifth faster than one.
template <ReduceOp Op, class D>
HWY_INLINE hn::Vec<D> combinePages(D d, const hn::TFromD<D>* row) {
    constexpr std::int64_t page = elementsIn<hn::TFromD<D>>(pageBytes);
    auto even = combineTree<Op, 4>(d, row, page);
    auto odd = combineTree<Op, 4>(d, row + widthOf(d), page);
    for (std::int64_t i = 2 * widthOf(d); i < page; i += 2 * widthOf(d)) {
        even = combine<Op>(d, even, combineTree<Op, 4>(d, row + i, page));
        odd = combine<Op>(d, odd, combineTree<Op, 4>(d, row + i + widthOf(d), page));
    }
    return combine<Op>(d, even, odd);
}

template <ReduceOp Op, class T>
void reduceRows(const void* in, std::int64_t count, std::int64_t length, void* out) {
    constexpr std::int64_t fourPages = elementsIn<T>(4 * pageBytes);
    const TagFor<Op, T> d;
    const hn::CappedTag<T, 1> one;
    const std::int64_t lanes = widthOf(d);
    const auto* row = static_cast<const T*>(in);
    for (std::int64_t r = 0; r < count; ++r, row += length) {
        if (length < lanes) {
            auto partial = hn::LoadU(one, row);
            for (std::int64_t i = 1; i < length; ++i) {
                partial = combine<Op>(one, partial, hn::LoadU(one, row + i));
            }
            static_cast<T*>(out)[r] = hn::GetLane(partial);
            continue;
        }
        auto partial = length >= fourPages ? combinePages<Op>(d, row) : hn::LoadU(d, row);
        std::int64_t i = length >= fourPages ? fourPages : lanes;
        for (; i + 8 * lanes <= length; i += 8 * lanes) {
            partial = combine<Op>(d, partial, combineTree<Op, 8>(d, row + i, lanes));
        }
        for (; i + lanes <= length; i += lanes) {
            partial = combine<Op>(d, partial, hn::LoadU(d, row + i));
        }
        static_cast<T*>(out)[r] = combineLanes<Op>(d, partial, row + i, length - i);
    }
}

/// Reduces a group of rows, in whole vectors of `D` from column `j` on. Returns where it stopped.
template <ReduceOp Op, class D, class T>
HWY_INLINE std::int64_t reduceGroup(D d, const T* in, std::int64_t count, std::int64_t stride,
                                    std::int64_t j, std::int64_t width, T* out, bool accumulate) {
    for (; j + widthOf(d) <= width; j += widthOf(d)) {
        auto partial = hn::LoadU(d, in + j);
        if (count == ReduceLeaves::groupRows) {
            partial = combineTree<Op, ReduceLeaves::groupRows>(d, in + j, stride);
        } else {
            for (std::int64_t r = 1; r < count; ++r) {
                partial = combine<Op>(d, partial, hn::LoadU(d, in + r * stride + j));
            }
        }
        hn::StoreU(accumulate ? combine<Op>(d, hn::LoadU(d, out + j), partial) : partial, d,
                   out + j);
    }
    return j;
}

template <ReduceOp Op, class T>
void reduceColumns(const void* in, std::int64_t count, std::int64_t stride, std::int64_t width,
                   void* out, bool accumulate) {
    auto* to = static_cast<T*>(out);
    for (std::int64_t r = 0; r < count; r += ReduceLeaves::groupRows, accumulate = true) {
        const T* from = static_cast<const T*>(in) + r * stride;
        const std::int64_t rows = std::min(ReduceLeaves::groupRows, count - r);
        const std::int64_t done =
            reduceGroup<Op>(TagFor<Op, T>{}, from, rows, stride, 0, width, to, accumulate);
        reduceGroup<Op>(hn::CappedTag<T, 1>{}, from, rows, stride, done, width, to, accumulate);
    }
}

template <ReduceOp Op, class T>
constexpr ReduceLeaves leaves{reduceRows<Op, T>, reduceColumns<Op, T>};

template <class T>
ReduceLeaves leavesOf(ReduceOp op) {
    switch (op) {
        case ReduceOp::Sum:
            return leaves<ReduceOp::Sum, Wrapping<T>>;
        case ReduceOp::Prod:
            return leaves<ReduceOp::Prod, Wrapping<T>>;
        case ReduceOp::Min:
            return leaves<ReduceOp::Min, T>;
        default:
            return leaves<ReduceOp::Max, T>;
    }
}

ReduceLeaves leavesFor(ReduceOp op, DType compute) {
    switch (compute) {
        case DType::Float32:
            return leavesOf<float>(op);
        case DType::Float64:
            return leavesOf<double>(op);
        case DType::Int64:
            return leavesOf<std::int64_t>(op);
        default:
            return op == ReduceOp::Min ? leaves<ReduceOp::Min, std::uint8_t>
                                       : leaves<ReduceOp::Max, std::uint8_t>;
    }
}

}  // namespace
}  // namespace nd::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nd::detail::cpu {

HWY_EXPORT(leavesFor);

ReduceLeaves findReduceLeaves(ReduceOp op, DType compute) {
    return HWY_DYNAMIC_DISPATCH(leavesFor)(op, compute);
}

}  // namespace nd::detail::cpu
#endif
