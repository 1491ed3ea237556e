// The distributions that have no kernel. The host draws them with Boost.Random, and each element
// has a small generator of its own, which is seeded from the stream.

#include <cmath>

#include <boost/random/binomial_distribution.hpp>
#include <boost/random/exponential_distribution.hpp>
#include <boost/random/extreme_value_distribution.hpp>
#include <boost/random/gamma_distribution.hpp>
#include <boost/random/laplace_distribution.hpp>
#include <boost/random/poisson_distribution.hpp>
#include <boost/random/student_t_distribution.hpp>

#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/random.hpp>
#include <nd/views.hpp>

#include "core/fail.hpp"
#include "primitive/compose.hpp"

namespace nd {

using namespace detail;
namespace laws = boost::random;

namespace {

/// SplitMix64 (Steele, Lea and Flood 2014).
struct ElementEngine {
    using result_type = std::uint64_t;

    static constexpr result_type min() { return 0; }
    static constexpr result_type max() { return UINT64_MAX; }

    result_type operator()() {
        result_type bits = state += 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        return bits ^ bits >> 31;
    }

    result_type state;
};

void requireOfLaw(const char* op, bool holds, const char* rule, double given) {
    if (!holds || !std::isfinite(given)) {
        fail("{}: {}, but it is {}", op, rule, given);
    }
}

void checkScale(const char* op, double scale) {
    requireOfLaw(op, scale >= 0, "the scale must be finite and 0 or more", scale);
}

void checkLocation(const char* op, double location) {
    requireOfLaw(op, true, "the location must be finite", location);
}

void checkPositive(const char* op, double parameter) {
    requireOfLaw(op, parameter > 0, "a parameter of its shape must be finite and above 0",
                 parameter);
}

void checkProbability(const char* op, double p) {
    requireOfLaw(op, p >= 0 && p <= 1, "the probability must be from 0 to 1", p);
}

template <class Law>
NDArray drawEach(const char* op, Generator& generator, const Shape& shape, DType dtype,
                 Device device, Law law) {
    using T = decltype(law(std::declval<ElementEngine&>()));
    if (std::is_floating_point_v<T> && !isFloating(dtype)) {
        fail("{}: the dtype must be floating, but is {}", op, dtype);
    }
    const NDArray seeds = generator.integers(shape, INT64_MIN, INT64_MAX);
    const auto* const from =
        reinterpret_cast<const std::uint64_t*>(hostData(op, seeds, Access::Read));
    const NDArray values = constantOn(op, shape, dtypeOf<T>(), Device::cpu(), [&](std::byte* data) {
        for (std::int64_t i = 0; i < seeds.size(); ++i) {
            ElementEngine engine{from[i]};
            reinterpret_cast<T*>(data)[i] = law(engine);
        }
    });
    return convert(op, values, dtype).to(device);
}

/// `location + scale * x`, for the standard form of a law.
template <class Law>
auto placed(const char* op, double location, double scale, Law law) {
    checkLocation(op, location);
    checkScale(op, scale);
    return [=](ElementEngine& engine) mutable { return location + scale * law(engine); };
}

}  // namespace

NDArray Generator::exponential(const Shape& shape, double scale, DType dtype, Device device) {
    constexpr const char* op = "exponential";
    return drawEach(op, *this, shape, dtype, device,
                    placed(op, 0, scale, laws::exponential_distribution<>{}));
}

NDArray Generator::laplace(const Shape& shape, double location, double scale, DType dtype,
                           Device device) {
    constexpr const char* op = "laplace";
    return drawEach(op, *this, shape, dtype, device,
                    placed(op, location, scale, laws::laplace_distribution<>{}));
}

NDArray Generator::gumbel(const Shape& shape, double location, double scale, DType dtype,
                          Device device) {
    constexpr const char* op = "gumbel";
    return drawEach(op, *this, shape, dtype, device,
                    placed(op, location, scale, laws::extreme_value_distribution<>{0, 1}));
}

NDArray Generator::gamma(const Shape& shape, double k, double scale, DType dtype, Device device) {
    constexpr const char* op = "gamma";
    checkPositive(op, k);
    return drawEach(op, *this, shape, dtype, device,
                    placed(op, 0, scale, laws::gamma_distribution<>{k}));
}

// Gamma draws of a small shape underflow, so it compares their logarithms.
NDArray Generator::beta(const Shape& shape, double a, double b, DType dtype, Device device) {
    constexpr const char* op = "beta";
    checkPositive(op, a);
    checkPositive(op, b);
    return drawEach(op, *this, shape, dtype, device, [a, b](ElementEngine& engine) {
        const auto logOfGamma = [&](double k) {
            const double larger = laws::gamma_distribution<>{k + 1}(engine);
            return std::log(larger) - laws::exponential_distribution<>{}(engine) / k;
        };
        const double first = logOfGamma(a);
        return 1 / (1 + std::exp(logOfGamma(b) - first));
    });
}

NDArray Generator::standardT(const Shape& shape, double freedom, DType dtype, Device device) {
    checkPositive("standardT", freedom);
    return drawEach("standardT", *this, shape, dtype, device,
                    laws::student_t_distribution<>{freedom});
}

NDArray Generator::lognormal(const Shape& shape, double mean, double sigma, DType dtype,
                             Device device) {
    return convert("lognormal", exp(normal(shape, mean, sigma, computeType(dtype), device)), dtype);
}

NDArray Generator::bernoulli(const Shape& shape, double p, Device device) {
    checkProbability("bernoulli", p);
    return uniform(shape, 0, 1, DType::Float64, device) < p;
}

NDArray Generator::poisson(const Shape& shape, double mean, Device device) {
    constexpr const char* op = "poisson";
    requireOfLaw(op, mean >= 0 && mean <= 1e12, "the mean must be from 0 to 1e12", mean);
    return drawEach(op, *this, shape, DType::Int64, device,
                    [mean, law = laws::poisson_distribution<std::int64_t>{mean > 0 ? mean : 1}](
                        ElementEngine& engine) { return mean > 0 ? law(engine) : 0; });
}

NDArray Generator::binomial(const Shape& shape, Index trials, double p, Device device) {
    constexpr const char* op = "binomial";
    const auto count = static_cast<double>(+trials);
    requireOfLaw(op, count >= 0 && count <= 1e12, "the trials must be from 0 to 1e12", count);
    checkProbability(op, p);
    return drawEach(op, *this, shape, DType::Int64, device,
                    laws::binomial_distribution<std::int64_t>{trials, p});
}

NDArray Generator::choice(const NDArray& x, const Shape& shape, Replace replace) {
    constexpr const char* op = "choice";
    checkUsable(op, x);
    checkedByteSize(op, shape, DType::Int64);
    const std::int64_t count = elementCount(shape);
    const std::int64_t length = x.shape()[checkedAxis(op, 0, x.ndim())];
    if (replace == Replace::Yes ? length == 0 && count > 0 : count > length) {
        fail("{}: it cannot take {} from {}", op, count, length);
    }
    return take(
        x,
        replace == Replace::Yes
            ? integers(shape, 0, std::max<std::int64_t>(length, 1), DType::Int64, x.device())
            : reshapeAs(op, permutation(length, x.device())[Slice{0, count}], shape),
        0);
}

}  // namespace nd
