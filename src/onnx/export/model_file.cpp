#include "onnx/export/model_file.hpp"

#include <algorithm>
#include <climits>
#include <optional>

#include <nd/views.hpp>

#include "core/fail.hpp"
#include "io/atomic_file.hpp"
#include "onnx/import/roles.hpp"
#include "onnx/import/tensors.hpp"

namespace nd::detail::exporter {
namespace {

namespace fs = std::filesystem;
namespace proto = ::onnx;

struct AttributeSetter {
    void operator()(std::int64_t value) const {
        to.set_type(proto::AttributeProto::INT);
        to.set_i(value);
    }
    void operator()(DType dtype) const { (*this)(std::int64_t{onnxTypeOf(dtype)}); }
    void operator()(float value) const {
        to.set_type(proto::AttributeProto::FLOAT);
        to.set_f(value);
    }
    void operator()(const std::string& text) const {
        to.set_type(proto::AttributeProto::STRING);
        to.set_s(text);
    }
    void operator()(const Integers& list) const {
        to.set_type(proto::AttributeProto::INTS);
        to.mutable_ints()->Add(list.begin(), list.end());
    }
    void operator()(const std::vector<float>& list) const {
        to.set_type(proto::AttributeProto::FLOATS);
        to.mutable_floats()->Add(list.begin(), list.end());
    }
    void operator()(const std::vector<std::string>& list) const {
        to.set_type(proto::AttributeProto::STRINGS);
        to.mutable_strings()->Add(list.begin(), list.end());
    }

    proto::AttributeProto& to;
};

void setNode(proto::NodeProto& node, const Operation& operation) {
    node.set_op_type(std::string{operation.type});
    node.set_name(operation.outputs[0]);
    node.mutable_input()->Add(operation.inputs.begin(), operation.inputs.end());
    node.mutable_output()->Add(operation.outputs.begin(), operation.outputs.end());
    for (const auto& [name, value] : operation.attributes) {
        proto::AttributeProto& attribute = *node.add_attribute();
        attribute.set_name(std::string{name});
        std::visit(AttributeSetter{attribute}, value);
    }
}

/// Returns the node's value, to be filled in.
proto::TensorProto& addConstant(proto::GraphProto& graph, const std::string& name) {
    proto::NodeProto& node = *graph.add_node();
    setNode(node, {.type = "Constant", .inputs = {}, .outputs = {name}, .attributes = {}});
    proto::AttributeProto& value = *node.add_attribute();
    value.set_name("value");
    value.set_type(proto::AttributeProto::TENSOR);
    return *value.mutable_t();
}

void setPort(proto::ValueInfoProto& port, const InputSpec& spec) {
    port.set_name(spec.name);
    proto::TypeProto::Tensor& type = *port.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnxTypeOf(spec.dtype));
    proto::TensorShapeProto& shape = *type.mutable_shape();
    for (const auto& [length, name] : spec.dimensions.value_or(std::vector<DimensionSpec>{})) {
        proto::TensorShapeProto::Dimension& dimension = *shape.add_dim();
        if (length) {
            dimension.set_dim_value(*length);
        } else if (!name.empty()) {
            dimension.set_dim_param(name);
        }
    }
}

/// Each tensor starts on a page, so that a runtime can map it.
void writeExternally(proto::TensorProto& tensor, std::string_view bytes, AtomicFile& data,
                     const fs::path& path) {
    constexpr std::uint64_t page = 4096;
    data.seek((data.size() + page - 1) / page * page);
    const auto note = [&](const char* key, const std::string& value) {
        proto::StringStringEntryProto& entry = *tensor.add_external_data();
        entry.set_key(key);
        entry.set_value(value);
    };
    note("location", path.filename());
    note("offset", std::to_string(data.position()));
    note("length", std::to_string(bytes.size()));
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    data.write(bytes);
}

bool fitsInOneFile(const proto::ModelProto& model, const Builder& graph) {
    constexpr std::size_t header = 128;  // more than a tensor's dtype, lengths and tags take
    std::size_t bytes = model.ByteSizeLong() + header;
    for (const auto& [name, array] : graph.initializers()) {
        bytes += header + 3 * name.size() +
                 static_cast<std::size_t>(array.size()) * itemSize(array.dtype());
    }
    return bytes <= INT_MAX;
}

}  // namespace

void writeModel(const fs::path& file, const Builder& graph, std::span<const InputSpec> inputs,
                std::span<const InputSpec> outputs, const Roles& roles) {
    AtomicFile target{file};
    proto::ModelProto model;
    model.set_ir_version(graph.opset() <= 20 ? 9 : 10);  // the first with that opset
    model.set_producer_name("nd");
    model.add_opset_import()->set_version(graph.opset());
    for (const auto& [name, role] : roles) {
        if (graph.initializers().contains(name)) {
            proto::StringStringEntryProto& entry = *model.add_metadata_props();
            entry.set_key(std::string{roleKeyPrefix} + name);
            entry.set_value(std::string{role});
        }
    }
    proto::GraphProto& body = *model.mutable_graph();
    body.set_name("main");
    for (const InputSpec& input : inputs) {
        setPort(*body.add_input(), input);
    }
    for (const InputSpec& output : outputs) {
        setPort(*body.add_output(), output);
    }
    for (const Operation& operation : graph.operations()) {
        setNode(*body.add_node(), operation);
    }

    const fs::path dataFile = fs::path{file} += ".data";
    std::optional<AtomicFile> data;
    if (!fitsInOneFile(model, graph)) {
        data.emplace(dataFile);
    }
    for (const auto& [name, array] : graph.initializers()) {
        proto::TensorProto& tensor =
            graph.isLiteral(name) ? addConstant(body, name) : *body.add_initializer();
        tensor.set_name(name);
        tensor.set_data_type(onnxTypeOf(array.dtype()));
        tensor.mutable_dims()->Add(array.shape().begin(), array.shape().end());
        const NDArray compact = asContiguous(array);
        const std::string_view bytes = bytesOf(compact);
        if (data && bytes.size() > 1024) {  // shape inference reads the small ones
            writeExternally(tensor, bytes, *data, dataFile);
        } else {
            tensor.set_raw_data(std::string{bytes});
        }
    }
    // The Constant nodes must come before those that read them.
    auto& nodes = *body.mutable_node();
    std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + std::ssize(graph.operations()),
                nodes.pointer_end());
    std::string bytes;
    if (!model.SerializeToString(&bytes)) {
        fail("the model takes more than 2 GiB, even without its weights");
    }
    target.write(bytes);
    if (data) {
        data->commit();
    }
    target.commit();
}

}  // namespace nd::detail::exporter
