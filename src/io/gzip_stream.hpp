#pragma once

#include <zlib.h>

#include <cstdint>
#include <vector>

#include "io/input_file.hpp"

namespace nd::detail {

/// The contents of a gzip file, which may be several streams one after another. Unlike `gzread`, it
/// treats anything else that follows as an error.
class GzipStream final : public ByteSource {
public:
    /// The file must outlive the stream.
    explicit GzipStream(const InputFile& file);
    ~GzipStream() override { inflateEnd(&stream_); }

private:
    std::size_t produce(std::span<std::byte> out) override;
    std::uint64_t lengthUpTo(std::uint64_t claim) const override;

    /// Makes input available to zlib. Returns false at the end of the file.
    bool refill();

    const InputFile& file_;
    std::uint64_t fileOffset_ = 0;
    std::vector<Bytef> input_;
    z_stream stream_{};
    bool betweenStreams_ = false;
};

}  // namespace nd::detail
