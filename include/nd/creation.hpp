#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>
#include <vector>

#include <nd/ndarray.hpp>

namespace nd {

/// An array whose elements are whatever its memory held.
ND_API NDArray empty(const Shape& shape, DType dtype = DType::Float32, Device device = {});
ND_API NDArray empty(const Shape& shape, Device device);

ND_API NDArray zeros(const Shape& shape, DType dtype = DType::Float32, Device device = {});
ND_API NDArray zeros(const Shape& shape, Device device);

ND_API NDArray ones(const Shape& shape, DType dtype = DType::Float32, Device device = {});
ND_API NDArray ones(const Shape& shape, Device device);

/// Without a dtype, that of the value: float32 for `1.0f`, float64 for `1.0`, int32 for `1`.
ND_API NDArray full(const Shape& shape, Scalar value, Device device = {});
ND_API NDArray full(const Shape& shape, Scalar value, DType dtype, Device device = {});

/// With the shape, dtype and device of `x`.
ND_API NDArray emptyLike(const NDArray& x);
ND_API NDArray zerosLike(const NDArray& x);
ND_API NDArray onesLike(const NDArray& x);
ND_API NDArray fullLike(const NDArray& x, Scalar value);

/// The numbers from `start` (or 0) up to but without `stop`. They are int64 if all the arguments
/// are integers, or uint64 if one needs that, and otherwise of the widest floating type among them.
ND_API NDArray arange(Scalar stop, Device device = {});
ND_API NDArray arange(Scalar start, Scalar stop, Scalar step = 1, Device device = {});

/// `count` evenly spaced numbers, both ends included.
ND_API NDArray linspace(double start, double stop, Index count, DType dtype = DType::Float32,
                        Device device = {});

/// With `Excluded`, `stop` would be the next number.
enum class Endpoint : std::uint8_t { Included, Excluded };
ND_API NDArray linspace(double start, double stop, Index count, Endpoint endpoint,
                        DType dtype = DType::Float32, Device device = {});

/// The identity matrix.
ND_API NDArray eye(Index size, DType dtype = DType::Float32, Device device = {});

/// Ones on the diagonal that is `offset` places above the main one.
ND_API NDArray eye(Index rows, Index columns, Index offset = 0, DType dtype = DType::Float32,
                   Device device = {});

namespace detail {

ND_API NDArray copyIn(const void* values, std::size_t count, DType dtype, const Shape& shape,
                      Device device);
ND_API void copyRowIn(const void* values, std::size_t length, const NDArray& matrix,
                      std::size_t row);

}  // namespace detail

/// A copy of `values`, of their type, in the given shape. Throws `Error` if the sizes differ.
template <Element T>
NDArray array(const std::vector<T>& values, const Shape& shape, Device device = {}) {
    if constexpr (std::is_same_v<T, bool>) {
        const std::vector<unsigned char> bytes(values.begin(), values.end());
        return detail::copyIn(bytes.data(), bytes.size(), DType::Bool, shape, device);
    } else {
        return detail::copyIn(values.data(), values.size(), dtypeOf<T>(), shape, device);
    }
}

template <Element T>
NDArray array(const std::vector<T>& values, Device device = {}) {
    return array(values, Shape{values.size()}, device);
}

/// `array({1.0f, 2.0f})`
template <Element T>
NDArray array(std::initializer_list<T> values, Device device = {}) {
    return detail::copyIn(values.begin(), values.size(), dtypeOf<T>(), {values.size()}, device);
}

/// `array({{1, 2}, {3, 4}})`. Throws `Error` if the rows differ in length.
template <Element T>
NDArray array(std::initializer_list<std::initializer_list<T>> rows, Device device = {}) {
    const std::size_t columns = rows.size() == 0 ? 0 : rows.begin()->size();
    const NDArray result = empty({rows.size(), columns}, dtypeOf<T>(), device);
    std::size_t number = 0;
    for (const std::initializer_list<T>& row : rows) {
        detail::copyRowIn(row.begin(), row.size(), result, number++);
    }
    return result;
}

/// The caller's memory, for a dtype that is known only when the program runs.
struct ForeignMemory {
    const void* data = nullptr;
    DType dtype = DType::Float32;
    Shape shape{};
    std::optional<Strides> strides{};  ///< in elements; row-major by default
    bool isWritable = false;
    std::shared_ptr<const void> owner{};
};

/// As the next.
ND_API NDArray wrap(ForeignMemory memory);

/// An array on the caller's memory, without a copy; read-only if `T` is const. The memory must
/// outlive the array and its views, which hold `owner` until the last of them goes.
template <class T>
    requires Element<std::remove_const_t<T>>
NDArray wrap(T* data, const Shape& shape, std::shared_ptr<const void> owner = {}) {
    return wrap({data, dtypeOf<std::remove_const_t<T>>(), shape, std::nullopt, !std::is_const_v<T>,
                 std::move(owner)});
}

/// With strides, in elements.
template <class T>
    requires Element<std::remove_const_t<T>>
NDArray wrap(T* data, const Shape& shape, const Strides& strides,
             std::shared_ptr<const void> owner = {}) {
    return wrap({data, dtypeOf<std::remove_const_t<T>>(), shape, strides, !std::is_const_v<T>,
                 std::move(owner)});
}

}  // namespace nd
