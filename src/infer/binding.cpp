// Matching a model's nodes with the operators that nd has.

#include <algorithm>
#include <set>

#include "infer/draft.hpp"
#include "infer/operators/operators.hpp"

namespace nd::detail {

std::optional<DType> dtypeOfOnnx(std::int64_t number) noexcept {
    using enum DType;
    constexpr std::array<std::pair<std::int64_t, DType>, 10> known{{{1, Float32},
                                                                    {2, UInt8},
                                                                    {3, Int8},
                                                                    {5, Int16},
                                                                    {6, Int32},
                                                                    {7, Int64},
                                                                    {9, Bool},
                                                                    {10, Float16},
                                                                    {11, Float64},
                                                                    {16, BFloat16}}};
    const auto* const found = std::ranges::find(known, number, &decltype(known)::value_type::first);
    return found == known.end() ? std::nullopt : std::optional{found->second};
}

namespace infer {
namespace {

const Operator* findOperator(std::string_view type) {
    for (const auto family :
         {elementwiseOperators, viewOperators, sourceOperators, productOperators, assemblyOperators,
          indexingOperators, reductionOperators, normalizationOperators, convolutionOperators,
          recurrentOperators}) {
        for (const Operator& candidate : family()) {
            if (candidate.type == type) {
                return &candidate;
            }
        }
    }
    return nullptr;
}

bool knows(const Operator& op, std::string_view attribute) {
    for (std::string_view rest = op.attributes; !rest.empty();) {
        const std::size_t end = std::min(rest.find(' '), rest.size());
        if (rest.substr(0, end) == attribute) {
            return true;
        }
        rest.remove_prefix(std::min(end + 1, rest.size()));
    }
    return false;
}

void checkCount(const Node& node, const char* what, const std::vector<std::string>& names,
                Operator::Range range) {
    const std::size_t needed = range.most == Operator::many ? names.size() : range.least;
    if (names.size() < range.least || names.size() > range.most ||
        std::ranges::any_of(std::span{names}.first(needed), &std::string::empty)) {
        fail("{} has {} {}, but needs {} that have names, and takes {}", labelOf(node),
             names.size(), what, std::max(needed, range.least),
             range.most == range.least ? "no more" : "some more");
    }
}

void bind(Node& node, const NodeSpec& spec, std::set<std::string>& unsupported) {
    const Operator* const op = findOperator(spec.type);
    if (op == nullptr) {
        unsupported.insert(fmt::format("operator {}", spec.type));
        return;
    }
    node.type = op->type;
    node.sizeInputs = op->sizeInputs;
    if (node.opset < op->oldestOpset) {
        unsupported.insert(
            fmt::format("{} in its form before opset {}", op->type, op->oldestOpset));
        return;
    }
    bool knowsAll = true;
    for (const auto& [name, value] : node.attributes) {
        if (!knows(*op, name)) {
            unsupported.insert(fmt::format("{} with the attribute {}", op->type, name));
            knowsAll = false;
        }
    }
    try {
        node.kernel = knowsAll ? op->kernelFor(node) : Kernel{};
    } catch (const OutOfMemoryError&) {
        throw;
    } catch (const Error& error) {
        unsupported.insert(fmt::format("{} with {}", op->type, error.what()));
    }
}

}  // namespace

void bindOperators(std::deque<Node>& nodes, const ModelSpec& model) {
    std::set<std::string> unsupported{model.unsupported.begin(), model.unsupported.end()};
    if (model.opset < 1 || model.opset > newestOpset) {
        unsupported.insert(fmt::format("opset {} (the newest is {})", model.opset, newestOpset));
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        bind(nodes[i], model.nodes[i], unsupported);
    }
    if (!unsupported.empty()) {
        std::string list;
        for (const std::string& entry : unsupported) {
            list += (list.empty() ? "" : "; ") + entry;
        }
        fail("the model needs what nd does not support: {}", list);
    }
    for (std::size_t i = 0; i < nodes.size(); ++i) {
        const Operator& op = *findOperator(nodes[i].type);
        checkCount(nodes[i], "inputs", model.nodes[i].inputs, op.inputs);
        checkCount(nodes[i], "outputs", model.nodes[i].outputs, op.outputs);
    }
}

}  // namespace infer
}  // namespace nd::detail
