#include "io/zip_reader.hpp"

#include <fcntl.h>

#include <new>

#include "io/error_context.hpp"
#include "io/file_format.hpp"

namespace nd::detail {
namespace {

[[noreturn]] void failZip(zip_error_t* error) {
    switch (zip_error_code_zip(error)) {
        case ZIP_ER_MEMORY:
            throw std::bad_alloc{};
        case ZIP_ER_NOZIP:
            fail("the zip directory is missing: the file is truncated or damaged");
        case ZIP_ER_INCONS:
            fail("the zip archive is damaged, or has trailing bytes");
        case ZIP_ER_EXISTS:
            fail("two members of the archive have the same name");
        case ZIP_ER_CRC:
            fail("the data is damaged: its CRC does not match");
        default:
            fail("cannot read the zip archive: {}", zip_error_strerror(error));
    }
}

zip_t* openArchive(const InputFile& file) {
    Descriptor copy{fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0)};
    if (!copy) {
        failSystem("open the file");
    }
    // A writer that streams leaves the sizes out of each member's own header, and says so in its
    // flags. libzip would take that for a header that disagrees with the directory.
    const std::string head = file.head();
    const bool isStreamed = head.size() > 6 && (head[6] & 8) != 0;
    int code = 0;
    zip_t* const archive = zip_fdopen(copy.get(), isStreamed ? 0 : ZIP_CHECKCONS, &code);
    if (archive == nullptr) {
        zip_error_t error;
        zip_error_init_with_code(&error, code);
        const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> end{&error, zip_error_fini};
        failZip(&error);
    }
    copy.release();  // libzip has taken it over
    return archive;
}

class MemberBytes final : public ByteSource {
public:
    MemberBytes(zip_t* archive, const ZipReader::Member& member)
        : archive_(archive),
          member_(member),
          file_(zip_fopen_index(archive, member.index, 0), zip_fclose) {
        if (file_ == nullptr) {
            failZip(zip_get_error(archive));
        }
    }

private:
    std::size_t produce(std::span<std::byte> out) override {
        const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
        if (count < 0) {
            failZip(zip_file_get_error(file_.get()));
        }
        return static_cast<std::size_t>(count);
    }

    std::uint64_t lengthUpTo(std::uint64_t claim) const override {
        if (!member_.deflated) {
            return member_.storedSize;
        }
        if (claim > member_.size || isModestClaim(claim, member_.storedSize)) {
            return member_.size;
        }
        return MemberBytes{archive_, member_}.skip(claim);
    }

    zip_t* archive_;
    const ZipReader::Member& member_;
    std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
};

}  // namespace

ZipReader::ZipReader(const InputFile& file) : archive_(openArchive(file), zip_discard) {
    const auto count = static_cast<std::uint64_t>(zip_get_num_entries(archive_.get(), 0));
    if (count == 0 && !file.head().starts_with(zipEndMagic)) {
        fail("the zip archive is damaged: it has members, but its directory lists none");
    }
    // Members can be made to overlap, and so a small file to fill memory. Their sum gives it away.
    std::uint64_t unclaimed = file.size();
    for (std::uint64_t index = 0; index < count; ++index) {
        zip_stat_t entry;
        if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &entry) != 0) {
            failZip(zip_get_error(archive_.get()));
        }
        const std::string_view name = entry.name;
        if (entry.comp_size > unclaimed) {
            fail("the zip archive is damaged: its members claim more than its {} bytes",
                 file.size());
        }
        unclaimed -= entry.comp_size;
        const bool deflated = entry.comp_method == ZIP_CM_DEFLATE;
        if (!deflated && entry.comp_method != ZIP_CM_STORE) {
            fail(
                "{} uses zip compression method {}; only stored and deflated members are supported",
                inQuotes(name), entry.comp_method);
        }
        if (entry.encryption_method != ZIP_EM_NONE) {
            fail("{} is encrypted", inQuotes(name));
        }
        if (!name.ends_with('/') || entry.size > 0) {
            members_.push_back({std::string{name}, index, entry.size, entry.comp_size, deflated});
        }
    }
}

std::unique_ptr<ByteSource> ZipReader::open(const Member& member) const {
    return std::make_unique<MemberBytes>(archive_.get(), member);
}

}  // namespace nd::detail
