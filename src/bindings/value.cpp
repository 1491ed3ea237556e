#include "bindings/value.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace nd::bindings {

bool takes(Type type, const Value& value) noexcept {
    const Scalar* const number = std::get_if<Scalar>(&value);
    const bool isWhole = number != nullptr && isInteger(number->dtype());
    const bool isReal = number != nullptr && !isComplex(number->dtype());
    const bool isText = std::holds_alternative<std::string_view>(value);
    switch (type) {
        case Type::Array:
            return std::holds_alternative<const NDArray*>(value);
        case Type::Operand:
            return number != nullptr || std::holds_alternative<const NDArray*>(value);
        case Type::Arrays:
            return std::holds_alternative<ArrayList>(value);
        case Type::Flag:
            return isReal && !isFloating(number->dtype());
        case Type::Integer:
            return isWhole;
        case Type::Integers:
            return isWhole || std::holds_alternative<Integers>(value);
        case Type::Real:
            return isReal;
        case Type::Number:
            return number != nullptr;
        case Type::Text:
            return isText;
        case Type::NumberOrText:
            return isReal || isText;
        case Type::DType:
            return std::holds_alternative<DType>(value);
        case Type::Device:
            return std::holds_alternative<Device>(value);
        case Type::Generator:
            return std::holds_alternative<Generator*>(value);
    }
    return false;
}

std::string_view describe(Type type) noexcept {
    constexpr std::array words{
        "an array",   "an array or a number",         "a list of arrays",   "true or false",
        "an integer", "an integer or a list of them", "a real number",      "a number",
        "a string",   "a real number or a string",    "one of nd's dtypes", "a device",
        "a generator"};
    return words[static_cast<std::size_t>(type)];
}

const NDArray& Reader::array() const noexcept {
    static const NDArray none;
    const NDArray* const* const given = std::get_if<const NDArray*>(&value_);
    return given != nullptr ? **given : none;
}

ArrayOrNumber Reader::arrayOrNumber() const noexcept {
    if (const Scalar* const number = std::get_if<Scalar>(&value_)) {
        return {.number = *number};
    }
    return {.array = isNone() ? nullptr : &array()};
}

NumberOrText Reader::numberOrText() const {
    if (const Scalar* const number = std::get_if<Scalar>(&value_)) {
        return {.number = number->asDouble()};
    }
    return {.text = std::get<std::string_view>(value_)};
}

Index Reader::integer() const {
    const auto& number = std::get<Scalar>(value_);
    return number.dtype() == DType::UInt64 ? INT64_MAX : number.asInteger();
}

template <class List>
List Reader::list() const {
    const Integers* const integers = std::get_if<Integers>(&value_);
    if (integers == nullptr) {
        return isNone() ? List{} : List{integer()};
    }
    List all;
    for (const std::int64_t each : *integers) {
        all.append(each);
    }
    return all;
}

Shape Reader::shape() const {
    return list<Shape>();
}

Axes Reader::axes() const {
    return list<Axes>();
}

std::size_t positionOf(std::string_view parameter, std::string_view word,
                       std::initializer_list<std::string_view> words) {
    const auto* const found = std::ranges::find(words, word);
    if (found == words.end()) {
        throw Error{fmt::format(R"({} must be one of "{}", but is "{}")", parameter,
                                fmt::join(words, R"(", ")"), word)};
    }
    return static_cast<std::size_t>(found - words.begin());
}

DType defaultDTypeFor(DType ofNumber) noexcept {
    return isComplex(ofNumber)    ? DType::Complex64
           : isFloating(ofNumber) ? DType::Float32
                                  : ofNumber;
}

}  // namespace nd::bindings
