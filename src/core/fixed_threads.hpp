#pragma once

namespace nd::detail {

/// While it lives, `numThreads()` is this count on the calling thread, whatever others do.
class FixedThreads {
public:
    explicit FixedThreads(int count) noexcept;
    ~FixedThreads();
    FixedThreads(const FixedThreads&) = delete;
    FixedThreads& operator=(const FixedThreads&) = delete;

private:
    int before_;
};

/// Throws, naming `op`, unless it is from `least` to the most threads that nd starts.
int checkedThreads(const char* op, long long count, int least = 1);

}  // namespace nd::detail
