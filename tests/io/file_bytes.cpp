#include "io/file_bytes.hpp"

namespace nd::test {
namespace {

using namespace std::string_literals;

std::string u16(std::uint64_t value) {
    return bytesOf({static_cast<std::uint16_t>(value)});
}

std::string u32(std::uint64_t value) {
    return bytesOf({static_cast<std::uint32_t>(value)});
}

std::string u64(std::uint64_t value) {
    return bytesOf({value});
}

std::uint32_t checksum(const std::string& bytes) {
    std::uint32_t crc = UINT32_MAX;
    for (const char next : bytes) {
        crc ^= static_cast<std::uint8_t>(next);
        for (int bit = 0; bit < 8; ++bit) {
            crc = (crc >> 1U) ^ (0xEDB88320U * (crc & 1U));
        }
    }
    return ~crc;
}

/// One block with the fixed codes of RFC 1951. Only runs of one byte are compressed, 160 to 1.
std::string deflated(const std::string& bytes) {
    std::string out;
    unsigned written = 0;
    const auto put = [&](unsigned code, unsigned bits) {
        for (; bits-- > 0; ++written) {
            out.resize(written / 8 + 1);
            out.back() = static_cast<char>(out.back() | ((code >> bits) & 1U) << written % 8);
        }
    };
    put(0b110, 3);  // the last block, with fixed codes
    constexpr std::size_t longestMatch = 258;
    for (std::size_t at = 0; at < bytes.size();) {
        const unsigned next = static_cast<std::uint8_t>(bytes[at]);
        if (at > 0 && bytes.compare(at, longestMatch, bytes, at - 1, longestMatch) == 0) {
            put(0b11000101'00000, 13);  // the longest match, at distance 1
            at += longestMatch;
        } else {
            put(next < 144 ? 0x30 + next : 0x100 + next, next < 144 ? 8 : 9);
            ++at;
        }
    }
    put(0, 7);  // the end of the block
    return out;
}

std::string zipVersion(ZipStyle style) {
    return u16(style.zip64 ? 45 : 20);
}

/// A 32-bit field, which in Zip64 only points to the extra field.
std::string narrow(std::uint64_t value, ZipStyle style) {
    return u32(style.zip64 ? UINT32_MAX : value);
}

std::string extra(const std::string& values, ZipStyle style) {
    return style.zip64 ? u16(1) + u16(values.size()) + values : "";
}

void appendMember(const ZipMember& member, ZipStyle style, std::string& body,
                  std::string& directory) {
    const std::string data = style.method == 8 ? deflated(member.contents) : member.contents;
    const std::uint64_t size = member.claimedSize.value_or(member.contents.size());
    const std::uint64_t storedSize = member.claimedStoredSize.value_or(data.size());
    const std::string start = zipVersion(style) +
                              u16((style.encrypted ? 1 : 0) | (style.streamed ? 8 : 0)) +
                              u16(style.method) + u16(0) + u16(0x21);
    const std::string crc = u32(checksum(member.contents));
    const std::string sizes = narrow(storedSize, style) + narrow(size, style);
    const std::string local =
        extra(style.streamed ? u64(0) + u64(0) : u64(size) + u64(storedSize), style);
    const std::string central = extra(u64(size) + u64(storedSize) + u64(body.size()), style);
    for (const std::string& field :
         {"PK\1\2"s, zipVersion(style), start, crc, sizes, u16(member.name.size()),
          u16(central.size()), std::string(10, '\0'), narrow(body.size(), style), member.name,
          central}) {
        directory += field;
    }
    for (const std::string& field :
         {"PK\3\4"s, start,
          style.streamed ? u32(0) + narrow(0, style) + narrow(size, style) : crc + sizes,
          u16(member.name.size()), u16(local.size()), member.name, local, data}) {
        body += field;
    }
    if (style.streamed) {
        body += "PK\7\x08" + crc + (style.zip64 ? u64(storedSize) + u64(size) : sizes);
    }
}

}  // namespace

std::string npyWithHeader(const std::string& dictionary, const std::string& data, int version) {
    const std::size_t length = dictionary.size() + 1;
    return "\x93NUMPY"s + static_cast<char>(version) + '\0' +
           (version == 1 ? u16(length) : u32(length)) + dictionary + '\n' + data;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                int version) {
    return npyWithHeader(
        "{'descr': '" + descr + "', 'fortran_order': False, 'shape': " + shape + ", }", data,
        version);
}

std::string zip(const std::vector<ZipMember>& members, ZipStyle style) {
    const std::string version = zipVersion(style);
    std::string body;
    std::string directory;
    for (const ZipMember& member : members) {
        appendMember(member, style, body, directory);
    }
    std::string file = body + directory;
    if (style.zip64) {
        const std::size_t recordOffset = file.size();
        file += "PK\6\6" + u64(44) + version + version + u32(0) + u32(0) + u64(members.size()) +
                u64(members.size()) + u64(directory.size()) + u64(body.size());
        file += "PK\6\7" + u32(0) + u64(recordOffset) + u32(1);
    }
    const std::string count = u16(style.zip64 ? UINT16_MAX : members.size());
    return file + "PK\5\6" + u32(0) + count + count + narrow(directory.size(), style) +
           narrow(body.size(), style) + u16(0);
}

std::string gzip(const std::string& contents) {
    return "\x1F\x8B\x08\0\0\0\0\0\0\x03"s + deflated(contents) + u32(checksum(contents)) +
           u32(contents.size());
}

std::string safetensors(const std::string& json, const std::string& data) {
    return u64(json.size()) + json + data;
}

std::string tensorEntry(const std::string& name, const std::string& dtype, const std::string& shape,
                        std::uint64_t begin, std::uint64_t end) {
    return '"' + name + R"(":{"dtype":")" + dtype + R"(","shape":)" + shape +
           R"(,"data_offsets":[)" + std::to_string(begin) + ',' + std::to_string(end) + "]}";
}

std::string idx(char type, std::initializer_list<std::uint32_t> shape, const std::string& data) {
    return "\0\0"s + type + static_cast<char>(shape.size()) + bytesOf(shape, std::endian::big) +
           data;
}

}  // namespace nd::test
