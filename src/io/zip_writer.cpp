#include "io/zip_writer.hpp"

#include <zip.h>

#include <algorithm>
#include <ctime>
#include <deque>
#include <exception>
#include <memory>
#include <tuple>

#include "io/error_context.hpp"
#include "io/file_format.hpp"

// libzip reads and writes through "sources": callbacks that answer its commands. Here one source
// stands for the archive and one for each member, so nothing is buffered on the way.

namespace nd::detail {
namespace {

class Source {
public:
    /// An exception must not unwind through libzip, so it waits in `failure`.
    explicit Source(std::exception_ptr& failure) noexcept : failure_(failure) {}
    virtual ~Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;

    /// libzip's handle to this source, which must outlive it.
    auto makeHandle() {
        std::unique_ptr<zip_source_t, decltype(&zip_source_free)> handle{
            zip_source_function_create(dispatch, this, nullptr), zip_source_free};
        return handle != nullptr ? std::move(handle) : throw std::bad_alloc{};
    }

private:
    virtual zip_int64_t answer(zip_source_cmd_t command, void* data, zip_uint64_t length) = 0;

    static zip_int64_t dispatch(void* self, void* data, zip_uint64_t length,
                                zip_source_cmd_t command) noexcept {
        if (command == ZIP_SOURCE_ERROR) {
            zip_error_t error;
            zip_error_init(&error);
            zip_error_set(&error, ZIP_ER_INTERNAL, 0);
            return zip_error_to_data(&error, data, length);
        }
        auto& source = *static_cast<Source*>(self);
        try {
            return source.answer(command, data, length);
        } catch (...) {
            source.failure_ = std::current_exception();
            return -1;
        }
    }

    std::exception_ptr& failure_;
};

/// Reads as an empty file, and writes to an `AtomicFile`, which does its own commit and rollback.
class ArchiveSource final : public Source {
public:
    ArchiveSource(std::exception_ptr& failure, AtomicFile& file) noexcept
        : Source(failure), file_(file) {}

private:
    zip_int64_t answer(zip_source_cmd_t command, void* data, zip_uint64_t length) override {
        switch (command) {
            case ZIP_SOURCE_SUPPORTS:
                return ZIP_SOURCE_SUPPORTS_WRITABLE;
            case ZIP_SOURCE_STAT:
                zip_stat_init(static_cast<zip_stat_t*>(data));
                return sizeof(zip_stat_t);
            case ZIP_SOURCE_WRITE:
                file_.write({static_cast<const std::byte*>(data), length});
                return static_cast<zip_int64_t>(length);
            case ZIP_SOURCE_TELL_WRITE:
                return static_cast<zip_int64_t>(file_.position());
            case ZIP_SOURCE_SEEK_WRITE:
                return seek(zip_source_seek_compute_offset(file_.position(), file_.size(), data,
                                                           length, nullptr));
            default:
                return 0;
        }
    }

    zip_int64_t seek(zip_int64_t position) noexcept {
        if (position < 0) {
            return -1;
        }
        file_.seek(static_cast<std::uint64_t>(position));
        return 0;
    }

    AtomicFile& file_;
};

class MemberSource final : public Source {
public:
    MemberSource(std::exception_ptr& failure, const NewZipMember& member, std::time_t time) noexcept
        : Source(failure), member_(member), time_(time) {}

private:
    zip_int64_t answer(zip_source_cmd_t command, void* data, zip_uint64_t length) override {
        switch (command) {
            case ZIP_SOURCE_SUPPORTS:
                return ZIP_SOURCE_SUPPORTS_READABLE;
            case ZIP_SOURCE_STAT:
                describe(*static_cast<zip_stat_t*>(data));
                return sizeof(zip_stat_t);
            case ZIP_SOURCE_OPEN:
                pieces_ = member_.open();
                return 0;
            case ZIP_SOURCE_READ:
                return static_cast<zip_int64_t>(read({static_cast<std::byte*>(data), length}));
            case ZIP_SOURCE_CLOSE:
                piece_ = {};
                pieces_ = nullptr;
                return 0;
            default:
                return 0;
        }
    }

    void describe(zip_stat_t& status) const noexcept {
        zip_stat_init(&status);
        status.valid = ZIP_STAT_SIZE | ZIP_STAT_MTIME;
        status.size = member_.size;
        status.mtime = time_;
    }

    std::size_t read(std::span<std::byte> out) {
        if (piece_.empty()) {
            piece_ = pieces_();
        }
        const std::size_t count = std::min(out.size(), piece_.size());
        std::copy_n(piece_.begin(), count, out.begin());
        piece_ = piece_.subspan(count);
        return count;
    }

    const NewZipMember& member_;
    std::time_t time_;
    NewZipMember::Pieces pieces_;
    std::span<const std::byte> piece_;
};

/// The earliest date that zip can hold, and the one that NumPy gives every member. It is in local
/// time, as zip's dates are.
std::time_t startOf1980() noexcept {
    std::tm date{};
    date.tm_year = 80;
    date.tm_mday = 1;
    date.tm_isdst = -1;
    return std::mktime(&date);
}

}  // namespace

void writeZip(AtomicFile& file, std::span<const NewZipMember> members) {
    if (members.empty()) {  // libzip would write no file at all
        constexpr std::size_t endRecordFields = 18;
        file.write(std::string{zipEndMagic}.append(endRecordFields, '\0'));
        return;
    }
    std::exception_ptr failure;
    ArchiveSource output{failure, file};
    std::deque<MemberSource> inputs;

    // Each libzip call that takes a handle over does so only if it succeeds.
    auto handle = output.makeHandle();
    std::unique_ptr<zip_t, decltype(&zip_discard)> archive{
        zip_open_from_source(handle.get(), ZIP_CREATE | ZIP_TRUNCATE, nullptr), zip_discard};
    if (archive == nullptr) {
        throw std::bad_alloc{};
    }
    std::ignore = handle.release();

    const auto check = [&](zip_int64_t result) {
        if (failure != nullptr) {
            std::rethrow_exception(failure);
        }
        if (result < 0) {
            fail("cannot write the zip archive: {}", zip_strerror(archive.get()));
        }
    };
    const std::time_t time = startOf1980();
    for (const NewZipMember& member : members) {
        handle = inputs.emplace_back(failure, member, time).makeHandle();
        check(zip_file_add(archive.get(), member.name.c_str(), handle.get(), ZIP_FL_ENC_UTF_8));
        std::ignore = handle.release();
        check(zip_set_file_compression(archive.get(), inputs.size() - 1, ZIP_CM_STORE, 0));
    }
    const int result = zip_close(archive.get());
    if (result == 0) {
        std::ignore = archive.release();
    }
    check(result);
}

}  // namespace nd::detail
