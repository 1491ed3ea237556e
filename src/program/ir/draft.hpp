#pragma once

#include <deque>
#include <functional>
#include <list>
#include <string>
#include <vector>

#include "core/assigned.hpp"
#include "program/ir/node.hpp"

namespace nd::detail {

/// A program while it is built or rewritten. Nodes run in the order in which they were added.
class ND_API Draft {
public:
    /// Gives the value that is to stand for a program's constant with this number, which counts
    /// from 0. The draft has the inputs by then, and the function may add nodes.
    using ConstantMaker = std::function<Value*(Draft& draft, std::size_t number)>;

    Draft() = default;

    /// For a program whose constants are all on the host. It shares them, unless there is a maker.
    explicit Draft(const Program& program, const ConstantMaker& makeConstant = {});

    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;

    // Building

    Value* addInput(InputSpec spec);
    Value* input(std::size_t number) const { return inputs_.at(number); }

    /// The array is on the heap. Unless it is a parameter, it is compact and never written again.
    Value* addConstant(NDArray constant, std::string name = {});

    Value* addConstant(std::shared_ptr<UnreadConstant> constant, std::string name);

    /// Turns an input into a constant, which may be unread, like a value of another draft.
    void bindInput(std::size_t number, const Value& constant);

    /// A node with an output of each of these dtypes.
    Node& addNode(Origin origin, Primitive primitive, std::vector<Value*> inputs,
                  const std::vector<DType>& outputs);

    void addOutput(std::string name, Value* value);

    /// Drops whatever no output needs.
    void prune();

    /// Lets the inputs that nothing reads have any shape.
    void freeUnusedInputs();

    /// It prunes first.
    Program finish() &&;

    // Rewriting

    /// Calls `visit(node)` for each that is not erased by then, in order. Nodes that it adds go
    /// before that one, and are not visited.
    template <class Visit>
    void forEachNode(const Visit& visit) {
        for (auto node = nodes_.begin(); node != nodes_.end(); ++node) {
            if (!node->erased) {
                const Assigned here{visited_, node};
                visit(*node);
            }
        }
    }

    /// Makes the node compute its outputs in another way, from values that come before it. Whatever
    /// is no longer needed then is erased.
    static void replace(Node& node, const char* op, std::vector<Value*> inputs,
                        Primitive primitive);

    /// Erases the node, and whatever only it needed.
    static void erase(Node& node);

    /// Makes all nodes that read one value read another.
    static void redirect(Value& from, Value& to);

private:
    static void release(Node& reader, const std::vector<Value*>& inputs);

    std::deque<Value> values_;
    std::list<Node> nodes_;
    std::list<Node>::iterator visited_ = nodes_.end();
    std::vector<InputSpec> specs_;
    std::vector<Value*> inputs_;
    std::vector<Value*> outputs_;
    std::vector<std::string> outputNames_;
};

}  // namespace nd::detail
