#include "io/byte_source.hpp"

#include <algorithm>
#include <array>

#include "core/fail.hpp"

namespace nd::detail {
namespace {

/// Fits zlib's 32-bit counts, and is still in the cache when its checksum is taken.
constexpr std::size_t largestRead = std::size_t{1} << 20U;

[[noreturn]] void failTruncated(const char* what, std::uint64_t needed, std::uint64_t left) {
    fail("it is truncated: {} should take {} bytes, but only {} are left", what, needed, left);
}

}  // namespace

void ByteSource::require(const char* what, std::uint64_t bytes) const {
    const std::uint64_t end = position_ + std::min(bytes, UINT64_MAX - position_);
    if (const std::uint64_t length = lengthUpTo(end); length < end) {
        failTruncated(what, bytes, length - std::min(length, position_));
    }
}

void ByteSource::read(const char* what, std::span<std::byte> out) {
    if (const std::size_t count = readUpTo(out); count < out.size()) {
        failTruncated(what, out.size(), count);
    }
}

std::string ByteSource::readString(const char* what, std::size_t bytes) {
    require(what, bytes);
    std::string text(bytes, '\0');
    read(what, std::as_writable_bytes(std::span{text}));
    return text;
}

void ByteSource::expectEnd() {
    const std::uint64_t end = position_;
    if (skip(1) > 0) {
        fail("there are trailing bytes: the header accounts for only the first {}", end);
    }
}

std::uint64_t ByteSource::skip(std::uint64_t bytes) {
    std::array<std::byte, 16384> bin;
    std::uint64_t skipped = 0;
    while (const std::size_t count =
               readUpTo({bin.data(), std::min<std::size_t>(bin.size(), bytes - skipped)})) {
        skipped += count;
    }
    return skipped;
}

std::size_t ByteSource::readUpTo(std::span<std::byte> out) {
    std::size_t filled = 0;
    while (filled < out.size()) {
        const std::size_t count =
            produce(out.subspan(filled, std::min(out.size() - filled, largestRead)));
        if (count == 0) {
            break;
        }
        filled += count;
        position_ += count;
    }
    return filled;
}

}  // namespace nd::detail
