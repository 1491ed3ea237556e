// An equation becomes transposes and products of matrices, from left to right.

#include <algorithm>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"
#include "ops/einsum_equation.hpp"

namespace nd::detail::einsum_operators {
namespace {

/// The label of the one axis into which those of an ellipsis are joined.
constexpr char ellipsis = 0;

/// A value, and a letter for each of its axes.
struct Labelled {
    Expression x;
    std::string labels;

    bool has(char label) const { return labels.find(label) != std::string::npos; }

    Items axesOf(const std::string& some) const {
        Items axes;
        std::ranges::transform(some, std::back_inserter(axes),
                               [&](char label) { return labels.find(label); });
        return axes;
    }

    /// For labels that are all different.
    Expression inOrder(const std::string& order) const {
        Axes axes;
        std::ranges::for_each(order, [&](char label) { axes.append(labels.find(label)); });
        return x.transposed(axes);
    }

    Expression lengthsOf(const std::string& some) const {
        return x.shape().take(vectorOf(x.node(), axesOf(some)));
    }
};

template <class Test>
std::string those(std::string labels, const Test& test) {
    std::erase_if(labels, [&](char label) { return !test(label); });
    return labels;
}

/// The terms of the operands, and then that of the result, with a character for each label.
std::vector<std::string> termsOf(std::string equation, std::size_t operands) {
    std::erase(equation, ' ');  // ONNX allows them anywhere, even within an arrow
    std::vector<EinsumTerm> parsed(operands);
    EinsumTerm result = parseEinsum(equation, parsed);
    if (std::ranges::none_of(parsed,
                             [](const EinsumTerm& term) { return term.dots.has_value(); })) {
        result.dots.reset();
    }
    parsed.push_back(result);
    std::vector<std::string> terms;
    for (const auto& [letters, dots] : parsed) {
        std::string& term = terms.emplace_back(letters.begin(), letters.end());
        if (dots) {
            term.insert(*dots, 1, ellipsis);
        }
        if (term.size() > maxRank) {
            fail("the equation \"{}\" has more than {} axes in a term", equation, maxRank);
        }
    }
    return terms;
}

/// Broadcasts the axes of the ellipses against each other, and joins them. Returns their shape.
Expression joinEllipses(const OnnxNode& node, std::vector<Labelled>& operands) {
    const auto placeIn = [](const Labelled& each) {
        const auto first = static_cast<std::int64_t>(each.labels.find(ellipsis));
        const std::int64_t later = std::ssize(each.labels) - first - 1;
        return std::pair{first, later == 0 ? std::int64_t{maxRank} : -later};
    };
    Expression common = valueOf(node, 0);
    for (const Labelled& each : operands) {
        if (const auto [start, stop] = placeIn(each); each.has(ellipsis)) {
            common = common.expanded({each.x.shape(start, stop)});
        }
    }
    for (Labelled& each : operands) {
        if (const auto [start, stop] = placeIn(each); each.has(ellipsis)) {
            const Expression before = each.x.shape(0, start);
            const Expression own = each.x.shape(start, stop);
            const Expression after = each.x.shape(stop);
            each.x =
                each.x.reshaped({before, own.padded(0, common.rank() - own.length(0), 0, 1), after})
                    .expanded({before, common.shape(), after})
                    .reshaped({before, common.size(), after});
        }
    }
    return common.shape();
}

/// Takes the diagonal of each pair of axes with one label.
Labelled withoutRepeats(Labelled operand) {
    for (std::size_t first = 0; first < operand.labels.size();) {
        const std::size_t second = operand.labels.find(operand.labels[first], first + 1);
        if (second == std::string::npos) {
            ++first;
            continue;
        }
        Axes order;
        std::string labels;
        for (std::size_t axis = 0; axis < operand.labels.size(); ++axis) {
            if (axis != first && axis != second) {
                order.append(axis);
                labels += operand.labels[axis];
            }
        }
        order.append(first);
        order.append(second);
        const Expression square = operand.x.transposed(order);
        operand = {square
                       .requiring(equals(square.length(-1), square.length(-2)),
                                  "axes of one label differ in length")
                       .through(prim::Diagonal{}),
                   labels + operand.labels[first]};
    }
    return operand;
}

/// Sums over the axes whose labels are not among these.
Labelled keeping(const Labelled& operand, const std::string& needed) {
    const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
    const std::string gone = those(operand.labels, std::not_fn(isNeeded));
    return gone.empty()
               ? operand
               : Labelled{operand.x.sum(operand.axesOf(gone)), those(operand.labels, isNeeded)};
}

Labelled contracted(const Labelled& a, const Labelled& b, const std::string& needed) {
    const auto isNeeded = [&](char label) { return needed.find(label) != std::string::npos; };
    const std::string batch =
        those(a.labels, [&](char label) { return b.has(label) && isNeeded(label); });
    const std::string summed =
        those(a.labels, [&](char label) { return b.has(label) && !isNeeded(label); });
    const std::string rows = those(a.labels, [&](char label) { return !b.has(label); });
    const std::string columns = those(b.labels, [&](char label) { return !a.has(label); });
    if (summed.empty() && rows.empty() && columns.empty()) {
        return {a.x * b.inOrder(a.labels), a.labels};
    }
    const Expression terms =
        valueOf(a.x.node(), 0).expanded({a.lengthsOf(summed)}).expanded({b.lengthsOf(summed)});
    const auto matrices = [&](const Labelled& x, const std::string& own) {
        return x.inOrder(batch + own + summed)
            .expanded({terms.shape()})
            .reshaped({x.lengthsOf(batch), x.lengthsOf(own).reduced(ReduceOp::Prod, std::nullopt),
                       terms.size()});
    };
    Axes swapped;
    for (std::size_t axis = 0; axis < batch.size() + 2; ++axis) {
        swapped.append(axis < batch.size() ? axis : 2 * batch.size() + 1 - axis);
    }
    const Expression product =
        productOf(matrices(a, rows), matrices(b, columns).transposed(swapped));
    return {product.reshaped({product.shape(0, -2), a.lengthsOf(rows), b.lengthsOf(columns)}),
            batch + rows + columns};
}

Value* einsum(OnnxNode& node) {
    const auto* const equation = node.find<std::string>("equation");
    if (equation == nullptr) {
        fail<Unsupported>("no attribute equation");
    }
    const std::vector<std::string> terms = termsOf(*equation, node.inputCount());
    std::vector<Labelled> operands;
    operands.reserve(node.inputCount());
    for (std::size_t i = 0; i < node.inputCount(); ++i) {
        operands.push_back({inputLike(node, i).widened(), terms[i]});
    }
    const Expression spread = joinEllipses(node, operands);
    const auto neededAfter = [&](std::size_t operand) {
        std::string labels;
        std::ranges::for_each(std::span{terms}.subspan(operand + 1),
                              [&](const std::string& term) { labels += term; });
        return labels;
    };
    const auto checked = [](Labelled each) {
        each.x = each.x.requiring(equals(each.x.rank(), each.labels.size()),
                                  "an operand and its term differ in their number of axes");
        return withoutRepeats(each);
    };
    Labelled total = keeping(checked(operands[0]), neededAfter(0));
    for (std::size_t i = 1; i < operands.size(); ++i) {
        total = contracted(total, keeping(checked(operands[i]), total.labels + neededAfter(i)),
                           neededAfter(i));
    }
    Expression result = total.inOrder(terms.back());
    if (const std::size_t place = terms.back().find(ellipsis); place != std::string::npos) {
        const auto axis = static_cast<std::int64_t>(place);
        result = result.reshaped({result.shape(0, axis), spread, result.shape(axis + 1)});
    }
    return result.as(node.in(0, Kinds::Numbers)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"Einsum", einsum, {1, Operator::many}, "equation"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::einsum_operators
