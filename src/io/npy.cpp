#include "io/npy.hpp"

#include <array>
#include <charconv>
#include <optional>

#include "io/byte_order.hpp"
#include "io/error_context.hpp"
#include "io/file_format.hpp"
#include "io/row_major_bytes.hpp"
#include "io/stored_array.hpp"

namespace nd::detail {
namespace {

/// Only structured dtypes need more than a few hundred bytes, but a writer may pad as it likes.
constexpr std::uint64_t largestHeader = std::uint64_t{1} << 20U;

constexpr std::array typeCodes{
    TypeCode{"b1", DType::Bool},      TypeCode{"u1", DType::UInt8},
    TypeCode{"u2", DType::UInt16},    TypeCode{"u4", DType::UInt32},
    TypeCode{"u8", DType::UInt64},    TypeCode{"i1", DType::Int8},
    TypeCode{"i2", DType::Int16},     TypeCode{"i4", DType::Int32},
    TypeCode{"i8", DType::Int64},     TypeCode{"f2", DType::Float16},
    TypeCode{"f4", DType::Float32},   TypeCode{"f8", DType::Float64},
    TypeCode{"c8", DType::Complex64}, TypeCode{"c16", DType::Complex128},
};

/// What the first letter of a type code stands for, to follow the code in a message.
const char* kindText(std::string_view code) noexcept {
    switch (code.empty() ? '\0' : code.front()) {
        case 'c':
            return " (complex long double)";
        case 'f':
            return " (long double)";
        case 'O':
            return " (pickled Python objects)";
        case 'S':
        case 'U':
            return " (strings)";
        case 'M':
        case 'm':
            return " (dates or durations)";
        case 'V':
            return " (raw bytes)";
        default:
            return "";
    }
}

/// Parses the part of Python's literal syntax that a header can use:
/// `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`
class HeaderParser {
public:
    explicit HeaderParser(std::string_view text) noexcept : rest_(text) {}

    StoredArray parse() {
        expect("{");
        parseItems("}", [this] { parseEntry(); });
        skipSpace();
        if (!rest_.empty()) {
            failExpected("its end");
        }
        if (!type_ || !columnMajor_ || !shape_) {
            fail("the header lacks one of 'descr', 'fortran_order' and 'shape'");
        }
        return {*type_, *shape_, byteOrder_, *columnMajor_};
    }

private:
    void parseEntry() {
        const std::string_view key = parseString();
        expect(":");
        if (key == "descr" && !type_) {
            parseType();
        } else if (key == "fortran_order" && !columnMajor_) {
            columnMajor_ = parseBool();
        } else if (key == "shape" && !shape_) {
            shape_ = parseShape();
        } else {
            fail("the header has an unknown or repeated key, {}", inQuotes(key));
        }
    }

    void parseType() {
        if (accept("[") || accept("(")) {
            fail<UnsupportedType>(
                "structured dtypes are not supported. Save each field as an array of its own");
        }
        const std::string_view descr = parseString();
        const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
        const TypeCode* const row = findType(typeCodes, code);
        if (row == nullptr) {
            fail<UnsupportedType>("the dtype {}{} is not supported", inQuotes(descr),
                                  kindText(code));
        }
        type_ = row->type;
        byteOrder_ = descr.starts_with('>') ? std::endian::big : std::endian::little;
    }

    bool parseBool() {
        const bool value = accept("True");
        if (!value && !accept("False")) {
            failExpected("True or False");
        }
        return value;
    }

    Shape parseShape() {
        Shape shape;
        expect("(");
        parseItems(")", [&] { shape.append(parseLength()); });
        return shape;
    }

    std::int64_t parseLength() {
        skipSpace();
        std::int64_t length = 0;
        const char* const first = rest_.data();
        const auto [end, error] = std::from_chars(first, first + rest_.size(), length);
        if (error != std::errc{}) {
            failExpected("a length below 2^63");
        }
        rest_.remove_prefix(static_cast<std::size_t>(end - first));
        accept("L");  // as Python 2 wrote a long
        return length;
    }

    std::string_view parseString() {
        skipSpace();
        const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
        const std::size_t end = opens ? rest_.find(rest_.front(), 1) : std::string_view::npos;
        if (end == std::string_view::npos) {
            failExpected("a string");
        }
        const std::string_view text = rest_.substr(1, end - 1);
        rest_.remove_prefix(end + 1);
        return text;
    }

    /// Items with commas between them, and perhaps one after the last.
    template <class ParseItem>
    void parseItems(std::string_view close, const ParseItem& parseItem) {
        while (!accept(close)) {
            parseItem();
            if (!accept(",")) {
                expect(close);
                return;
            }
        }
    }

    void skipSpace() noexcept {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    }

    bool accept(std::string_view token) noexcept {
        skipSpace();
        const bool found = rest_.starts_with(token);
        rest_.remove_prefix(found ? token.size() : 0);
        return found;
    }

    void expect(std::string_view token) {
        if (!accept(token)) {
            failExpected(inQuotes(token));
        }
    }

    [[noreturn]] void failExpected(std::string_view expected) const {
        fail("the header is damaged: expected {} at {}", expected, inQuotes(rest_.substr(0, 24)));
    }

    std::string_view rest_;
    std::optional<DType> type_;
    std::optional<bool> columnMajor_;
    std::optional<Shape> shape_;
    std::endian byteOrder_ = std::endian::little;
};

}  // namespace

NDArray readNpy(const char* op, ByteSource& source) {
    if (source.readString("the npy signature", npyMagic.size()) != npyMagic) {
        fail("it is not in the npy format");
    }
    const std::string version = source.readString("the version", 2);
    const int major = static_cast<std::uint8_t>(version[0]);
    const int minor = static_cast<std::uint8_t>(version[1]);
    if (major < 1 || major > 3 || minor != 0) {
        fail("npy version {}.{} is not supported; 1.0, 2.0 and 3.0 are", major, minor);
    }
    const std::uint64_t length = decodeInteger(
        source.readString("the header's length", major == 1 ? 2 : 4), std::endian::little);
    if (length > largestHeader) {
        fail("the header claims {} bytes, and the limit is {}", length, largestHeader);
    }
    const std::string header = source.readString("the header", length);
    NDArray array = readArray(op, source, HeaderParser{header}.parse());
    source.expectEnd();
    return array;
}

std::string npyHeader(const NDArray& array) {
    const TypeCode* const row = findType(typeCodes, array.dtype());
    if (row == nullptr) {
        fail("npy has no form for {}. Convert the array with astype, or save it as safetensors",
             array.dtype());
    }
    std::string text =
        fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': {}, }}",
                    itemSize(row->type) == 1 ? '|' : '<', row->code, toString(array.shape()));
    if (array.ndim() > 0) {
        constexpr std::size_t growthDigits = 21;  // NumPy leaves room to append rows in place
        text.append(growthDigits - std::to_string(array.shape()[0]).size(), ' ');
    }
    constexpr std::size_t alignment = 64;
    const std::string start = std::string{npyMagic} + '\1' + '\0';
    const std::size_t unpadded = start.size() + 2 + text.size() + 1;
    text.append(alignment - unpadded % alignment, ' ').push_back('\n');
    return start + encodeLittleEndian(text.size(), 2) + text;
}

void writeNpy(const char* op, const std::filesystem::path& path, const NDArray& array) {
    const std::string header = npyHeader(array);
    AtomicFile file{path};
    file.write(header);
    writeElements(op, file, array);
    file.commit();
}

}  // namespace nd::detail
