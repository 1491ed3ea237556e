#include "io/safetensors.hpp"

#include <array>
#include <utility>

#include "io/byte_order.hpp"
#include "io/error_context.hpp"
#include "io/row_major_bytes.hpp"
#include "io/safetensors_header.hpp"

namespace nd::detail {
namespace {

constexpr std::size_t lengthBytes = 8;
constexpr std::uint64_t largestHeader = 100'000'000;  // as in the safetensors package

/// In the order in which that package lays arrays out. Sizes fall, which keeps every array aligned.
constexpr std::array typeCodes{
    TypeCode{"U64", DType::UInt64},  TypeCode{"I64", DType::Int64},
    TypeCode{"F64", DType::Float64}, TypeCode{"C64", DType::Complex64},
    TypeCode{"F32", DType::Float32}, TypeCode{"U32", DType::UInt32},
    TypeCode{"I32", DType::Int32},   TypeCode{"BF16", DType::BFloat16},
    TypeCode{"F16", DType::Float16}, TypeCode{"U16", DType::UInt16},
    TypeCode{"I16", DType::Int16},   TypeCode{"I8", DType::Int8},
    TypeCode{"U8", DType::UInt8},    TypeCode{"BOOL", DType::Bool},
};

void checkHeaderLength(std::uint64_t length) {
    if (length > largestHeader) {
        fail("the header takes {} bytes, and the limit is 100 MB", length);
    }
}

/// Throws unless the entry is as long as its dtype and shape make it.
StoredArray checkedEntry(const TensorEntry& entry) {
    const TypeCode* const row = findType(typeCodes, entry.dtype);
    if (row == nullptr) {
        fail<UnsupportedType>("the dtype {} is not supported", inQuotes(entry.dtype));
    }
    const StoredArray stored{row->type, entry.shape};
    if (entry.end < entry.begin || entry.end - entry.begin != stored.bytes()) {
        fail("{} of shape {} takes {} bytes, but its offsets are {} and {}", entry.dtype,
             entry.shape, stored.bytes(), entry.begin, entry.end);
    }
    return stored;
}

void checkPlace(const TensorEntry& entry, std::uint64_t position) {
    if (entry.begin != position) {
        fail("it starts at offset {} instead of {}, and so {}", entry.begin, position,
             entry.begin < position ? "overlaps another array" : "leaves a hole");
    }
    if (entry.end < entry.begin) {
        fail("it ends before it starts");
    }
}

std::vector<TensorEntry> layOut(const NamedArrays& arrays) {
    std::vector<TensorEntry> entries;
    for (const auto& [name, array] : arrays) {
        if (findType(typeCodes, array.dtype()) == nullptr) {
            fail("{}: safetensors has no form for {}. Save it as npz", arrayContext(name),
                 array.dtype());
        }
    }
    std::uint64_t position = 0;
    for (const TypeCode& row : typeCodes) {
        for (const auto& [name, array] : arrays) {
            if (row.type == array.dtype()) {
                const std::uint64_t begin = std::exchange(position, position + byteCount(array));
                entries.push_back({name, std::string{row.code}, array.shape(), begin, position});
            }
        }
    }
    return entries;
}

}  // namespace

NamedArrays readSafetensors(const char* op, InputFile& file, Wanted wanted) {
    const std::uint64_t length =
        decodeInteger(file.readString("the header's length", lengthBytes), std::endian::little);
    checkHeaderLength(length);
    std::vector<TensorEntry> entries =
        parseSafetensorsHeader(file.readString("the header", length));
    std::ranges::sort(entries, {}, [](const TensorEntry& e) { return std::pair{e.begin, e.end}; });

    // The whole layout is checked first, so that a broken download fails before gigabytes are read.
    std::vector<StoredArray> stored;
    std::uint64_t position = 0;
    for (const TensorEntry& entry : entries) {
        onArray(entry.name, [&] {
            stored.push_back(isWanted(wanted, entry.name) ? checkedEntry(entry) : StoredArray{});
            checkPlace(entry, position);
        });
        position = entry.end;
    }
    file.require("the data", position);

    NamedArrays arrays;
    for (std::size_t i = 0; i < entries.size(); ++i) {
        const TensorEntry& entry = entries[i];
        if (isWanted(wanted, entry.name)) {
            arrays[entry.name] =
                onArray(entry.name, [&] { return readArray(op, file, stored[i]); });
        } else {
            file.skip(entry.end - entry.begin);
        }
    }
    file.expectEnd();
    return arrays;
}

void writeSafetensors(const char* op, const std::filesystem::path& path,
                      const NamedArrays& arrays) {
    if (arrays.contains(std::string{safetensorsMetadataKey})) {
        fail("safetensors reserves the name {}", inQuotes(safetensorsMetadataKey));
    }
    const std::vector<TensorEntry> entries = layOut(arrays);
    std::string header = formatSafetensorsHeader(entries);
    constexpr std::size_t alignment = 8;  // of the largest element
    header.resize((header.size() + alignment - 1) / alignment * alignment, ' ');
    checkHeaderLength(header.size());

    AtomicFile file{path};
    file.write(encodeLittleEndian(header.size(), lengthBytes));
    file.write(header);
    for (const TensorEntry& entry : entries) {
        writeElements(op, file, arrays.at(entry.name));
    }
    file.commit();
}

}  // namespace nd::detail
