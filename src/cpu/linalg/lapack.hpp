#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backend/operands.hpp"
#include "core/complex_types.hpp"
#include "cpu/kernels.hpp"
#include "cpu/matmul/openblas.hpp"

namespace nd::detail::cpu {

/// The name of a routine of LAPACK or the BLAS, without the letter for its type.
struct RoutineName {
    template <std::size_t N>
    consteval RoutineName(const char (&name)[N]) {  // NOLINT(*-avoid-c-arrays): it is a literal
        std::copy_n(name, N - 1, text.begin() + 1);
        text[N] = '_';
    }

    std::array<char, 8> text{};
};

namespace fortran {

/// Fortran takes a number by its address.
template <class T>
struct Argument {
    T value;

    const void* address() const {
        if constexpr (std::is_pointer_v<T>) {
            return value;
        } else {
            return &value;
        }
    }
};

template <class T>
auto argumentOf(T value) {
    if constexpr (std::is_same_v<T, std::int64_t>) {
        return Argument<int>{static_cast<int>(value)};
    } else {
        return Argument<T>{value};
    }
}

template <class>
using Address = const void*;

}  // namespace fortran

/// Calls the routine for `T`, which has the second name if that is complex. OpenBLAS must be there.
template <class T, RoutineName RealName, RoutineName ComplexName = RealName, class... Arguments>
void callRoutine(Arguments... arguments) {
    // The lengths of up to four strings follow, all of one letter. A routine ignores any others.
    using Length = std::size_t;
    using Routine = void(fortran::Address<Arguments>..., Length, Length, Length, Length);
    static auto* const routine = [] {
        RoutineName name = ComplexNumber<T> ? ComplexName : RealName;
        name.text[0] = std::string_view{"sdcz"}[(ComplexNumber<T> ? 2 : 0) + sizeof(RealOf<T>) / 8];
        return reinterpret_cast<Routine*>(openBlas()->find(name.text.data()));
    }();
    routine(fortran::argumentOf(arguments).address()..., 1, 1, 1, 1);
}

/// A work array of the size that a routine asks for, when it is called with the length -1.
template <class T>
struct Work {
    /// `call(array, length)` calls the routine.
    template <class Call>
    Work(Scratch& scratch, const Call& call) {
        T wanted{};
        call(&wanted, -1);
        length = static_cast<int>(std::real(wanted) * (1 + 0x1p-20)) + 1;  // a float may round down
        data = takeElements<T>(scratch, length);
    }

    T* data;
    int length;
};

/// Writes a row-major matrix of this size as a column-major one. With the two lengths swapped, it
/// does the opposite.
template <class T>
void transposeMatrix(const T* from, std::int64_t rows, std::int64_t columns, T* to) {
    const std::array down{std::int64_t{1}, columns};
    const std::array across{rows, std::int64_t{1}};
    copy(std::array{columns, rows}, {const_cast<T*>(from), dtypeOf<T>(), down.data()},
         {to, dtypeOf<T>(), across.data()});
}

}  // namespace nd::detail::cpu
