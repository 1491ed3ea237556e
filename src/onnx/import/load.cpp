#include <cerrno>
#include <climits>
#include <fstream>
#include <new>
#include <system_error>

#include <fmt/ranges.h>
#include <boost/interprocess/streams/bufferstream.hpp>

#include <nd/onnx.hpp>
#include <nd/workspace_manager.hpp>

#include "onnx/import/model_spec.hpp"
#include "onnx/import/roles.hpp"

namespace nd::onnx {

using namespace detail;

namespace {

namespace fs = std::filesystem;

ModelSource sourceOf(const fs::path& file) {
    std::error_code error;
    const std::uintmax_t bytes = fs::file_size(file, error);
    const auto stream = std::make_shared<std::ifstream>();
    if (!error) {
        stream->open(file, std::ios::binary);
        error.assign(*stream ? 0 : errno, std::generic_category());
    }
    if (error) {
        fail("cannot read it: {}", error.message());
    }
    return {stream, bytes, fs::absolute(file)};
}

ModelSpec checkedModel(const ModelSource& source, bool defersWeights) {
    if (source.bytes > INT_MAX) {
        fail("it has {} bytes, and the limit is 2 GiB. Keep the weights as external data",
             source.bytes);
    }
    return readModel(source, defersWeights);
}

Graph compile(const ModelSource& source, const LoadOptions& options) {
    ModelSpec spec = checkedModel(source, !options.trainable);
    const auto roles = options.trainable ? rolesIn(spec) : std::map<std::string, ConstantRole>{};
    Draft draft;
    const Faults faults = lower(std::move(spec), draft);
    if (!faults.unsupported.empty()) {
        fail("the model needs what nd does not support: {}",
             fmt::to_string(fmt::join(faults.unsupported, "; ")));
    }
    if (!faults.damage.empty()) {
        fail("{}", faults.damage);
    }
    if (!options.trainable) {
        return graphOf(std::move(draft), options.device, options.precision, options.workspace);
    }
    Graph graph = trainableGraphOf(std::move(draft), roles, options.device, options.workspace);
    graph.setPrecision(options.precision);
    return graph;
}

/// Runs the work on the heap, and starts its errors with the context.
template <class Work>
auto within(const std::string& context, const Work& work) try {
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    return work();
} catch (Error& error) {
    addContext(error, context);
    throw;
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("{}: out of memory", context);
}

std::vector<Port> portsOf(const std::vector<InputSpec>& specs) {
    std::vector<Port> ports;
    for (const InputSpec& spec : specs) {
        Port& port = ports.emplace_back(Port{spec.name, spec.dtype});
        if (spec.dimensions) {
            auto& dimensions = port.dimensions.emplace();
            for (const DimensionSpec& dimension : *spec.dimensions) {
                dimensions.push_back({dimension.length, dimension.name});
            }
        }
    }
    return ports;
}

void countOperators(const GraphSpec& graph, std::map<std::string, std::int64_t>& counts) {
    for (const NodeSpec& node : graph.nodes) {
        ++counts[node.type];
        for (const auto& [name, attribute] : node.attributes) {
            if (const auto* const body =
                    std::get_if<std::shared_ptr<const GraphSpec>>(&attribute)) {
                countOperators(**body, counts);
            }
        }
    }
}

}  // namespace

Graph load(const fs::path& file, const LoadOptions& options) {
    return within("onnx::load: " + file.string(), [&] { return compile(sourceOf(file), options); });
}

Graph parse(std::span<const std::byte> bytes, const LoadOptions& options) {
    return within("onnx::parse", [&] {
        return compile({std::make_shared<boost::interprocess::ibufferstream>(
                            reinterpret_cast<const char*>(bytes.data()), bytes.size()),
                        bytes.size()},
                       options);
    });
}

ModelInfo describe(const fs::path& file) {
    return within("onnx::describe: " + file.string(), [&] {
        ModelSpec spec = checkedModel(sourceOf(file), true);
        ModelInfo info{spec.opset, portsOf(spec.graph.inputs), portsOf(spec.graph.outputs)};
        countOperators(spec.graph, info.operators);
        Draft draft;
        const Faults faults = lower(std::move(spec), draft);
        if (faults.unsupported.empty() && !faults.damage.empty()) {
            fail("{}", faults.damage);
        }
        info.unsupported.assign(faults.unsupported.begin(), faults.unsupported.end());
        return info;
    });
}

}  // namespace nd::onnx
