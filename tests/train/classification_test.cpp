#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/idx_folder.hpp"
#include "support/realtime_runs.hpp"

namespace nd::train {
namespace {

using test::idxFile;
using test::writeFile;

TEST(Accuracy, CountsTheLargestLogitsOverAllBatches) {
    Graph identity;
    identity.addInput("x").setOutputs({"x"});
    const Dataset data{array({{1, 0}, {0, 1}, {1, 0}, {0, 1}, {0, 1}}), array({0, 1, 1, 0, 1})};
    EXPECT_EQ(accuracy(identity, data, 2), 0.6);
    EXPECT_EQ(accuracy(identity, {data.features * NAN, data.labels}), 0);
    EXPECT_ERROR(accuracy(identity, {data.features, data.labels + 1}), Error,
                 "label 2 is out of range");
}

NDArray inRealTime(const Graph& graph, const NDArray& x) {
    RealtimeGraph model{graph, {x}};
    return test::runInRealTime(model, {x}, {graph.feedForward(x)}).front();
}

TEST(Pixels, DividesUInt8AloneAndGivesFloats) {
    Graph graph;
    graph.addInput("x").addLayer("pixels", Pixels{});
    for (const DType dtype : {DType::UInt8, DType::Int64, DType::Float32}) {
        const NDArray x = astype(array({0, 51, 255}), dtype);
        const NDArray expected =
            dtype == DType::UInt8 ? array({0.0f, 0.2f, 1.0f}) : array({0.0f, 51.0f, 255.0f});
        for (const NDArray& y : {graph.feedForward(x), inRealTime(graph, x)}) {
            EXPECT_EQ(y.dtype(), DType::Float32);
            EXPECT_TRUE(test::isNear(y, expected));
        }
    }
    Graph late;
    late.addInput("x").addLayer("rows", Reshape{{-1}}).addLayer("pixels", Pixels{});
    EXPECT_TRUE(test::isNear(inRealTime(late, full({2}, 51, DType::UInt8)), full({2, 1}, 0.2f)));
}

TEST(Models, GiveForStoredPixelsWhatTheyGiveForDividedOnes) {
    Generator random{1};
    const NDArray stored = random.integers({3, 6, 5}, 0, 256, DType::UInt8);
    const NDArray divided = astype(stored, DType::Float32) / 255;
    for (const Graph& graph : {mlp(30, 4, random), cnn({6, 5}, 4, random)}) {
        EXPECT_TRUE(arrayEqual(graph.feedForward(stored), graph.feedForward(divided)));
        EXPECT_TRUE(test::isNear(inRealTime(graph, stored), graph.feedForward(divided), 1e-4));
    }
}

TEST(Models, TheShapeOfAnImageShowsItsChannelsOrLeavesThemOpen) {
    for (const Shape& image : {Shape{28, 28}, Shape{3, 32, 32}, Shape{4, 32, 32}, Shape{1, 4, 4},
                               Shape{3, 9, 4}, Shape{12, 40, 100}, Shape{64, 8, 8}}) {
        EXPECT_EQ(channelsOf(image), Channels::First) << toString(image);
    }
    for (const Shape& image : {Shape{32, 32, 4}, Shape{32, 32, 3}, Shape{28, 28, 1}, Shape{4, 4, 3},
                               Shape{24, 32, 4}, Shape{64, 64, 13}}) {
        EXPECT_EQ(channelsOf(image), Channels::Last) << toString(image);
    }
    for (const Shape& image :
         {Shape{8, 8, 8}, Shape{4, 32, 4}, Shape{32, 4, 4}, Shape{9, 9, 200}, Shape{22, 40, 10}}) {
        EXPECT_EQ(channelsOf(image), std::nullopt) << toString(image);
    }
}

TEST(Models, ChannelsLastGiveWhatTheSameImagesGiveWithChannelsFirst) {
    const NDArray last = Generator{2}.normal({2, 8, 6, 4});
    Generator random{1};
    Generator same{1};
    const NDArray expected =
        cnn({4, 8, 6}, 3, random).feedForward(transpose(last, {0, 3, 1, 2}).dup());
    const Graph graph = cnn({8, 6, 4}, 3, same);
    EXPECT_TRUE(test::isNear(graph.feedForward(last), expected, 1e-5));
    EXPECT_TRUE(test::isNear(inRealTime(graph, last), expected, 1e-4));
    EXPECT_ERROR(cnn({3, 8, 8}, 2, random, Channels::Last), Error,
                 "(height, width, channels), and at least 4 by 4, but is (3, 8, 8)");
}

TEST(DataSplits, ReadsAFolderOntoTheHeap) {
    const test::IdxFolder folder;
    const WorkspaceScope scope{"step"};
    const DataSplits data = loadDataSplits(folder.path());
    EXPECT_EQ(data.train.features.shape(), (Shape{200, 2, 2}));
    EXPECT_EQ(data.test.labels.size(), 40);
    EXPECT_EQ(data.classes, 4);
    EXPECT_FALSE(data.train.features.isAttached());
}

TEST(DataSplits, ReadsAnNpzOfAnyFeaturesAndClasses) {
    const test::TempFolder folder;
    std::map<std::string, NDArray> arrays{{"x_train", array({0.5, 1.5, 2.5})},
                                          {"y_train", array({{0}, {6}, {1}})},
                                          {"x_test", array({7})}};
    const auto read = [&] {
        saveAll(folder / "d.npz", arrays);
        return loadDataSplits(folder / "d.npz");
    };
    EXPECT_ERROR(read(), Error, R"(d.npz": it has no array "y_test")");
    arrays["y_test"] = array({1.0f});
    EXPECT_ERROR(read(), Error, "d.npz: y_test: it should hold a list of integer labels");
    arrays["y_test"] = array({2});
    arrays["x_test"] = array({NAN});
    EXPECT_ERROR(read(), Error, "d.npz: x_test: it holds NaN");
    arrays["x_test"] = array({7});
    const DataSplits data = read();
    EXPECT_EQ(data.classes, 7);
    EXPECT_EQ(data.train.features.shape(), (Shape{3, 1}));
    EXPECT_EQ(data.test.features.dtype(), DType::Float32);
    EXPECT_VALUES(data.train.labels, 0, 6, 1);
}

TEST(DataSplits, PassesOverOtherArraysOfAnNpzEvenIfTheyCannotBeRead) {
    const test::TempFolder folder;
    const NDArray values = array({0, 1});
    saveAll(folder / "d.npz", {{"a_name", values},
                               {"x_train", values},
                               {"y_train", values},
                               {"x_test", values},
                               {"y_test", values}});
    std::string bytes = test::readFile(folder / "d.npz");
    writeFile(folder / "d.npz", bytes.replace(bytes.find("<i4"), 3, "<U1"));
    EXPECT_ERROR(loadAll(folder / "d.npz"), Error, "a_name");
    EXPECT_EQ(loadDataSplits(folder / "d.npz").classes, 2);
}

TEST(DataSplits, AStrayLabelIsNamedWithItsRow) {
    const test::TempFolder folder;
    const auto classesOf = [&](const NDArray& labels) {
        const NDArray x = zeros(labels.shape());
        saveAll(
            folder / "d.npz",
            {{"x_train", x}, {"y_train", labels}, {"x_test", x}, {"y_test", zerosLike(labels)}});
        return loadDataSplits(folder / "d.npz").classes;
    };
    for (const int stray : {999'999, 9'999}) {
        const NDArray labels = arange(500) % 10;
        labels[321].assign(stray);
        EXPECT_ERROR(classesOf(labels), Error,
                     "y_train: label " + std::to_string(stray) + " is out of range, in row 321");
        labels[400].assign(stray + 1);
        EXPECT_ERROR(classesOf(labels), Error, "in row 321: nearly all labels run from 0 to 9");
    }
    EXPECT_EQ(classesOf(arange(500) % 30 + 1'990), 2'020);  // years
    EXPECT_EQ(classesOf(arange(500) % 2 * 5'000), 5'001);
    EXPECT_EQ(classesOf(array({7})), 8);
}

TEST(DataSplits, NamesTheFileThatIsWrongAndTheCause) {
    const auto errorWith = [](const std::string& name, const std::string& bytes) {
        const test::IdxFolder folder;
        writeFile(folder / name, bytes);
        const std::string message = test::messageOf([&] { return loadDataSplits(folder.path()); });
        EXPECT_THAT(message, ::testing::HasSubstr(name));
        return message;
    };
    using ::testing::HasSubstr;
    const std::string images = "t10k-images-idx3-ubyte";
    const std::string labels = "t10k-labels-idx1-ubyte";
    EXPECT_THAT(errorWith(images, idxFile({40}, std::string(40, 0))),
                HasSubstr("a file of labels?"));
    EXPECT_THAT(errorWith(labels, idxFile({1, 2, 2}, "abcd")), HasSubstr("a file of images?"));
    EXPECT_THAT(errorWith(labels, idxFile({2}, {0, 0})), HasSubstr("it has 2 labels, but"));
    EXPECT_THAT(errorWith(labels, idxFile({40}, std::string(40, 4))),
                HasSubstr("label 4 is out of range"));
    EXPECT_THAT(errorWith(images, idxFile({40, 1, 1}, std::string(40, 0))),
                HasSubstr("shape (1, 1)"));
    EXPECT_THAT(errorWith(images, idxFile({40, 2, 2}, "short")), HasSubstr("truncated"));

    const test::TempFolder none;
    EXPECT_ERROR(loadDataSplits(none.path()), Error, "no file train-images-idx3-ubyte");
    EXPECT_ERROR(loadDataSplits(none / "absent"), Error, "absent: there is no such folder");
}

}  // namespace
}  // namespace nd::train
