#include <algorithm>

#include <nd/elementwise.hpp>
#include <nd/io.hpp>
#include <nd/reduction.hpp>
#include <nd/train/classification.hpp>
#include <nd/views.hpp>
#include <nd/workspace_manager.hpp>

#include "core/dtypes.hpp"
#include "core/fail.hpp"

namespace nd::train {

using namespace detail;
namespace fs = std::filesystem;

namespace {

constexpr std::int64_t mostClasses = 1 << 20;

struct DataFile {
    std::string path;
    NDArray array;
};

/// Copies of MNIST differ in whether the files are gzipped, and in the mark before "idx".
DataFile readDataFile(const fs::path& folder, const std::string& stem, int rank) {
    for (const char mark : {'-', '.'}) {
        for (const char* const ending : {"", ".gz"}) {
            const fs::path path =
                folder / fmt::format("{}{}idx{}-ubyte{}", stem, mark, rank, ending);
            if (std::error_code error; fs::is_regular_file(path, error)) {
                return {path, loadIdx(path)};
            }
        }
    }
    fail("{}: there is no file {}-idx{}-ubyte, with or without .gz", folder.string(), stem, rank);
}

struct Split {
    DataFile images;
    DataFile labels;
};

Split readIdxSplit(const fs::path& folder, const std::string& prefix) {
    return {readDataFile(folder, prefix + "-images", 3),
            readDataFile(folder, prefix + "-labels", 1)};
}

/// A GPU takes no unsigned integers of more than 8 bits.
NDArray asSigned(const NDArray& x) {
    if (x.dtype() == DType::UInt64 && x.size() > 0) {
        max(x).item<std::int64_t>();  // which throws unless it fits
    }
    return isUnsigned(x.dtype()) && itemSize(x.dtype()) > 1
               ? astype(x, x.dtype() == DType::UInt16 ? DType::Int32 : DType::Int64)
               : x;
}

/// Takes a column of labels, as Keras stores them, and a list of single features.
Split npzSplit(const fs::path& file, const std::map<std::string, NDArray>& arrays,
               const char* part) {
    const auto find = [&](char letter) {
        const std::string name = fmt::format("{}_{}", letter, part);
        return DataFile{fmt::format("{}: {}", file.string(), name), asSigned(arrays.at(name))};
    };
    Split split{find('x'), find('y')};
    NDArray& x = split.images.array;
    NDArray& y = split.labels.array;
    x = x.ndim() == 1 ? expandDims(x, {1}) : x;
    y = y.ndim() == 2 && y.shape()[1] == 1 ? ravel(y) : y;
    y = y.dtype() == DType::Bool ? astype(y, DType::UInt8) : y;
    return split;
}

Dataset checkedSplit(const Split& split) {
    const NDArray& images = split.images.array;
    const NDArray& labels = split.labels.array;
    if (images.ndim() < 2 || images.size() == 0) {
        fail("{}: it should hold examples, but its shape is {}{}", split.images.path,
             images.shape(), images.ndim() == 1 ? ". Is it a file of labels?" : "");
    }
    if (labels.ndim() != 1 || kindOf(labels.dtype()) != Kind::Integer) {
        fail("{}: it should hold a list of integer labels, but holds {} of shape {}{}",
             split.labels.path, labels.dtype(), labels.shape(),
             labels.ndim() > 1 ? ". Is it a file of images? Or are they one-hot?" : "");
    }
    if (labels.size() != images.shape()[0]) {
        fail("{}: it has {} labels, but {} has {} examples", split.labels.path, labels.size(),
             split.images.path, images.shape()[0]);
    }
    const bool arePixels = images.dtype() == DType::UInt8;
    const NDArray features = asContiguous(arePixels ? images : astype(images, DType::Float32));
    if (!arePixels && !all(isFinite(features)).item<bool>()) {
        fail("{}: it holds NaN, or a value that is infinite as float32", split.images.path);
    }
    return {features, labels};
}

struct Labels {
    explicit Labels(const DataFile& file)
        : path(file.path), values(file.array.toVector<std::int64_t>()) {}

    std::string path;
    std::vector<std::int64_t> values;
};

void checkLabels(const Labels& file, std::int64_t classes, const char* source) {
    const std::vector<std::int64_t>& labels = file.values;
    const auto found = std::ranges::find_if(
        labels, [&](std::int64_t label) { return label < 0 || label >= classes; });
    if (found != labels.end()) {
        fail("{}: label {} is out of range, in row {}: {} 0 to {}", file.path, *found,
             found - labels.begin(), source, classes - 1);
    }
}

/// A class gets an output whether it has examples or not. So labels that lie far above all others,
/// in one row or in a hundredth of them, are taken for a mistake or a code for "missing".
void checkNoneStrays(const Labels& file) {
    static constexpr std::int64_t widestGap = 1000;
    // The few, and the label below them.
    std::vector<std::int64_t> highest(
        std::min(std::max<std::size_t>(file.values.size() / 100, 1) + 1, file.values.size()));
    std::partial_sort_copy(file.values.begin(), file.values.end(), highest.rbegin(), highest.rend(),
                           std::greater{});
    const auto last = std::ranges::adjacent_find(highest, [](std::int64_t low, std::int64_t high) {
        return high - low > std::max(widestGap, low);
    });
    if (last != highest.end()) {
        checkLabels(file, *last + 1, "nearly all labels run from");
    }
}

}  // namespace

DataSplits loadDataSplits(const fs::path& path) {
    std::error_code error;
    if (!fs::exists(path, error)) {
        fail("{}: there is no such folder or file", path.string());
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const bool isFolder = fs::is_directory(path, error);
    // An npz may hold other arrays too, such as the names of the classes, which nd cannot read.
    const auto arrays = isFolder ? std::map<std::string, NDArray>{}
                                 : loadNamed(path, {"x_train", "y_train", "x_test", "y_test"});
    const Split train = isFolder ? readIdxSplit(path, "train") : npzSplit(path, arrays, "train");
    const Split test = isFolder ? readIdxSplit(path, "t10k") : npzSplit(path, arrays, "test");
    DataSplits splits{checkedSplit(train), checkedSplit(test)};

    const NDArray first = splits.train.features[0];
    const NDArray other = splits.test.features[0];
    if (first.shape() != other.shape() || first.dtype() != other.dtype()) {
        fail("{}: its examples are {} of shape {}, but those for training are {} of shape {}",
             test.images.path, other.dtype(), other.shape(), first.dtype(), first.shape());
    }
    const Labels labels{train.labels};
    checkLabels(labels, mostClasses, "labels can run from");
    checkNoneStrays(labels);
    splits.classes = std::ranges::max(labels.values) + 1;
    checkLabels(Labels{test.labels}, splits.classes, "the training labels run from");
    return splits;
}

}  // namespace nd::train
