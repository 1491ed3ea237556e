#pragma once

#include <nd/threads.hpp>

namespace nd::test {

/// Sets the thread limit for as long as it lives.
class ThreadLimit {
public:
    explicit ThreadLimit(int count) { setNumThreads(count); }
    ~ThreadLimit() { setNumThreads(before_); }
    ThreadLimit(const ThreadLimit&) = delete;
    ThreadLimit& operator=(const ThreadLimit&) = delete;

private:
    int before_ = numThreads();
};

}  // namespace nd::test
