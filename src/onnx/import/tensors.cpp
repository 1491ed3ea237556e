#include "onnx/import/tensors.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <fstream>

#include <nd/creation.hpp>

#include "core/dtypes.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

namespace fs = std::filesystem;
using ::onnx::TensorProto;

static_assert(std::endian::native == std::endian::little, "ONNX's raw data is little-endian");

constexpr auto onnxTypes = std::to_array<std::pair<int, DType>>({
    {TensorProto::BOOL, DType::Bool},
    {TensorProto::UINT8, DType::UInt8},
    {TensorProto::INT8, DType::Int8},
    {TensorProto::INT16, DType::Int16},
    {TensorProto::INT32, DType::Int32},
    {TensorProto::INT64, DType::Int64},
    {TensorProto::FLOAT16, DType::Float16},
    {TensorProto::BFLOAT16, DType::BFloat16},
    {TensorProto::FLOAT, DType::Float32},
    {TensorProto::DOUBLE, DType::Float64},
    {TensorProto::UINT16, DType::UInt16},
    {TensorProto::UINT32, DType::UInt32},
    {TensorProto::UINT64, DType::UInt64},
});

struct Header {
    Shape shape;
    DType dtype = DType::Float32;
    std::uint64_t count = 1;

    std::uint64_t bytes() const { return count * itemSize(dtype); }

    void requireBytes(std::uint64_t present) const {
        if (present != bytes()) {
            fail("{} of shape {} takes {} bytes, but there are {}", dtype, shape, bytes(), present);
        }
    }
};

Header headerOf(const TensorProto& tensor) {
    Header header{.dtype = dtypeOfOnnx(tensor.data_type()).value_or(DType::Float32)};
    for (const std::int64_t length : tensor.dims()) {
        header.shape.append(length);
        if (length < 0 || __builtin_mul_overflow(header.count, length, &header.count) ||
            header.count > std::uint64_t{1} << 56) {
            fail("the shape {} has a negative length, or is too large", header.shape);
        }
    }
    return header;
}

/// A new array, whose bytes `write(address)` fills.
template <class Write>
NDArray filled(const Header& header, const Write& write) {
    const NDArray array = empty(header.shape, header.dtype);
    char* const bytes = visitType(header.dtype, [&]<class T>(std::type_identity<T>) {
        return reinterpret_cast<char*>(array.data<T>());
    });
    write(bytes);
    if (header.dtype == DType::Bool) {
        std::transform(bytes, bytes + header.count, bytes, [](char byte) { return byte != 0; });
    }
    return array;
}

/// Types narrower than the field, the 16-bit floats too, lie in its low bytes.
template <class Field>
NDArray fromField(const Header& header, const Field& field) {
    const std::size_t item = itemSize(header.dtype);
    header.requireBytes(static_cast<std::uint64_t>(field.size()) * item);
    return filled(header, [&](char* to) {
        for (const auto& value : field) {
            to = std::copy_n(reinterpret_cast<const char*>(&value), item, to);
        }
    });
}

std::uint64_t numberOf(const ::onnx::StringStringEntryProto& entry) {
    std::uint64_t number = 0;
    const std::string& text = entry.value();
    const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc{} || stop != text.data() + text.size()) {
        fail("the {} of its external data is \"{}\"", entry.key(), text);
    }
    return number;
}

/// Follows links, and refuses whatever ends outside the model's folder. If the model is a link
/// itself, as in the Hugging Face cache, the folder where that ends counts too.
fs::path fileWithin(const fs::path& model, const std::string& location) {
    std::error_code error;
    const std::array roots{fs::canonical(model.parent_path(), error),
                           fs::canonical(model, error).parent_path()};
    fs::path file = fs::weakly_canonical(roots[0] / location, error);
    const auto holdsIt = [&](const fs::path& root) {
        return !root.empty() &&
               std::mismatch(root.begin(), root.end(), file.begin(), file.end()).first ==
                   root.end();
    };
    if (error || fs::path{location}.is_absolute() || location.find('\0') != std::string::npos ||
        std::ranges::none_of(roots, holdsIt)) {
        fail("its external data \"{}\" is outside the model's folder", location);
    }
    if (!fs::is_regular_file(file, error)) {
        fail("its external data {} is missing, or is no file", file.string());
    }
    return file;
}

void readAt(std::istream& stream, std::uint64_t offset, std::uint64_t count, char* to) {
    if (count > 0 && !stream.seekg(static_cast<std::streamoff>(offset))
                          .read(to, static_cast<std::streamsize>(count))) {
        fail("cannot read {} bytes from offset {} of its file", count, offset);
    }
}

template <class Work>
auto naming(const std::string& tensor, const Work& work) try {
    return work();
} catch (Error& error) {
    addContext(error, fmt::format("tensor \"{}\"", tensor));
    throw;
}

NDArray fromMessage(const Header& header, const TensorProto& tensor) {
    if (tensor.has_raw_data()) {
        header.requireBytes(tensor.raw_data().size());
        return filled(header, [&](char* to) { std::ranges::copy(tensor.raw_data(), to); });
    }
    switch (header.dtype) {
        case DType::Float32:
            return fromField(header, tensor.float_data());
        case DType::Float64:
            return fromField(header, tensor.double_data());
        case DType::Int64:
            return fromField(header, tensor.int64_data());
        case DType::UInt32:
        case DType::UInt64:
            return fromField(header, tensor.uint64_data());
        default:
            return fromField(header, tensor.int32_data());
    }
}

}  // namespace

std::optional<DType> dtypeOfOnnx(std::int64_t number) noexcept {
    const auto* const found = std::ranges::find(onnxTypes, number, &std::pair<int, DType>::first);
    return found == onnxTypes.end() ? std::nullopt : std::optional{found->second};
}

int onnxTypeOf(DType dtype) noexcept {
    return std::ranges::find(onnxTypes, dtype, &std::pair<int, DType>::second)->first;
}

std::string onnxTypeName(int number) {
    return TensorProto::DataType_IsValid(number)
               ? std::string{TensorProto::DataType_Name(static_cast<TensorProto::DataType>(number))}
               : fmt::format("number {}", number);
}

struct TensorReader::Location {
    std::shared_ptr<std::istream> stream;
    std::uint64_t offset = 0;
    bool staysOpen = true;
};

std::optional<TensorReader::Location> TensorReader::locate(const TensorRecord& tensor) {
    const Header header = headerOf(tensor.proto);
    if (tensor.proto.data_location() != TensorProto::EXTERNAL) {
        if (!tensor.raw) {
            return std::nullopt;
        }
        header.requireBytes(tensor.raw->bytes);
        return Location{source_.stream, tensor.raw->offset};
    }
    if (!source_.file) {
        fail("it has external data, so the model must be loaded from its file");
    }
    std::string name;
    std::uint64_t offset = 0;
    for (const ::onnx::StringStringEntryProto& entry : tensor.proto.external_data()) {
        if (entry.key() == "location") {
            name = entry.value();
        } else if (entry.key() == "offset") {
            offset = numberOf(entry);
        } else if (entry.key() == "length") {
            header.requireBytes(numberOf(entry));
        }
    }
    const fs::path file = fileWithin(*source_.file, name);
    std::error_code error;
    const std::uint64_t size = fs::file_size(file, error);
    if (error || offset > size || header.bytes() > size - offset) {
        fail("it needs {} bytes from offset {} of {}, which has {}", header.bytes(), offset,
             file.string(), error ? 0 : size);
    }
    if (const auto open = files_.find(file); open != files_.end()) {
        return Location{open->second, offset};
    }
    const auto stream = std::make_shared<std::ifstream>(file, std::ios::binary);
    if (!*stream) {
        fail("cannot read {}", file.string());
    }
    // Some exporters write a file for each tensor, and a process may only have so many open.
    constexpr std::size_t mostOpenFiles = 64;
    return Location{stream, offset,
                    files_.size() < mostOpenFiles && files_.emplace(file, stream).second};
}

NDArray TensorReader::read(const TensorRecord& tensor) {
    return naming(tensor.proto.name(), [&] {
        const Header header = headerOf(tensor.proto);
        if (const std::optional<Location> found = locate(tensor)) {
            return filled(header, [&](char* to) {
                readAt(*found->stream, found->offset, header.bytes(), to);
            });
        }
        return fromMessage(header, tensor.proto);
    });
}

std::shared_ptr<UnreadConstant> TensorReader::defer(const TensorRecord& tensor) {
    constexpr std::uint64_t fewestElements = 1 << 14;
    const std::string& name = tensor.proto.name();
    if (tensor.proto.data_type() != TensorProto::FLOAT) {
        return nullptr;
    }
    const Header header = naming(name, [&] { return headerOf(tensor.proto); });
    const std::optional<Location> found = header.shape.size() >= 2 && header.count >= fewestElements
                                              ? naming(name, [&] { return locate(tensor); })
                                              : std::nullopt;
    if (!found || !found->staysOpen) {
        return nullptr;
    }
    const auto readRuns = [location = *found](const UnreadConstant::Runs& runs) {
        const auto bytesOf = [](std::int64_t floats) {
            return static_cast<std::uint64_t>(floats) * sizeof(float);
        };
        const std::int64_t joined = runs.step == runs.length ? runs.count : 1;
        return filled({{runs.count, runs.length}}, [&](char* to) {
            for (std::int64_t run = 0; run < runs.count; run += joined) {
                readAt(*location.stream, location.offset + bytesOf(runs.first + run * runs.step),
                       bytesOf(joined * runs.length), to + bytesOf(run * runs.length));
            }
        });
    };
    return std::make_shared<UnreadConstant>(
        UnreadConstant{header.shape, [name, readRuns](const UnreadConstant::Runs& runs) {
                           return naming(name, [&] { return readRuns(runs); });
                       }});
}

}  // namespace nd::detail
