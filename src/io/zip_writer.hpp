#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "io/atomic_file.hpp"

namespace nd::detail {

/// A member whose contents are made only while it is being written.
struct NewZipMember {
    /// Each call gives the next piece, and then an empty one. A piece is valid until the next call.
    using Pieces = std::function<std::span<const std::byte>()>;

    std::string name;  ///< in UTF-8
    std::uint64_t size = 0;
    std::function<Pieces()> open;
};

/// Stores the members without compression, with ZIP64 fields where their sizes need them. The same
/// members give the same bytes at any time.
void writeZip(AtomicFile& file, std::span<const NewZipMember> members);

}  // namespace nd::detail
