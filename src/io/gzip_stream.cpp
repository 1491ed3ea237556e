#include "io/gzip_stream.hpp"

#include <new>

#include "core/fail.hpp"

namespace nd::detail {
namespace {

constexpr std::size_t inputBytes = std::size_t{1} << 16U;
constexpr int gzipWindowBits = MAX_WBITS + 16;  // zlib's way to ask for the gzip wrapper
constexpr Bytef firstMagicByte = 0x1F;

}  // namespace

GzipStream::GzipStream(const InputFile& file) : file_(file), input_(inputBytes) {
    if (inflateInit2(&stream_, gzipWindowBits) != Z_OK) {
        throw std::bad_alloc{};
    }
}

std::size_t GzipStream::produce(std::span<std::byte> out) {
    stream_.next_out = reinterpret_cast<Bytef*>(out.data());
    stream_.avail_out = static_cast<uInt>(out.size());
    while (stream_.avail_out == out.size()) {
        const bool hasInput = refill();
        if (betweenStreams_) {
            if (!hasInput) {
                break;
            }
            if (*stream_.next_in != firstMagicByte) {
                fail("there are trailing bytes after the gzip stream");
            }
            inflateReset(&stream_);
        }
        const int status = inflate(&stream_, Z_NO_FLUSH);
        betweenStreams_ = status == Z_STREAM_END;
        if (status == Z_MEM_ERROR) {
            throw std::bad_alloc{};
        }
        if (status == Z_BUF_ERROR) {
            fail("the gzip stream is truncated");
        }
        if (status != Z_OK && status != Z_STREAM_END) {
            fail("the gzip stream is damaged: {}",
                 stream_.msg != nullptr ? stream_.msg : zError(status));
        }
    }
    return out.size() - stream_.avail_out;
}

std::uint64_t GzipStream::lengthUpTo(std::uint64_t claim) const {
    return isModestClaim(claim, file_.size()) ? claim : GzipStream{file_}.skip(claim);
}

bool GzipStream::refill() {
    if (stream_.avail_in == 0) {
        const auto count = file_.readAt(fileOffset_, std::as_writable_bytes(std::span{input_}));
        fileOffset_ += count;
        stream_.next_in = input_.data();
        stream_.avail_in = static_cast<uInt>(count);
    }
    return stream_.avail_in > 0;
}

}  // namespace nd::detail
