#include <algorithm>

#include "program/passes/passes.hpp"

namespace nd::detail {

void optimizeBodies(Draft& draft, const std::function<Program(Draft&&)>& optimize) {
    const auto isConstant = [](const Value* value) {
        return value->constant.defined() || value->unread != nullptr;
    };
    draft.forEachNode([&](Node& node) {
        if (node.routine == nullptr || node.routine->bodies.empty()) {
            return;
        }
        Routine routine = *node.routine;
        const std::span captured = std::span{node.inputs}.last(routine.captured);
        for (std::shared_ptr<const Program>& body : routine.bodies) {
            Draft inner{*body};
            const std::size_t own = body->inputs.size() - captured.size();
            for (std::size_t i = captured.size(); i-- > 0;) {
                if (isConstant(captured[i])) {
                    inner.bindInput(own + i, *captured[i]);
                }
            }
            body = std::make_shared<const Program>(optimize(std::move(inner)));
        }
        std::vector<Value*> inputs = node.inputs;
        inputs.erase(std::remove_if(inputs.end() - std::ssize(captured), inputs.end(), isConstant),
                     inputs.end());
        routine.captured -= node.inputs.size() - inputs.size();
        Draft::replace(node, node.origin.op, std::move(inputs), node.primitive);
        node.routine = std::make_shared<const Routine>(std::move(routine));
    });
}

}  // namespace nd::detail
