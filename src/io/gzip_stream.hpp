#pragma once

#include <zlib.h>

#include <cstdint>
#include <filesystem>
#include <memory>

#include "io/byte_source.hpp"

namespace nd::detail {

/// The contents of a gzip file, which may be several streams one after another.
class GzipStream final : public ByteSource {
public:
    GzipStream(std::filesystem::path path, std::uint64_t compressedBytes);

private:
    std::size_t produce(std::span<std::byte> out) override;
    std::uint64_t lengthUpTo(std::uint64_t claim) const override;

    std::filesystem::path path_;
    std::uint64_t compressedBytes_;
    std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

}  // namespace nd::detail
