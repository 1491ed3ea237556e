#pragma once

#include <deque>
#include <vector>

#include "infer/node.hpp"
#include "infer/program.hpp"

namespace nd::detail::infer {

/// A model on its way to a `Program`. Each node has a kernel, so the draft could run at any stage.
class Draft {
public:
    /// Throws `Error` if the model is damaged or has anything unsupported.
    explicit Draft(ModelSpec model);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    /// Calls `visit(node)` for each that is not erased by then, in an order in which they can run.
    template <class Visit>
    void forEachNode(const Visit& visit) {
        for (Node* const node : order_) {
            if (!node->erased) {
                visit(*node);
            }
        }
    }

    /// Makes the node compute its outputs in another way, from values that come before it. Whatever
    /// is no longer needed then is erased.
    static void replace(Node& node, const char* type, std::vector<Value*> inputs, Kernel kernel);

    /// Erases the node, and whatever only it needed.
    static void erase(Node& node);

    /// Makes all nodes that read one value read another.
    static void redirect(Value& from, Value& to);

    Value& addConstant(NDArray constant);

    Program finish() &&;

private:
    static void release(Node& reader, const std::vector<Value*>& inputs);
    void connect(ModelSpec& model);
    void sortNodes();

    std::deque<Value> values_;  // the inputs come first
    std::deque<Node> nodes_;
    std::vector<Node*> order_;
    std::vector<InputSpec> inputs_;
    std::vector<Value*> outputs_;
};

/// Gives each node its type and kernel. Throws one `Error` that lists all that is unsupported.
void bindOperators(std::deque<Node>& nodes, const ModelSpec& model);

/// As `node "name" (Type)`.
std::string labelOf(const Node& node);

}  // namespace nd::detail::infer
