#pragma once

#include <string>
#include <variant>
#include <vector>

#include <onnx.pb.h>

#include <nd/ndarray.hpp>
#include <nd/onnx.hpp>

namespace nd::test {

::onnx::TensorProto toProto(const NDArray& array, const std::string& name = "");

/// Undefined unless nd has the dtype.
NDArray fromProto(const ::onnx::TensorProto& tensor);

/// Whether the tests run on a GPU, and the case's name has a dtype that is for the host alone.
bool isTooWideForTheDevice(const std::string& nodeCase);

Graph parse(const std::string& bytes);
Graph parse(const ::onnx::ModelProto& model);

/// Builds an ONNX model. Each call returns the name of the value that it adds.
class OnnxModel {
public:
    using Integers = std::vector<std::int64_t>;
    using Attribute = std::pair<std::string, std::variant<int, float, const char*, Integers>>;
    using Dimension = std::variant<int, const char*>;

    explicit OnnxModel(int opset = 17);

    /// A dimension is a length or a name, which may be empty.
    std::string input(const std::string& name, const std::vector<Dimension>& shape,
                      DType dtype = DType::Float32);
    std::string constant(const NDArray& array);
    std::string node(const std::string& type, const std::vector<std::string>& inputs,
                     const std::vector<Attribute>& attributes = {});

    /// Gives the last node one more output.
    std::string nextOutput(const std::string& name);

    /// An empty graph whose names differ from this one's, for `attach`.
    OnnxModel body();

    /// Gives the last node a graph as an attribute.
    void attach(const std::string& attribute, const OnnxModel& body);

    OnnxModel& output(const std::string& name);

    Graph load() const { return parse(proto); }

    ::onnx::ModelProto proto;

private:
    int values_ = 0;
};

}  // namespace nd::test
