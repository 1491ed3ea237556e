// Against the sum that defines the transform, on each target.

#include <complex>
#include <list>
#include <numbers>
#include <random>
#include <vector>

#include "backend/host_calls.hpp"
#include "cpu/kernel_support.hpp"
#include "support/thread_limit.hpp"

namespace nd::test {
namespace {

using detail::FourierKind;
using Phasor = std::complex<double>;

class SeveralScratches final : public detail::Scratch {
public:
    std::byte* take(std::size_t bytes) override { return parts_.emplace_back().take(bytes); }

private:
    std::list<HeapScratch> parts_;
};

/// A real signal and a complex one, with their spectra.
struct KnownSpectra {
    explicit KnownSpectra(std::int64_t length) {
        std::mt19937 random{1};
        std::normal_distribution<double> normal;
        std::vector<Phasor> roots;
        for (std::int64_t i = 0; i < length; ++i) {
            signals[0].emplace_back(normal(random));
            signals[1].emplace_back(signals[0].back().real(), normal(random));
            roots.push_back(std::polar(
                1.0, -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length)));
        }
        for (std::size_t kind = 0; kind < 2; ++kind) {
            spectra[kind].resize(length);
            for (std::int64_t i = 0; i < length * length; ++i) {
                spectra[kind][i / length] +=
                    signals[kind][i % length] * roots[i / length * (i % length) % length];
            }
        }
        spectra[0].resize(length / 2 + 1);
    }

    std::array<std::vector<Phasor>, 2> signals;
    std::array<std::vector<Phasor>, 2> spectra;
};

/// As (outer, terms, inner), where each line is its number, plus one, times the terms.
template <class T>
std::vector<T> asLines(const std::vector<Phasor>& terms, bool isReal, std::int64_t outer,
                       std::int64_t inner) {
    std::vector<T> numbers;
    for (std::int64_t i = 0; i < outer; ++i) {
        for (const Phasor& term : terms) {
            for (std::int64_t j = 0; j < inner; ++j) {
                const Phasor own = term * static_cast<double>(i * inner + j + 1);
                numbers.push_back(static_cast<T>(own.real()));
                numbers.insert(numbers.end(), isReal ? 0 : 1, static_cast<T>(own.imag()));
            }
        }
    }
    return numbers;
}

template <class T>
void checkTransform(const KnownSpectra& known, FourierKind kind, std::int64_t outer,
                    std::int64_t inner) {
    const bool isReal = kind >= FourierKind::RealToHalf;
    const bool isInverse = kind == FourierKind::Inverse || kind == FourierKind::HalfToReal;
    const detail::FourierSize size{std::ssize(known.signals[0]), isReal, dtypeOf<T>()};
    std::vector<T> in = asLines<T>(known.signals[isReal ? 0 : 1], isReal, outer, inner);
    std::vector<T> expected = asLines<T>(known.spectra[isReal ? 0 : 1], false, outer, inner);
    if (isInverse) {
        std::swap(in, expected);
    }
    SeveralScratches scratch;
    std::vector<T> table(detail::fourierTableLength(size));
    detail::fillFourierTable(size, table.data(), scratch);
    std::vector<T> out(expected.size());
    detail::transformOnHost(
        {kind, size, outer, inner, isInverse ? 1 / static_cast<double>(size.length) : 1,
         table.data(), in.data(), out.data()},
        scratch);
    const double scale = std::abs(std::ranges::max(expected, {}, [](T x) { return std::abs(x); }));
    for (std::size_t i = 0; i < out.size(); ++i) {
        ASSERT_NEAR(out[i], expected[i], 32 * std::numeric_limits<T>::epsilon() * scale)
            << "kind " << static_cast<int>(kind) << ", " << size.parts << ", element " << i;
    }
}

// Each radix, Bluestein's method, and lines that go abreast and alone, with ragged vectors.
TEST(Fourier, FollowsTheDefinitionForAnyLengthAndLayout) {
    std::int64_t number = 0;
    for (const std::int64_t length :
         {1, 2, 3, 4, 5, 6, 8, 14, 31, 37, 45, 74, 128, 330, 331, 512}) {
        SCOPED_TRACE(length);
        const KnownSpectra known{length};
        onEachTarget([&] {
            const ThreadLimit limit{1 + static_cast<int>(number++ % 2)};
            for (const auto& [outer, inner] : {std::pair{1, 1}, {2, 2}, {2, 17}}) {
                for (int kind = 0; kind < 4; ++kind) {
                    checkTransform<float>(known, static_cast<FourierKind>(kind), outer, inner);
                    checkTransform<double>(known, static_cast<FourierKind>(kind), outer, inner);
                }
            }
        });
    }
}

}  // namespace
}  // namespace nd::test
