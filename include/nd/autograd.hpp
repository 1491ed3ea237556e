#pragma once

#include <cstddef>
#include <new>
#include <type_traits>
#include <utility>

#include <nd/ndarray.hpp>

// `NDArray` has the everyday calls: `setRequiresGrad`, `backward`, `grad` and `zeroGrad`.

namespace nd {

/// Ops on this thread record no gradients while the guard lives.
class [[nodiscard]] ND_API NoGrad {
public:
    [[nodiscard]] NoGrad() noexcept;
    ~NoGrad();
    NoGrad(const NoGrad&) = delete;
    NoGrad& operator=(const NoGrad&) = delete;
};

/// A view of `x` through which no gradient flows.
ND_API NDArray stopGradient(const NDArray& x);

namespace detail {
class OpNode;
}

/// What the backward function of an op works with. It is valid during that call.
class ND_API Backward {
public:
    Backward(const Backward&) = delete;
    Backward& operator=(const Backward&) = delete;

    /// The gradient with respect to the op's result. Others may share it: do not write to it.
    const NDArray& gradient() const noexcept;

    /// One of the arrays that the op saved. This and the next two throw `Error` for a wrong index.
    const NDArray& saved(std::size_t index) const;

    /// Whether a gradient for this input is wanted.
    bool needs(std::size_t input) const;

    /// Hands over the gradient of an input. It is summed over the axes along which the input was
    /// broadcast, and converted to its dtype.
    void give(std::size_t input, NDArray gradient) const;

private:
    friend class detail::OpNode;
    explicit Backward(detail::OpNode& node) noexcept : node_(node) {}

    detail::OpNode& node_;
};

namespace detail {

/// How to keep and call a backward function whose type is not known.
struct BackwardType {
    std::size_t size;
    void (*move)(void* from, void* to) noexcept;
    void (*call)(void* function, const Backward& backward);
    void (*destroy)(void* function) noexcept;
};

template <class Function>
inline constexpr BackwardType backwardTypeOf{
    sizeof(Function),
    [](void* from, void* to) noexcept {
        new (to) Function(std::move(*static_cast<Function*>(from)));
    },
    [](void* function, const Backward& backward) { (*static_cast<Function*>(function))(backward); },
    [](void* function) noexcept { static_cast<Function*>(function)->~Function(); }};

ND_API NDArray record(const char* op, NDArray result, ArrayList inputs, ArrayList saved,
                      const BackwardType& type, void* function);

}  // namespace detail

/// Makes an op of your own differentiable: returns `result`, with `backward` as the way from its
/// gradient to those of `inputs`. Compute `result` under `NoGrad`.
///
/// Pass the arrays that `backward` reads in `saved`, and do not capture them: then a change to one
/// is an error rather than a wrong gradient. `op` must be a string literal.
template <class Function>
    requires std::is_invocable_v<Function&, const Backward&>
[[nodiscard]] NDArray withGradient(const char* op, NDArray result, ArrayList inputs,
                                   ArrayList saved, Function backward) {
    static_assert(alignof(Function) <= alignof(std::max_align_t) &&
                      std::is_nothrow_move_constructible_v<Function>,
                  "a backward function must move without throwing, and have no extended alignment");
    return detail::record(op, std::move(result), inputs, saved, detail::backwardTypeOf<Function>,
                          static_cast<void*>(&backward));
}

}  // namespace nd
