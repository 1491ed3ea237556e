#pragma once

// An argument of an op, as another language gives it, and its way to a C++ parameter.

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <variant>

#include <nd/error.hpp>
#include <nd/operand.hpp>
#include <nd/random.hpp>
#include <nd/reduction.hpp>

namespace nd::bindings {

/// A call has too many or too few arguments, or one of a wrong type.
class ArgumentError : public Error {
public:
    using Error::Error;
};

/// An axis or a position is out of range.
class IndexingError : public Error {
public:
    using Error::Error;
};

using Integers = std::span<const std::int64_t>;

/// It owns nothing. The first alternative is Python's `None`.
using Value = std::variant<std::monostate, const NDArray*, Scalar, Integers, ArrayList,
                           std::string_view, DType, Device, Generator*>;

/// What a parameter takes.
enum class Type : std::uint8_t {
    Array,
    Operand,  ///< an array or a number
    Arrays,
    Flag,
    Integer,
    Integers,  ///< or one alone
    Real,
    Number,
    Text,
    NumberOrText,
    DType,
    Device,
    Generator,
};

bool takes(Type type, const Value& value) noexcept;

/// Such as "an array or a number".
std::string_view describe(Type type) noexcept;

/// A parameter for an op that treats an array and a number differently. Neither is there for
/// `None`.
struct ArrayOrNumber {
    const NDArray* array = nullptr;
    std::optional<Scalar> number{};

    bool isGiven() const noexcept { return array != nullptr || number; }
    Operand operand() const noexcept {
        return array != nullptr ? Operand{*array} : Operand{number.value_or(0)};
    }
};

/// One of the two is there.
struct NumberOrText {
    std::optional<double> number{};
    std::string_view text{};
};

template <class T, class... Candidates>
concept AnyOf = (std::is_same_v<T, Candidates> || ...);

template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;

template <class T>
consteval Type typeOf() {
    if constexpr (Optional<T>) {
        return typeOf<typename T::value_type>();
    } else if constexpr (AnyOf<T, NDArray, ArrayOperand, Out>) {
        return Type::Array;
    } else if constexpr (AnyOf<T, Operand, ArrayOrNumber>) {
        return Type::Operand;
    } else if constexpr (AnyOf<T, ArrayList>) {
        return Type::Arrays;
    } else if constexpr (AnyOf<T, bool, KeepDims>) {
        return Type::Flag;
    } else if constexpr (AnyOf<T, Index>) {
        return Type::Integer;
    } else if constexpr (AnyOf<T, Shape, Axes, ReduceAxes>) {
        return Type::Integers;
    } else if constexpr (AnyOf<T, double>) {
        return Type::Real;
    } else if constexpr (AnyOf<T, Scalar>) {
        return Type::Number;
    } else if constexpr (AnyOf<T, std::string_view>) {
        return Type::Text;
    } else if constexpr (AnyOf<T, NumberOrText>) {
        return Type::NumberOrText;
    } else if constexpr (AnyOf<T, DType>) {
        return Type::DType;
    } else if constexpr (AnyOf<T, Device>) {
        return Type::Device;
    } else {
        static_assert(AnyOf<T, Generator>);
        return Type::Generator;
    }
}

/// Converts a value that its parameter takes. `None` gives a handle to nothing, all axes, or the
/// host.
class Reader {
public:
    explicit Reader(const Value& value) noexcept : value_(value) {}

    template <class T>
    decltype(auto) as() const {
        if constexpr (Optional<T>) {
            return isNone() ? T{} : T{as<typename T::value_type>()};
        } else if constexpr (AnyOf<T, NDArray, ArrayOperand>) {
            return array();
        } else if constexpr (AnyOf<T, Out>) {
            return isNone() ? Out{} : Out{array()};
        } else if constexpr (AnyOf<T, Operand>) {
            return arrayOrNumber().operand();
        } else if constexpr (AnyOf<T, ArrayOrNumber>) {
            return arrayOrNumber();
        } else if constexpr (AnyOf<T, bool, KeepDims>) {
            return static_cast<T>(integer() != 0);
        } else if constexpr (AnyOf<T, Index>) {
            return integer();
        } else if constexpr (AnyOf<T, Shape>) {
            return shape();
        } else if constexpr (AnyOf<T, Axes>) {
            return axes();
        } else if constexpr (AnyOf<T, ReduceAxes>) {
            return isNone() ? ReduceAxes{} : ReduceAxes{axes()};
        } else if constexpr (AnyOf<T, double>) {
            return std::get<Scalar>(value_).asDouble();
        } else if constexpr (AnyOf<T, NumberOrText>) {
            return numberOrText();
        } else if constexpr (AnyOf<T, Device>) {
            return isNone() ? Device{} : std::get<Device>(value_);
        } else if constexpr (AnyOf<T, Generator>) {
            return *std::get<Generator*>(value_);
        } else {
            return std::get<T>(value_);
        }
    }

private:
    bool isNone() const noexcept { return value_.index() == 0; }
    const NDArray& array() const noexcept;
    ArrayOrNumber arrayOrNumber() const noexcept;
    NumberOrText numberOrText() const;
    Index integer() const;
    Shape shape() const;
    Axes axes() const;

    template <class List>
    List list() const;

    const Value& value_;
};

/// The position of a word among those that a parameter takes. Throws `Error` for any other.
std::size_t positionOf(std::string_view parameter, std::string_view word,
                       std::initializer_list<std::string_view> words);

/// The same for the names of an enum's values, in their order.
template <class Enum>
Enum choose(std::string_view parameter, std::string_view word,
            std::initializer_list<std::string_view> words) {
    return static_cast<Enum>(positionOf(parameter, word, words));
}

/// The dtype of an array that is made of such numbers: bool, int64 or uint64, float32, complex64.
DType defaultDTypeFor(DType ofNumber) noexcept;

}  // namespace nd::bindings
