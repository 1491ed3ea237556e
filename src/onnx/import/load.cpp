// From ONNX's protocol buffer to a `ModelSpec`. lower.cpp knows what the nodes mean.

#include <algorithm>
#include <cerrno>
#include <climits>
#include <fstream>
#include <new>
#include <system_error>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/onnx.hpp>
#include <nd/reduction.hpp>
#include <nd/workspace_manager.hpp>
#include "nn/graph_program.hpp"
#include "onnx/import/model_spec.hpp"

#include "core/fail.hpp"
#include "onnx/import/roles.hpp"
#include "onnx/import/tensors.hpp"

namespace nd::onnx {

using namespace detail;

namespace {

namespace fs = std::filesystem;
namespace proto = ::onnx;

bool isDefaultDomain(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
}

/// What some converters write for a length that has no name.
bool isPlaceholder(const std::string& name) {
    return name == "?" || name == "None";
}

void checkSize(std::uintmax_t bytes) {
    if (bytes > INT_MAX) {
        fail("it has {} bytes, and the limit is 2 GiB. Keep the weights as external data", bytes);
    }
}

class Reader {
public:
    explicit Reader(std::optional<fs::path> file) : file_(std::move(file)) {}

    /// Frees each initializer of `model` once it is copied.
    ModelSpec read(proto::ModelProto& model) && {
        if (!model.has_graph() || model.graph().output_size() == 0) {
            fail("it is no ONNX model, or its graph has no outputs");
        }
        for (const proto::OperatorSetIdProto& set : model.opset_import()) {
            spec_.opset = isDefaultDomain(set.domain()) ? set.version() : spec_.opset;
        }
        proto::GraphProto& graph = *model.mutable_graph();
        if (graph.sparse_initializer_size() > 0) {
            spec_.unsupported.emplace_back("sparse initializers");
        }
        for (proto::TensorProto& tensor : *graph.mutable_initializer()) {
            if (!spec_.constants.emplace(tensor.name(), arrayOf(tensor)).second) {
                fail("it has two initializers named \"{}\"", tensor.name());
            }
            proto::TensorProto{}.Swap(&tensor);
        }
        for (const proto::ValueInfoProto& input : graph.input()) {
            if (!spec_.constants.contains(input.name())) {
                addInput(input);
            }
        }
        for (const proto::ValueInfoProto& output : graph.output()) {
            spec_.outputs.push_back(output.name());
        }
        for (const proto::NodeProto& node : graph.node()) {
            addNode(node);
        }
        return std::move(spec_);
    }

private:
    std::optional<DType> dtypeOf(int number) {
        const std::optional<DType> dtype = dtypeOfOnnx(number);
        if (!dtype) {
            spec_.unsupported.push_back("the dtype " + onnxTypeName(number));
        }
        return dtype;
    }

    NDArray arrayOf(const proto::TensorProto& tensor) {
        return dtypeOf(tensor.data_type()) ? readTensor(tensor, file_) : empty({1});
    }

    void addInput(const proto::ValueInfoProto& input) {
        if (!input.type().has_tensor_type()) {
            spec_.unsupported.push_back(
                fmt::format("input \"{}\", which is no tensor", input.name()));
            return;
        }
        const proto::TypeProto::Tensor& type = input.type().tensor_type();
        InputSpec spec{input.name(), dtypeOf(type.elem_type()).value_or(DType::Float32)};
        if (type.has_shape()) {
            auto& dimensions = spec.dimensions.emplace();
            for (const proto::TensorShapeProto::Dimension& dimension : type.shape().dim()) {
                const bool fixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
                dimensions.push_back(
                    {fixed ? std::optional{dimension.dim_value()} : std::nullopt,
                     isPlaceholder(dimension.dim_param()) ? "" : dimension.dim_param()});
            }
            if (dimensions.size() > maxRank) {
                spec_.unsupported.push_back(fmt::format(
                    "input \"{}\", which has more than {} dimensions", input.name(), maxRank));
            }
        }
        spec_.inputs.push_back(std::move(spec));
    }

    Attribute valueOf(const proto::AttributeProto& attribute) {
        switch (attribute.type()) {
            case proto::AttributeProto::INT:
                return attribute.i();
            case proto::AttributeProto::FLOAT:
                return attribute.f();
            case proto::AttributeProto::STRING:
                return attribute.s();
            case proto::AttributeProto::TENSOR:
                return arrayOf(attribute.t());
            case proto::AttributeProto::INTS:
                return std::vector(attribute.ints().begin(), attribute.ints().end());
            case proto::AttributeProto::FLOATS:
                return std::vector(attribute.floats().begin(), attribute.floats().end());
            case proto::AttributeProto::STRINGS:
                return std::vector(attribute.strings().begin(), attribute.strings().end());
            default:
                return {};
        }
    }

    void addNode(const proto::NodeProto& node) {
        NodeSpec spec{
            node.name(),
            isDefaultDomain(node.domain()) ? node.op_type() : node.domain() + '.' + node.op_type(),
            {node.input().begin(), node.input().end()},
            {node.output().begin(), node.output().end()}};
        for (const proto::AttributeProto& attribute : node.attribute()) {
            if (!spec.attributes.emplace(attribute.name(), valueOf(attribute)).second) {
                fail("node \"{}\" has the attribute {} twice", node.name(), attribute.name());
            }
        }
        spec_.nodes.push_back(std::move(spec));
    }

    std::optional<fs::path> file_;
    ModelSpec spec_;
};

void applyStatedRoles(const proto::ModelProto& file, std::map<std::string, ConstantRole>& roles) {
    for (const proto::StringStringEntryProto& entry : file.metadata_props()) {
        const auto* const stated = std::ranges::find(roleNames, entry.value());
        if (entry.key().starts_with(roleKeyPrefix) && stated != roleNames.end()) {
            if (const auto role = roles.find(entry.key().substr(roleKeyPrefix.size()));
                role != roles.end()) {
                role->second = static_cast<ConstantRole>(stated - roleNames.begin());
            }
        }
    }
}

/// Exporters also keep numbers such as an epsilon, and masks, as initializers. Those start frozen,
/// unless the file states their roles.
std::map<std::string, ConstantRole> rolesIn(const ModelSpec& model, const proto::ModelProto& file) {
    std::map<std::string, ConstantRole> roles;
    for (const auto& [name, constant] : model.constants) {
        if (isFloating(constant.dtype())) {
            const bool isWeight = constant.ndim() > 0 && all(isFinite(constant)).item<bool>();
            roles.emplace(name, isWeight ? ConstantRole::Parameter : ConstantRole::FrozenParameter);
        }
    }
    // An exporter keeps equal initializers once, and names the others through Identity.
    std::map<std::string, std::string> sources;
    for (const NodeSpec& node : model.nodes) {
        if (node.type == "Identity" && node.inputs.size() == 1 && node.outputs.size() == 1) {
            sources.emplace(node.outputs[0], node.inputs[0]);
        }
        for (std::size_t i = 3; node.type == "BatchNormalization" && i < node.inputs.size(); ++i) {
            const auto source = sources.find(node.inputs[i]);
            if (const auto role =
                    roles.find(source != sources.end() ? source->second : node.inputs[i]);
                role != roles.end()) {
                role->second = ConstantRole::Statistic;
            }
        }
    }
    applyStatedRoles(file, roles);
    return roles;
}

/// `parse(model)` fills in the message, and returns whether it could.
template <class Parse>
Graph compile(const Parse& parse, std::optional<fs::path> file, const LoadOptions& options) {
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    proto::ModelProto model;
    if (!parse(model)) {
        fail("it is no ONNX model, or it is damaged or cut short");
    }
    ModelSpec spec = Reader{std::move(file)}.read(model);
    const auto roles =
        options.trainable ? rolesIn(spec, model) : std::map<std::string, ConstantRole>{};
    Draft draft;
    lower(std::move(spec), draft);
    if (!options.trainable) {
        return graphOf(std::move(draft), options.device, options.precision, options.workspace);
    }
    Graph graph = trainableGraphOf(std::move(draft), roles, options.device, options.workspace);
    graph.setPrecision(options.precision);
    return graph;
}

}  // namespace

Graph load(const fs::path& file, const LoadOptions& options) try {
    std::error_code error;
    const std::uintmax_t bytes = fs::file_size(file, error);
    std::ifstream stream;
    if (!error) {
        stream.open(file, std::ios::binary);
        error.assign(stream ? 0 : errno, std::generic_category());
    }
    if (error) {
        fail("cannot read it: {}", error.message());
    }
    checkSize(bytes);
    return compile([&](proto::ModelProto& model) { return model.ParseFromIstream(&stream); },
                   fs::absolute(file), options);
} catch (Error& error) {
    addContext(error, "onnx::load: " + file.string());
    throw;
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("onnx::load: {}: out of memory", file.string());
}

Graph parse(std::span<const std::byte> bytes, const LoadOptions& options) try {
    checkSize(bytes.size());
    return compile(
        [&](proto::ModelProto& model) {
            return model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
        },
        std::nullopt, options);
} catch (Error& error) {
    addContext(error, "onnx::parse");
    throw;
} catch (const std::bad_alloc&) {
    fail<OutOfMemoryError>("onnx::parse: out of memory");
}

}  // namespace nd::onnx
