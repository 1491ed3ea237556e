#pragma once

#include <utility>
#include <vector>

#include <gmock/gmock.h>

#include <nd/nd.h>

#define EXPECT_OK(call) EXPECT_EQ(call, ND_OK) << nd_last_error()

#define EXPECT_FAILS(call, status, text)                          \
    do {                                                          \
        EXPECT_EQ(call, status);                                  \
        EXPECT_THAT(nd_last_error(), ::testing::HasSubstr(text)); \
    } while (false)

namespace nd::test {

/// Releases its handle.
template <class T, void (*release)(T*)>
class Owned {
public:
    Owned() = default;
    Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
    Owned& operator=(Owned&&) = delete;
    ~Owned() { release(handle_); }

    operator T*() const noexcept { return handle_; }
    T* const* list() const noexcept { return &handle_; }

    /// For a call that makes one.
    T** out() noexcept {
        release(std::exchange(handle_, nullptr));
        return &handle_;
    }

private:
    T* handle_ = nullptr;
};

using Array = Owned<nd_array, nd_array_release>;

inline Array floats(const std::vector<float>& values, const std::vector<std::int64_t>& shape) {
    Array x;
    EXPECT_OK(nd_array_from_data(values.data(), ND_FLOAT32, shape.data(), shape.size(), x.out()));
    return x;
}

inline nd_array_info infoOf(const nd_array* x) {
    nd_array_info info{.struct_size = sizeof info};
    EXPECT_OK(nd_array_describe(x, &info));
    return info;
}

inline std::vector<float> valuesOf(const nd_array* x) {
    std::vector<float> values(static_cast<std::size_t>(infoOf(x).size));
    EXPECT_OK(nd_array_read(x, values.data(), ND_FLOAT32, values.size()));
    return values;
}

inline nd_status call(const char* op, std::initializer_list<nd_arg> args, Array& result) {
    return nd_call(op, args.begin(), args.size(), result.out(), 1);
}

}  // namespace nd::test
