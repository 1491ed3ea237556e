#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace nd::detail {

/// Bytes that are read once, in order: a file, a gzip stream or a member of a zip archive. In each
/// call, `what` names the bytes for the error that says they are missing.
class ByteSource {
public:
    ByteSource() = default;
    virtual ~ByteSource() = default;
    ByteSource(const ByteSource&) = delete;
    ByteSource& operator=(const ByteSource&) = delete;

    /// Throws if this many more bytes cannot be there. A reader calls it before it allocates for
    /// anything that a header claims.
    void require(const char* what, std::uint64_t bytes) const;

    void read(const char* what, std::span<std::byte> out);

    /// Calls `require` first, so `bytes` may be any claim.
    std::string readString(const char* what, std::size_t bytes);

    /// Throws if bytes are left. Reaching the end is also what verifies a checksum.
    void expectEnd();

    /// Drops up to `bytes` bytes, and returns how many there were.
    std::uint64_t skip(std::uint64_t bytes);

    std::uint64_t position() const noexcept { return position_; }

protected:
    /// Whether to believe, unseen, that compressed data expands to `claim` bytes. Deflate can reach
    /// 1032 to 1, which is too weak a bound. A claim past this one is checked by a dry run, which
    /// is cheap because such data inflates fast.
    static bool isModestClaim(std::uint64_t claim, std::uint64_t compressedBytes) noexcept {
        constexpr std::uint64_t trustedRatio = 8;
        constexpr std::uint64_t harmlessBytes = 4096;
        return claim <= harmlessBytes || claim / trustedRatio <= compressedBytes;
    }

private:
    /// Fills the start of `out`, which is not empty. Returns 0 only at the end.
    virtual std::size_t produce(std::span<std::byte> out) = 0;

    /// The whole length if it is known to be less than `claim`, else `claim` or more.
    virtual std::uint64_t lengthUpTo(std::uint64_t claim) const = 0;

    /// Stops short only at the end.
    std::size_t readUpTo(std::span<std::byte> out);

    std::uint64_t position_ = 0;
};

}  // namespace nd::detail
