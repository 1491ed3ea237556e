#pragma once

// The table of ops, from which the C and the Python interface both take theirs. Names and
// parameters are those of the array API standard where it has the op, and otherwise C++'s in snake
// case. A row only maps arguments to a C++ call.

#include <array>
#include <utility>
#include <vector>

#include <nd/views.hpp>

#include "bindings/value.hpp"

namespace nd::bindings {

inline constexpr std::size_t mostParameters = 10;

struct Parameter {
    enum class Passing : std::uint8_t { ByPosition, Either, ByName, Remaining };

    std::string_view name;
    Type type = Type::Array;
    Passing passing = Passing::Either;
    std::string_view defaultText{};  ///< as Python writes it; empty if an argument is required
    Value defaultValue{};
    bool takesNone = false;

    bool takes(const Value& value) const noexcept {
        return bindings::takes(type, value) || (value.index() == 0 && takesNone);
    }
};

/// The arrays that one call gives. A few of them take no heap call.
class Results {
public:
    void add(NDArray&& result) {
        if (count_ < few_.size()) {
            few_[count_].emplace(std::move(result));
        } else {
            more_.push_back(std::move(result));
        }
        ++count_;
    }

    std::size_t size() const noexcept { return count_; }
    NDArray& operator[](std::size_t i) {
        // NOLINTNEXTLINE(bugprone-unchecked-optional-access): `value` checks
        return i < few_.size() ? few_[i].value() : more_[i - few_.size()];
    }

private:
    std::array<std::optional<NDArray>, 4> few_;
    std::vector<NDArray> more_;
    std::size_t count_ = 0;
};

class Op {
public:
    enum class Returns : std::uint8_t { Nothing, Array, Several };

    /// All text is literal. A dot in the name sets off a module or a class. The signature is that
    /// of a Python function without annotations, with the names of several results after " -> ",
    /// or "list" for a list and not a tuple.
    template <class Result, class... Parameters>
    Op(std::string_view name, std::string_view signature, const char* summary,
       Result (*function)(Parameters...))
        : Op(name, signature, summary,
             {{typeOf<std::remove_cvref_t<Parameters>>(),
               Optional<std::remove_cvref_t<Parameters>>}...}) {
        returns_ = std::is_void_v<Result>            ? Returns::Nothing
                   : std::is_same_v<Result, NDArray> ? Returns::Array
                                                     : Returns::Several;
        function_ = reinterpret_cast<Erased>(function);
        invoke_ = [](Erased erased, const Value* arguments, Results& results) {
            [&]<std::size_t... I>(std::index_sequence<I...>) {
                const auto call = [&] {
                    return reinterpret_cast<Result (*)(Parameters...)>(erased)(
                        Reader{arguments[I]}.template as<std::remove_cvref_t<Parameters>>()...);
                };
                if constexpr (std::is_void_v<Result>) {
                    call();
                } else if constexpr (std::is_same_v<Result, NDArray>) {
                    results.add(call());
                } else {
                    for (NDArray& result : call()) {
                        results.add(std::move(result));
                    }
                }
            }(std::index_sequence_for<Parameters...>{});
        };
    }

    /// For a lambda that captures nothing.
    template <class Lambda>
        requires std::is_empty_v<Lambda>
    Op(std::string_view name, std::string_view signature, const char* summary, Lambda lambda)
        : Op(name, signature, summary, +lambda) {}

    std::string_view name() const noexcept { return name_; }
    std::string_view signature() const noexcept { return signature_; }
    const char* summary() const noexcept { return summary_; }
    std::span<const Parameter> parameters() const noexcept { return parameters_; }
    Returns returns() const noexcept { return returns_; }

    /// What follows " -> " in the signature.
    std::string_view resultNames() const noexcept { return resultNames_; }

private:
    friend class Call;
    using Erased = void (*)();

    /// What the C++ function says of a parameter.
    struct Declared {
        Type type;
        bool isOptional;
    };

    Op(std::string_view name, std::string_view signature, const char* summary,
       std::initializer_list<Declared> types);

    std::string_view name_;
    std::string_view signature_;
    const char* summary_;
    std::string_view resultNames_;
    std::vector<Parameter> parameters_;
    Returns returns_ = Returns::Array;
    Erased function_ = nullptr;
    void (*invoke_)(Erased function, const Value* arguments, Results& results) = nullptr;
};

/// Matches the arguments of one call to the parameters, by Python's rules. Each step throws
/// `ArgumentError` if they do not fit.
class Call {
public:
    explicit Call(const Op& op) noexcept : op_(op) {}

    /// The parameter that an argument with this name goes to, or with none, the next by position.
    const Parameter& parameterFor(std::string_view name = {});

    /// For the error, `typeName` says what the caller gave, if it is known.
    void give(const Parameter& parameter, const Value& value, std::string_view typeName = {});

    /// Throws for an argument that its parameter does not take.
    [[noreturn]] void refuse(const Parameter& parameter, std::string_view typeName) const;

    /// The arguments so far, with `None` for the others.
    std::span<const Value> arguments() const noexcept {
        return std::span{arguments_}.first(op_.parameters_.size());
    }

    void run(Results& results);

private:
    const Op& op_;
    std::array<Value, mostParameters> arguments_;
    std::array<bool, mostParameters> isGiven_{};
    std::size_t nextPosition_ = 0;
};

/// In the order of their names.
const std::vector<Op>& allOps();

/// Throws `Error` if there is none.
const Op& opNamed(std::string_view name);

// The parts of the table.
std::vector<Op> creationOps();
std::vector<Op> elementwiseOps();
std::vector<Op> manipulationOps();
std::vector<Op> statisticalOps();
std::vector<Op> linalgOps();
std::vector<Op> networkOps();

// Short names for the parameters of the rows.
using In = const NDArray&;
using Text = std::string_view;
template <class T>
using Maybe = const std::optional<T>&;

/// For the ops that add up or multiply, as `total` does. The standard has them work in a given
/// dtype, and gives unsigned integers a total of uint64.
template <class Total>
NDArray totalIn(Maybe<DType> dtype, In x, const Total& total) {
    const NDArray result = total(dtype ? astype(x, *dtype) : x);
    return astype(result, dtype.value_or(isUnsigned(x.dtype()) ? DType::UInt64 : result.dtype()));
}

}  // namespace nd::bindings
