#include "support/onnx_model.hpp"

#include <algorithm>
#include <array>

#include <nd/creation.hpp>

#include "core/dtypes.hpp"

#include "support/device.hpp"

namespace nd::test {
namespace {

using ::onnx::AttributeProto;
using ::onnx::TensorProto;

/// In the order of `DType`.
constexpr std::array<int, 13> onnxTypes{
    TensorProto::BOOL,  TensorProto::UINT8,  TensorProto::INT8,    TensorProto::INT16,
    TensorProto::INT32, TensorProto::INT64,  TensorProto::FLOAT16, TensorProto::BFLOAT16,
    TensorProto::FLOAT, TensorProto::DOUBLE, TensorProto::UINT16,  TensorProto::UINT32,
    TensorProto::UINT64};

char* bytesOf(const NDArray& array) {
    return detail::visitType(array.dtype(), [&]<class T>(std::type_identity<T>) {
        return reinterpret_cast<char*>(array.data<T>());
    });
}

}  // namespace

TensorProto toProto(const NDArray& array, const std::string& name) {
    TensorProto tensor;
    tensor.set_name(name);
    tensor.set_data_type(onnxTypes.at(static_cast<std::size_t>(array.dtype())));
    tensor.mutable_dims()->Add(array.shape().begin(), array.shape().end());
    tensor.set_raw_data(bytesOf(array.dup()),
                        static_cast<std::size_t>(array.size()) * itemSize(array.dtype()));
    return tensor;
}

NDArray fromProto(const TensorProto& tensor) {
    const auto* const type = std::ranges::find(onnxTypes, tensor.data_type());
    if (type == onnxTypes.end()) {
        return {};
    }
    const NDArray array = empty(std::vector(tensor.dims().begin(), tensor.dims().end()),
                                static_cast<DType>(type - onnxTypes.begin()));
    const std::size_t item = itemSize(array.dtype());
    char* to = std::ranges::copy(tensor.raw_data(), bytesOf(array)).out;
    for (const std::int32_t& value : tensor.int32_data()) {
        to = std::copy_n(reinterpret_cast<const char*>(&value), item, to);
    }
    for (const float& value : tensor.float_data()) {
        to = std::copy_n(reinterpret_cast<const char*>(&value), item, to);
    }
    return array;
}

bool isTooWideForTheDevice(const std::string& nodeCase) {
    return device() != Device::cpu() &&
           std::ranges::any_of(std::array{"uint16", "uint32", "uint64"}, [&](const char* dtype) {
               return nodeCase.find(dtype) != std::string::npos;
           });
}

Graph parse(const std::string& bytes) {
    return onnx::parse(std::as_bytes(std::span{bytes}), {.device = device()});
}

Graph parse(const ::onnx::ModelProto& model) {
    return parse(model.SerializeAsString());
}

OnnxModel::OnnxModel(int opset) {
    proto.set_ir_version(8);
    proto.add_opset_import()->set_version(opset);
}

std::string OnnxModel::input(const std::string& name, const std::vector<Dimension>& shape,
                             DType dtype) {
    ::onnx::ValueInfoProto& input = *proto.mutable_graph()->add_input();
    input.set_name(name);
    auto& type = *input.mutable_type()->mutable_tensor_type();
    type.set_elem_type(onnxTypes.at(static_cast<std::size_t>(dtype)));
    auto& dimensions = *type.mutable_shape();
    for (const Dimension& dimension : shape) {
        if (const int* const length = std::get_if<int>(&dimension)) {
            dimensions.add_dim()->set_dim_value(*length);
        } else {
            dimensions.add_dim()->set_dim_param(std::get<const char*>(dimension));
        }
    }
    return name;
}

std::string OnnxModel::constant(const NDArray& array) {
    const std::string name = 'c' + std::to_string(values_++);
    *proto.mutable_graph()->add_initializer() = toProto(array, name);
    return name;
}

std::string OnnxModel::node(const std::string& type, const std::vector<std::string>& inputs,
                            const std::vector<Attribute>& attributes) {
    ::onnx::NodeProto& node = *proto.mutable_graph()->add_node();
    node.set_op_type(type);
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    for (const auto& [name, value] : attributes) {
        AttributeProto& attribute = *node.add_attribute();
        attribute.set_name(name);
        attribute.set_type(std::array{AttributeProto::INT, AttributeProto::FLOAT,
                                      AttributeProto::STRING, AttributeProto::INTS}
                               .at(value.index()));
        if (const auto* const integer = std::get_if<int>(&value)) {
            attribute.set_i(*integer);
        } else if (const auto* const number = std::get_if<float>(&value)) {
            attribute.set_f(*number);
        } else if (const auto* const list = std::get_if<Integers>(&value)) {
            attribute.mutable_ints()->Add(list->begin(), list->end());
        } else {
            attribute.set_s(std::get<const char*>(value));
        }
    }
    return nextOutput('v' + std::to_string(values_++));
}

std::string OnnxModel::nextOutput(const std::string& name) {
    proto.mutable_graph()->mutable_node()->rbegin()->add_output(name);
    return name;
}

OnnxModel OnnxModel::body() {
    constexpr int mostValues = 1000;
    OnnxModel inner;
    inner.values_ = std::exchange(values_, values_ + mostValues);
    return inner;
}

void OnnxModel::attach(const std::string& attribute, const OnnxModel& body) {
    AttributeProto& added = *proto.mutable_graph()->mutable_node()->rbegin()->add_attribute();
    added.set_name(attribute);
    added.set_type(AttributeProto::GRAPH);
    *added.mutable_g() = body.proto.graph();
}

OnnxModel& OnnxModel::output(const std::string& name) {
    proto.mutable_graph()->add_output()->set_name(name);
    return *this;
}

}  // namespace nd::test
