// Conversions between any two dtypes, in plain loops.

#include <algorithm>
#include <type_traits>

#include "backend/elements.hpp"
#include "core/complex_types.hpp"
#include "cpu/copy/copy.hpp"

namespace nd::detail::cpu {
namespace {

template <class From, class To>
void cast(BlockSize size, const Plane& in, const Plane& out) {
    const std::int64_t inStep = in.columnStride / std::int64_t{sizeof(From)};
    const std::int64_t outStep = out.columnStride / std::int64_t{sizeof(To)};
    for (std::int64_t row = 0; row < size.rows; ++row) {
        const From* __restrict from = in.at<From>(row);
        To* __restrict to = out.at<To>(row);
        if (inStep == 0 && outStep == 1) {
            std::fill_n(to, size.columns, convertElement<To>(*from));
        } else if (inStep == 1 && outStep == 1) {
            std::transform(from, from + size.columns, to,
                           [](From x) { return convertElement<To>(x); });
        } else {
            for (std::int64_t i = 0; i < size.columns; ++i) {
                to[i * outStep] = convertElement<To>(from[i * inStep]);
            }
        }
    }
}

}  // namespace

CopyKernel findCast(DType from, DType to) {
    return visitAnyType(from, [to]<class From>(std::type_identity<From>) {
        return visitAnyType(to, []<class To>(std::type_identity<To>) -> CopyKernel {
            if constexpr (std::is_same_v<From, To> ||
                          dropsImaginary(dtypeOf<From>(), dtypeOf<To>())) {
                return nullptr;
            } else {
                return cast<From, To>;
            }
        });
    });
}

}  // namespace nd::detail::cpu
