#include "onnx/import/fourier.hpp"

#include <algorithm>
#include <bit>
#include <numbers>

namespace nd::detail {
namespace {

Fourier::Complex turnedBack(std::size_t part, std::size_t whole) {
    return std::polar(
        1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

Fourier::Fourier(std::size_t length) {
    const std::size_t size = std::has_single_bit(length) ? length : std::bit_ceil(2 * length);
    for (std::size_t i = 0; i < size / 2; ++i) {
        roots_.push_back(turnedBack(i, size));
    }
    if (size == length) {
        return;
    }
    filter_.resize(size);
    for (std::size_t i = 0; i < length; ++i) {
        chirp_.push_back(turnedBack(i * i % (2 * length), 2 * length));
        filter_[i] = filter_[(size - i) % size] = std::conj(chirp_[i]) / static_cast<double>(size);
    }
    transformPowerOfTwo(filter_);
}

void Fourier::transformPowerOfTwo(std::span<Complex> signal) const {
    const std::size_t size = signal.size();
    for (std::size_t i = 0, mirrored = 0; i + 1 < size; ++i) {
        if (i < mirrored) {
            std::swap(signal[i], signal[mirrored]);
        }
        mirrored ^= size - (size >> (std::countr_one(i) + 1));
    }
    for (std::size_t half = 1; half < size; half *= 2) {
        const std::size_t step = size / 2 / half;
        for (std::size_t start = 0; start < size; start += 2 * half) {
            for (std::size_t i = 0; i < half; ++i) {
                const Complex odd = signal[start + half + i] * roots_[i * step];
                signal[start + half + i] = signal[start + i] - odd;
                signal[start + i] += odd;
            }
        }
    }
}

// The inverse transform is the conjugate of that of the conjugate.
void Fourier::transform(std::span<Complex> signal) {
    if (chirp_.empty()) {
        transformPowerOfTwo(signal);
        return;
    }
    work_.assign(filter_.size(), {});
    std::ranges::transform(signal, chirp_, work_.begin(), std::multiplies{});
    transformPowerOfTwo(work_);
    std::ranges::transform(work_, filter_, work_.begin(),
                           [](Complex a, Complex b) { return std::conj(a * b); });
    transformPowerOfTwo(work_);
    std::ranges::transform(chirp_, work_, signal.begin(),
                           [](Complex a, Complex b) { return a * std::conj(b); });
}

}  // namespace nd::detail
