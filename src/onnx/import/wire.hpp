#pragma once

// Protocol buffers, field by field. The library would copy every tensor into a string, and keeps no
// position in the file.

#include <cstdint>
#include <functional>
#include <istream>
#include <string>
#include <vector>

#include <google/protobuf/message_lite.h>

namespace nd::detail {

/// Is given the number and the length of a field of bytes, at whose start the stream stands. It
/// either reads or skips exactly those and returns true, or leaves the stream and returns false.
using FieldTaker = std::function<bool(std::uint64_t number, std::uint64_t length)>;

/// Merges the next `length` bytes into the message, except for the fields that `take` takes. Throws
/// `Error` if they are damaged.
void mergeFields(std::istream& stream, std::uint64_t length, google::protobuf::MessageLite& message,
                 const FieldTaker& take);

/// The bytes of each field with this number, which the schema that nd was built with may lack.
std::vector<std::string> fieldsOf(const google::protobuf::MessageLite& message,
                                  std::uint64_t number);

}  // namespace nd::detail
