#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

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

/// The gradient of `y` with respect to `x`, as a new array. `x` collects a gradient, or is a result
/// on the way to `y`. `y` is one number, or else `weights` is the gradient with respect to it.
///
/// Outside `NoGrad` the result is recorded like any other, and so has a gradient itself. Unlike
/// `backward`, it changes no `grad()` and frees nothing, so either may pass through the ops again.
ND_API NDArray gradientOf(const NDArray& y, const NDArray& x, const NDArray& weights = {});

/// The same for several arrays, in one pass.
ND_API std::vector<NDArray> gradientsOf(const NDArray& y, ArrayList arrays,
                                        const NDArray& weights = {});

namespace detail {
class Pass;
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
    friend class detail::Pass;
    explicit Backward(detail::Pass& pass) noexcept : pass_(pass) {}

    detail::Pass& pass_;
};

/// Which derivatives the backward function of an op gives.
enum class Derivatives : std::uint8_t {
    First,  ///< it runs under `NoGrad`, and to differentiate what it gives is an `Error`
    /// It may be recorded too. It then must use only nd's ops, with no write in place, on the
    /// gradient and on saved arrays that are inputs, the result, or constant.
    All,
};

namespace detail {

/// How to keep and call a backward function whose type is not known.
struct BackwardType {
    std::size_t size;
    Derivatives derivatives;
    void (*move)(void* from, void* to) noexcept;
    void (*call)(void* function, const Backward& backward);
    void (*destroy)(void* function) noexcept;
};

template <class Function, Derivatives Given>
inline constexpr BackwardType backwardTypeOf{
    sizeof(Function), Given,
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
template <Derivatives Given = Derivatives::First, class Function>
    requires std::is_invocable_v<Function&, const Backward&>
[[nodiscard]] NDArray withGradient(const char* op, NDArray result, ArrayList inputs,
                                   ArrayList saved, Function backward) {
    static_assert(alignof(Function) <= alignof(std::max_align_t) &&
                      std::is_nothrow_move_constructible_v<Function>,
                  "a backward function must move without throwing, and have no extended alignment");
    return detail::record(op, std::move(result), inputs, saved,
                          detail::backwardTypeOf<Function, Given>, static_cast<void*>(&backward));
}

}  // namespace nd
