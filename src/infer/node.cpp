#include "infer/node.hpp"

#include <algorithm>

namespace nd::detail::infer {

std::optional<double> Value::scalar() const {
    const bool isOne = constant.defined() && constant.ndim() == 0 && isFloating(constant.dtype());
    return isOne ? std::optional{constant.item<double>()} : std::nullopt;
}

std::int64_t Node::integer(std::string_view attribute, std::int64_t otherwise) const {
    const auto* const value = find<std::int64_t>(attribute);
    return value != nullptr ? *value : otherwise;
}

std::int64_t Node::integer(std::string_view attribute) const {
    if (!attributes.contains(attribute)) {
        fail("no attribute {}", attribute);
    }
    return integer(attribute, 0);
}

bool Node::flag(std::string_view attribute, bool otherwise) const {
    return integer(attribute, otherwise ? 1 : 0) != 0;
}

float Node::number(std::string_view attribute, float otherwise) const {
    const auto* const value = find<float>(attribute);
    return value != nullptr ? *value : otherwise;
}

std::vector<std::int64_t> Node::integers(std::string_view attribute) const {
    const auto* const values = find<std::vector<std::int64_t>>(attribute);
    return values != nullptr ? *values : std::vector<std::int64_t>{};
}

std::size_t Node::choice(std::string_view attribute,
                         std::initializer_list<std::string_view> choices) const {
    const auto* const value = find<std::string>(attribute);
    const auto* const found =
        value == nullptr ? choices.begin() : std::ranges::find(choices, *value);
    if (found == choices.end()) {
        fail("{} = \"{}\"", attribute, value == nullptr ? "" : *value);
    }
    return static_cast<std::size_t>(found - choices.begin());
}

IntegerList::IntegerList(const Node& node, std::string_view attribute, std::size_t input)
    : input_(input) {
    if (node.attributes.contains(attribute)) {
        fixed_ = node.integers(attribute);
    }
}

Extents IntegerList::read(const Call& call) const {
    if (call.has(input_)) {
        return call.integers(input_);
    }
    return fixed_ ? Extents{*fixed_} : Extents{};
}

}  // namespace nd::detail::infer
