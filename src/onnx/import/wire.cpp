#include "onnx/import/wire.hpp"

#include <sstream>

#include "core/fail.hpp"

namespace nd::detail {
namespace {

[[noreturn]] void failAsDamaged() {
    fail("it is no ONNX model, or it is damaged or cut short");
}

/// Gives the bytes of the fields that are not taken.
std::string remainingFields(std::istream& stream, std::uint64_t left, const FieldTaker& take) {
    enum WireType : std::uint8_t { Varint = 0, Fixed64 = 1, Bytes = 2, Fixed32 = 5 };
    std::string kept;
    const auto keep = [&](std::uint64_t count) {
        if (count > left) {
            failAsDamaged();
        }
        left -= count;
        kept.resize(kept.size() + count);
        if (!stream.read(kept.data() + kept.size() - count, static_cast<std::streamsize>(count))) {
            failAsDamaged();
        }
    };
    const auto varint = [&] {
        std::uint64_t value = 0;
        for (unsigned shift = 0; shift < 64; shift += 7) {
            keep(1);
            value |= (static_cast<std::uint64_t>(kept.back()) & 0x7f) << shift;
            if ((kept.back() & 0x80) == 0) {
                return value;
            }
        }
        failAsDamaged();
    };
    while (left > 0) {
        const std::size_t start = kept.size();
        const std::uint64_t tag = varint();
        const std::uint64_t type = tag % 8;
        if (tag / 8 == 0 || (type > Bytes && type != Fixed32)) {
            failAsDamaged();
        }
        const std::uint64_t length = type == Fixed64 ? 8 : type == Fixed32 ? 4 : varint();
        if (type == Bytes && length <= left && take(tag / 8, length)) {
            left -= length;
            kept.resize(start);
        } else if (type != Varint) {
            keep(length);
        }
    }
    return kept;
}

}  // namespace

void mergeFields(std::istream& stream, std::uint64_t length, google::protobuf::MessageLite& message,
                 const FieldTaker& take) {
    if (!message.MergeFromString(remainingFields(stream, length, take))) {
        failAsDamaged();
    }
}

std::vector<std::string> fieldsOf(const google::protobuf::MessageLite& message,
                                  std::uint64_t number) {
    std::istringstream stream{message.SerializeAsString()};
    std::vector<std::string> found;
    remainingFields(stream, stream.view().size(), [&](std::uint64_t field, std::uint64_t length) {
        if (field == number) {
            stream.read(found.emplace_back(length, '\0').data(),
                        static_cast<std::streamsize>(length));
        }
        return field == number;
    });
    return found;
}

}  // namespace nd::detail
