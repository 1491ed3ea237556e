#include "bindings/op.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

#include <fmt/format.h>

namespace nd::bindings {
namespace {

using Passing = Parameter::Passing;

/// Removes and returns what comes before the separator, or all.
std::string_view takeUpTo(std::string_view& text, std::string_view separator) {
    const std::string_view first = text.substr(0, text.find(separator));
    text.remove_prefix(std::min(first.size() + separator.size(), text.size()));
    return first;
}

Value valueOfLiteral(std::string_view text) {
    if (text.empty() || text == "None") {
        return {};
    }
    if (text == "True" || text == "False") {
        return Scalar{text == "True"};
    }
    if (text.starts_with('\'')) {
        return text.substr(1, text.size() - 2);
    }
    double number = 0;
    std::from_chars(text.data(), text.data() + text.size(), number);
    return text.find_first_of(".e") == std::string_view::npos
               ? Scalar{static_cast<std::int64_t>(number)}
               : Scalar{number};
}

}  // namespace

Op::Op(std::string_view name, std::string_view signature, const char* summary,
       std::initializer_list<Declared> types)
    : name_(name), signature_(signature), summary_(summary), resultNames_(signature) {
    Passing passing = Passing::Either;
    for (std::string_view rest = takeUpTo(resultNames_, " -> "); !rest.empty();) {
        std::string_view entry = takeUpTo(rest, ", ");
        if (entry == "/") {
            for (Parameter& earlier : parameters_) {
                earlier.passing = Passing::ByPosition;
            }
        } else if (entry.starts_with('*')) {
            if (entry.size() > 1) {
                parameters_.push_back({.name = entry.substr(1), .passing = Passing::Remaining});
            }
            passing = Passing::ByName;
        } else {
            const std::string_view parameter = takeUpTo(entry, "=");
            parameters_.push_back({parameter, {}, passing, entry, valueOfLiteral(entry)});
        }
    }
    bool fits = parameters_.size() == types.size() && types.size() <= mostParameters;
    for (std::size_t i = 0; fits && i < types.size(); ++i) {
        Parameter& parameter = parameters_[i];
        parameter.type = std::data(types)[i].type;
        parameter.takesNone = std::data(types)[i].isOptional || parameter.defaultText == "None";
        fits = parameter.defaultText.empty() || parameter.takes(parameter.defaultValue);
    }
    if (!fits) {
        throw std::logic_error{fmt::format("the signature of {} does not fit its function", name)};
    }
}

const Parameter& Call::parameterFor(std::string_view name) {
    const std::span<const Parameter> all = op_.parameters();
    if (name.empty()) {
        if (nextPosition_ == all.size() || all[nextPosition_].passing == Passing::ByName) {
            throw ArgumentError{
                fmt::format("{}({}): only {} of its arguments can be given by position", op_.name(),
                            op_.signature(), nextPosition_)};
        }
        return all[nextPosition_++];
    }
    const auto found = std::ranges::find(all, name, &Parameter::name);
    if (found == all.end() || found->passing == Passing::ByPosition ||
        found->passing == Passing::Remaining) {
        throw ArgumentError{fmt::format("{}({}): it takes no argument by the name {}", op_.name(),
                                        op_.signature(), name)};
    }
    return *found;
}

void Call::give(const Parameter& parameter, const Value& value, std::string_view typeName) {
    const auto position = static_cast<std::size_t>(&parameter - op_.parameters().data());
    if (!parameter.takes(value)) {
        refuse(parameter, typeName);
    }
    if (std::exchange(isGiven_[position], true)) {
        throw ArgumentError{fmt::format("{}: {} is given twice", op_.name(), parameter.name)};
    }
    arguments_[position] = value;
}

void Call::refuse(const Parameter& parameter, std::string_view typeName) const {
    throw ArgumentError{fmt::format("{}: {} must be {}{}{}", op_.name(), parameter.name,
                                    describe(parameter.type), typeName.empty() ? "" : ", but is ",
                                    typeName)};
}

void Call::run(Results& results) {
    const std::span<const Parameter> all = op_.parameters();
    for (std::size_t i = 0; i < all.size(); ++i) {
        if (isGiven_[i]) {
            continue;
        }
        if (all[i].passing == Passing::Remaining) {
            arguments_[i] = ArrayList{};
        } else if (all[i].defaultText.empty()) {
            throw ArgumentError{
                fmt::format("{}({}): {} is missing", op_.name(), op_.signature(), all[i].name)};
        } else {
            arguments_[i] = all[i].defaultValue;
        }
    }
    op_.invoke_(op_.function_, arguments_.data(), results);
}

const std::vector<Op>& allOps() {
    // It is never destroyed, since threads may still call ops while the program ends.
    static const std::vector<Op>* const table = [] {
        auto* const all = new std::vector<Op>;
        for (const auto part : {creationOps, elementwiseOps, manipulationOps, statisticalOps,
                                linalgOps, networkOps}) {
            std::ranges::move(part(), std::back_inserter(*all));
        }
        std::ranges::sort(*all, {}, &Op::name);
        return all;
    }();
    return *table;
}

const Op& opNamed(std::string_view name) {
    const auto found = std::ranges::lower_bound(allOps(), name, {}, &Op::name);
    if (found == allOps().end() || found->name() != name) {
        throw Error{fmt::format(R"(there is no op named "{}")", name)};
    }
    return *found;
}

}  // namespace nd::bindings
