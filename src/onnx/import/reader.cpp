// From ONNX's protocol buffer to a `ModelSpec`. lower.cpp knows what the nodes mean.

#include <algorithm>
#include <deque>

#include <nd/creation.hpp>

#include "onnx/import/tensors.hpp"
#include "onnx/import/wire.hpp"

namespace nd::detail {
namespace {

namespace proto = ::onnx;

// Fields that Debian 12's schema is too old for.
constexpr std::uint64_t defaultsOfFunction = 11;
constexpr std::uint64_t overloadOfFunction = 13;
constexpr std::uint64_t overloadOfNode = 8;

bool isDefaultDomain(const std::string& domain) {
    return domain.empty() || domain == "ai.onnx";
}

std::int64_t opsetAmong(const auto& sets, std::int64_t otherwise) {
    const auto found =
        std::ranges::find_if(sets, isDefaultDomain, &proto::OperatorSetIdProto::domain);
    return found != sets.end() ? found->version() : otherwise;
}

std::string typeOf(const auto& message, const std::string& name, std::uint64_t overloadField) {
    if (isDefaultDomain(message.domain())) {
        return name;
    }
    const std::vector<std::string> overloads = fieldsOf(message, overloadField);
    return message.domain() + '.' + name +
           (overloads.empty() || overloads.back().empty() ? "" : ':' + overloads.back());
}

/// Some converters write "?" or "None" for a length that has no name.
InputSpec portOf(const proto::ValueInfoProto& port) {
    const proto::TypeProto::Tensor& type = port.type().tensor_type();
    InputSpec spec{port.name(), dtypeOfOnnx(type.elem_type()).value_or(DType::Float32)};
    if (type.has_shape()) {
        auto& dimensions = spec.dimensions.emplace();
        for (const proto::TensorShapeProto::Dimension& dimension : type.shape().dim()) {
            const bool isFixed = dimension.has_dim_value() && dimension.dim_value() >= 0;
            const std::string& name = dimension.dim_param();
            dimensions.push_back({isFixed ? std::optional{dimension.dim_value()} : std::nullopt,
                                  name == "?" || name == "None" ? "" : name});
        }
    }
    return spec;
}

/// Adds the names that a graph uses and does not define.
void addFreeNames(const GraphSpec& graph, std::set<std::string>& names) {
    std::set<std::string> used;
    for (const InputSpec& output : graph.outputs) {
        used.insert(output.name);
    }
    for (const NodeSpec& node : graph.nodes) {
        used.insert(node.inputs.begin(), node.inputs.end());
        used.insert(node.captured.begin(), node.captured.end());
    }
    for (const NodeSpec& node : graph.nodes) {
        std::ranges::for_each(node.outputs, [&](const std::string& name) { used.erase(name); });
    }
    std::ranges::for_each(graph.inputs, [&](const InputSpec& input) { used.erase(input.name); });
    std::erase_if(used, [&](const std::string& name) {
        return name.empty() || graph.constants.contains(name);
    });
    names.merge(used);
}

class Reader {
public:
    explicit Reader(const ModelSource& source) : source_(source), tensors_(source) {}

    ModelSpec read(bool defersWeights) && {
        parse();
        if (model_.graph().output_size() == 0) {
            fail("it is no ONNX model, or its graph has no outputs");
        }
        spec_.opset = opsetAmong(model_.opset_import(), 0);
        for (Initializer& initializer : initializers_) {
            addConstant(spec_.graph, {initializer.tensor, initializer.raw}, defersWeights);
            proto::TensorProto{}.Swap(&initializer.tensor);
        }
        addGraph(spec_.graph, model_.graph());
        checkPorts();
        for (const proto::FunctionProto& function : model_.functions()) {
            addFunction(function);
        }
        for (const proto::StringStringEntryProto& entry : model_.metadata_props()) {
            spec_.metadata[entry.key()] = entry.value();
        }
        return std::move(spec_);
    }

private:
    struct Initializer {
        proto::TensorProto tensor;
        std::optional<TensorRecord::Place> raw;
    };

    /// Leaves the raw data of the main graph's initializers where it is.
    void parse() {
        std::istream& stream = *source_.stream;
        const auto only = [](int field, const auto& read) {
            return [field, &read](std::uint64_t number, std::uint64_t length) {
                const bool isIt = std::cmp_equal(number, field);
                return isIt && (read(length), true);
            };
        };
        const auto skipData = [&](std::uint64_t length) {
            initializers_.back().raw = {static_cast<std::uint64_t>(stream.tellg()), length};
            stream.seekg(static_cast<std::streamoff>(length), std::ios::cur);
        };
        const auto readTensor = [&](std::uint64_t length) {
            mergeFields(stream, length, initializers_.emplace_back().tensor,
                        only(proto::TensorProto::kRawDataFieldNumber, skipData));
        };
        const auto readGraph = [&](std::uint64_t length) {
            mergeFields(stream, length, *model_.mutable_graph(),
                        only(proto::GraphProto::kInitializerFieldNumber, readTensor));
        };
        mergeFields(stream, source_.bytes, model_,
                    only(proto::ModelProto::kGraphFieldNumber, readGraph));
    }

    bool isSupported(int dtype) {
        if (!dtypeOfOnnx(dtype)) {
            spec_.unsupported.insert("the dtype " + onnxTypeName(dtype));
        }
        return dtypeOfOnnx(dtype).has_value();
    }

    NDArray arrayOf(const TensorRecord& tensor) {
        return isSupported(tensor.proto.data_type()) ? tensors_.read(tensor) : empty({1});
    }

    void addConstant(GraphSpec& graph, const TensorRecord& tensor, bool mayDefer) {
        const std::string& name = tensor.proto.name();
        if (isConstant(graph, name)) {
            fail("it has two initializers named \"{}\"", name);
        }
        if (auto unread = mayDefer ? tensors_.defer(tensor) : nullptr) {
            graph.unread.emplace(name, std::move(unread));
        } else {
            graph.constants.emplace(name, arrayOf(tensor));
        }
    }

    static bool isConstant(const GraphSpec& graph, const std::string& name) {
        return graph.constants.contains(name) || graph.unread.contains(name);
    }

    void addGraph(GraphSpec& spec, const proto::GraphProto& graph) {
        if (graph.sparse_initializer_size() > 0) {
            spec_.unsupported.insert("sparse initializers");
        }
        for (const proto::TensorProto& tensor : graph.initializer()) {
            addConstant(spec, {tensor}, false);
        }
        for (const proto::ValueInfoProto& input : graph.input()) {
            if (!isConstant(spec, input.name())) {
                spec.inputs.push_back(portOf(input));
            }
        }
        std::ranges::transform(graph.output(), std::back_inserter(spec.outputs), portOf);
        addNodes(spec, graph.node());
    }

    void checkPorts() {
        for (const proto::ValueInfoProto& input : model_.graph().input()) {
            const proto::TypeProto::Tensor& type = input.type().tensor_type();
            if (isConstant(spec_.graph, input.name())) {
                continue;
            }
            if (!input.type().has_tensor_type()) {
                spec_.unsupported.insert(
                    fmt::format("input \"{}\", which is no tensor", input.name()));
            } else if (isSupported(type.elem_type()) &&
                       std::cmp_greater(type.shape().dim_size(), maxRank)) {
                spec_.unsupported.insert(fmt::format(
                    "input \"{}\", which has more than {} dimensions", input.name(), maxRank));
            }
        }
    }

    void addFunction(const proto::FunctionProto& function) {
        FunctionSpec spec{opsetAmong(function.opset_import(), spec_.opset)};
        for (const std::string& name : function.input()) {
            spec.graph.inputs.push_back({name});
        }
        for (const std::string& name : function.output()) {
            spec.graph.outputs.push_back({name});
        }
        addNodes(spec.graph, function.node());
        for (const std::string& bytes : fieldsOf(function, defaultsOfFunction)) {
            proto::AttributeProto attribute;
            if (!attribute.ParseFromString(bytes)) {
                fail("an attribute of the function \"{}\" is damaged", function.name());
            }
            spec.defaults.emplace(attribute.name(), valueOf(attribute));
        }
        spec_.functions.emplace(typeOf(function, function.name(), overloadOfFunction),
                                std::move(spec));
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
                return arrayOf({attribute.t()});
            case proto::AttributeProto::INTS:
                return std::vector(attribute.ints().begin(), attribute.ints().end());
            case proto::AttributeProto::FLOATS:
                return std::vector(attribute.floats().begin(), attribute.floats().end());
            case proto::AttributeProto::STRINGS:
                return std::vector(attribute.strings().begin(), attribute.strings().end());
            case proto::AttributeProto::GRAPH: {
                auto graph = std::make_shared<GraphSpec>();
                addGraph(*graph, attribute.g());
                return graph;
            }
            case proto::AttributeProto::TYPE_PROTO:  // it stands for the dtype of a tensor
                return attribute.tp().has_tensor_type()
                           ? Attribute{std::int64_t{attribute.tp().tensor_type().elem_type()}}
                           : Attribute{};
            default:
                return {};
        }
    }

    void addNodes(GraphSpec& graph,
                  const google::protobuf::RepeatedPtrField<proto::NodeProto>& nodes) {
        for (const proto::NodeProto& node : nodes) {
            graph.nodes.push_back(nodeOf(node));
        }
        dissolveSplits(graph);
    }

    NodeSpec nodeOf(const proto::NodeProto& node) {
        NodeSpec spec{node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name(),
                      typeOf(node, node.op_type(), overloadOfNode),
                      {node.input().begin(), node.input().end()},
                      {node.output().begin(), node.output().end()}};
        std::set<std::string> captured;
        for (const proto::AttributeProto& attribute : node.attribute()) {
            if (!attribute.ref_attr_name().empty()) {
                spec.references.emplace(attribute.name(), attribute.ref_attr_name());
                continue;
            }
            const auto [added, isNew] =
                spec.attributes.emplace(attribute.name(), valueOf(attribute));
            if (!isNew) {
                fail("node \"{}\" has the attribute {} twice", node.name(), attribute.name());
            }
            if (const auto* const body =
                    std::get_if<std::shared_ptr<const GraphSpec>>(&added->second)) {
                addFreeNames(**body, captured);
            }
        }
        spec.captured.assign(captured.begin(), captured.end());
        return spec;
    }

    const ModelSource& source_;
    TensorReader tensors_;
    proto::ModelProto model_;
    std::deque<Initializer> initializers_;
    ModelSpec spec_;
};

}  // namespace

ModelSpec readModel(const ModelSource& source, bool defersWeights) {
    return Reader{source}.read(defersWeights);
}

}  // namespace nd::detail
