#include "train/run/metrics_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <fstream>

#include <boost/crc.hpp>
#include <nlohmann/json.hpp>

#include "io/atomic_file.hpp"
#include "io/byte_order.hpp"
#include "io/error_context.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "Trainer";

// An event is a protocol buffer of five fields, which is written here so that the core needs no
// protobuf. Each field starts with its number times 8, plus its wire type.

std::string varint(std::uint64_t value) {
    std::string bytes;
    for (; value >= 0x80; value >>= 7) {
        bytes += static_cast<char>(value | 0x80);
    }
    return bytes + static_cast<char>(value);
}

std::string bytesField(unsigned number, const std::string& bytes) {
    return varint(number * 8 + 2) + varint(bytes.size()) + bytes;
}

/// The fields wall_time and step of an Event.
std::string eventHead(std::int64_t steps) {
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    return varint(1 * 8 + 1) + encodeLittleEndian(std::bit_cast<std::uint64_t>(now.count()), 8) +
           varint(2 * 8 + 0) + varint(static_cast<std::uint64_t>(steps));
}

/// A value of a Summary, with its tag and simple_value.
std::string scalarValue(const std::string& tag, double value) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return bytesField(1, bytesField(1, tag) + varint(2 * 8 + 5) + encodeLittleEndian(bits, 4));
}

/// The bytes, and then their CRC-32C in TFRecord's masked form.
std::string withChecksum(const std::string& bytes) {
    boost::crc_optimal<32, 0x1edc6f41, UINT32_MAX, UINT32_MAX, true, true> crc;
    crc.process_bytes(bytes.data(), bytes.size());
    const std::uint32_t masked =
        std::rotr(static_cast<std::uint32_t>(crc.checksum()), 15) + 0xa282ead8;
    return bytes + encodeLittleEndian(masked, 4);
}

std::string asRecord(const std::string& event) {
    return withChecksum(encodeLittleEndian(event.size(), 8)) + withChecksum(event);
}

/// The bytes of the lines that end within the first `limit`.
std::int64_t wholeLines(const std::filesystem::path& path, std::int64_t limit) {
    std::ifstream file{path, std::ios::binary};
    std::int64_t length = 0;
    for (std::string line;
         std::getline(file, line) && !file.eof() && length + std::ssize(line) < limit;) {
        length += std::ssize(line) + 1;
    }
    return length;
}

}  // namespace

MetricsLog::File::File(std::filesystem::path name, std::int64_t kept) : path(std::move(name)) {
    onFile(op, path, [&] {
        descriptor = Descriptor{open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)};
        if (!descriptor) {
            failSystem("open the file");
        }
        // A file that has lost its end may stop inside a record, so it starts again.
        length = lseek(descriptor.get(), 0, SEEK_END) < kept ? 0 : kept;
        if (ftruncate(descriptor.get(), length) != 0) {
            failSystem("shorten the file");
        }
    });
}

void MetricsLog::File::append(std::string_view bytes) {
    onFile(op, path, [&] {
        writeAt(descriptor, static_cast<std::uint64_t>(length), std::as_bytes(std::span{bytes}));
    });
    length += std::ssize(bytes);
}

MetricsLog::MetricsLog(const std::filesystem::path& folder, Lengths lengths)
    : lines_(folder / linesFile, wholeLines(folder / linesFile, lengths[0])),
      events_(folder / "events.out.tfevents.nd", lengths[1]) {
    if (events_.length == 0) {
        events_.append(asRecord(eventHead(0) + bytesField(3, "brain.Event:2")));
    }
}

void MetricsLog::write(std::int64_t steps, const train::Metrics& figures) {
    nlohmann::ordered_json line{{"step", steps}};
    std::string summary;
    for (const auto& [name, value] : figures) {
        line[name] = value;
        if (name == "epoch") {
            line[name] = static_cast<std::int64_t>(value);
        }
        summary += scalarValue(name, value);
    }
    lines_.append(line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
    events_.append(asRecord(eventHead(steps) + bytesField(5, summary)));
}

MetricsLog::Lengths MetricsLog::commit() const {
    // A log that a power cut has shortened costs no training, so a failure here is no error.
    fsync(lines_.descriptor.get());
    fsync(events_.descriptor.get());
    return {lines_.length, events_.length};
}

}  // namespace nd::detail
