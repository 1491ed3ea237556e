// Operators whose results have as many elements as they find.

#include <algorithm>
#include <cmath>
#include <numeric>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/indexing.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::search_operators {
namespace {

// One number counts as a vector, as it does in ONNX Runtime.
Expression positionsOfNonzero(const Expression& x) {
    const auto compute = [](const RoutineCall& call) { return stack(nonzero(call.inputs[0])); };
    return {x.node(), x.node().addRoutine(compute, {x.expanded({1})}, DType::Int64)};
}

Value* nonZero(OnnxNode& node) {
    return positionsOfNonzero(input(node, 0));
}

Value* compress(OnnxNode& node) {
    const Expression x = input(node, 0);
    const bool hasAxis = node.find<std::int64_t>("axis") != nullptr;
    return (hasAxis ? x : x.reshaped({x.size()}))
        .take(positionsOfNonzero(input(node, 1, Kinds::Bools)).squeezed({0}),
              node.integer("axis", 0));
}

/// For each row of a matrix, the first row that equals it, and those first rows in rising order.
/// NaN is the largest value, and equals itself.
template <class T>
std::array<std::vector<std::int64_t>, 2> firstsAmong(const NDArray& rows) {
    const std::vector<T> values = rows.toVector<T>();
    const std::int64_t count = rows.shape()[0];
    const std::int64_t length = count > 0 ? rows.size() / count : 0;
    const auto isLess = [&](std::int64_t a, std::int64_t b) {
        const auto row = [&](std::int64_t i) {
            return std::span{values.data() + i * length, values.data() + (i + 1) * length};
        };
        return std::ranges::lexicographical_compare(
            row(a), row(b), [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); });
    };
    std::vector<std::int64_t> order(static_cast<std::size_t>(count));
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, isLess);
    std::vector<std::int64_t> ofEach(order.size());
    std::vector<std::int64_t> firsts;
    for (const std::int64_t row : order) {
        if (firsts.empty() || isLess(firsts.back(), row)) {
            firsts.push_back(row);
        }
        ofEach.begin()[row] = firsts.back();
    }
    return {ofEach, firsts};
}

void findUnique(const RoutineCall& call, std::optional<std::int64_t> axis, bool isSorted) {
    const NDArray x = axis ? call.inputs[0] : ravel(call.inputs[0]);
    const NDArray rows = moveAxis(x, axis.value_or(0), 0);
    auto [inverse, firsts] =
        isFloating(x.dtype()) ? firstsAmong<double>(rows) : firstsAmong<std::int64_t>(rows);
    if (!isSorted) {
        std::ranges::sort(firsts);
    }
    std::vector<std::int64_t> numbers(inverse.size());
    for (std::int64_t i = 0; i < std::ssize(firsts); ++i) {
        numbers.begin()[firsts.begin()[i]] = i;
    }
    std::vector<std::int64_t> counts(firsts.size());
    for (std::int64_t& each : inverse) {
        each = numbers.begin()[each];
        ++counts.begin()[each];
    }
    call.results[1] = array(firsts, call.device);
    call.results[2] = array(inverse, call.device);
    call.results[3] = array(counts, call.device);
    call.results[0] = take(x, call.results[1], axis.value_or(0));
}

Value* unique(OnnxNode& node) {
    const auto* const given = node.find<std::int64_t>("axis");
    const auto run = [axis = given != nullptr ? std::optional{*given} : std::nullopt,
                      isSorted = node.flag("sorted", true)](const RoutineCall& call) {
        findUnique(call, axis, isSorted);
    };
    node.outputs() = node.addRoutine(
        Routine{run}, {node.in(0)},
        std::vector<Form>{{node.in(0)->dtype}, {DType::Int64}, {DType::Int64}, {DType::Int64}});
    return node.outputs()[0];
}

constexpr auto operators = std::to_array<Operator>({
    {"NonZero", nonZero},
    {"Compress", compress, {2, 2}, "axis"},
    {"Unique", unique, {}, "axis sorted", {1, 4}},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::search_operators
