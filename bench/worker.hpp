#pragma once

#include <chrono>
#include <functional>
#include <iostream>
#include <vector>

namespace bench {

/// The side of a worker of bench/workers.py. For each number that it reads, it runs the body so
/// often, and then prints a line with the milliseconds of each run.
inline void answerWithTimes(const std::function<void()>& body) {
    for (int runs = 0; std::cin >> runs; std::cout << '\n' << std::flush) {
        std::vector<std::chrono::duration<double, std::milli>> times;
        for (int i = 0; i < runs; ++i) {
            const auto start = std::chrono::steady_clock::now();
            body();
            times.emplace_back(std::chrono::steady_clock::now() - start);
        }
        for (const auto time : times) {
            std::cout << time.count() << ' ';
        }
    }
}

}  // namespace bench
