// Runs folders of cases in the layout of ONNX's test data: model.onnx, and test_data_set_N with
// input_I.pb and output_I.pb.

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <random>
#include <regex>
#include <set>

#include <gmock/gmock.h>

#include <nd/nd.hpp>

#include "support/closeness.hpp"
#include "support/device.hpp"
#include "support/onnx_model.hpp"
#include "support/realtime_runs.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

namespace fs = std::filesystem;

/// Those of the default domain that nd does not have.
const std::set<std::string> refusedOperators{"DequantizePacked", "ImageDecoder"};

/// Those that train, or have four axes of pixels or the Scan of opset 8.
const std::regex refusedCases{"training|^test_maxunpool_export_4d$|^test_scan_sum$"};

/// Why a case may be unable to run in real time.
constexpr const char* unboundedSteps =
    R"(only a run tells|\((Range|ConstantOfShape|[A-Za-z]+Window|MelWeightMatrix)\) depends on the elements)";

struct DataSet {
    std::vector<NDArray> inputs;
    std::vector<NDArray> outputs;
    double tolerance;
};

struct Case {
    explicit Case(fs::path path) : folder(std::move(path)) {
        EXPECT_TRUE(model.ParseFromString(test::readFile(folder / "model.onnx")));
    }

    std::vector<NDArray> read(const fs::path& set, const std::string& stem,
                              const std::vector<int>& types) const {
        std::vector<NDArray> arrays;
        for (const int type : types) {
            ::onnx::TensorProto tensor;
            EXPECT_TRUE(tensor.ParseFromString(
                test::readFile(set / (stem + std::to_string(arrays.size()) + ".pb"))));
            if (type == ::onnx::TensorProto::BFLOAT16) {
                tensor.set_data_type(type);  // NumPy has no such dtype, so some files say uint16
            }
            arrays.push_back(test::fromProto(tensor));
        }
        return arrays;
    }

    std::vector<int> typesOf(const auto& values) const {
        std::vector<int> types;
        for (const ::onnx::ValueInfoProto& value : values) {
            const auto isNamed = [&](const auto& tensor) { return tensor.name() == value.name(); };
            if (std::ranges::none_of(model.graph().initializer(), isNamed)) {
                types.push_back(value.type().tensor_type().elem_type());
            }
        }
        return types;
    }

    std::vector<DataSet> dataSets() const {
        const std::string name = folder.filename();
        // ONNX Runtime differs by 1.4e-4 from OpenVINO on the first, and from itself without
        // optimizations on the second.
        const bool isSensitive = name.starts_with("whisper_encoder") || name == "piper";
        // The pool's expected values have four digits.
        const double tolerance = name == "test_averagepool_2d_ceil_last_window_starts_on_pad" ? 1e-3
                                 : isSensitive                                                ? 3e-4
                                               : 1e-4;
        std::vector<DataSet> sets;
        for (fs::path set;
             fs::exists(set = folder / ("test_data_set_" + std::to_string(sets.size())));) {
            sets.push_back({read(set, "input_", typesOf(model.graph().input())),
                            read(set, "output_", typesOf(model.graph().output())), tolerance});
        }
        return sets;
    }

    /// Whether it has only nd's operators, and tensors of nd's dtypes.
    bool isPromised() const {
        const auto isOurs = [](int type) {
            ::onnx::TensorProto tensor;
            tensor.set_data_type(type);
            return test::fromProto(tensor).defined();
        };
        const auto isListed = [&](const ::onnx::NodeProto& node) {
            return (node.domain().empty() && !refusedOperators.contains(node.op_type())) ||
                   node.domain() == "com.microsoft" || model.functions_size() > 0;
        };
        return std::ranges::all_of(model.graph().node(), isListed) &&
               std::ranges::all_of(typesOf(model.graph().input()), isOurs) &&
               std::ranges::all_of(typesOf(model.graph().output()), isOurs) &&
               !std::regex_search(folder.filename().string(), refusedCases) &&
               !test::isTooWideForTheDevice(folder.filename());
    }

    fs::path folder;
    ::onnx::ModelProto model;
};

void expectOutputs(const std::vector<NDArray>& actual, const DataSet& set, const char* how) {
    const std::vector<NDArray>& expected = set.outputs;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        const DType dtype = expected[i].dtype();
        // Two units in the last place of the 16-bit floats.
        const double half = dtype == DType::Float16 ? 0x1p-9 : 0x1p-6;
        const double tolerance = !isFloating(dtype)     ? 0
                                 : itemSize(dtype) == 2 ? half
                                                        : set.tolerance;
        EXPECT_EQ(actual[i].dtype(), dtype) << how << ", output " << i;
        EXPECT_TRUE(test::isNear(actual[i], expected[i], tolerance)) << how << ", output " << i;
    }
}

void checkRun(const Graph& graph, const DataSet& set, const char* how) {
    std::vector<NDArray> outputs(set.outputs.size());
    graph.feedForward(set.inputs, outputs);
    expectOutputs(outputs, set, how);
}

/// The first set is the largest.
void checkRealtime(const Graph& graph, const std::vector<DataSet>& sets) {
    if (graph.device() != Device::cpu()) {
        return;
    }
    std::optional<RealtimeGraph> model;
    try {
        model.emplace(graph, sets.front().inputs);
    } catch (const Error& error) {
        EXPECT_THAT(error.what(), ::testing::ContainsRegex(unboundedSteps));
        return;
    }
    for (const DataSet& set : sets) {
        for (int run = 0; run < 2; ++run) {
            expectOutputs(test::runInRealTime(*model, set.inputs, set.outputs), set, "real time");
        }
    }
}

/// Makes all inputs from one on constant, which is what gets them folded and packed.
Graph withConstants(const Case& which, std::size_t from, DataSet& set) {
    ::onnx::ModelProto model = which.model;
    const std::vector<std::string> names = test::parse(model).inputNames();
    for (std::size_t i = from; i < names.size(); ++i) {
        *model.mutable_graph()->add_initializer() = test::toProto(set.inputs[i], names[i]);
    }
    set.inputs.resize(std::min(from, set.inputs.size()));
    return test::parse(model);
}

void checkAllWays(const Case& which) {
    const Graph graph = onnx::load(which.folder / "model.onnx", {.device = test::device()});
    const std::vector<DataSet> sets = which.dataSets();
    ASSERT_FALSE(sets.empty());
    for (int round = 0; round < 3; ++round) {
        for (const DataSet& set : sets) {
            checkRun(graph, set, "as it is");
        }
    }
    checkRun(onnx::load(which.folder / "model.onnx", {.device = test::device(), .trainable = true}),
             sets.back(), "trainable");
    if (sets.size() > 1) {
        checkRealtime(graph, sets);
        return;
    }
    DataSet set = sets.front();
    const Graph packed = withConstants(which, 1, set);
    for (int round = 0; round < 3; ++round) {
        checkRun(packed, set, "with constants");
    }
    checkRealtime(packed, {set});
    set = sets.front();
    checkRun(withConstants(which, 0, set), set, "folded");
}

/// Where CMake found ONNX's cases, unless the tests were carried to another machine.
fs::path testData() {
    const char* const folder = std::getenv("ND_ONNX_TEST_DATA");  // NOLINT(concurrency-mt-unsafe)
    return folder != nullptr ? folder : ND_ONNX_TEST_DATA;
}

bool isLeftOut(const fs::path& folder) {
    // These expect one draw of NumPy's generator, and a mean that counts what hangs over the end of
    // the input, which ONNX 1.21, ONNX Runtime and PyTorch leave out.
    static const std::regex disputed{
        "^test_bernoulli|^test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_"
        "True"};
    // ONNX has corrected these since the version that Debian has.
    static const std::regex corrected{
        "^test_maxunpool_export_with_output_shape|^test_resize_downsample_scales_.*_align_corners"};
    const std::string name = folder.filename();
    return std::regex_search(name, disputed) ||
           (folder.parent_path() == testData() / "node" && std::regex_search(name, corrected));
}

/// Returns the number of promised cases. Any other must be refused, or right.
int checkFolder(const fs::path& root, bool keepsPromise = true) {
    int promised = 0;
    for (const fs::path& folder : std::set<fs::path>{fs::directory_iterator{root}, {}}) {
        SCOPED_TRACE(folder.filename().string());
        if (isLeftOut(folder)) {
            continue;
        }
        const Case which{folder};
        const bool mustPass = keepsPromise && which.isPromised();
        promised += mustPass ? 1 : 0;
        try {
            checkAllWays(which);
        } catch (const Error& error) {
            EXPECT_FALSE(mustPass) << error.what();
        }
    }
    return promised;
}

TEST(Conformance, PassesEachNodeCaseOfItsOperatorsAndDtypes) {
    EXPECT_GE(checkFolder(testData() / "node"), 847);
}

/// The case's model with inputs of any shape. With `squeezes` they first lose their axes of length
/// 1, so that shorter inputs change ranks too.
::onnx::ModelProto loosened(const Case& which, std::size_t inputs, bool squeezes) {
    ::onnx::ModelProto model = which.model;
    ::onnx::GraphProto& graph = *model.mutable_graph();
    for (int i = 0; std::cmp_less(i, inputs); ++i) {
        ::onnx::ValueInfoProto& input = *graph.mutable_input(i);
        input.mutable_type()->mutable_tensor_type()->clear_shape();
        if (squeezes) {
            ::onnx::NodeProto& node = *graph.add_node();
            node.set_op_type("Squeeze");
            node.add_output(input.name());
            input.set_name("unsqueezed " + input.name());
            node.add_input(input.name());
        }
    }
    return model;
}

/// With some axes cut short, and maybe with other integers.
NDArray shrunk(NDArray x, std::mt19937& random) {
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        if (random() % 3 == 0) {
            x = slice(x, {0, random() % static_cast<std::uint64_t>(x.shape()[axis] + 1)}, axis);
        }
    }
    const bool areIndices = x.dtype() == DType::Int64 || x.dtype() == DType::Int32;
    return asContiguous(areIndices && random() % 3 == 0 ? x + random() % 7 - 3 : x);
}

/// Returns whether the run failed.
bool checkAgainstOrdinaryRun(const Graph& graph, RealtimeGraph& model,
                             const std::vector<NDArray>& inputs) {
    std::vector<NDArray> expected(model.outputNames().size());
    std::string refusal;
    try {
        graph.feedForward(inputs, expected);
    } catch (const Error& error) {
        refusal = error.what();
    }
    std::vector<NDArray> results;
    results.reserve(expected.size());
    for (const NDArray& like : expected) {
        results.push_back(empty(refusal.empty() ? like.shape() : Shape{1 << 16},
                                model.outputDType(results.size())));
    }
    const std::vector<RealtimeInput> in(inputs.begin(), inputs.end());
    const std::vector<RealtimeOutput> out(results.begin(), results.end());
    const test::HeapCounter heap;
    const RunStatus status = model.run(in, out);
    EXPECT_EQ(heap.calls(), 0) << model.message();
    if (status == RunStatus::Ok) {
        EXPECT_EQ(refusal, "");
        for (std::size_t i = 0; refusal.empty() && i < results.size(); ++i) {
            EXPECT_TRUE(test::isNear(results[i], expected[i], 1e-2));
        }
    } else if (!std::string_view{model.message()}.ends_with("for the largest inputs")) {
        EXPECT_THAT(refusal, ::testing::HasSubstr(model.message()));
    }
    return status != RunStatus::Ok;
}

/// The first inputs vary, and the others are constant. Returns the number of runs that failed.
int checkShorterInputs(const Case& which, const std::vector<NDArray>& all, std::size_t varying,
                       bool squeezes, std::mt19937& random) {
    const std::span largest = std::span{all}.first(varying);
    ::onnx::ModelProto proto = loosened(which, varying, squeezes);
    for (std::size_t i = varying; i < all.size(); ++i) {
        *proto.mutable_graph()->add_initializer() =
            test::toProto(all[i], proto.graph().input(static_cast<int>(i)).name());
    }
    const Graph graph = test::parse(proto);
    std::optional<RealtimeGraph> model;
    try {
        model.emplace(graph, ArrayList{largest.data(), largest.size()});
    } catch (const Error&) {
        return 0;  // its sizes have no bound, or it needs the axes that were squeezed
    }
    int failures = 0;
    for (int round = 0; round < 8; ++round) {
        std::vector<NDArray> inputs;
        for (const NDArray& x : largest) {
            inputs.push_back(shrunk(x, random));
        }
        failures += checkAgainstOrdinaryRun(graph, *model, inputs) ? 1 : 0;
    }
    return failures;
}

// In real time an operator goes on after a failure until it returns, and must touch nothing then.
TEST(Realtime, FailsOrSucceedsAsAnOrdinaryRunDoesOnAnyShorterInputs) {
    std::mt19937 random{1};
    int failures = 0;
    for (const fs::path& folder :
         std::set<fs::path>{fs::directory_iterator{testData() / "node"}, {}}) {
        const Case which{folder};
        if (!which.isPromised()) {
            continue;
        }
        SCOPED_TRACE(folder.filename().string());
        const std::vector<NDArray> all = which.dataSets().front().inputs;
        for (const std::size_t varying : {std::min<std::size_t>(all.size(), 1), all.size()}) {
            failures += checkShorterInputs(which, all, varying, false, random);
            failures += checkShorterInputs(which, all, varying, true, random);
        }
    }
    EXPECT_GT(failures, 1000);
}

// These are at opset 6, where some operators have forms that nd refuses.
TEST(Conformance, GivesNoWrongAnswerOnOldModels) {
    for (const char* const suite : {"pytorch-converted", "pytorch-operator", "simple"}) {
        checkFolder(testData() / suite, false);
    }
}

TEST(Conformance, PassesTheCasesInAGivenFolder) {
    const char* const folder = std::getenv("ND_ONNX_CASES");  // NOLINT(concurrency-mt-unsafe)
    if (folder == nullptr) {
        GTEST_SKIP() << "scripts/test-peers makes such cases, and names them in ND_ONNX_CASES";
    }
    const int promised = checkFolder(folder);
    EXPECT_GT(promised, 0);
    std::cout << promised << " cases had to pass\n";
}

}  // namespace
}  // namespace nd
