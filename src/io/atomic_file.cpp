#include "io/atomic_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <csignal>
#include <cstdio>

#include "io/error_context.hpp"

namespace nd::detail {
namespace {

/// The name that a chain of symbolic links ends in, whether or not a file has it.
std::filesystem::path followLinks(std::filesystem::path path) {
    constexpr int mostLinks = 40;  // as in Linux
    for (int link = 0; link < mostLinks; ++link) {
        std::error_code isNoLink;
        const std::filesystem::path next = std::filesystem::read_symlink(path, isNoLink);
        if (isNoLink) {
            return path;
        }
        path = path.parent_path() / next;
    }
    failSystem("create the file", ELOOP);
}

/// It leaves out the target's name, which may already be as long as a name can be.
std::string temporaryName() {
    static std::atomic<std::uint64_t> serial{0};
    return fmt::format(".nd-{}-{}.tmp", getpid(), serial.fetch_add(1, std::memory_order_relaxed));
}

}  // namespace

AtomicFile::AtomicFile(const std::filesystem::path& path)
    : target_(followLinks(path)), folder_(target_.has_parent_path() ? target_.parent_path() : ".") {
    struct stat old{};
    const bool replaces = stat(path.c_str(), &old) == 0;
    if (replaces && !S_ISREG(old.st_mode)) {
        fail("it is {}, not a file", S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device");
    }
    // Renaming asks only the folder. The mode counts for root too, whom the system lets through.
    if (replaces &&
        ((old.st_mode & 0222U) == 0 || (eaccess(path.c_str(), W_OK) != 0 && errno == EACCES))) {
        fail<SystemError>("it is write-protected");
    }
    const mode_t permissions = replaces ? old.st_mode & 0777U : 0666U;
    while (!file_) {
        temporary_ = folder_ / temporaryName();
        file_ = Descriptor{
            open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, permissions)};
        if (!file_ && errno != EEXIST) {
            failSystem("create a file in its folder");
        }
    }
    if (replaces) {
        fchmod(file_.get(), permissions);  // undoes the umask, where the file system allows it
    }
}

AtomicFile::~AtomicFile() {
    if (!temporary_.empty()) {
        unlink(temporary_.c_str());
    }
}

void writeAt(const Descriptor& file, std::uint64_t position, std::span<const std::byte> bytes) {
    while (!bytes.empty()) {
        const auto count =
            pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(position));
        if (count >= 0) {
            bytes = bytes.subspan(static_cast<std::size_t>(count));
            position += static_cast<std::uint64_t>(count);
        } else if (errno != EINTR) {
            failSystem("write the file");
        }
    }
}

void AtomicFile::write(std::span<const std::byte> bytes) {
    writeAt(file_, position_, bytes);
    position_ += bytes.size();
    size_ = bytes.empty() ? size_ : std::max(size_, position_);
}

void AtomicFile::removeLeftovers(const std::filesystem::path& folder) {
    std::error_code error;
    for (std::filesystem::directory_iterator entry{folder, error}; !error && entry != end(entry);
         entry.increment(error)) {
        const std::string name = entry->path().filename();
        pid_t writer = 0;
        if (name.starts_with(".nd-") && name.ends_with(".tmp")) {
            std::from_chars(name.data() + 4, name.data() + name.size(), writer);
        }
        if (writer > 0 && kill(writer, 0) != 0 && errno == ESRCH) {
            unlink(entry->path().c_str());
        }
    }
}

void AtomicFile::commit() {
    // Network file systems may report a full disk only now. EINVAL: this one cannot flush.
    if ((fsync(file_.get()) != 0 && errno != EINVAL) || close(file_.release()) != 0) {
        failSystem("write the file");
    }
    if (std::rename(temporary_.c_str(), target_.c_str()) != 0) {
        failSystem("give the file its name");
    }
    temporary_.clear();

    // This makes the new name survive a power cut. The file is in place, so a failure is no error.
    if (const Descriptor folder{open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)}) {
        fsync(folder.get());
    }
}

}  // namespace nd::detail
