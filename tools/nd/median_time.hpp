#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <vector>

namespace nd::tool {

/// The median of the latest times, in memory that does not grow with the run.
class MedianTime {
public:
    template <class Work>
    void measure(const Work& work) {
        const auto start = std::chrono::steady_clock::now();
        work();
        add(std::chrono::steady_clock::now() - start);
    }

    void add(std::chrono::duration<double, std::micro> time) {
        samples_[count_++ % samples_.size()] = time.count();
    }

    double microseconds() {
        const auto used = static_cast<std::ptrdiff_t>(std::min(count_, samples_.size()));
        const auto middle = samples_.begin() + used / 2;
        std::nth_element(samples_.begin(), middle, samples_.begin() + used);
        return *middle;
    }

private:
    std::vector<double> samples_ = std::vector<double>(16384);
    std::size_t count_ = 0;
};

}  // namespace nd::tool
