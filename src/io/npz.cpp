#include "io/npz.hpp"

#include <utility>
#include <vector>

#include "io/error_context.hpp"
#include "io/npy.hpp"
#include "io/row_major_bytes.hpp"
#include "io/zip_reader.hpp"
#include "io/zip_writer.hpp"

namespace nd::detail {
namespace {

constexpr std::string_view suffix = ".npy";
constexpr std::size_t longestName = UINT16_MAX - suffix.size();

std::string arrayName(std::string_view member) {
    if (!isUtf8(member)) {
        fail("the name {} is not UTF-8", inQuotes(member));
    }
    member.remove_suffix(member.ends_with(suffix) ? suffix.size() : 0);
    return std::string{member};
}

NewZipMember memberFor(const char* op, const std::string& name, const NDArray& array) {
    if (name.size() > longestName || name.find('\0') != std::string::npos) {
        fail("a name in an npz file has at most {} bytes, and no NUL", longestName);
    }
    const std::string header = npyHeader(array);
    const auto open = [op, header, &array] {
        return [header, elements = RowMajorBytes{op, array}, started = false]() mutable {
            return std::exchange(started, true) ? elements.next()
                                                : std::as_bytes(std::span{header});
        };
    };
    return {name + std::string{suffix}, header.size() + byteCount(array), open};
}

}  // namespace

NamedArrays readNpz(const char* op, const InputFile& file, Wanted wanted) {
    const ZipReader archive{file};
    NamedArrays arrays;
    for (const ZipReader::Member& member : archive.members()) {
        const std::string name = arrayName(member.name);
        if (arrays.contains(name)) {
            fail("two arrays have the same name, {}", inQuotes(name));
        }
        if (isWanted(wanted, name)) {
            arrays[name] = onArray(name, [&] { return readNpy(op, *archive.open(member)); });
        }
    }
    return arrays;
}

void writeNpz(const char* op, const std::filesystem::path& path, const NamedArrays& arrays) {
    std::vector<NewZipMember> members;
    for (const auto& entry : arrays) {
        members.push_back(
            onArray(entry.first, [&] { return memberFor(op, entry.first, entry.second); }));
    }
    AtomicFile file{path};
    writeZip(file, members);
    file.commit();
}

}  // namespace nd::detail
