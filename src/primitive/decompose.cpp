#include <algorithm>

#include "primitive/host_step.hpp"
#include "primitive/primitives.hpp"

namespace nd::detail {
namespace {

/// The matrices of one run.
class MatrixBatch {
public:
    MatrixBatch(const prim::Decompose& how, const Context& context)
        : context_(context), step_(context), call_{how.kind, how.form, context.in(0).dtype} {}

    bool check() {
        using enum Decomposition;
        const Tensor& a = context_.in(0);
        const bool needsSquare = call_.kind != Lu && call_.kind != Qr && call_.kind != Svd;
        if (!step_.requireHost() ||
            !context_.require(a.rank() >= 2 && (!needsSquare || a.shape[-2] == a.shape[-1]),
                              "it needs {}matrices, but has the shape {}",
                              needsSquare ? "square " : "", a.shape) ||
            !context_.require(call_.kind != Eig || !context_.runner().isPlanned(),
                              "it calls LAPACK, and so cannot run in real time")) {
            return false;
        }
        batch_ = axesOf(a.shape, 0, a.rank() - 2);
        call_.rows = a.shape[-2];
        call_.columns = a.shape[-1];
        if (context_.has(1) && !checkSides()) {
            return false;
        }
        call_.count = elementCount(batch_);
        const std::int64_t longest = std::max(call_.rows, call_.columns);
        const std::int64_t squared = call_.kind == Qr ? call_.rows : longest;
        const auto fits = [](std::int64_t rows, std::int64_t columns) {
            return columns == 0 || rows <= mostMatrixElements / columns;
        };
        return context_.require(fits(call_.rows, std::max(call_.columns, call_.sides)) &&
                                    (!call_.form.isComplete || fits(squared, squared)),
                                "a matrix or a factor would have more than 2^28 elements");
    }

    void makeResults() {
        const auto [m, n] = std::pair{call_.rows, call_.columns};
        const std::int64_t k = std::min(m, n);
        const DType dtype = call_.dtype;
        const bool isComplete = call_.form.isComplete;
        switch (call_.kind) {
            case Decomposition::Cholesky:
                return make(0, {n, n}, dtype);
            case Decomposition::Lu:
                make(0, {m, n}, dtype);
                make(1, {m}, DType::Int64);
                return make(2, {}, realType(dtype));
            case Decomposition::Qr:
                makeIf(context_.wants(0), 0, {m, isComplete ? m : k}, dtype);
                return make(1, {isComplete ? m : k, n}, dtype);
            case Decomposition::Eigh:
                make(0, {n}, realType(dtype));
                return makeIf(context_.wants(1), 1, {n, n}, dtype);
            case Decomposition::Eig:
                make(0, {n}, complexType(dtype));
                return makeIf(context_.wants(1), 1, {n, n}, complexType(dtype));
            case Decomposition::Svd:
                make(1, {k}, realType(dtype));
                makeIf(context_.wants(0) || context_.wants(2), 0, {m, isComplete ? m : k}, dtype);
                return makeIf(results_[0].has_value(), 2, {isComplete ? n : k, n}, dtype);
            default:
                return make(0, {n, call_.sides}, dtype);
        }
    }

    void compute() {
        if (!step_.runs() || call_.count == 0) {
            return;
        }
        if (call_.rows == 0 || call_.columns == 0 || (context_.has(1) && call_.sides == 0)) {
            fillForEmpty();
            return;
        }
        call_.a = step_.read(0);
        call_.b = context_.has(1) ? step_.read(1) : nullptr;
        for (std::size_t i = 0; i < results_.size(); ++i) {
            const std::optional<Tensor>& result = results_[i];
            call_.results[i] = result ? step_.write(*result) : nullptr;
        }
        const Suspension suspended;
        if (const auto failure = step_.runs() ? decomposeOnHost(call_, step_) : std::nullopt) {
            report(*failure);
        }
    }

private:
    bool checkSides() {
        const Tensor& b = context_.in(1);
        if (!context_.require(b.rank() >= 2 && b.shape[-2] == call_.rows &&
                                  axesOf(b.shape, 0, b.rank() - 2) == batch_,
                              "the right side of shape {} does not suit matrices of shape {}",
                              b.shape, context_.in(0).shape)) {
            return false;
        }
        call_.sides = b.shape[-1];
        return true;
    }

    void make(std::size_t result, const Shape& shape, DType dtype) {
        results_[result] = context_.make(result, joined(batch_, shape), dtype);
    }

    void makeIf(bool isWanted, std::size_t result, const Shape& shape, DType dtype) {
        if (isWanted) {
            make(result, shape, dtype);
        }
    }

    /// Of a matrix with no elements, only a permutation, its sign and square unitary factors have
    /// any. Each is the identity.
    void fillForEmpty() const {
        for (const std::optional<Tensor>& result : results_) {
            if (result && result->size() > 0) {
                fillWithIdentity(*result);
            }
        }
    }

    void fillWithIdentity(const Tensor& result) const {
        if (result.dtype == DType::Int64) {
            auto* const order = static_cast<std::int64_t*>(step_.write(result));
            for (std::int64_t i = 0; order != nullptr && i < result.size(); ++i) {
                order[i] = i % call_.rows;
            }
            return;
        }
        Tensor ones = result;
        if (result.rank() > batch_.size()) {
            context_.fill(result, 0);
            ones = result.at(result.rank() - 1, 0);
            ++ones.strides[-1];
        }
        context_.fill(ones, 1);
    }

    void report(const DecompositionFailure& failure) const {
        constexpr std::array causes{"is singular", "is not positive definite",
                                    "has NaN or infinity", "did not converge"};
        if (failure.cause == DecompositionFailure::Cause::NoLibrary) {
            context_.fail(
                "it needs OpenBLAS, which is absent, or cannot run under a limit on the address "
                "space");
            return;
        }
        const char* const cause = causes[static_cast<std::size_t>(failure.cause)];
        Shape position = batch_;
        std::int64_t rest = failure.matrix;
        for (std::size_t axis = batch_.size(); axis-- > 0; rest /= batch_[axis]) {
            position[axis] = rest % batch_[axis];
        }
        if (batch_.empty()) {
            context_.fail("the matrix {}", cause);
        } else if (batch_.size() == 1) {
            context_.fail("the matrix at index {} of the batch {}", position[0], cause);
        } else {
            context_.fail("the matrix at index {} of the batch {}", position, cause);
        }
    }

    const Context& context_;
    HostStep step_;
    DecompositionCall call_;
    Shape batch_;
    std::array<std::optional<Tensor>, 3> results_;
};

}  // namespace

void prim::Decompose::run(const Context& context) const {
    if (MatrixBatch batch{*this, context}; batch.check()) {
        batch.makeResults();
        batch.compute();
    }
}

}  // namespace nd::detail
