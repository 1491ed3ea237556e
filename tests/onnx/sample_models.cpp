#include "sample_models.hpp"

#include <nd/nd.hpp>

namespace nd::test {
namespace {

using Integers = OnnxModel::Integers;

struct Builder : OnnxModel {
    std::string weights(const Shape& shape) { return constant(random.normal(shape, 0, 0.3)); }
    std::string number(float value) { return constant(full({}, value)); }
    std::string integers(const Integers& values) { return constant(array(values)); }

    std::string dense(const std::string& x, int inputs, int outputs) {
        return node("Add", {node("MatMul", {x, weights({inputs, outputs})}), weights({outputs})});
    }

    std::string batchNorm(const std::string& x, int channels) {
        return node("BatchNormalization",
                    {x, weights({channels}), weights({channels}), weights({channels}),
                     constant(random.uniform({channels}, 0.5, 2))});
    }

    std::string layerNorm(const std::string& x, int width) {
        const Attribute last{"axes", Integers{-1}};
        const std::string centred = node("Sub", {x, node("ReduceMean", {x}, {last})});
        const std::string variance =
            node("ReduceMean", {node("Pow", {centred, number(2)})}, {last});
        const std::string unit =
            node("Div", {centred, node("Sqrt", {node("Add", {variance, number(1e-5f)})})});
        return node("Add", {node("Mul", {unit, weights({width})}), weights({width})});
    }

    std::string gelu(const std::string& x) {
        const std::string erf =
            node("Erf", {node("Div", {x, number(std::numbers::sqrt2_v<float>)})});
        return node("Mul", {node("Mul", {x, node("Add", {erf, number(1)})}), number(0.5f)});
    }

    Generator random{7};
};

OnnxModel dense() {
    Builder m;
    std::string y = m.node("Gemm", {m.input("x", {"n", 20}), m.weights({70, 20}), m.weights({70})},
                           {{"transB", 1}, {"alpha", 0.5f}, {"beta", 2.0f}});
    y = m.node("Relu", {m.batchNorm(y, 70)});
    y = m.node("Add", {y, m.dense(y, 70, 70)});
    return m.output(m.node("Softmax", {m.dense(m.node("Tanh", {y}), 70, 10)}));
}

OnnxModel convolutional() {
    Builder m;
    const OnnxModel::Attribute padded{"pads", Integers{1, 1, 1, 1}};
    std::string y =
        m.node("Conv", {m.input("x", {2, 3, 9, "n"}), m.weights({16, 3, 3, 3})}, {padded});
    y = m.node("MaxPool", {m.node("Relu", {m.batchNorm(y, 16)})},
               {{"kernel_shape", Integers{3, 3}}, {"strides", Integers{2, 2}}, padded});
    const std::string wide =
        m.node("Conv", {y, m.weights({16, 16, 3, 3}), m.weights({16})}, {padded});
    y = m.node("Clip", {m.node("Add", {y, wide}), m.number(0), m.number(6)});
    y = m.node("Conv", {y, m.weights({16, 1, 3, 3})}, {padded, {"group", 16}});
    y = m.node("Mul", {y, m.node("Sigmoid", {y})});
    y = m.node("Concat", {y, m.node("Conv", {y, m.weights({6, 8, 1, 1})}, {{"group", 2}})},
               {{"axis", 1}});
    y = m.node("ConvTranspose", {y, m.weights({22, 5, 2, 2})}, {{"strides", Integers{2, 2}}});
    return m.output(m.node("Flatten", {m.node("GlobalAveragePool", {y})}));
}

OnnxModel recurrent() {
    Builder m;
    std::string y = m.node("LSTM",
                           {m.input("x", {"n", 2, 3}), m.weights({2, 20, 3}), m.weights({2, 20, 5}),
                            m.weights({2, 40})},
                           {{"direction", "bidirectional"}});
    y = m.node("Reshape", {m.node("Transpose", {y}, {{"perm", Integers{0, 2, 1, 3}}}),
                           m.integers({0, 0, -1})});
    y = m.node("GRU", {y, m.weights({1, 12, 10}), m.weights({1, 12, 4}), m.weights({1, 24})},
               {{"linear_before_reset", 1}});
    return m.output(m.dense(m.node("Squeeze", {y, m.integers({1})}), 4, 2));
}

OnnxModel attention() {
    Builder m;
    const std::string x = m.input("x", {2, "n", 12});
    const std::string shape = m.node("Shape", {x});
    const std::string split = m.node(
        "Concat", {m.node("Slice", {shape, m.integers({0}), m.integers({2})}), m.integers({3, 4})},
        {{"axis", 0}});
    const auto heads = [&](const Integers& order) {
        return m.node("Transpose", {m.node("Reshape", {m.dense(x, 12, 12), split})},
                      {{"perm", order}});
    };
    const std::string square = m.node("Gather", {shape, m.integers({1, 1})});
    const std::string mask =
        m.node("Trilu", {m.node("Expand", {m.number(-1e9f), square}), m.integers({1})});
    std::string y = m.node("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})});
    y = m.node("Softmax", {m.node("Add", {m.node("Div", {y, m.number(2)}), mask})});
    y = m.node("Transpose", {m.node("MatMul", {y, heads({0, 2, 1, 3})})},
               {{"perm", Integers{0, 2, 1, 3}}});
    y = m.layerNorm(m.node("Add", {m.dense(m.node("Reshape", {y, shape}), 12, 12), x}), 12);
    return m.output(m.gelu(m.dense(y, 12, 24)));
}

}  // namespace

std::vector<SampleModel> sampleModels() {
    return {{"dense", dense(), [](std::int64_t n) { return Shape{n, 20}; }},
            {"convolutional", convolutional(), [](std::int64_t n) { return Shape{2, 3, 9, n}; }},
            {"recurrent", recurrent(), [](std::int64_t n) { return Shape{n, 2, 3}; }},
            {"attention", attention(), [](std::int64_t n) { return Shape{2, n, 12}; }}};
}

OnnxModel streamingLstm() {
    Builder m;
    m.node("LSTM", {m.input("x", {"steps", 1, 1}), m.weights({1, 32, 1}), m.weights({1, 32, 8}),
                    m.weights({1, 64}), "", m.input("h", {1, 1, 8}), m.input("c", {1, 1, 8})});
    m.proto.mutable_graph()->mutable_node(0)->set_output(0, "y");
    return m.output("y").output(m.nextOutput("hn")).output(m.nextOutput("cn"));
}

}  // namespace nd::test
