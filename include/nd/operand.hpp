#pragma once

#include <type_traits>

#include <nd/ndarray.hpp>
#include <nd/scalar.hpp>

// The argument types of elementwise ops. They refer to their array, so they must not outlive the
// call.

namespace nd {

/// An array or a number.
///
/// If the array is an rvalue and the last reference to a buffer that lies where the result would
/// go, the result takes that buffer over.
class Operand {
public:
    Operand(const NDArray& array) noexcept : array_(&array) {}
    Operand(NDArray&& array) noexcept : array_(&array), expiring_(&array) {}
    Operand(Scalar value) noexcept : value_(value) {}

    template <class T>
        requires(std::is_arithmetic_v<T> || detail::ComplexNumber<T>)
    Operand(T value) noexcept : value_(value) {}

private:
    friend struct detail::ArrayAccess;

    const NDArray* array_ = nullptr;
    NDArray* expiring_ = nullptr;
    Scalar value_ = 0;
};

/// An `Operand` that must be an array.
class ArrayOperand : public Operand {
public:
    ArrayOperand(const NDArray& array) noexcept : Operand(array) {}
    ArrayOperand(NDArray&& array) noexcept : Operand(std::move(array)) {}
};

/// NumPy's `out=`: `add(a, b, Out{c})` writes into `c` and returns it.
///
/// The array may overlap the operands. It needs the result's shape, and a dtype of the result's
/// kind or a higher one. No gradient is recorded, so operands that require one are an `Error`,
/// unless under `NoGrad`.
class Out {
public:
    Out() = default;
    explicit Out(const NDArray& array) noexcept : array_(&array) {}

private:
    friend struct detail::ArrayAccess;

    const NDArray* array_ = nullptr;
};

}  // namespace nd
