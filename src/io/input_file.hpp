#pragma once

#include <filesystem>
#include <string>

#include "io/byte_source.hpp"
#include "io/descriptor.hpp"

namespace nd::detail {

/// A regular file, open for reading. Pipes and devices are refused, since they have no size to hold
/// a header's claims against.
class InputFile final : public ByteSource {
public:
    explicit InputFile(const std::filesystem::path& path);

    std::uint64_t size() const noexcept { return size_; }
    int descriptor() const noexcept { return file_.get(); }

    /// Fills the start of `out`, and leaves the position alone. Returns 0 at the end.
    std::size_t readAt(std::uint64_t offset, std::span<std::byte> out) const;

    /// The first few bytes: enough to tell the format by.
    std::string head() const;

private:
    std::size_t produce(std::span<std::byte> out) override { return readAt(position(), out); }
    std::uint64_t lengthUpTo(std::uint64_t /*claim*/) const override { return size_; }

    Descriptor file_;
    std::uint64_t size_ = 0;
};

}  // namespace nd::detail
