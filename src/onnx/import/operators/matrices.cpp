// Operators on stacks of matrices, other than the plain product.

#include <algorithm>

#include <nd/assembly.hpp>
#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/indexing.hpp>
#include <nd/linalg.hpp>
#include <nd/matmul.hpp>
#include <nd/views.hpp>

#include "onnx/import/expression.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail::matrix_operators {
namespace {

Value* determinant(OnnxNode& node) {
    const auto compute = [](const RoutineCall& call) {
        return linalg::det(call.inputs[0].to(Device::cpu())).to(call.device);
    };
    return node.addRoutine(compute, {node.in(0, Kinds::Floats)}, node.in(0)->dtype);
}

/// Each group's rows are multiplied at once, and then put back in their order.
Value* groupedProduct(OnnxNode& node) {
    const auto compute = [](const RoutineCall& call) {
        const NDArray& weights = call.inputs[1];
        const NDArray& groups = call.inputs[2];
        const NDArray order = argsort(ravel(groups));
        const std::vector<std::int64_t> sorted = take(groups, order).toVector<std::int64_t>();
        const NDArray rows = take(call.inputs[0], floorDivide(order, groups.shape()[1]), 0);
        std::vector products{zeros({0, weights.shape()[2]}, weights.dtype(), call.device)};
        for (auto first = sorted.begin(); first != sorted.end();) {
            const auto end = std::upper_bound(first, sorted.end(), *first);
            products.push_back(
                matmul(rows[Slice{first - sorted.begin(), end - sorted.begin()}], weights[*first]));
            first = end;
        }
        return reshape(take(concatenate(products), argsort(order), 0),
                       {groups.shape()[0], groups.shape()[1], weights.shape()[2]});
    };
    const Expression weights = inputLike(node, 1).widened();
    const Expression groups = input(node, 2, Kinds::Integers);
    const Expression y{
        node, node.addRoutine(
                  compute,
                  {wideInput(node, 0),
                   weights.transposed(node.flag("transB") ? Axes{0, 2, 1} : Axes{0, 1, 2}), groups},
                  weights.dtype())};
    return (node.in(3) != nullptr ? y + inputLike(node, 3).take(groups) : y).as(node.in(0)->dtype);
}

constexpr auto operators = std::to_array<Operator>({
    {"Det", determinant},
    {"GroupedMatMul", groupedProduct, {3, 4}, "transB"},
});

}  // namespace

std::span<const Operator> table() {
    return operators;
}

}  // namespace nd::detail::matrix_operators
