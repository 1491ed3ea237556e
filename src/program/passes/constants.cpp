#include <algorithm>
#include <set>

#include <nd/error.hpp>
#include <nd/views.hpp>

#include "array/access.hpp"
#include "program/ir/quantization.hpp"
#include "program/passes/passes.hpp"
#include "program/passes/weights.hpp"
#include "program/runners/workspace_runner.hpp"

namespace nd::detail {
namespace {

/// One result may have twice the bytes of its inputs, and these.
constexpr std::size_t spareForOne = 4 << 20;

/// All constants together may have this many times the bytes of the model's own, and these. That
/// is enough to widen 16-bit weights, and to keep a transposed copy of each.
constexpr std::size_t growthOfAll = 4;
constexpr std::size_t spareForAll = 16 << 20;

struct TooLarge {};

/// Gives up on a result that would make the model much larger than its file.
class LimitedRunner final : public WorkspaceRunner {
public:
    LimitedRunner(const Program& program, std::size_t limit)
        : WorkspaceRunner(program), limit_(limit) {}

    void check(std::size_t bytes) const {
        if (bytes > limit_) {
            throw TooLarge{};
        }
    }

    std::byte* take(std::size_t bytes) override {
        check(bytes);
        return WorkspaceRunner::take(bytes);
    }

    std::byte* allocate(ValueId value, std::size_t bytes) override {
        check(bytes);
        return WorkspaceRunner::allocate(value, bytes);
    }

private:
    std::size_t limit_;
};

/// The node alone, with its inputs as those of the program.
Program programOf(const Node& node) {
    Draft draft;
    std::vector<Value*> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value* const input : node.inputs) {
        inputs.push_back(input == nullptr ? nullptr : draft.addInput({input->name, input->dtype}));
    }
    std::vector<DType> dtypes;
    dtypes.reserve(node.outputs.size());
    for (const Value* const output : node.outputs) {
        dtypes.push_back(output == nullptr ? DType::Bool : output->dtype);
    }
    const Node& copy = draft.addNode(node.origin, node.primitive, std::move(inputs), dtypes);
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != nullptr && node.outputs[i]->isUsed()) {
            draft.addOutput({}, copy.outputs[i]);
        }
    }
    return std::move(draft).finish();
}

/// Folds nodes, and counts the bytes of the constants that are in use.
class Folder {
public:
    explicit Folder(Draft& draft) {
        std::set<const Value*> constants;
        draft.forEachNode([&](const Node& node) {
            for (const Value* const input : node.inputs) {
                if (input != nullptr && input->constant.defined() &&
                    constants.insert(input).second) {
                    held_ += byteCount(input->constant);
                }
            }
        });
        limit_ = spareForAll + growthOfAll * held_;
    }

    void fold(Node& node) {
        std::vector<NDArray> inputs;
        std::size_t earned = spareForOne;
        for (const Value* const input : node.inputs) {
            if (input != nullptr) {
                inputs.push_back(input->constant);
                earned += 2 * byteCount(input->constant);
            }
        }

        const std::size_t freed = bytesOnlyFor(node);

        const Program program = programOf(node);
        LimitedRunner runner{program, std::min(earned, limit_ - (held_ - freed))};
        std::vector<NDArray> results;
        std::size_t made = 0;
        try {
            runner.run(inputs, [&](std::size_t /*output*/, const NDArray& result) {
                made += byteCount(result);
                runner.check(made);
                results.push_back(asContiguous(result));
            });
        } catch (const TooLarge&) {
            return;
        }
        auto result = results.begin();
        for (Value* const output : node.outputs) {
            if (output != nullptr && output->isUsed()) {
                output->constant = *result++;
            }
        }
        held_ += made;
        held_ -= freed;
        Draft::erase(node);
    }

private:
    /// The bytes of the inputs that nothing else needs.
    static std::size_t bytesOnlyFor(const Node& node) {
        std::size_t bytes = 0;
        for (const Value* const input :
             std::set<const Value*>{node.inputs.begin(), node.inputs.end()}) {
            const auto isNode = [&](const auto& reader) { return reader.first == &node; };
            if (input != nullptr && !input->isOutput &&
                std::ranges::all_of(input->readers, isNode)) {
                bytes += byteCount(input->constant);
            }
        }
        return bytes;
    }

    std::size_t held_ = 0;
    std::size_t limit_ = 0;
};

/// The nodes that widen weights and tables, or centre the weights of a product of levels.
std::set<const Node*> wideningsIn(Draft& draft) {
    std::set<const Node*> found;
    draft.forEachNode([&](const Node& node) {
        if (node.as<prim::Take>() != nullptr) {
            found.insert(wideningOf(node.inputs[0]));
        } else if (isProduct(node)) {
            const Value* const weights = node.inputs[1];
            found.insert(asCentred(weights) ? weights->producer : wideningOf(weights));
        }
    });
    return found;
}

bool doesNothing(const Node& node) {
    if (node.as<prim::Require>() != nullptr) {
        const NDArray& condition = node.inputs[1]->constant;
        return condition.size() == 1 && condition.item<double>() != 0;
    }
    const auto* const concat = node.as<prim::Concat>();
    const bool joinsOne = concat != nullptr && !concat->stacks && node.inputs.size() == 1;
    return (joinsOne || node.as<prim::Cast>() != nullptr) &&
           node.inputs[0]->dtype == node.output()->dtype;
}

}  // namespace

void dropIdentities(Draft& draft) {
    draft.forEachNode([](Node& node) {
        if (doesNothing(node) && !node.output()->isOutput) {
            Draft::redirect(*node.output(), *node.inputs[0]);
            Draft::erase(node);
        }
    });
}

bool foldConstants(Draft& draft, Widening widening, bool isBody) {
    const auto kept = widening == Widening::Keep ? wideningsIn(draft) : std::set<const Node*>{};
    Folder folder{draft};
    const auto isConstant = [](const Value* input) {
        return input == nullptr || input->constant.defined();
    };
    bool hasKept = false;
    draft.forEachNode([&](Node& node) {
        if (!std::ranges::all_of(node.inputs, isConstant) || node.hasPackedWeights() ||
            node.routine != nullptr) {
            return;
        }
        if (kept.contains(&node)) {
            hasKept = true;
            return;
        }
        try {
            folder.fold(node);
        } catch (const Error&) {
            if (!isBody) {
                throw;
            }
        }
    });
    return hasKept;
}

void transposeRecurrentWeights(Draft& draft) {
    draft.forEachNode([](const Node& node) {
        if (node.as<prim::Recurrence>() == nullptr) {
            return;
        }
        for (NDArray* const weights : {&node.inputs[1]->constant, &node.inputs[2]->constant}) {
            if (weights->ndim() == 3) {
                *weights = swapAxes(asContiguous(swapAxes(*weights, 1, 2)), 1, 2);
            }
        }
    });
}

}  // namespace nd::detail
