#include "cpu/fourier/plan.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <numbers>

namespace nd::detail::cpu {
namespace {

bool hasSmallFactors(std::int64_t number) {
    for (std::int64_t factor = 2; factor <= largestRadix && number > 1; ++factor) {
        while (number % factor == 0) {
            number /= factor;
        }
    }
    return number == 1;
}

/// The next product of 2, 3 and 5 whose rows and columns can both be whole vectors.
std::int64_t nextQuickLength(std::int64_t least) {
    std::int64_t best = INT64_MAX;
    for (std::int64_t fives = 1; fives <= 125; fives *= 5) {
        for (std::int64_t odd = fives; odd <= 243; odd *= 3) {
            std::int64_t length = 64 * odd;
            while (length < least) {
                length *= 2;
            }
            best = std::min(best, length);
        }
    }
    return best;
}

/// Rows and columns share the factors of 2 evenly, since vectors go across each in turn.
std::int64_t rowsFor(std::int64_t length) {
    const int twos = std::countr_zero(static_cast<std::uint64_t>(length));
    const std::int64_t unit = std::int64_t{1} << std::min(twos / 2, 4);
    auto rows = static_cast<std::int64_t>(std::sqrt(static_cast<double>(length))) / unit * unit;
    while (length % (rows * unit) != 0) {
        rows -= unit;
    }
    return rows;
}

/// The powers of exp(-2 pi i / order), each as the product of two from short tables.
class RootsOfUnity {
    using Wide = std::complex<long double>;

public:
    RootsOfUnity(std::int64_t order, Scratch& scratch)
        : order_(order),
          step_(static_cast<std::int64_t>(std::sqrt(static_cast<double>(order))) + 1),
          fine_(takeElements<Wide>(scratch, 2 * step_)),
          coarse_(fine_ + step_) {
        const long double angle = -2 * std::numbers::pi_v<long double> / order;
        for (std::int64_t i = 0; i < step_; ++i) {
            fine_[i] = std::polar(1.0L, angle * i);
            coarse_[i] = std::polar(1.0L, angle * (i * step_));
        }
    }

    /// Writes `count` real parts and then the imaginary ones, for the exponents `exponentOf(k)`.
    template <class T, class Exponent>
    void write(T* to, std::int64_t count, const Exponent& exponentOf) const {
        // A quarter turn has a part of exactly 0.
        const auto clean = [](long double x) {
            return static_cast<T>(std::abs(x) < 1e-17L ? 0 : x);
        };
        for (std::int64_t k = 0; k < count; ++k) {
            const std::int64_t exponent = exponentOf(k) % order_;
            const Wide root = coarse_[exponent / step_] * fine_[exponent % step_];
            to[k] = clean(root.real());
            to[count + k] = clean(root.imag());
        }
    }

private:
    std::int64_t order_;
    std::int64_t step_;
    Wide* fine_;
    Wide* coarse_;
};

template <class T>
void fillTable(const FourierPlan& plan, T* table, Scratch& scratch) {
    const auto itself = [](std::int64_t k) { return k; };
    const RootsOfUnity roots{plan.padded, scratch};
    const std::int64_t columns = plan.padded / plan.rows;
    roots.write(table + FourierPlan::rootsAt, plan.padded, itself);
    roots.write(table + plan.twiddlesAt, plan.padded,
                [columns](std::int64_t k) { return k / columns * (k % columns); });
    if (plan.isHalved()) {
        RootsOfUnity{plan.length, scratch}.write(table + plan.halvingAt, plan.core + 1, itself);
    }
    if (!plan.isConvolution()) {
        return;
    }
    T* const chirp = table + plan.chirpAt;
    RootsOfUnity{2 * plan.core, scratch}.write(chirp, plan.core,
                                               [](std::int64_t k) { return k * k; });
    T* const filter = table + plan.filterAt;
    std::fill_n(filter, 2 * plan.padded, T{0});
    for (std::int64_t k = 0; k < plan.core; ++k) {
        for (const std::int64_t place : {k, (plan.padded - k) % plan.padded}) {
            filter[place] = chirp[k] / static_cast<T>(plan.padded);
            filter[plan.padded + place] = -chirp[plan.core + k] / static_cast<T>(plan.padded);
        }
    }
    transformFilter(plan, table, scratch);
}

}  // namespace

FourierPlan::FourierPlan(const FourierSize& size)
    : length(size.length),
      core(size.isReal && length % 2 == 0 ? length / 2 : length),
      padded(hasSmallFactors(core) ? core : nextQuickLength(2 * core - 1)),
      rows(rowsFor(padded)),
      twiddlesAt(2 * padded),
      halvingAt(twiddlesAt + 2 * padded),
      chirpAt(halvingAt + (isHalved() ? 2 * (core + 1) : 0)),
      filterAt(chirpAt + (isConvolution() ? 2 * core : 0)),
      tableLength(filterAt + (isConvolution() ? 2 * padded : 0)) {}

}  // namespace nd::detail::cpu

std::int64_t nd::detail::fourierTableLength(const FourierSize& size) {
    return cpu::FourierPlan{size}.tableLength;
}

void nd::detail::fillFourierTable(const FourierSize& size, void* table, Scratch& scratch) {
    const cpu::FourierPlan plan{size};
    size.parts == DType::Float32 ? cpu::fillTable(plan, static_cast<float*>(table), scratch)
                                 : cpu::fillTable(plan, static_cast<double*>(table), scratch);
}
