#pragma once

#include <zip.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/input_file.hpp"

namespace nd::detail {

/// A zip archive whose directory has been checked against the file.
class ZipReader {
public:
    struct Member {
        std::string name;  ///< as stored, in whatever encoding
        std::uint64_t index = 0;
        std::uint64_t size = 0;  ///< only a claim
        std::uint64_t storedSize = 0;
        bool deflated = false;
    };

    explicit ZipReader(const InputFile& file);

    /// All but folders.
    const std::vector<Member>& members() const noexcept { return members_; }

    /// The member's contents. The archive must outlive them.
    std::unique_ptr<ByteSource> open(const Member& member) const;

private:
    std::unique_ptr<zip_t, decltype(&zip_discard)> archive_;
    std::vector<Member> members_;
};

}  // namespace nd::detail
