#include "io/file_format.hpp"

#include <array>

#include "core/fail.hpp"

namespace nd::detail {
namespace {

using namespace std::string_view_literals;

struct Signature {
    std::string_view start;
    FileFormat format;
};

constexpr std::array signatures{
    Signature{npyMagic, FileFormat::Npy},
    Signature{"PK\3\4", FileFormat::Npz},
    Signature{zipEndMagic, FileFormat::Npz},  // an archive with no member
    Signature{"\x1F\x8B", FileFormat::Gzip},
    Signature{"version https://git-lfs", FileFormat::LfsPointer},
    Signature{"<!DOCTYPE", FileFormat::WebPage},
    Signature{"<!doctype", FileFormat::WebPage},
    Signature{"<html", FileFormat::WebPage},
};

}  // namespace

FileFormat identify(const InputFile& file) {
    const std::string head = file.head();
    if (head.empty()) {
        return FileFormat::Empty;
    }
    // safetensors has no signature, only a 64-bit length and then JSON. The low half of a valid
    // length can look like any other format's signature, so this test comes first.
    const bool hasJson = head.size() > 8 && "{ \t\r\n"sv.find(head[8]) != std::string_view::npos;
    if (hasJson && head.substr(4, 4) == "\0\0\0\0"sv) {
        return FileFormat::Safetensors;
    }
    for (const Signature& signature : signatures) {
        if (head.starts_with(signature.start)) {
            return signature.format;
        }
    }
    if (head.size() > 2 && head.starts_with("\0\0"sv) && head[2] != 0) {
        return FileFormat::Idx;
    }
    // A safetensors file that starts with a brace has zeros in its length.
    if (const std::size_t first = head.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
        first != std::string::npos && head[first] == '{' && head.find('\0') == std::string::npos) {
        return FileFormat::Json;
    }
    return hasJson && head[8] == '{' ? FileFormat::Safetensors : FileFormat::Unknown;
}

void failWrongFormat(FileFormat found, const char* expected) {
    switch (found) {
        case FileFormat::Npy:
            fail("it is an npy file, not {}. Call load", expected);
        case FileFormat::Npz:
            fail("it is an npz file, not {}. Call loadAll", expected);
        case FileFormat::Safetensors:
            fail("it is a safetensors file, not {}. Call loadAll", expected);
        case FileFormat::Json:
            fail("it is JSON, not {}. For the index of a sharded model, call loadAll", expected);
        case FileFormat::Idx:
            fail("it is an IDX file, not {}. Call loadIdx", expected);
        case FileFormat::Gzip:
            fail("it is a gzip file, not {}. Unpack it first, or call loadIdx for IDX", expected);
        case FileFormat::Empty:
            fail("the file is empty");
        case FileFormat::LfsPointer:
            fail("it is a Git LFS pointer, not {}. Fetch the data with `git lfs pull`", expected);
        case FileFormat::WebPage:
            fail("it is a web page, not {}. Did its download fail?", expected);
        default:
            fail("it is not {}", expected);
    }
}

}  // namespace nd::detail
