#include <nd/io.hpp>
#include <nd/reduction.hpp>
#include <nd/train.hpp>
#include <nd/workspace_manager.hpp>

#include "core/dtypes.hpp"
#include "core/fail.hpp"
#include "ops/indexing.hpp"

namespace nd::train {

using namespace detail;
namespace fs = std::filesystem;

namespace {

// A stray label would otherwise ask for an output layer of absurd size.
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

Split readSplit(const fs::path& folder, const std::string& prefix) {
    Split split{readDataFile(folder, prefix + "-images", 3),
                readDataFile(folder, prefix + "-labels", 1)};
    const NDArray& images = split.images.array;
    const NDArray& labels = split.labels.array;
    if (images.ndim() < 2 || images.size() == 0) {
        fail("{}: it should hold images, but its shape is {}{}", split.images.path, images.shape(),
             images.ndim() == 1 ? ". Is it a file of labels?" : "");
    }
    if (labels.ndim() != 1 || kindOf(labels.dtype()) != Kind::Integer) {
        fail("{}: it should hold a list of integer labels, but holds {} of shape {}{}",
             split.labels.path, labels.dtype(), labels.shape(),
             labels.ndim() > 1 ? ". Is it a file of images?" : "");
    }
    if (labels.size() != images.shape()[0]) {
        fail("{}: it has {} labels, but {} has {} images", split.labels.path, labels.size(),
             split.images.path, images.shape()[0]);
    }
    return split;
}

void checkLabels(const DataFile& labels, std::int64_t classes, const char* source) {
    if (const auto outside = findOutside("loadDataSplits", labels.array, 0, classes)) {
        fail("{}: label {} is out of range: {} 0 to {}", labels.path, *outside, source,
             classes - 1);
    }
}

}  // namespace

DataSplits loadDataSplits(const fs::path& folder) {
    if (std::error_code error; !fs::is_directory(folder, error)) {
        fail("{}: {}", folder.string(),
             fs::exists(folder, error) ? "it is not a folder of IDX files"
                                       : "there is no such folder");
    }
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const Split train = readSplit(folder, "train");
    const Split test = readSplit(folder, "t10k");

    const NDArray first = train.images.array[0];
    const NDArray other = test.images.array[0];
    if (first.shape() != other.shape() || first.dtype() != other.dtype()) {
        fail("{}: its images are {} of shape {}, but those for training are {} of shape {}",
             test.images.path, other.dtype(), other.shape(), first.dtype(), first.shape());
    }
    checkLabels(train.labels, mostClasses, "labels can run from");
    const std::int64_t classes = max(train.labels.array).item<std::int64_t>() + 1;
    checkLabels(test.labels, classes, "the training labels run from");
    return {
        {train.images.array, train.labels.array}, {test.images.array, test.labels.array}, classes};
}

}  // namespace nd::train
