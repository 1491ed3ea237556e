// An equation becomes products of matrices, two terms at a time. The next two are always those that
// shrink the most, as in the greedy order of opt_einsum (Smith and Gray 2018).

#include <algorithm>
#include <array>
#include <bit>
#include <tuple>

#include <nd/elementwise.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "ops/einsum_equation.hpp"
#include "ops/indexing.hpp"

namespace nd {

using namespace detail;

namespace {

/// An array with a different label for each axis.
struct LabelledArray {
    NDArray x;
    EinsumLabels labels;

    LabelSet set() const noexcept { return setOfLabels(labels); }

    std::int64_t axisOf(std::int64_t label) const noexcept {
        return std::ranges::find(labels, label) - labels.begin();
    }

    /// Those of its labels that are in the set, in its own order.
    EinsumLabels among(LabelSet wanted) const {
        EinsumLabels some;
        for (const std::int64_t label : labels) {
            if ((wanted >> label & 1) != 0) {
                some.append(label);
            }
        }
        return some;
    }

    NDArray inOrder(const EinsumLabels& order) const {
        Axes axes;
        for (const std::int64_t label : order) {
            axes.append(axisOf(label));
        }
        return transpose(x, axes);
    }

    /// Sums over the other axes.
    LabelledArray keeping(LabelSet needed) const {
        Axes axes;
        for (const std::int64_t label : among(~needed)) {
            axes.append(axisOf(label));
        }
        return axes.empty()
                   ? *this
                   : LabelledArray{convert("einsum", sum(x, axes), x.dtype()), among(needed)};
    }
};

EinsumLabels chained(std::initializer_list<EinsumLabels> parts) {
    EinsumLabels all;
    for (const EinsumLabels& part : parts) {
        for (const std::int64_t label : part) {
            checkRank("einsum", all.size() + 1);
            all.append(label);
        }
    }
    return all;
}

/// Takes the diagonal of each two axes that have one label.
LabelledArray withoutRepeats(NDArray x, EinsumLabels labels) {
    for (std::size_t second = 1; second < labels.size(); ++second) {
        const auto first =
            static_cast<std::size_t>(std::ranges::find(labels, labels[second]) - labels.begin());
        if (first == second) {
            continue;
        }
        if (x.shape()[first] != x.shape()[second]) {
            fail("einsum: axes {} and {} of the shape {} have one letter", first, second,
                 x.shape());
        }
        EinsumLabels rest;
        for (std::size_t axis = 0; axis < labels.size(); ++axis) {
            if (axis != first && axis != second) {
                rest.append(labels[axis]);
            }
        }
        rest.append(labels[first]);
        return withoutRepeats(diagonal(moveAxis(moveAxis(x, second, -1), first, -1)), rest);
    }
    return {std::move(x), labels};
}

class Contraction {
public:
    Contraction(std::string_view equation, ArrayList operands, DType dtype)
        : count_(operands.size()) {
        std::array<EinsumLabels, mostEinsumOperands> labels;
        result_ = labelAxes(equation, operands, labels);
        lengths_.fill(1);
        for (std::size_t i = 0; i < count_; ++i) {
            terms_[i] = withoutRepeats(convert("einsum", operands[i], dtype), labels[i]);
            for (const std::int64_t label : terms_[i].labels) {
                const std::int64_t length = terms_[i].x.shape()[terms_[i].axisOf(label)];
                std::int64_t& known = lengths_.begin()[label];
                if (known != 1 && length != 1 && length != known) {
                    fail("einsum: an axis of array {} has the length {}, but {} in an earlier one",
                         i, length, known);
                }
                known = length == 1 ? known : length;
            }
        }
        for (std::size_t i = 0; i < count_; ++i) {
            dropBroadcastAxes(terms_[i]);
        }
    }

    NDArray run() {
        while (count_ > 1) {
            const auto [first, second] = bestPair();
            const LabelSet needed = neededBeside(first, second);
            terms_[first] =
                contracted(terms_[first].keeping(needed | terms_[second].set()),
                           terms_[second].keeping(needed | terms_[first].set()), needed);
            terms_[second] = std::exchange(terms_[--count_], {});
        }
        return terms_[0].keeping(setOfLabels(result_)).inOrder(result_);
    }

private:
    Shape shapeOf(const EinsumLabels& labels) const {
        Shape shape;
        for (const std::int64_t label : labels) {
            shape.append(lengths_.begin()[label]);
        }
        return shape;
    }

    double sizeOf(LabelSet set) const {
        double size = 1;
        for (; set != 0; set &= set - 1) {
            size *= static_cast<double>(lengths_.begin()[std::countr_zero(set)]);
        }
        return size;
    }

    /// Another term has each of them at its full length.
    void dropBroadcastAxes(LabelledArray& term) const {
        LabelSet whole = 0;
        for (const std::int64_t label : term.labels) {
            const bool isWhole = term.x.shape()[term.axisOf(label)] == lengths_.begin()[label];
            whole |= isWhole ? LabelSet{1} << label : 0;
        }
        if (whole != term.set()) {
            term = {reshapeAs("einsum", term.x, shapeOf(term.among(whole))), term.among(whole)};
        }
    }

    LabelSet neededBeside(std::size_t first, std::size_t second) const {
        LabelSet needed = setOfLabels(result_);
        for (std::size_t i = 0; i < count_; ++i) {
            needed |= i != first && i != second ? terms_[i].set() : 0;
        }
        return needed;
    }

    /// Outer products come last, and ties go to the pair with the least work.
    std::pair<std::size_t, std::size_t> bestPair() const {
        std::pair<std::size_t, std::size_t> best{0, 1};
        std::optional<std::tuple<bool, bool, double, double>> least;
        for (std::size_t second = 1; second < count_; ++second) {
            for (std::size_t first = 0; first < second; ++first) {
                const LabelSet a = terms_[first].set();
                const LabelSet b = terms_[second].set();
                const LabelSet kept = (a | b) & neededBeside(first, second);
                const std::tuple cost{std::cmp_greater(std::popcount(kept), maxRank), (a & b) == 0,
                                      sizeOf(kept) - sizeOf(a) - sizeOf(b), sizeOf(a | b)};
                if (!least || cost < *least) {
                    least = cost;
                    best = {first, second};
                }
            }
        }
        return best;
    }

    LabelledArray contracted(const LabelledArray& a, const LabelledArray& b,
                             LabelSet needed) const {
        const EinsumLabels batch = a.among(b.set() & needed);
        const EinsumLabels summed = a.among(b.set() & ~needed);
        const EinsumLabels rows = a.among(~b.set());
        const EinsumLabels columns = b.among(~a.set());
        const auto matrices = [&](const LabelledArray& term, const EinsumLabels& down,
                                  const EinsumLabels& across) {
            return reshapeAs("einsum", term.inOrder(chained({batch, down, across})),
                             {elementCount(shapeOf(batch)), elementCount(shapeOf(down)),
                              elementCount(shapeOf(across))});
        };
        const EinsumLabels labels = chained({batch, rows, columns});
        const NDArray left = matrices(a, rows, summed);
        const NDArray right = matrices(b, summed, columns);
        return {reshapeAs("einsum", summed.empty() ? left * right : matmul(left, right),
                          shapeOf(labels)),
                labels};
    }

    std::size_t count_;
    std::array<LabelledArray, mostEinsumOperands> terms_;
    std::array<std::int64_t, einsumLabelCount> lengths_;
    EinsumLabels result_;
};

}  // namespace

NDArray einsum(std::string_view equation, ArrayList operands) {
    constexpr const char* op = "einsum";
    if (operands.size() > mostEinsumOperands) {
        fail("{}: it takes up to {} arrays, but got {}", op, mostEinsumOperands, operands.size());
    }
    DType dtype = DType::Bool;
    for (const NDArray& x : operands) {
        checkUsable(op, x);
        dtype = promoteTypes(dtype, x.dtype());
    }
    return convert(op, Contraction{equation, operands, computeType(dtype)}.run(), dtype);
}

}  // namespace nd
