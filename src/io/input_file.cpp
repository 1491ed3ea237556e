#include "io/input_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "io/error_context.hpp"

namespace nd::detail {

// Without O_NONBLOCK, opening a pipe would wait for a writer. Regular files ignore the flag.
InputFile::InputFile(const std::filesystem::path& path)
    : file_(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    struct stat status{};
    if (!file_ || fstat(file_.get(), &status) != 0) {
        failSystem("open the file");
    }
    if (!S_ISREG(status.st_mode)) {
        fail("it is {}, not a file", S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
    }
    size_ = static_cast<std::uint64_t>(status.st_size);
}

std::size_t InputFile::readAt(std::uint64_t offset, std::span<std::byte> out) const {
    for (;;) {
        const auto count = pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset));
        if (count >= 0) {
            return static_cast<std::size_t>(count);
        }
        if (errno != EINTR) {
            failSystem("read the file");
        }
    }
}

std::string InputFile::head() const {
    std::string bytes(32, '\0');
    bytes.resize(readAt(0, std::as_writable_bytes(std::span{bytes})));
    return bytes;
}

}  // namespace nd::detail
