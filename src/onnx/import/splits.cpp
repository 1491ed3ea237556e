#include <algorithm>
#include <iterator>
#include <unordered_map>

#include "onnx/import/model_spec.hpp"
#include "onnx/import/operators.hpp"

namespace nd::detail {

// PyTorch exports `split` in this way. As slices, its parts are views, and can run in real time.
void dissolveSplits(GraphSpec& graph) {
    std::unordered_map<std::string, const NodeSpec*> splits;
    for (const NodeSpec& node : graph.nodes) {
        if (node.type == "SplitToSequence" && !node.inputs.empty() && node.outputs.size() == 1) {
            splits.emplace(node.outputs[0], &node);
        }
    }
    std::set<std::string> read;
    std::ranges::transform(graph.outputs, std::inserter(read, read.end()), &InputSpec::name);
    for (NodeSpec& node : graph.nodes) {
        if (node.type == "SequenceAt" && node.inputs.size() == 2 &&
            splits.contains(node.inputs[0])) {
            const NodeSpec& split = *splits.at(node.inputs[0]);
            node.type = partOfSplit;
            node.inputs[0] = split.inputs[0];
            node.inputs.insert(node.inputs.end(), split.inputs.begin() + 1, split.inputs.end());
            node.attributes.insert(split.attributes.begin(), split.attributes.end());
            node.references.insert(split.references.begin(), split.references.end());
        }
        for (const std::vector<std::string>* const names : {&node.inputs, &node.captured}) {
            std::ranges::copy_if(*names, std::inserter(read, read.end()),
                                 [&](const std::string& name) { return splits.contains(name); });
        }
    }
    std::erase_if(graph.nodes, [&](const NodeSpec& node) {
        return node.type == "SplitToSequence" && node.outputs.size() == 1 &&
               !read.contains(node.outputs[0]);
    });
}

}  // namespace nd::detail
