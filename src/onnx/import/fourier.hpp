#pragma once

#include <complex>
#include <span>
#include <vector>

namespace nd::detail {

/// The discrete Fourier transform of one length, in n log n steps. A length that is no power of two
/// becomes a convolution of one that is (Bluestein 1970).
class Fourier {
public:
    using Complex = std::complex<double>;

    explicit Fourier(std::size_t length);

    /// In place, with the negative sign in the exponent and no factor.
    void transform(std::span<Complex> signal);

private:
    void transformPowerOfTwo(std::span<Complex> signal) const;

    std::vector<Complex> roots_;
    std::vector<Complex> chirp_;   // empty for a power of two
    std::vector<Complex> filter_;  // the transform of the chirp's conjugate
    std::vector<Complex> work_;
};

}  // namespace nd::detail
