#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

// Files built from their formats' specifications, with none of the code that is being tested.

namespace nd::test {

template <class T>
std::string bytesOf(std::initializer_list<T> values, std::endian order = std::endian::little) {
    std::string bytes;
    for (const T& value : values) {
        std::string element{reinterpret_cast<const char*>(&value), sizeof value};
        if (order == std::endian::big) {
            std::ranges::reverse(element);
        }
        bytes += element;
    }
    return bytes;
}

/// An npy file whose header is `dictionary` as it is, with no padding.
std::string npyWithHeader(const std::string& dictionary, const std::string& data, int version = 1);

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                int version = 1);

struct ZipMember {
    std::string name;
    std::string contents;
    std::optional<std::uint64_t> claimedSize{};
    std::optional<std::uint64_t> claimedStoredSize{};
};

struct ZipStyle {
    std::uint16_t method = 0;  ///< 0 is stored, and 8 deflated
    bool zip64 = false;
    bool encrypted = false;  ///< only sets the flag
    bool streamed = false;   ///< the CRC and the sizes follow the data
};

std::string zip(const std::vector<ZipMember>& members, ZipStyle style = {});

std::string gzip(const std::string& contents);

std::string safetensors(const std::string& json, const std::string& data);

/// `"name":{"dtype":...}`, for the header of a safetensors file.
std::string tensorEntry(const std::string& name, const std::string& dtype, const std::string& shape,
                        std::uint64_t begin, std::uint64_t end);

std::string idx(char type, std::initializer_list<std::uint32_t> shape, const std::string& data);

}  // namespace nd::test
