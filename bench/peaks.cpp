// Measures the machine's peaks: float32 FMA in registers, and the bandwidth of memory.
//
//   nd_bench_peaks THREADS

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>
#include <string>
#include <utility>

#include <nd/nd.hpp>

#include "timing.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "peaks.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace bench::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Each vector is a chain of FMAs that depends on no other.
template <class... Vector>
float runChains(std::int64_t steps, Vector... chains) {
    const hn::ScalableTag<float> d;
    const auto half = hn::Set(d, 0.5F);  // takes each chain to 1, clear of denormals
    for (std::int64_t step = 0; step < steps; ++step) {
        ((chains = hn::MulAdd(chains, half, half)), ...);
    }
    auto sum = hn::Zero(d);
    ((sum = hn::Add(sum, chains)), ...);
    return hn::GetLane(hn::SumOfLanes(d, sum));
}

/// Returns the FLOPs that it did.
double multiplyAndAdd(std::int64_t steps) {
    // Two FMA units with a latency of up to 5 need 10 chains, and AVX2 has 16 registers.
    constexpr int chains = 12;
    const hn::ScalableTag<float> d;
    [[maybe_unused]] const volatile float kept =
        [&]<int... chain>(std::integer_sequence<int, chain...>) HWY_ATTR {
            return runChains(steps, hn::Iota(d, chain)...);
        }(std::make_integer_sequence<int, chains>{});
    return 2.0 * chains * static_cast<double>(hn::Lanes(d)) * static_cast<double>(steps);
}

/// Copies with ordinary stores, where memcpy's bypass the cache. `count` is whole vectors.
void copyThroughCache(float* to, const float* from, std::size_t count) {
    const hn::ScalableTag<float> d;
    for (std::size_t i = 0; i < count; i += hn::Lanes(d)) {
        // The addition keeps the compiler from making this a call to memcpy.
        hn::StoreU(hn::Add(hn::LoadU(d, from + i), hn::Set(d, 1.0F)), d, to + i);
    }
}

/// `count` is whole pairs of vectors.
float readAll(const float* from, std::size_t count) {
    const hn::ScalableTag<float> d;
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (std::size_t i = 0; i < count; i += 2 * hn::Lanes(d)) {
        even = hn::Add(even, hn::LoadU(d, from + i));
        odd = hn::Add(odd, hn::LoadU(d, from + i + hn::Lanes(d)));
    }
    return hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
}

}  // namespace
}  // namespace bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bench {
namespace {

HWY_EXPORT(multiplyAndAdd);
HWY_EXPORT(copyThroughCache);
HWY_EXPORT(readAll);

void measureFma(int threads) {
    constexpr std::int64_t steps = 1 << 20;  // milliseconds, against microseconds to fork
    double flops = 0;
    const Histogram times = measure([&] {
        double sum = 0;
#pragma omp parallel num_threads(threads) reduction(+ : sum)
        sum += HWY_DYNAMIC_DISPATCH(multiplyAndAdd)(steps);
        flops = sum;
    });
    print("peak/fma", threads, times, {{"flops", flops}});
}

/// Reports two ways to copy, and reading. The bytes are those read plus those written.
void measureMemory(int threads) {
    constexpr long mebibyte = 1 << 20;
    const long beyondCache = std::max(128 * mebibyte, 2 * sysconf(_SC_LEVEL3_CACHE_SIZE));
    const long share = (beyondCache / threads / mebibyte + 1) * mebibyte / long{sizeof(float)};
    // nd's arrays get huge pages, as those of the ops do.
    const nd::NDArray from = nd::ones({threads, share});
    const nd::NDArray to = nd::ones({threads, share});
    const auto report = [&](double passes, const auto& move) {
        const float* const source = from.data<float>();
        auto* const target = to.data<float>();
        const Histogram times = measure([&] {
#pragma omp parallel for num_threads(threads)
            for (int part = 0; part < threads; ++part) {
                move(target + part * share, source + part * share, static_cast<std::size_t>(share));
            }
        });
        print("peak/memory", threads, times,
              {{"bytes", passes * sizeof(float) * static_cast<double>(from.size())}});
    };
    report(2, [](float* target, const float* source, std::size_t count) {
        std::memcpy(target, source, count * sizeof(float));
    });
    report(2, [](float* target, const float* source, std::size_t count) {
        HWY_DYNAMIC_DISPATCH(copyThroughCache)(target, source, count);
    });
    report(1, [](float* target, const float* source, std::size_t count) {
        *target = HWY_DYNAMIC_DISPATCH(readAll)(source, count);
    });
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) try {
    const int threads = argc == 2 ? std::stoi(argv[1]) : 0;
    if (threads < 1) {
        std::cerr << "usage: " << argv[0] << " THREADS\n";
        return 2;
    }
    bench::measureFma(threads);
    bench::measureMemory(threads);
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
#endif
