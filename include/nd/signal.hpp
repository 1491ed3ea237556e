#pragma once

#include <cstdint>

#include <nd/ndarray.hpp>

// Signals and polynomials. Integers become floats, as in `divide`.

namespace nd {

/// Which overlaps of two vectors give a result.
enum class Overlap : std::uint8_t {
    Full,   ///< all
    Same,   ///< the middle ones, as many as the longer vector has elements
    Valid,  ///< those in which the shorter vector lies within the longer
};

/// Of two vectors, neither of them empty. It takes as many steps as the product of their lengths.
ND_API NDArray convolve(const NDArray& a, const NDArray& v, Overlap overlap = Overlap::Full);

/// `sum(a[n + k] * conj(v[n]))`, for each shift k.
ND_API NDArray correlate(const NDArray& a, const NDArray& v, Overlap overlap = Overlap::Valid);

/// The polynomial at each element of `x`. The coefficient of the highest power comes first.
ND_API NDArray polyval(const NDArray& coefficients, const NDArray& x);

/// A new last axis with the powers of `x`, from `count - 1` down to 0. A polynomial through points
/// is `linalg::lstsq(vander(x, degree + 1), y).solution`.
ND_API NDArray vander(const NDArray& x, Index count);

}  // namespace nd
