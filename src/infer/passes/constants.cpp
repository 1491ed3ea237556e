#include <algorithm>

#include <nd/views.hpp>

#include "array/access.hpp"
#include "infer/passes/passes.hpp"
#include "infer/workspace_runner.hpp"

namespace nd::detail::infer {
namespace {

constexpr std::size_t spareForOne = 4 << 20;
constexpr std::size_t spareForAll = 64 << 20;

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

    std::byte* make(ValueId value, std::size_t bytes) override {
        check(bytes);
        return WorkspaceRunner::make(value, bytes);
    }

private:
    std::size_t limit_;
};

/// The node alone, with its inputs as those of the program.
Program programOf(const Node& node) {
    Program program;
    Step step{.op = node.type, .label = labelOf(node), .kernel = node.kernel};
    const auto next = [&] { return static_cast<ValueId>(program.valueCount++); };
    for (const Value* const input : node.inputs) {
        step.inputs.push_back(input == nullptr ? absent : next());
        if (input != nullptr) {
            program.inputs.push_back({input->name, input->constant.dtype()});
        }
    }
    for (const Value* const output : node.outputs) {
        step.outputs.push_back(output == nullptr ? absent : program.outputs.emplace_back(next()));
    }
    program.steps.push_back(std::move(step));
    return program;
}

/// `spare` is what is left of the bytes by which results may exceed twice their inputs.
void fold(Node& node, std::size_t& spare) {
    std::vector<NDArray> inputs;
    std::size_t earned = node.inputs.empty() ? SIZE_MAX / 2 : 0;
    for (const Value* const input : node.inputs) {
        if (input != nullptr) {
            inputs.push_back(input->constant);
            earned += 2 * byteCount(input->constant);
        }
    }
    const Program program = programOf(node);
    LimitedRunner runner{program, earned + std::min(spare, spareForOne)};
    std::vector<NDArray> results;
    try {
        runner.run(inputs, [&](std::size_t /*output*/, const NDArray& result) {
            runner.check(byteCount(result));
            results.push_back(asContiguous(result));
        });
    } catch (const TooLarge&) {
        return;
    }
    auto result = results.begin();
    for (Value* const output : node.outputs) {
        if (output != nullptr) {
            output->constant = *result++;
            spare -= std::min(spare, std::max(byteCount(output->constant), earned) - earned);
        }
    }
    Draft::erase(node);
}

bool doesNothing(const Node& node) {
    if (!node.is("Dropout")) {
        return node.is("Identity");
    }
    const Value* const training = node.input(2);
    const bool isOff = training == nullptr ||
                       (training->constant.size() == 1 && training->constant.item<double>() == 0);
    return isOff && (node.outputs.size() == 1 || !node.outputs[1]->isUsed());
}

}  // namespace

void foldConstants(Draft& draft) {
    std::size_t spare = spareForAll;
    draft.forEachNode([&](Node& node) {
        const auto isConstant = [](const Value* input) {
            return input == nullptr || input->constant.defined();
        };
        if (doesNothing(node) && !node.output()->isOutput) {
            Draft::redirect(*node.output(), *node.inputs[0]);
            Draft::erase(node);
        } else if (std::ranges::all_of(node.inputs, isConstant)) {
            fold(node, spare);
        }
    });
}

void transposeRecurrentWeights(Draft& draft) {
    draft.forEachNode([](const Node& node) {
        if (!node.is("LSTM") && !node.is("GRU")) {
            return;
        }
        for (NDArray* const weights : {&node.inputs[1]->constant, &node.inputs[2]->constant}) {
            if (weights->ndim() == 3) {
                *weights = swapAxes(asContiguous(swapAxes(*weights, 1, 2)), 1, 2);
            }
        }
    });
}

}  // namespace nd::detail::infer
