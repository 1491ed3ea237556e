#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "array/access.hpp"
#include "program/passes/passes.hpp"

namespace nd::detail {
namespace {

/// Bytes that are equal only for nodes which apply the same kind of primitive to the same values.
class Signature {
public:
    explicit Signature(const Node& node) {
        add(node.primitive.index());
        add(node.inputs.size());
        for (const Value* const input : node.inputs) {
            const bool isArray = input != nullptr && input->constant.defined();
            add(isArray);
            isArray ? add(input->constant) : add(reinterpret_cast<std::uintptr_t>(input));
        }
        for (const Value* const output : node.outputs) {
            add(output != nullptr);
        }
    }

    std::string bytes() && { return std::move(bytes_); }

private:
    template <class T>
        requires std::is_arithmetic_v<T>
    void add(T number) {
        bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
    }

    template <std::ranges::sized_range List>
    void add(const List& list) {
        add(std::ranges::size(list));
        for (const auto& item : list) {
            add(item);
        }
    }

    /// Each turn of an unrolled loop has its own copy of a shape or a list of axes, so a small
    /// array goes by its elements.
    void add(const NDArray& array) {
        constexpr std::size_t smallBytes = 256;
        add(static_cast<int>(array.dtype()));
        add(array.shape());
        const std::byte* const data = readData("load", array);
        if (byteCount(array) <= smallBytes) {
            bytes_.append(reinterpret_cast<const char*>(data), byteCount(array));
        } else {
            add(reinterpret_cast<std::uintptr_t>(data));
        }
    }

    std::string bytes_;
};

}  // namespace

void mergeEqualConstants(Draft& draft) {
    std::unordered_set<const Value*> derived;
    std::unordered_map<std::string, std::vector<Node*>> firsts;
    const auto isFixed = [&](const Value* input) {
        return input == nullptr || input->constant.defined() || derived.contains(input);
    };
    const auto isOutput = [](const Value* value) { return value != nullptr && value->isOutput; };
    draft.forEachNode([&](Node& node) {
        if (!std::ranges::all_of(node.inputs, isFixed) || node.routine != nullptr) {
            return;
        }
        derived.insert(node.outputs.begin(), node.outputs.end());
        std::vector<Node*>& alike = firsts[Signature{node}.bytes()];
        const auto first = std::ranges::find_if(alike, [&](const Node* other) {
            return !other->erased && other->primitive == node.primitive;
        });
        if (first == alike.end()) {
            alike.push_back(&node);
            return;
        }
        if (std::ranges::any_of(node.outputs, isOutput)) {
            return;
        }
        for (std::size_t i = 0; i < node.outputs.size(); ++i) {
            if (node.outputs[i] != nullptr) {
                Draft::redirect(*node.outputs[i], *(*first)->outputs[i]);
            }
        }
        Draft::erase(node);
    });
}

}  // namespace nd::detail
