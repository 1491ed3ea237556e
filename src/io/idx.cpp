#include "io/idx.hpp"

#include <array>

#include "core/fail.hpp"
#include "io/byte_order.hpp"
#include "io/stored_array.hpp"

namespace nd::detail {
namespace {

constexpr std::array typeCodes{
    TypeCode{"\x08", DType::UInt8},   TypeCode{"\x09", DType::Int8},
    TypeCode{"\x0B", DType::Int16},   TypeCode{"\x0C", DType::Int32},
    TypeCode{"\x0D", DType::Float32}, TypeCode{"\x0E", DType::Float64},
};

}  // namespace

NDArray readIdx(const char* op, ByteSource& source) {
    const std::string start = source.readString("the IDX signature", 4);
    if (start[0] != 0 || start[1] != 0) {
        fail("its contents are not in the IDX format");
    }
    const TypeCode* const row = findType(typeCodes, start.substr(2, 1));
    if (row == nullptr) {
        fail("IDX has no element type 0x{:02X}", static_cast<std::uint8_t>(start[2]));
    }
    StoredArray stored{.type = row->type, .byteOrder = std::endian::big};
    for (int axis = 0; axis < static_cast<std::uint8_t>(start[3]); ++axis) {
        stored.shape.append(decodeInteger(source.readString("a length", 4), std::endian::big));
    }
    NDArray array = readArray(op, source, stored);
    source.expectEnd();
    return array;
}

}  // namespace nd::detail
