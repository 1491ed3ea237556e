// A thread turns one block of Philox into values, by the same steps as the host's kernel.

#include <cmath>
#include <limits>
#include <numbers>

#include <Random123/philox.h>

#include "cuda/kernels/access.hpp"

namespace nd::detail::cuda {
namespace {

/// Two pairs of words, each with the earlier word in its low half.
ND_DEVICE Pack<std::uint64_t> blockAt(const RandomCall& call, std::int64_t number) {
    const bool isRelative = call.state != nullptr;
    const std::uint64_t key = call.key + (isRelative ? load<std::uint64_t>(call.state, 0) : 0);
    const std::uint64_t counter = call.counter + static_cast<std::uint64_t>(number) +
                                  (isRelative ? load<std::uint64_t>(call.state, 1) : 0);
    const auto low = [](std::uint64_t word) { return static_cast<std::uint32_t>(word); };
    const philox4x32_ctr_t words =
        philox4x32_R(10, {{low(counter), low(counter >> 32), 0, 0}}, {{low(key), low(key >> 32)}});
    return {{words.v[0] | std::uint64_t{words.v[1]} << 32,
             words.v[2] | std::uint64_t{words.v[3]} << 32}};
}

/// A number in [0, 1) from as many of the top bits of element k as the significand holds.
template <class T>
ND_DEVICE T unitOf(const Pack<std::uint64_t>& block, int k) {
    constexpr int digits = std::numeric_limits<T>::digits;
    constexpr T step = T{1} / static_cast<T>(std::uint64_t{1} << digits);
    if constexpr (std::is_same_v<T, float>) {
        return static_cast<T>(static_cast<std::uint32_t>(block.items[k / 2] >> (k % 2 * 32)) >>
                              (32 - digits)) *
               step;
    } else {
        return static_cast<T>(block.items[k] >> (64 - digits)) * step;
    }
}

template <class T>
using BlockPlace = PackPlace<T, Pack<T>::size>;

template <class T>
ND_DEVICE BlockPlace<T> placeOf(const RandomCall& call, std::int64_t number, bool aligned) {
    const std::int64_t first = number * Pack<T>::size;
    return {first, call.count - first, aligned};
}

template <class T>
void fillUniform(const KernelStream& stream, const RandomCall& call) {
    const auto low = static_cast<T>(call.low);
    const auto span = static_cast<T>(call.high - call.low);
    const T largest = std::nextafter(static_cast<T>(call.high), low);  // rounding can reach `high`
    const bool aligned = isAligned(call.out.data, call.x, call.y);
    forEach(stream, partsOf(call.count, Pack<T>::size), [=] ND_DEVICE(std::int64_t number) {
        const BlockPlace<T> place = placeOf<T>(call, number, aligned);
        Pack<T> x = call.x != nullptr ? place.read(call.x) : Pack<T>{};
        const Pack<std::uint64_t> block = blockAt(call, number);
        Pack<T> values{};
        ND_UNROLL
        for (int k = 0; k < Pack<T>::size; ++k) {
            const T value = std::fma(unitOf<T>(block, k), span, low);
            values.items[k] = x.items[k] > 0 ? 1 : (value < largest ? value : largest);
            x.items[k] *= values.items[k];
        }
        place.write(call.out.data, values);
        if (call.y != nullptr) {
            place.write(call.y, x);
        }
    });
}

/// Box-Muller: of two neighbours, the first gives the radius and the second the angle.
template <class T>
void fillNormal(const KernelStream& stream, const RandomCall& call) {
    const auto mean = static_cast<T>(call.mean);
    const auto deviation = static_cast<T>(call.deviation);
    const T turn = 2 * std::numbers::pi_v<T>;
    const bool aligned = isAligned(call.out.data);
    forEach(stream, partsOf(call.count, Pack<T>::size), [=] ND_DEVICE(std::int64_t number) {
        const Pack<std::uint64_t> block = blockAt(call, number);
        Pack<T> values{};
        ND_UNROLL
        for (int k = 0; k < Pack<T>::size; k += 2) {
            const T radius = std::sqrt(-2 * std::log(1 - unitOf<T>(block, k)));
            const T angle = turn * unitOf<T>(block, k + 1);
            values.items[k] = std::fma(radius * std::cos(angle), deviation, mean);
            values.items[k + 1] = std::fma(radius * std::sin(angle), deviation, mean);
        }
        placeOf<T>(call, number, aligned).write(call.out.data, values);
    });
}

/// Takes a block as a 128-bit fraction of `choices`.
void fillIntegers(const KernelStream& stream, const RandomCall& call) {
    forEach(stream, call.count, [=] ND_DEVICE(std::int64_t number) {
        using Wide = __uint128_t;
        const Pack<std::uint64_t> block = blockAt(call, number);
        const Wide scaled =
            Wide{block.items[1]} * call.choices + (Wide{block.items[0]} * call.choices >> 64);
        store(call.out.data, number,
              static_cast<std::uint64_t>(call.first) + static_cast<std::uint64_t>(scaled >> 64));
    });
}

}  // namespace

void KernelStream::random(const RandomCall& call) const {
    const bool isSingle = call.out.dtype == DType::Float32;
    if (call.distribution == Distribution::Integers) {
        fillIntegers(*this, call);
    } else if (call.distribution == Distribution::Uniform) {
        (isSingle ? fillUniform<float> : fillUniform<double>)(*this, call);
    } else {
        (isSingle ? fillNormal<float> : fillNormal<double>)(*this, call);
    }
}

}  // namespace nd::detail::cuda
