#pragma once

#include <initializer_list>
#include <optional>
#include <span>

#include "array/copy.hpp"
#include "primitive/runner.hpp"
#include "primitive/tensor.hpp"

namespace nd::detail {

/// An operand of `Context::map`: a tensor or a number.
struct Term {
    Term(const Tensor& operand) noexcept : tensor(&operand) {}
    Term(double value) noexcept : number(value) {}

    const Tensor* tensor = nullptr;
    double number = 0;
};

/// One run of one primitive: what it reads, writes and computes with.
///
/// A failure may not throw: see `Runner`. After one, kernels do nothing, new tensors have no
/// elements, and the other functions return zeros or empty lists. So a primitive may go on calling
/// them, and has to look at `hasFailed` only before it relies on a shape or touches elements
/// itself. Dtypes are the business of whoever composes primitives.
class Context {
public:
    /// In place of an output's number, for a result that lasts only as long as the step.
    static constexpr std::size_t nowhere = SIZE_MAX;

    /// The inputs are positions among the values, and the outputs numbers of the runner's. Both may
    /// be `absent`.
    Context(std::string_view label, std::span<const ValueId> inputs,
            std::span<const ValueId> outputs, const Tensor* values, Runner& runner) noexcept
        : label_(label), inputs_(inputs), outputs_(outputs), values_(values), runner_(runner) {}

    Runner& runner() const noexcept { return runner_; }

    // Checks. Each fails with a message that names the step, and returns whether it held.

    bool hasFailed() const noexcept { return runner_.hasFailed(); }

    template <class... Args>
    [[nodiscard]] bool require(bool condition, Format<Args...> format, const Args&... args) const {
        if (!condition) [[unlikely]] {
            fail(format, args...);
        }
        return condition;
    }

    template <class... Args>
    void fail(Format<Args...> format, const Args&... args) const {
        runner_.fail(label_, format, args...);
    }

    bool requireShape(const char* what, const Tensor& x, const Shape& shape) const;
    bool requireBroadcast(const Shape& shape, const Shape& target) const;
    [[nodiscard]] bool requireRoom(std::size_t rank) const;

    /// The bytes of a compact tensor, which has no negative length and is not absurdly large.
    std::size_t checkedBytes(const Shape& shape, DType dtype) const;

    /// A negative axis counts from the end.
    std::size_t axis(std::int64_t axis, std::size_t rank) const;
    AxisSet axes(Extents axes, std::size_t rank) const;
    Shape broadcastShapes(const Shape& a, const Shape& b) const;

    /// The sum of two lengths or widths.
    std::int64_t sum(std::int64_t a, std::int64_t b) const;

    // Inputs

    std::size_t inputCount() const noexcept { return inputs_.size(); }
    bool has(std::size_t input) const noexcept {
        return input < inputs_.size() && inputs_[input] != absent;
    }
    const Tensor& in(std::size_t input) const noexcept { return values_[inputs_[input]]; }

    /// For a primitive that is a view, before it reads the elements of its first input after all.
    void fetch() const { runner_.fetch(inputs_[0]); }

    /// An input for the primitive's own code: compact, of this dtype, and in the host's memory.
    Tensor onHost(std::size_t input, DType dtype) const;

    /// An input as compact int64 for a kernel. It fails unless they all lie in the range, if there
    /// is one.
    Tensor indices(std::size_t input, std::optional<IndexRange> range) const;

    /// A negative index counts from the end.
    std::int64_t checkedIndex(std::int64_t index, std::int64_t length) const;

    /// The elements of an input of integers.
    Extents integers(std::size_t input) const;
    Shape shapeIn(std::size_t input) const;

    /// An input with one element, as int64 or float64.
    std::int64_t integer(std::size_t input) const;
    double number(std::size_t input) const;

    /// Whether the elements of an input can be read without a wait for the device.
    bool isKnown(std::size_t input) const;

    /// `x` itself if it has this dtype and arrangement, or else a temporary copy.
    Tensor arranged(const Tensor& x, DType dtype,
                    Arrangement arrangement = Arrangement::RowMajor) const;
    Tensor converted(const Tensor& x, DType dtype) const;
    bool isArranged(const Tensor& x, Arrangement arrangement) const;

    /// The same elements in another shape of that size, unless that takes a copy.
    std::optional<Tensor> viewAs(const Tensor& x, const Shape& shape) const;

    // Outputs

    std::size_t outputCount() const noexcept { return outputs_.size(); }
    bool wants(std::size_t output) const noexcept {
        return output < outputs_.size() && outputs_[output] != absent;
    }

    /// New elements for an output. They are temporary if it is not wanted.
    Tensor make(std::size_t output, const Shape& shape, DType dtype,
                Arrangement arrangement = Arrangement::RowMajor) const;

    /// As `make`, and calls `write(tensor)` for the elements in the dtype `compute`.
    template <class Write>
    Tensor produce(std::size_t output, const Shape& shape, DType dtype, DType compute,
                   const Write& write, Arrangement arrangement = Arrangement::RowMajor) const {
        const Tensor out = make(output, shape, dtype, arrangement);
        const Tensor wide = dtype == compute ? out : make(nowhere, shape, compute, arrangement);
        if (!hasFailed()) {
            write(wide);
        }
        if (dtype != compute) {
            copy(wide, out);
        }
        return out;
    }

    /// A temporary in the host's memory.
    Tensor makeOnHost(const Shape& shape, DType dtype) const;

    /// Calls `write(tensor)` for the primitive's own code to fill a compact tensor. With `edits`,
    /// it gets the elements that are there.
    template <class Write>
    void writeOnHost(const Tensor& out, const Write& write, bool edits = false) const {
        if (hasFailed() || runner_.isDry) {
            return;
        }
        if (runner_.isOnHost()) {
            runner_.noteHostAccess(absent);
            Tensor real = out;
            real.data = realAddress(runner_.op(), out.data, Access::Write);
            write(real);
            return;
        }
        const NDArray staged =
            constantOn(runner_.op(), out.shape, out.dtype, runner_.device(), [&](std::byte* data) {
                const Tensor elements = Tensor::compact(data, out.dtype, out.shape);
                if (edits) {
                    runner_.download(out, elements);
                }
                write(elements);
            });
        copy(Tensor::of(staged), out);
    }

    /// Makes a view of the first input an output.
    void share(std::size_t output, const Tensor& view) const;

    /// As `Runner::carriedState`, for a step whose state starts from these two inputs.
    CarriedState carriedState(std::size_t bytes, std::size_t first, std::size_t second) const;

    // Kernels. The operands must broadcast to the shape of `out`.

    template <class... Parameters>
    void launch(void (Backend::*kernel)(Parameters...) const,
                std::type_identity_t<Parameters>... arguments) const {
        if (!hasFailed() && !runner_.isDry) {
            (runner_.backend().*kernel)(arguments...);
        }
    }

    void copy(const Tensor& x, const Tensor& out) const;
    void fill(const Tensor& out, double value) const;

    /// The element is in the host's memory.
    void fill(const Tensor& out, const void* element, DType dtype) const;

    /// Computes in the dtype of the last tensor among the terms.
    void map(MapOp op, std::initializer_list<Term> terms, const Tensor& out) const;
    void map(MapOp op, DType compute, std::initializer_list<Term> terms, const Tensor& out) const;
    void map(Pointwise function, const Tensor& x, const Tensor& out) const;

private:
    bool hasElements(std::size_t input) const {
        runner_.noteHostAccess(inputs_[input]);
        return !runner_.isDry || runner_.hasElements(inputs_[input]);
    }

    std::string_view label_;
    std::span<const ValueId> inputs_;
    std::span<const ValueId> outputs_;
    const Tensor* values_;
    Runner& runner_;
};

}  // namespace nd::detail
