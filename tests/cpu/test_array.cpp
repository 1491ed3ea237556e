#include "cpu/test_array.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <random>
#include <sstream>
#include <utility>

#include <rapidcheck.h>

#include "core/dtypes.hpp"
#include "cpu/kernel_support.hpp"

namespace nd::test {
namespace {

static_assert(std::numeric_limits<Value>::digits >= 64, "the references need a wide long double");

constexpr std::byte guardByte{0xa5};
constexpr std::int64_t guardBytes = 128;  // two of the widest vectors
constexpr Value infinity = std::numeric_limits<Value>::infinity();
constexpr Value notANumber = std::numeric_limits<Value>::quiet_NaN();

struct FloatFormat {
    int digits;
    int highestExponent;
};

FloatFormat formatOf(DType dtype) {
    switch (dtype) {
        case DType::Float16:
            return {11, 15};
        case DType::BFloat16:
            return {8, 127};
        case DType::Float32:
            return {24, 127};
        default:
            return {53, 1023};
    }
}

Value roundTo(FloatFormat format, Value value) {
    if (value == 0 || !std::isfinite(value)) {
        return value;
    }
    const int last = std::max(std::ilogb(value), 1 - format.highestExponent) - format.digits + 1;
    const Value rounded = std::ldexp(std::rint(std::ldexp(value, -last)), last);
    return std::ilogb(rounded) > format.highestExponent ? std::copysign(infinity, value) : rounded;
}

std::pair<Value, Value> rangeOf(DType integer) {
    const Value count = std::ldexp(Value{1}, 8 * static_cast<int>(itemSize(integer)));
    const Value lowest = integer == DType::UInt8 ? 0 : -count / 2;
    return {lowest, lowest + count - 1};
}

Lengths compactStrides(const Lengths& shape) {
    Lengths strides(shape.size());
    std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                        std::multiplies{});
    return strides;
}

// From 0 to count - 1, whatever size RapidCheck has reached.
std::int64_t below(std::int64_t count) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange<std::int64_t>(0, count));
}

bool oneIn(std::int64_t count) {
    return below(count) == count - 1;
}

}  // namespace

TestArray::TestArray(Role role, DType dtype, Lengths shape, Lengths strides)
    : dtype_(dtype),
      shape_(std::move(shape)),
      strides_(strides.empty() ? compactStrides(shape_) : std::move(strides)),
      offsets_{0} {
    const auto item = static_cast<std::int64_t>(itemSize(dtype));
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        for (const std::int64_t outer : std::exchange(offsets_, {})) {
            for (std::int64_t i = 0; i < shape_[axis]; ++i) {
                offsets_.push_back(outer + i * strides_[axis] * item);
            }
        }
    }
    const auto [lowest, highest] = offsets_.empty()
                                       ? std::ranges::minmax_result<std::int64_t>{0, -item}
                                       : std::ranges::minmax(offsets_);
    const std::int64_t guard = role == Role::Output ? guardBytes : 0;
    origin_ = guard + item - lowest;
    bytes_.assign(origin_ + highest + item + guard, guardByte);
    for (std::int64_t& offset : offsets_) {
        offset += origin_;
    }
}

Value TestArray::get(std::int64_t position) const {
    return detail::visitType(dtype_, [&]<class T>(std::type_identity<T>) {
        // An unwritten bool holds the guard byte, which is no valid bool.
        std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T> element;
        std::memcpy(&element, &bytes_[offsets_[position]], sizeof(T));
        return static_cast<Value>(element);
    });
}

std::vector<Value> TestArray::values() const {
    std::vector<Value> all(offsets_.size());
    for (std::int64_t i = 0; i < size(); ++i) {
        all[i] = get(i);
    }
    return all;
}

void TestArray::set(std::int64_t position, Value value) {
    detail::visitType(dtype_, [&]<class T>(std::type_identity<T>) {
        using Source = std::conditional_t<std::is_class_v<T>, float, T>;
        const T element{static_cast<Source>(value)};
        std::memcpy(&bytes_[offsets_[position]], &element, sizeof(T));
    });
}

void TestArray::fillFrom(const std::vector<Value>& choices, unsigned seed) {
    std::vector<Value> converted = choices;
    for (Value& value : converted) {
        value = convertTo(dtype_, value);
    }
    std::minstd_rand random{seed};
    for (std::int64_t i = 0; i < size(); ++i) {
        set(i, converted[random() % converted.size()]);
    }
}

testing::AssertionResult TestArray::holds(const std::vector<Value>& expected) const {
    const auto failure = [&] {
        return testing::AssertionFailure() << dtype_ << " " << testing::PrintToString(shape_)
                                           << " by " << testing::PrintToString(strides_) << ": ";
    };
    std::vector<std::byte> others = bytes_;
    for (std::int64_t i = 0; i < size(); ++i) {
        const Value got = get(i);
        const Value wanted = expected.at(i);
        const bool same = got == wanted && std::signbit(got) == std::signbit(wanted);
        if (!same && !(std::isnan(got) && std::isnan(wanted))) {
            return failure() << "element " << i << " is " << got << ", not " << wanted;
        }
        std::fill_n(&others[offsets_[i]], itemSize(dtype_), guardByte);
    }
    if (std::ranges::count(others, guardByte) != std::ssize(others)) {
        return failure() << "a byte outside the elements was written";
    }
    return testing::AssertionSuccess();
}

Value convertTo(DType dtype, Value value) {
    if (dtype == DType::Bool) {
        return value != 0 ? 1 : 0;
    }
    if (isFloating(dtype)) {
        return roundTo(formatOf(dtype), value);
    }
    const auto [lowest, highest] = rangeOf(dtype);
    return std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest, highest) + 0;  // never -0
}

Value wrapTo(DType dtype, std::uint64_t bits) {
    const auto [lowest, highest] = rangeOf(dtype);
    const auto low = static_cast<Value>(bits & static_cast<std::uint64_t>(highest - lowest));
    return low > highest ? low - (highest - lowest + 1) : low;
}

Value convertBetween(DType from, DType to, Value value) {
    if (!isFloating(from) && detail::kindOf(to) == detail::Kind::Integer) {
        return wrapTo(to, static_cast<std::uint64_t>(static_cast<std::int64_t>(value)));
    }
    return convertTo(to, value);
}

std::vector<Value> edgeValues(DType dtype) {
    std::vector<Value> magnitudes{0, 0.1L, 0.3L, 0.5, 1, 1.5, 2, 2.5, 3, 7, 100, 65504, 65520};
    magnitudes.insert(magnitudes.end(), {infinity, notANumber, 0.5L - 0x1p-25L, 0.5L - 0x1p-54L});
    for (const int exponent : {7, 8, 15, 23, 31, 52, 63}) {
        const Value power = std::ldexp(Value{1}, exponent);
        magnitudes.insert(magnitudes.end(), {power - 1, power - 0.5L, power, power + 1});
    }
    for (const int exponent : {-1074, -1022, -149, -126, -25, -24, -14, 127, 1023}) {
        magnitudes.push_back(std::ldexp(Value{1}, exponent));
    }
    // Just past a tie of a 16-bit float, by less than a float32 can hold.
    magnitudes.insert(magnitudes.end(),
                      {1 + 0x1p-11L + 0x1p-40L, 0x1p30L + 0x1p22L + 1, 0x1p60L + 0x1p52L + 1});
    std::vector<Value> values;
    for (const Value magnitude : magnitudes) {
        values.insert(values.end(), {convertTo(dtype, magnitude), convertTo(dtype, -magnitude)});
    }
    return values;
}

void checkOnEachTarget(const std::function<void()>& property) {
    onEachTarget([&] {
        const rc::detail::TestResult result = rc::detail::checkTestable([&] { property(); });
        if (!result.is<rc::detail::SuccessResult>()) {
            std::ostringstream message;
            rc::detail::printResultMessage(result, message);
            ADD_FAILURE() << message.str();
        }
    });
}

Lengths anyShape() {
    constexpr std::int64_t mostElements = 5000;  // enough for several of map's chunks
    Lengths shape(oneIn(8) ? below(9) : 1 + below(3));
    std::int64_t elements = 1;
    for (std::int64_t& length : shape) {
        const std::int64_t longest = oneIn(2) ? 4 : (oneIn(4) ? 2500 : 70);
        length = oneIn(40) ? 0 : 1 + below(std::min(longest, mostElements / elements));
        elements *= std::max<std::int64_t>(length, 1);
    }
    return shape;
}

DType anyDType() {
    return allDTypes.at(below(std::ssize(allDTypes)));
}

TestArray anyArray(Role role, DType dtype, const Lengths& shape) {
    std::vector<std::size_t> innermostFirst(shape.size());
    std::iota(innermostFirst.rbegin(), innermostFirst.rend(), 0);
    if (!shape.empty() && oneIn(2)) {
        std::swap(innermostFirst[0], innermostFirst[below(std::ssize(shape))]);
    }
    Lengths strides(shape.size());
    std::int64_t stride = 1;
    for (const std::size_t axis : innermostFirst) {
        if (role == Role::Input && oneIn(5)) {
            continue;
        }
        stride += oneIn(6) ? 1 : 0;
        strides[axis] = oneIn(6) ? -stride : stride;
        stride *= std::max<std::int64_t>(shape[axis], 1);
    }
    return {role, dtype, shape, strides};
}

void require(const testing::AssertionResult& result) {
    if (!result) {
        RC_FAIL(result.message());
    }
}

}  // namespace nd::test
