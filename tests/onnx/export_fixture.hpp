#pragma once

// Saved models are loaded again here. With ND_EXPORTED_CASES they are also kept in that folder,
// with the expected outputs, and scripts/test-peers runs them in ONNX Runtime.

#include <cstdlib>
#include <functional>

#include <gmock/gmock.h>

#include <nd/nd.hpp>

#include "support/closeness.hpp"
#include "support/onnx_model.hpp"
#include "support/temp_folder.hpp"

namespace nd {

namespace fs = std::filesystem;

using Arrays = std::vector<NDArray>;
using X = const NDArray&;

struct DataSet {
    Arrays inputs;
    Arrays outputs;
};

inline double toleranceFor(DType dtype) {
    using enum DType;
    if (!isFloating(dtype)) {
        return 0;
    }
    return dtype == Float64 ? 1e-12 : dtype == Float32 ? 1e-5 : dtype == Float16 ? 0x1p-9 : 0x1p-6;
}

enum class Readers : std::uint8_t { Both, Nd };

class Export : public ::testing::Test {
protected:
    using enum DType;

    /// Saves the graph with the first inputs as its examples.
    void check(const std::string& name, const Graph& graph, const std::vector<DataSet>& sets,
               Readers readers = Readers::Both) try {
        SCOPED_TRACE(name);
        onnx::save(file, graph, sets[0].inputs, options);
        if (readers != Readers::Nd) {
            keep(name, sets);
        }
        const Graph loaded = onnx::load(file);
        EXPECT_EQ(loaded.inputNames(), graph.inputNames());
        EXPECT_EQ(loaded.outputNames(), graph.outputNames());
        for (const auto& [inputs, expected] : sets) {
            Arrays outputs(expected.size());
            loaded.feedForward(inputs, outputs);
            for (std::size_t i = 0; i < outputs.size(); ++i) {
                const DType dtype = expected[i].dtype();
                EXPECT_EQ(outputs[i].dtype(), dtype);
                EXPECT_TRUE(test::isNear(outputs[i], expected[i], toleranceFor(dtype)));
            }
        }
    } catch (const Error& error) {
        ADD_FAILURE() << name << ": " << error.what();
    }

    /// `run` gives the expected output, without a graph.
    template <class L>
    void checkLayer(const std::string& name, const L& layer, const std::vector<Arrays>& inputs,
                    const std::function<NDArray(const Arrays&)>& run, Readers readers) {
        Graph graph;
        for (std::size_t i = 0; i < inputs[0].size(); ++i) {
            graph.addInput("x" + std::to_string(i));
        }
        graph.addLayer("layer", layer, graph.inputNames());
        const NoGrad inference;
        std::vector<DataSet> sets;
        sets.reserve(inputs.size());
        for (const Arrays& given : inputs) {
            sets.push_back({given, {run(given)}});
        }
        check(name, graph, sets, readers);
    }

    /// With parameters that differ from their first values, which are often 0 or 1.
    template <std::derived_from<Layer> L>
    void checkLayer(const std::string& name, L layer, const std::vector<Arrays>& inputs) {
        for (const auto& [key, parameter] : layer.parameters()) {
            const NoGrad update;
            parameter.assign(parameter + abs(random.normal(parameter.shape())) / 8);
        }
        checkLayer(
            name, layer, inputs, [&](const Arrays& given) { return layer.forward(given); },
            Readers::Both);
    }

    struct Function {
        const char* name;
        NDArray (*run)(X x, X y);
    };

    void checkFunctions(const std::vector<Function>& functions, const std::vector<Arrays>& inputs) {
        const DType dtype = inputs[0][0].dtype();
        for (const Function& function : functions) {
            const auto run = function.run;
            checkLayer(
                function.name + ("_" + toString(dtype)),
                [run](const LayerCall& call) { return run(call.input(0), call.input(1)); }, inputs,
                [run](const Arrays& given) { return run(given[0], given[1]); },
                dtype == BFloat16 ? Readers::Nd : Readers::Both);  // NumPy has no such dtype
        }
    }

    /// Random inputs of these shapes, in which -1 is the batch: 3, 1 and 5.
    std::vector<Arrays> batches(const std::vector<Shape>& shapes, DType dtype = Float32) {
        std::vector<Arrays> all;
        for (const std::int64_t batch : {3, 1, 5}) {
            all.emplace_back();
            for (const Shape& shape : shapes) {
                std::vector<std::int64_t> lengths{shape.begin(), shape.end()};
                std::ranges::replace(lengths, -1, batch);
                const NDArray x = random.normal(lengths);
                all.back().push_back(astype(isFloating(dtype) ? x : astype(x * 5, Int64), dtype));
            }
        }
        return all;
    }

    /// Each of the numbers meets each other. The second batch has half of the rows.
    static std::vector<Arrays> allPairs(const NDArray& numbers, DType dtype) {
        const NDArray y = tile(astype(numbers, dtype), {numbers.size(), 1});
        const NDArray x = asContiguous(transpose(y));
        const Slice half{0, {}, 2};
        return {{x, y}, {x[half], y[half]}};
    }

    ::onnx::GraphProto saved() const {
        ::onnx::ModelProto model;
        EXPECT_TRUE(model.ParseFromString(test::readFile(file)));
        return model.graph();
    }

    std::vector<std::string> savedOperators() const {
        std::vector<std::string> types;
        for (const ::onnx::GraphProto graph = saved(); const auto& node : graph.node()) {
            types.push_back(node.op_type());
        }
        return types;
    }

    test::TempFolder folder;
    fs::path file = folder / "model.onnx";
    Generator random{16};
    onnx::SaveOptions options{.trustLengths = true};

private:
    void keep(const std::string& name, const std::vector<DataSet>& sets) const {
        const char* const root = std::getenv("ND_EXPORTED_CASES");  // NOLINT(concurrency-mt-unsafe)
        if (root == nullptr) {
            return;
        }
        for (std::size_t number = 0; number < sets.size(); ++number) {
            const fs::path set =
                fs::path{root} / name / ("test_data_set_" + std::to_string(number));
            fs::create_directories(set);
            const auto write = [&](const std::string& stem, const Arrays& arrays) {
                for (std::size_t i = 0; i < arrays.size(); ++i) {
                    test::writeFile(set / (stem + std::to_string(i) + ".pb"),
                                    test::toProto(arrays[i]).SerializeAsString());
                }
            };
            write("input_", sets[number].inputs);
            write("output_", sets[number].outputs);
        }
        fs::copy_file(file, fs::path{root} / name / "model.onnx");
    }
};

}  // namespace nd
