#pragma once

#include <nd/operand.hpp>

// The parts of complex numbers. Each result is a new array, and passes gradients on.
// docs/dtypes.md lists the ops that take complex arrays.

namespace nd {

/// `real + imag * 1j`, with broadcasting: complex128 if the parts promote to float64, and otherwise
/// complex64.
ND_API NDArray makeComplex(const Operand& real, const Operand& imag);

/// These three take real arrays too. `real` and `conj` return such an array itself.
ND_API NDArray real(const NDArray& z);
ND_API NDArray imag(const NDArray& z);
ND_API NDArray conj(const NDArray& z);

/// In radians, from -pi to pi.
ND_API NDArray angle(const NDArray& z);

}  // namespace nd
