#pragma once

#include <cstdint>
#include <optional>

#include <nd/ndarray.hpp>

/// Discrete Fourier transforms of any length, on the host, with NumPy's conventions. Results have
/// float64 parts for float64, complex128, and integers of 32 bits or more, and otherwise float32.
/// See docs/linear-algebra.md.
namespace nd::fft {

/// Which direction is divided by the length. With `Ortho`, both are divided by its root.
enum class Norm : std::uint8_t { Backward, Ortho, Forward };

struct Options {
    std::optional<Index> length{};  ///< of the signal; the input is cut, or padded with zeros
    Index axis = -1;
    Norm norm = Norm::Backward;
};

/// For several axes. Without `axes`, they are the last as many as there are lengths, or else all.
struct AxesOptions {
    std::optional<Shape> lengths{};  ///< -1 keeps that of the input
    std::optional<Axes> axes{};
    Norm norm = Norm::Backward;
};

ND_API NDArray fft(const NDArray& x, const Options& options = {});
ND_API NDArray ifft(const NDArray& x, const Options& options = {});

/// The first `length / 2 + 1` terms for a real signal.
ND_API NDArray rfft(const NDArray& x, const Options& options = {});

/// The real signal for those terms. By default its length is even.
ND_API NDArray irfft(const NDArray& x, const Options& options = {});

/// The real spectrum of a Hermitian signal, of which `x` is the first half, and back.
ND_API NDArray hfft(const NDArray& x, const Options& options = {});
ND_API NDArray ihfft(const NDArray& x, const Options& options = {});

ND_API NDArray fftn(const NDArray& x, const AxesOptions& options = {});
ND_API NDArray ifftn(const NDArray& x, const AxesOptions& options = {});

/// The last of the axes is the one that is halved.
ND_API NDArray rfftn(const NDArray& x, const AxesOptions& options = {});
ND_API NDArray irfftn(const NDArray& x, const AxesOptions& options = {});

/// The frequency of each term of `fft` and of `rfft`, for samples that are `spacing` apart.
ND_API NDArray fftfreq(Index length, double spacing = 1, DType dtype = DType::Float32,
                       Device device = {});
ND_API NDArray rfftfreq(Index length, double spacing = 1, DType dtype = DType::Float32,
                        Device device = {});

/// Moves the frequency 0 to the middle of the given axes, or of all, and back.
ND_API NDArray fftshift(const NDArray& x, const std::optional<Axes>& axes = {});
ND_API NDArray ifftshift(const NDArray& x, const std::optional<Axes>& axes = {});

}  // namespace nd::fft
