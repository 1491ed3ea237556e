#include "array/element_range.hpp"

#include <cmath>

#include "array/copy.hpp"
#include "core/complex_types.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

/// The least magnitude that rounds to infinity: the largest value and half its last place.
double overflowOf(DType floating) noexcept {
    switch (floating) {
        case DType::Float16:
            return 0x1.ffep15;
        case DType::BFloat16:
            return 0x1.ffp127;
        case DType::Float32:
            return 0x1.ffffffp127;
        default:
            return HUGE_VAL;
    }
}

/// Calls `visit` with each element from an axis on, in row-major order.
template <class T, class Visit>
void forEachElement(const T* first, const NDArray& x, std::size_t axis, const Visit& visit) {
    if (axis == x.ndim()) {
        visit(*first);
        return;
    }
    const std::int64_t stride = x.strides()[axis];
    for (std::int64_t i = 0, length = x.shape()[axis]; i < length; ++i) {
        axis + 1 == x.ndim() ? visit(first[i * stride])
                             : forEachElement(first + i * stride, x, axis + 1, visit);
    }
}

}  // namespace

void checkElementsFit(const char* op, const NDArray& x, DType dtype) {
    checkKeepsImaginary(op, x.dtype(), dtype);
    if (dtype == x.dtype() || dtype == DType::Bool || x.size() == 0 ||
        (promoteTypes(x.dtype(), dtype) == dtype && dtype != DType::Float16)) {
        return;
    }
    const double overflow = overflowOf(realType(dtype));
    visitAnyType(x.dtype(), [&]<class T>(std::type_identity<T>) {
        const auto* const first = reinterpret_cast<const T*>(hostData(op, x, Access::Read));
        std::int64_t index = 0;
        const auto check = [&](auto value) {
            const double magnitude = std::abs(static_cast<double>(value));
            if (isInexact(dtype) ? std::isfinite(magnitude) && magnitude >= overflow
                                 : !holds(dtype, value)) {
                fail(
                    "{}: {}{} does not fit in {}. Read it as {}, or to wrap or clamp it, call "
                    "astype first",
                    op, value, x.size() == 1 ? "" : fmt::format(", which is element {},", index),
                    dtype, x.dtype());
            }
        };
        forEachElement(first, x, 0, [&](T element) {
            if constexpr (ComplexNumber<T>) {
                check(element.real());
                check(element.imag());
            } else if constexpr (std::is_integral_v<T>) {
                check(+element);
            } else {
                check(static_cast<double>(+element));
            }
            ++index;
        });
    });
}

}  // namespace nd::detail
