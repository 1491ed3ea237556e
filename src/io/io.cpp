#include <nd/io.hpp>

#include "array/access.hpp"
#include "io/error_context.hpp"
#include "io/file_format.hpp"
#include "io/gzip_stream.hpp"
#include "io/idx.hpp"
#include "io/npy.hpp"
#include "io/npz.hpp"
#include "io/safetensors.hpp"
#include "io/safetensors_index.hpp"

namespace nd {

using namespace detail;

namespace {

NamedArrays readAny(const char* op, const std::filesystem::path& path, Wanted wanted) {
    InputFile file{path};
    switch (const FileFormat format = identify(file)) {
        case FileFormat::Npz:
            return readNpz(op, file, wanted);
        case FileFormat::Safetensors:
            return readSafetensors(op, file, wanted);
        case FileFormat::Json:
            return readShards(op, file, path.parent_path(), wanted);
        default:
            failWrongFormat(format, "an npz or a safetensors file");
    }
}

}  // namespace

NDArray load(const std::filesystem::path& path) {
    constexpr const char* op = "load";
    return onFile(op, path, [&] {
        InputFile file{path};
        if (const FileFormat format = identify(file); format != FileFormat::Npy) {
            failWrongFormat(format, "an npy file");
        }
        return readNpy(op, file);
    });
}

void save(const std::filesystem::path& path, const NDArray& array) {
    constexpr const char* op = "save";
    onFile(op, path, [&] {
        checkUsable(op, array);
        // Other programs go by the extension, and would fail on the file much later.
        if (path.extension() == ".npz" || path.extension() == ".safetensors") {
            fail("this call writes npy. For npz and safetensors, call saveAll");
        }
        writeNpy(op, path, array);
    });
}

std::map<std::string, NDArray> loadAll(const std::filesystem::path& path) {
    constexpr const char* op = "loadAll";
    return onFile(op, path, [&] {
        try {
            return readAny(op, path, nullptr);
        } catch (const UnsupportedType& error) {
            fail("{}. To load the other arrays, call loadNamed", error.what());
        }
    });
}

std::map<std::string, NDArray> loadNamed(const std::filesystem::path& path,
                                         const std::vector<std::string>& names) {
    constexpr const char* op = "loadNamed";
    return onFile(op, path, [&] {
        const Names wanted{names.begin(), names.end()};
        NamedArrays arrays = readAny(op, path, &wanted);
        checkAllFound(wanted, arrays);
        return arrays;
    });
}

void saveAll(const std::filesystem::path& path, const std::map<std::string, NDArray>& arrays) {
    constexpr const char* op = "saveAll";
    onFile(op, path, [&] {
        for (const auto& [name, array] : arrays) {
            checkUsable(arrayContext(name).c_str(), array);
            if (!isUtf8(name)) {
                fail("the name {} is not UTF-8", inQuotes(name));
            }
        }
        if (path.extension() == ".npz") {
            writeNpz(op, path, arrays);
        } else if (path.extension() == ".safetensors") {
            writeSafetensors(op, path, arrays);
        } else {
            fail("the extension chooses the format, and must be .npz or .safetensors");
        }
    });
}

NDArray loadIdx(const std::filesystem::path& path) {
    constexpr const char* op = "loadIdx";
    return onFile(op, path, [&] {
        InputFile file{path};
        const FileFormat format = identify(file);
        if (format == FileFormat::Gzip) {
            GzipStream contents{path, file.size()};
            return readIdx(op, contents);
        }
        if (format != FileFormat::Idx) {
            failWrongFormat(format, "an IDX file");
        }
        return readIdx(op, file);
    });
}

}  // namespace nd
