// From a graph's program to ONNX's nodes. A run on the examples gives the ranks.

#include <algorithm>
#include <cstring>

#include <nd/autograd.hpp>
#include <nd/onnx.hpp>
#include <nd/workspace_manager.hpp>

#include "io/error_context.hpp"
#include "nn/graph_program.hpp"
#include "onnx/export/lengths.hpp"
#include "onnx/export/model_file.hpp"
#include "onnx/export/primitives.hpp"
#include "onnx/import/roles.hpp"
#include "program/runners/interpreter.hpp"

namespace nd::detail::exporter {
namespace {

constexpr const char* op = "onnx::save";

class Translation {
public:
    Translation(const GraphProgram& source, const Graph& graph, ArrayList examples)
        : program_(*source.program),
          isOptimized_(source.isOptimized),
          device_(graph.device()),
          values_(program_.values.size()),
          arrays_(program_.values.size()),
          shapes_(program_.values.size()) {
        observe(examples);
        addSources(rolesOf(graph));
        for (const Step& step : program_.steps) {
            add(step);
        }
        if (!refusals_.empty()) {
            fail("the graph has what cannot be exported:{}", refusals_);
        }
    }

    void save(const std::filesystem::path& file) {
        Values results;
        for (const ValueId id : program_.outputs) {
            results.push_back(values_[id]);
        }
        builder_.finish(results, program_.outputNames);
        writeModel(file, builder_, inputSpecs(program_, shapes_),
                   outputSpecs(program_, device_, shapes_), roles_);
    }

private:
    bool isConstant(ValueId id) const {
        return id >= program_.inputs.size() &&
               id < program_.inputs.size() + program_.constants.size();
    }

    /// Keeps the constants, and the results that are small enough to be folded.
    void observe(ArrayList examples) {
        std::vector<NDArray> inputs;
        for (const NDArray& example : examples) {
            inputs.push_back(example.to(device_));
        }
        std::vector<NDArray> outputs(program_.outputs.size());
        interpret(program_, device_, inputs, outputs, [&](ValueId id, const NDArray& array) {
            shapes_[id] = array.shape();
            if (isConstant(id) || array.size() <= 64) {
                arrays_[id] = array;
            }
        });
    }

    void addSources(const std::map<std::string, ConstantRole>& roles) {
        if (isOptimized_) {
            builder_.takeConstantsForWeights();
        }
        ValueId id = 0;
        for (const InputSpec& input : program_.inputs) {
            values_[id] = {&builder_, builder_.newName(input.name), input.dtype, shapes_[id]};
            ++id;
        }
        for (const std::string& name : program_.outputNames) {
            builder_.newName(name);
        }
        for (; isConstant(id); ++id) {
            if (!arrays_[id].defined()) {
                continue;  // nothing reads it
            }
            const NDArray elements = arrays_[id].to(Device::cpu());
            const std::string& name = program_.values[id].name;
            values_[id] =
                name.empty() ? builder_.constant(elements) : builder_.parameter(name, elements);
            if (const auto role = roles.find(name); role != roles.end()) {
                roles_[values_[id].name] = roleNames[static_cast<std::size_t>(role->second)];
            }
            if (isOptimized_ || !isFloating(elements.dtype())) {
                values_[id].known = elements;  // it is not trained
            }
        }
    }

    bool canFold(const Step& step) const {
        const auto isKnown = [&](ValueId id) {
            return id == absent || values_[id].known.defined();
        };
        const auto isSmall = [&](ValueId id) { return id == absent || arrays_[id].defined(); };
        return std::ranges::all_of(step.inputs, isKnown) &&
               std::ranges::all_of(step.outputs, isSmall);
    }

    Values formOf(const Step& step, const std::string& layer) {
        Site site{.builder = builder_, .unpacked = unpacked_, .layer = layer, .device = device_};
        for (const ValueId id : step.inputs) {
            site.inputs.push_back(id == absent ? Value{} : values_[id]);
            site.constants.push_back(isConstant(id) ? arrays_[id] : NDArray{});
        }
        for (const ValueId id : step.outputs) {
            site.results.push_back(id == absent ? std::nullopt : std::optional{shapes_[id]});
        }
        Values results = step.primitive.visit(
            [&](const auto& primitive) { return Values{write(primitive, site)}; });
        for (std::size_t i = results.size(); i < site.results.size(); ++i) {
            if (site.wants(i)) {
                throw Inexpressible{"a result that only a gradient needs"};
            }
        }
        return results;
    }

    void add(const Step& step) {
        const std::string kind{step.origin.op,
                               std::strcspn(step.origin.op, ",")};  // "Conv, packed"
        const std::string& layer = step.origin.name.empty() ? kind : step.origin.name;
        builder_.enter(layer);
        const bool folds = canFold(step);
        Values results;
        try {
            results = folds ? Values{} : formOf(step, layer);
        } catch (const Inexpressible& what) {
            const std::string line =
                fmt::format("\n  \"{}\" ({}): {}", layer, step.origin.op, what.what());
            refusals_ += refusals_.ends_with(line) ? "" : line;
        }
        for (std::size_t i = 0; i < step.outputs.size(); ++i) {
            if (const ValueId id = step.outputs[i]; id != absent) {
                const DType dtype = program_.values[id].dtype;
                // After a refusal the later steps go on with a stand-in, so that theirs are found
                // too.
                values_[id] = folds             ? builder_.constant(arrays_[id].to(Device::cpu()))
                              : results.empty() ? Value{&builder_, layer, dtype}
                                                : cast(results[i], dtype);
                values_[id].shape = shapes_[id];
            }
        }
    }

    const Program& program_;
    bool isOptimized_;
    Device device_;
    Builder builder_;
    Values values_;
    std::vector<NDArray> arrays_;
    std::vector<Shape> shapes_;
    std::map<std::string, Value> unpacked_;
    Roles roles_;
    std::string refusals_;
};

}  // namespace
}  // namespace nd::detail::exporter

std::vector<nd::onnx::AxisLimit> nd::onnx::save(const std::filesystem::path& file,
                                                const Graph& graph, ArrayList examples,
                                                const SaveOptions& options) {
    using namespace detail;
    return onFile(exporter::op, file, [&] {
        const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
        const NoGrad inference;
        if (graph.outputNames().empty()) {
            fail("the graph has no outputs. Add its inputs and layers first");
        }
        const GraphProgram source =
            programOf(exporter::op, graph, examples, Reach::AnyLength, options.trustLengths);
        for (const auto& value : source.program->values) {
            if (isComplex(value.dtype) || value.dtype == DType::UInt64) {
                fail("the graph has an array of {}, for which ONNX Runtime lacks operators",
                     value.dtype);
            }
        }
        exporter::Translation{source, graph, examples}.save(file);
        return exporter::limitsOf(*source.program, source.lengths);
    });
}
