#include <filesystem>
#include <random>

#include <nd/nd.hpp>

#include "sample_models.hpp"
#include "support/checks.hpp"
#include "support/temp_folder.hpp"

namespace nd {
namespace {

namespace fs = std::filesystem;
using test::OnnxModel;
using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(OnnxLoader, ListsAllThatIsUnsupportedInOneMessage) {
    OnnxModel m;
    std::string y = m.node("StringSplit", {m.node("ImageDecoder", {m.input("x", {2})})});
    y = m.node("Relu", {m.node("ImageDecoder", {y})}, {{"colour", 1}});
    y = m.node("Pad", {m.node("Cast", {y}, {{"to", 8}})}, {{"mode", "mirror"}});
    m.output(m.node("Relu", {y}));
    m.proto.mutable_graph()->mutable_node()->rbegin()->set_domain("com.example");
    m.proto.mutable_graph()->mutable_input(0)->mutable_type()->mutable_tensor_type()->set_elem_type(
        14);
    EXPECT_EQ(
        test::messageOf([&] { return m.load(); }),
        "onnx::parse: the model needs what nd does not support: Cast with to = 8, a dtype that nd "
        "lacks; Pad with mode = \"mirror\"; Relu with the attribute colour; operator ImageDecoder; "
        "operator StringSplit; operator com.example.Relu; the dtype COMPLEX64");
}

/// A part of [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]], which is split along its last axis.
NDArray partAt(int position, const NDArray& split, int keepsAxis = 1) {
    OnnxModel m;
    std::vector inputs{m.input("x", {2, "n"})};
    if (split.defined()) {
        inputs.push_back(m.constant(split));
    }
    const std::string parts =
        m.node("SplitToSequence", inputs, {{"axis", -1}, {"keepdims", keepsAxis}});
    m.output(m.node("SequenceAt", {parts, m.constant(full({}, position))}));
    return m.load().feedForward(reshape(arange(10.0F), {2, 5}));
}

TEST(OnnxLoader, TakesThePartsOfASplitToASequence) {
    EXPECT_VALUES(partAt(1, full({}, 2)), 2, 3, 7, 8);
    EXPECT_VALUES(partAt(-1, full({}, 2)), 4, 9);
    EXPECT_VALUES(partAt(2, array({1, 0, 4})), 1, 2, 3, 4, 6, 7, 8, 9);
    EXPECT_EQ(partAt(-2, array({1, 0, 4})).shape(), (Shape{2, 0}));
    EXPECT_EQ(partAt(0, full({}, 1), 0).shape(), (Shape{2, 1}));
    EXPECT_EQ(partAt(3, {}).shape(), (Shape{2, 1}));
    EXPECT_EQ(partAt(3, {}, 0).shape(), (Shape{2}));
    EXPECT_VALUES(partAt(3, {}, 0), 3, 8);

    EXPECT_ERROR(partAt(3, full({}, 2)), Error, "index 3");
    for (const NDArray& split : {array({2}), array({3, 3}), array({6, -1}), full({}, 0)}) {
        EXPECT_ERROR(partAt(0, split), Error, "do not add up");
    }
    OnnxModel m;
    m.output(m.node("SplitToSequence", {m.input("x", {2})}));
    EXPECT_ERROR(m.load(), Error, "which is no tensor");
}

TEST(OnnxLoader, RefusesAnOpsetThatItDoesNotKnow) {
    OnnxModel m{99};
    EXPECT_ERROR(m.output(m.input("x", {1})).load(), Error, "opset 99");
}

TEST(OnnxLoader, NamesACycleAMissingValueAndAWrongCount) {
    OnnxModel cyclic;
    cyclic.node("Add", {cyclic.input("x", {1}), "v1"});
    EXPECT_ERROR(cyclic.output(cyclic.node("Relu", {"v0"})).load(), Error,
                 "a cycle through node \"v0\" (Add)");
    OnnxModel open;
    EXPECT_ERROR(open.output(open.node("Relu", {"ghost"})).load(), Error, "(Relu) needs \"ghost\"");
    OnnxModel lacking;
    EXPECT_ERROR(lacking.output(lacking.node("Add", {lacking.input("x", {1})})).load(), Error,
                 "(Add): it has 1 inputs, but needs 2");
}

TEST(OnnxLoader, SortsNodesAndPassesInputsAndConstantsThrough) {
    OnnxModel m;
    const std::string last = m.node("Neg", {"v1"});
    m.node("Abs", {m.input("x", {2})});
    const std::string fixed = m.constant(array({7}));
    const Graph graph = m.output(last).output("x").output(fixed).load();
    for (int run = 0; run < 2; ++run) {
        const auto outputs = graph.feedForward({{"x", array({-1.0f, 2.0f})}}, run == 0);
        EXPECT_VALUES(outputs.at(last), -1, -2);
        EXPECT_VALUES(outputs.at("x"), -1, 2);
        EXPECT_VALUES(outputs.at(fixed), 7);
        outputs.at(fixed).assign(0);
    }
}

TEST(OnnxLoader, NamesAFileThatIsMissingOrNoModel) {
    const test::TempFolder folder;
    EXPECT_ERROR(onnx::load(folder / "a.onnx"), Error, "a.onnx: cannot read it: No such file");
    EXPECT_ERROR(onnx::load(folder.path()), Error, "cannot read it");
    for (const char* const bytes : {"", "version https://git-lfs\n"}) {
        test::writeFile(folder / "a.onnx", bytes);
        EXPECT_ERROR(onnx::load(folder / "a.onnx"), Error, "a.onnx: it is no ONNX model");
    }
}

TEST(OnnxLoader, ComparesATensorsShapeWithItsDataBeforeItAllocates) {
    OnnxModel m;
    m.output(m.constant(ones({2})));
    m.proto.mutable_graph()->mutable_initializer(0)->set_dims(0, std::int64_t{1} << 40);
    EXPECT_ERROR(m.load(), Error, "tensor \"c0\": float32 of shape (1099511627776,) takes");
}

class ExternalData : public ::testing::Test {
protected:
    void SetUp() override {
        fs::create_directory(folder / "model");
        const std::string bytes = "skip" + test::toProto(array({1.0f, 2.0f})).raw_data();
        test::writeFile(folder / "model/weights", bytes);
        test::writeFile(folder / "outside", bytes);
    }

    NDArray load(const std::string& location, const char* offset = "4") {
        model = OnnxModel{};
        model.output(model.node("Neg", {model.constant(zeros({2}))}));
        ::onnx::TensorProto& tensor = *model.proto.mutable_graph()->mutable_initializer(0);
        tensor.clear_raw_data();
        tensor.set_data_location(::onnx::TensorProto::EXTERNAL);
        for (const auto& [key, value] :
             {std::pair{"location", location.c_str()}, {"offset", offset}}) {
            auto& entry = *tensor.add_external_data();
            entry.set_key(key);
            entry.set_value(value);
        }
        test::writeFile(folder / "model/m.onnx", model.proto.SerializeAsString());
        return onnx::load(folder / "model/m.onnx")
            .feedForward(std::map<std::string, NDArray>{})
            .begin()
            ->second;
    }

    test::TempFolder folder;
    OnnxModel model;
};

TEST_F(ExternalData, IsReadFromBesideTheModel) {
    EXPECT_VALUES(load("weights"), -1, -2);
    EXPECT_ERROR(model.load(), Error, "must be loaded from its file");
    EXPECT_ERROR(load("weights", "5"), Error, "needs 8 bytes from offset 5");
    EXPECT_ERROR(load("weights", "-4"), Error, "the offset of its external data is \"-4\"");
    EXPECT_ERROR(load("lost"), Error, "lost is missing");
}

TEST_F(ExternalData, StaysInsideTheModelsFolder) {
    fs::create_symlink(folder / "outside", folder / "model/link");
    for (const std::string& location :
         {std::string{"../outside"}, (folder / "outside").string(), std::string{"link"}}) {
        EXPECT_ERROR(load(location), Error, "is outside the model's folder");
    }
}

// The Hugging Face cache keeps each file in one folder of blobs, and a model as links to those.
TEST_F(ExternalData, MayBeWhereTheModelsOwnLinkEnds) {
    fs::create_directory(folder / "blobs");
    fs::rename(folder / "model/weights", folder / "blobs/1f");
    fs::create_symlink("../blobs/1f", folder / "model/weights");
    EXPECT_ERROR(load("weights"), Error, "is outside the model's folder");
    fs::rename(folder / "model/m.onnx", folder / "blobs/2e");
    fs::create_symlink("../blobs/2e", folder / "model/m.onnx");
    EXPECT_VALUES(load("weights"), -1, -2);
    EXPECT_ERROR(load("../outside"), Error, "is outside the model's folder");
}

OnnxModel joining(const char* first, const char* second) {
    OnnxModel m;
    return m.output(
        m.node("Concat", {m.input("a", {first}), m.input("b", {second})}, {{"axis", 0}}));
}

TEST(OnnxInputs, LengthsAreFreeUnlessTheyShareAName) {
    const Graph free = joining("", "").load();
    for (const auto& [a, b] : {std::pair{2, 5}, {5, 2}, {1, 1}}) {
        EXPECT_TRUE(
            arrayEqual(free.feedForward({{"a", zeros({a})}, {"b", ones({b})}}).begin()->second,
                       concatenate({zeros({a}), ones({b})})));
    }
    EXPECT_ERROR(joining("N", "N").load().feedForward({{"a", zeros({2})}, {"b", ones({5})}}), Error,
                 "the dimension \"N\" is 2 in input \"a\", but 5 in input \"b\"");
}

TEST(OnnxInputs, AWrongOneIsNamedWithWhatWasExpected) {
    const Graph graph = test::sampleModels().front().model.load();
    EXPECT_ERROR(graph.feedForward(ones({3, 21})), Error,
                 "input \"x\" must have the shape (n, 20), but has (3, 21)");
    EXPECT_ERROR(graph.feedForward(ones({3, 20}, DType::Float64)), Error,
                 "input \"x\" must be float32, but is float64");
    EXPECT_THAT(test::messageOf([&] { return graph.feedForward({{"y", ones({3, 20})}}, false); }),
                AllOf(HasSubstr("[\"x\"]"), HasSubstr("[\"y\"]")));
    EXPECT_EQ(graph.feedForward(transpose(ones({20, 3}))).shape(), (Shape{3, 10}));
}

TEST(OnnxInputs, AnErrorInARunNamesTheNode) {
    OnnxModel m;
    m.output(m.node("Gather", {m.constant(arange(3)), m.input("i", {1}, DType::Int32)}));
    m.proto.mutable_graph()->mutable_node(0)->set_name("lookup");
    const Graph graph = m.load();
    EXPECT_ERROR(graph.feedForward(array({3})), Error,
                 "node \"lookup\" (Gather): index 3 is out of range for an axis of length 3");
    EXPECT_VALUES(graph.feedForward(array({-1})), 2);
}

// Mutations -----------------------------------------------------------------------------------

/// Returns whether the model ran. Anything but a result or an `Error` fails the test.
bool tryModel(const std::string& bytes, const NDArray& x) {
    WorkspaceConfiguration small = WorkspaceConfiguration::planned();
    small.memoryLimit = std::size_t{16} << 20;
    try {
        const Graph graph = onnx::parse(std::as_bytes(std::span{bytes}), {.workspace = small});
        graph.feedForward(x);
        return true;
    } catch (const Error&) {
        return false;
    }
}

/// Changes a field, and leaves the file well formed, so that the damage reaches the operators.
void mutateGraph(::onnx::GraphProto& graph, std::mt19937& random) {
    const auto below = [&](int count) {
        return static_cast<int>(random() % static_cast<unsigned>(count));
    };
    const auto anyNode = [&]() -> ::onnx::NodeProto& {
        return *graph.mutable_node(below(graph.node_size()));
    };
    const std::int64_t odd =
        std::array<std::int64_t, 10>{0, 1, 2, 3, -1, -2, 9, 1 << 30, INT64_MAX, INT64_MIN}.at(
            random() % 10);
    ::onnx::NodeProto& node = anyNode();
    ::onnx::TensorProto& tensor = *graph.mutable_initializer(below(graph.initializer_size()));
    switch (below(7)) {
        case 0:
            return node.set_op_type(std::string{anyNode().op_type()});
        case 1:
            return node.set_input(below(node.input_size()),
                                  below(2) == 0 ? anyNode().output(0) : tensor.name());
        case 2:
            return below(2) == 0 ? node.add_input(tensor.name())
                                 : node.set_input(below(node.input_size()), "");
        case 3:
            tensor = test::toProto(full({below(4)}, odd), tensor.name());
            return;
        case 4:
            tensor = test::toProto(ones({below(3), 1 + below(20)}, static_cast<DType>(below(10))),
                                   tensor.name());
            return;
        default:
            for (::onnx::AttributeProto& attribute : *node.mutable_attribute()) {
                attribute.set_i(odd);
                if (attribute.ints_size() > 0 && below(2) == 0) {
                    attribute.set_ints(below(attribute.ints_size()), odd);
                }
            }
    }
}

TEST(OnnxMutations, AChangedGraphRunsOrGivesAnError) {
    std::mt19937 random{1};
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        int ran = 0;
        constexpr int rounds = 500;
        for (int round = 0; round < rounds; ++round) {
            ::onnx::ModelProto changed = model.proto;
            for (int i = 0; i <= round % 2; ++i) {
                mutateGraph(*changed.mutable_graph(), random);
            }
            ran += tryModel(changed.SerializeAsString(), ones(shapeFor(5))) ? 1 : 0;
        }
        EXPECT_THAT(ran, AllOf(::testing::Gt(0), ::testing::Lt(rounds))) << name;
    }
}

TEST(OnnxMutations, ChangedOrMissingBytesRunOrGiveAnError) {
    std::mt19937 random{2};
    for (const auto& [name, model, shapeFor] : test::sampleModels()) {
        const std::string bytes = model.proto.SerializeAsString();
        for (int round = 0; round < 300; ++round) {
            std::string changed = bytes;
            // The nodes come first, and most of the rest is weights.
            changed[random() % (round % 4 == 0 ? bytes.size() : 400)] = static_cast<char>(random());
            tryModel(changed, ones(shapeFor(5)));
            EXPECT_FALSE(tryModel(bytes.substr(0, random() % bytes.size()), ones(shapeFor(5))))
                << name;
        }
    }
}

}  // namespace
}  // namespace nd
