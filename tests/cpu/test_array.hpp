#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include <gtest/gtest.h>

#include "backend/backend.hpp"

namespace nd::test {

/// Holds every value of every dtype exactly.
using Value = long double;
using Lengths = std::vector<std::int64_t>;

inline constexpr std::array allDTypes{
    DType::Bool,  DType::UInt8,   DType::Int8,     DType::Int16,   DType::Int32,
    DType::Int64, DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

enum class Role : std::uint8_t {
    Input,   ///< may be broadcast, and ends with its allocation, so that a sanitizer sees overreads
    Output,  ///< has guard bytes on both sides
};

/// A kernel's operand of any dtype and layout. Elements are numbered in row-major order.
class TestArray {
public:
    /// Compact, unless strides are given. The data is aligned to its element type only.
    TestArray(Role role, DType dtype, Lengths shape, Lengths strides = {});

    std::int64_t size() const { return static_cast<std::int64_t>(offsets_.size()); }
    const Lengths& shape() const { return shape_; }
    detail::Strided strided() { return {bytes_.data() + origin_, dtype_, strides_.data()}; }
    detail::Compact compact() { return {bytes_.data() + origin_, dtype_}; }

    Value get(std::int64_t position) const;
    std::vector<Value> values() const;

    /// Stores a value that the dtype can hold.
    void set(std::int64_t position, Value value);

    /// Sets each element to one of `choices`, converted to the dtype, in an order with no pattern.
    void fillFrom(const std::vector<Value>& choices, unsigned seed = 1);

    /// Whether the elements equal `expected`, with NaN equal to NaN and -0 unequal to 0, and every
    /// other byte of the buffer is untouched.
    testing::AssertionResult holds(const std::vector<Value>& expected) const;

private:
    DType dtype_;
    Lengths shape_;
    Lengths strides_;
    std::int64_t origin_ = 0;
    std::vector<std::int64_t> offsets_;  // of each element in `bytes_`
    std::vector<std::byte> bytes_;
};

/// What `Backend::copy` makes of a value, worked out without the machine's conversions.
Value convertTo(DType dtype, Value value);

/// The value that an integer dtype keeps of a wider integer's bits.
Value wrapTo(DType dtype, std::uint64_t bits);

/// As `convertTo`, for a value that comes from `from`: integers wrap where floats clamp.
Value convertBetween(DType from, DType to, Value value);

/// Limits, zeros, infinities, NaN, rounding ties and some plain numbers, all exact in `dtype`.
std::vector<Value> edgeValues(DType dtype);

/// Checks a RapidCheck property on each SIMD target.
void checkOnEachTarget(const std::function<void()>& property);

/// These draw from RapidCheck, and so work inside a property only. A shape may be empty or 0-d.
/// Strides may be permuted, negative, gapped and, for an input, zero.
Lengths anyShape();
DType anyDType();
TestArray anyArray(Role role, DType dtype, const Lengths& shape);

/// Fails the enclosing property with the result's message.
void require(const testing::AssertionResult& result);

}  // namespace nd::test
