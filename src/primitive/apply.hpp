#pragma once

// The one door from arrays to primitives. `apply` checks validity and devices, runs the primitive
// in the current workspace, and tells the tape and the tracer.

#include <algorithm>
#include <array>
#include <bit>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include <nd/autograd.hpp>

#include "array/copy.hpp"
#include "array/deferral.hpp"
#include "array/tracer.hpp"
#include "core/precision.hpp"
#include "primitive/context.hpp"
#include "primitive/extremes.hpp"
#include "primitive/primitives.hpp"
#include "workspace/buffers/pooled_list.hpp"

namespace nd::detail {

/// An input of a primitive: an array, numbers of the caller's, or nothing. It owns none of them.
struct Input {
    Input() = default;
    Input(const NDArray& x) noexcept : array(&x) {}

    /// A vector of int64.
    Input(Extents list) noexcept : numbers(list.data()), count(std::ssize(list)) {}
    template <class Tag>
    Input(const Dims<Tag>& list) noexcept : Input(Extents{list}) {}

    /// One number, with no axis.
    Input(const void* number, DType type) noexcept : numbers(number), dtype(type) {}
    explicit Input(const std::int64_t& number) noexcept : numbers(&number) {}

    bool isGiven() const noexcept { return array != nullptr || numbers != nullptr || count; }

    const NDArray* array = nullptr;
    const void* numbers = nullptr;
    DType dtype = DType::Int64;           ///< of the numbers
    std::optional<std::int64_t> count{};  ///< of a vector's numbers
};

/// Nothing for a handle to nothing.
inline Input ifDefined(const NDArray& x) noexcept {
    return x.defined() ? Input{x} : Input{};
}

/// The arguments of `apply`.
struct Invocation {
    const char* op;  ///< a literal: the user's call, for errors and for the memory report
    std::span<const Input> inputs;
    std::span<NDArray> results;      ///< with room for those that the primitive keeps
    unsigned unwanted = 0;           ///< results that are left undefined, as bits
    std::optional<Device> device{};  ///< by default, that of the first input
    std::string_view label{};        ///< for errors, in place of the op

    /// Null, or a compact array of the right shape and dtype, to which the first result is written.
    const NDArray* target = nullptr;

    /// Set for a dry run: the inputs that have no elements yet, as bits.
    std::optional<unsigned> lackingElements{};
};

/// One run of a primitive on arrays.
class Application final : public Runner {
public:
    struct Traits {
        unsigned sizeInputs;
        unsigned kept;
        bool isView;
        bool isCostly;
        bool takesComplex;
    };

    Application(const Invocation& invocation, Traits traits);
    ~Application();
    Application(const Application&) = delete;
    Application& operator=(const Application&) = delete;

    Context context() noexcept {
        const std::size_t count = invocation_.inputs.size();
        return {invocation_.label.empty() ? invocation_.op : invocation_.label,
                {ids_, count},
                {ids_ + count, results_.size()},
                values_,
                *this};
    }

    /// Gives back the scratch.
    void finish() noexcept { scratch_.clear(); }

    /// Whether the first result has some.
    bool hasIntegersOnGpu() const noexcept {
        return !isOnHost() && !isDry && results_[0].defined() && results_[0].size() > 0 &&
               kindOf(results_[0].dtype()) == Kind::Integer;
    }

    bool isTracked() const noexcept { return isTracked_; }
    bool isTraced() const noexcept { return tracer_ != nullptr; }
    void trace(const Primitive& primitive) const;

    // For `record`.

    /// Undefined if the input is no array.
    const NDArray& array(std::size_t input) const noexcept;
    std::span<const Input> inputs() const noexcept { return invocation_.inputs; }
    NDArray& result(std::size_t number = 0) noexcept { return results_[number]; }

    /// As `withGradient`, for the first result. The function gives all derivatives.
    template <class Function>
    void differentiate(ArrayList inputs, ArrayList saved, Function backward) {
        result() = withGradient<Derivatives::All>(op(), std::move(result()), inputs, saved,
                                                  std::move(backward));
    }

    /// For a form of the primitive that has no gradient. It throws if a result is floating.
    void refuseGradient(const char* form) const;

    bool isPlanned() const override { return false; }
    std::byte* take(std::size_t bytes) override;
    std::byte* takeOnHost(std::size_t bytes) override;
    std::byte* make(ValueId value, const Tensor& tensor, std::size_t bytes) override;
    void share(ValueId value, ValueId source, const Tensor& view) override;
    void fetch(ValueId value) override;
    bool hasElements(ValueId value) override;
    const Tensor* knownOnHost(ValueId value) const override;
    std::optional<Extremes> extremesOf(ValueId value) const override;

private:
    static constexpr std::size_t mostInline = 13;  // the inputs and results of a recurrence

    void report(const Message& message) override;
    void bind(ValueId input, Traits traits);
    std::byte* keep(Ref buffer);

    const Invocation& invocation_;
    std::span<NDArray> results_;
    Tracer* tracer_ = nullptr;
    bool isTracked_ = false;
    PooledList<Ref> scratch_;
    Ref largeTable_;
    Tensor* values_;  // the inputs
    ValueId* ids_;    // theirs, and then those of the results
    alignas(Tensor) std::array<std::byte, mostInline * (sizeof(Tensor) + sizeof(ValueId))> table_;
};

template <class P>
concept ViewPrimitive = P::isView;

template <class P>
concept CostlyPrimitive = P::isCostly;

template <class P>
concept ComplexPrimitive = P::takesComplex || P::isView;

template <class P>
constexpr Application::Traits traitsOf() {
    Application::Traits traits{0, 0, ViewPrimitive<P>, CostlyPrimitive<P>, ComplexPrimitive<P>};
    if constexpr (requires { P::sizeInputs; }) {
        traits.sizeInputs = P::sizeInputs;
    }
    if constexpr (requires { P::kept; }) {
        traits.kept = P::kept;
    }
    return traits;
}

template <class P>
void apply(const P& primitive, const Invocation& invocation) {
    if constexpr (requires { primitive.precision; }) {
        if (activePrecision != Precision::Float32 && primitive.precision != activePrecision)
            [[unlikely]] {
            P narrow = primitive;
            narrow.precision = activePrecision;
            apply(narrow, invocation);
            return;
        }
    }
    if constexpr (std::is_constructible_v<Primitive, P>) {  // unlike the kernel of a gradient
        if (activeDeferral != nullptr && activeDeferral->defer(primitive, invocation))
            [[unlikely]] {
            return;
        }
    }
    Application applied{invocation, traitsOf<P>()};
    primitive.run(applied.context());
    applied.finish();
    if constexpr (requires { noteExtremesOf(primitive, applied); }) {
        if (applied.hasIntegersOnGpu()) [[unlikely]] {
            noteExtremesOf(primitive, applied);
        }
    }
    if (applied.isTracked()) {
        if constexpr (requires { primitive.record(applied); }) {
            primitive.record(applied);
        } else {
            applied.refuseGradient("it");
        }
    }
    if constexpr (std::is_constructible_v<Primitive, P>) {
        if (applied.isTraced()) [[unlikely]] {
            applied.trace(primitive);
        }
    }
}

/// For the first result alone.
template <class P>
NDArray apply(const char* op, const P& primitive, std::initializer_list<Input> inputs) {
    std::array<NDArray, std::max(std::bit_width(traitsOf<P>().kept), 1U)> results;
    apply(primitive, {op, inputs, results, ~1U});
    return std::move(results[0]);
}

/// The most results that any primitive keeps for its gradient, with those before them.
inline constexpr std::size_t mostKeptResults = 5;

/// Makes the results, with no elements. Returns false if that takes elements that an input lacks.
bool applyDry(const Primitive& primitive, const Invocation& invocation);

/// For a primitive of any type.
ND_API void applyAny(const Primitive& primitive, const Invocation& invocation);

}  // namespace nd::detail
