#include "train/run/run_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <nd/creation.hpp>
#include <nd/io.hpp>

#include "io/atomic_file.hpp"
#include "io/error_context.hpp"
#include "train/run/settings.hpp"

namespace nd::detail {

namespace fs = std::filesystem;

namespace {

constexpr const char* modelFile = "model.safetensors";
constexpr const char* logPrefix = "logs/";

void checkHoldsNoRun(const fs::path& folder) {
    std::vector<fs::path> files = listCheckpoints(folder);
    files.insert(files.begin(), {folder / settingsFile, folder / modelFile, folder / linesFile});
    for (const fs::path& file : files) {
        if (std::error_code error; fs::exists(file, error)) {
            fail("{} exists already, so the folder holds a run. Resume it, or name another folder",
                 file.string());
        }
    }
}

}  // namespace

RunFolder::RunFolder(const train::RunOptions& options)
    : path_(options.folder), notes_(options.notes) {
    if (std::error_code error; !options.resume && !fs::create_directories(path_, error) && error) {
        fail("cannot create the folder {}: {}", path_.string(), error.message());
    }
    onFile("Trainer", path_, [&] {
        lock_ = Descriptor{open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
        if (!lock_) {
            failSystem("open the folder");
        }
        // Some network file systems have no such locks, and the run then goes on without one.
        if (flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
            fail("another trainer is using the folder");
        }
    });
    if (!options.resume) {
        checkHoldsNoRun(path_);
    }
}

void RunFolder::begin(const train::Settings& settings, const std::optional<Checkpoint>& resumed) {
    const NDArray lengths = zeros({2}, DType::Int64);
    if (resumed) {
        resumed->restore(logPrefix, {{"lengths", lengths}});

        for (const fs::path& file : resumed->damaged) {
            std::error_code ignored;
            fs::rename(file, fs::path{file} += ".damaged", ignored);
        }
    } else if (std::error_code error; fs::exists(path_ / modelFile, error) ||
                                      (fs::file_size(path_ / linesFile, error) > 0 && !error)) {
        fail("{} has no checkpoint left to resume from", path_.string());
    }
    AtomicFile::removeLeftovers(path_);
    settings_ = textArray(settings);
    writeSettings(path_, settings, notes_);
    log_.emplace(path_, MetricsLog::Lengths{lengths[0].item<std::int64_t>(),
                                            lengths[1].item<std::int64_t>()});
}

void RunFolder::log(std::int64_t steps, const train::Metrics& figures) {
    if (log_) {
        log_->write(steps, figures);
    }
}

void RunFolder::save(std::int64_t steps, NamedArrays arrays) {
    const MetricsLog::Lengths lengths = log_ ? log_->commit() : MetricsLog::Lengths{};
    arrays[std::string{logPrefix} + "lengths"] = array({lengths[0], lengths[1]});
    arrays[settingsName] = settings_;
    const fs::path written = writeCheckpoint(path_, steps, std::move(arrays));
    int earlier = 0;
    for (const fs::path& file : listCheckpoints(path_)) {
        if (std::error_code ignored; file < written && ++earlier > 1) {
            fs::remove(file, ignored);
        }
    }
}

void RunFolder::saveModel(const NamedArrays& parameters) const {
    saveAll(path_ / modelFile, parameters);
}

}  // namespace nd::detail
