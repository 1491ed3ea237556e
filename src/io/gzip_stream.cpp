#include "io/gzip_stream.hpp"

#include <new>

#include "io/error_context.hpp"

namespace nd::detail {

GzipStream::GzipStream(std::filesystem::path path, std::uint64_t compressedBytes)
    : path_(std::move(path)),
      compressedBytes_(compressedBytes),
      file_(gzopen(path_.c_str(), "rbe"), gzclose) {
    if (file_ == nullptr) {
        failSystem("open the file");
    }
}

std::size_t GzipStream::produce(std::span<std::byte> out) {
    const int count = gzread(file_.get(), out.data(), static_cast<unsigned>(out.size()));
    int status = Z_OK;
    gzerror(file_.get(), &status);
    switch (status) {
        case Z_OK:
            return static_cast<std::size_t>(count);
        case Z_MEM_ERROR:
            throw std::bad_alloc{};
        case Z_ERRNO:
            failSystem("read the file");
        default:
            fail("the gzip stream is {}", status == Z_BUF_ERROR ? "truncated" : "damaged");
    }
}

std::uint64_t GzipStream::lengthUpTo(std::uint64_t claim) const {
    return isModestClaim(claim, compressedBytes_) ? claim
                                                  : GzipStream{path_, compressedBytes_}.skip(claim);
}

}  // namespace nd::detail
