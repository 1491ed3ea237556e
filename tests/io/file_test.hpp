#pragma once

#include <array>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include <nd/complex.hpp>
#include <nd/creation.hpp>
#include <nd/io.hpp>
#include <nd/views.hpp>

#include "io/file_bytes.hpp"
#include "support/errors.hpp"
#include "support/temp_folder.hpp"

namespace nd::test {

using Arrays = std::map<std::string, NDArray>;

inline constexpr std::array allDTypes{
    DType::Bool,   DType::UInt8,   DType::Int8,     DType::Int16,     DType::Int32,
    DType::Int64,  DType::Float16, DType::BFloat16, DType::Float32,   DType::Float64,
    DType::UInt16, DType::UInt32,  DType::UInt64,   DType::Complex64, DType::Complex128};

/// Same dtype, shape and values, and `actual` is contiguous.
inline void expectLoaded(const NDArray& actual, const NDArray& expected) {
    EXPECT_EQ(actual.dtype(), expected.dtype());
    EXPECT_EQ(actual.shape(), expected.shape());
    EXPECT_TRUE(actual.isContiguous());
    if (isFloating(expected.dtype()) || isComplex(expected.dtype())) {
        EXPECT_EQ(real(actual).toVector<double>(), real(expected).toVector<double>());
        EXPECT_EQ(imag(actual).toVector<double>(), imag(expected).toVector<double>());
    } else if (isUnsigned(expected.dtype())) {
        EXPECT_EQ(actual.toVector<std::uint64_t>(), expected.toVector<std::uint64_t>());
    } else {
        EXPECT_EQ(actual.toVector<std::int64_t>(), expected.toVector<std::int64_t>());
    }
}

inline void expectLoaded(const Arrays& actual, const Arrays& expected) {
    ASSERT_EQ(actual.size(), expected.size());
    for (const auto& [name, array] : expected) {
        SCOPED_TRACE(name);
        ASSERT_TRUE(actual.contains(name));
        expectLoaded(actual.at(name), array);
    }
}

/// Gives each test a folder of its own.
class FileTest : public ::testing::Test {
protected:
    /// A file with these bytes. Its name has no extension, since no reader may need one.
    std::filesystem::path fileOf(const std::string& bytes) const {
        std::filesystem::path path = folder / "input";
        std::filesystem::remove(path);  // overwriting would make ext4 flush it
        writeFile(path, bytes);
        return path;
    }

    /// Expects an error that names the file and has the text `cause`.
    template <class Load>
    void expectRefused(Load load, const std::string& bytes, const std::string& cause) const {
        const std::filesystem::path path = fileOf(bytes);
        SCOPED_TRACE(cause);
        const std::string message = messageOf([&] { return load(path); });
        EXPECT_THAT(message, ::testing::HasSubstr(path.string()));
        EXPECT_THAT(message, ::testing::HasSubstr(cause));
    }

    std::vector<std::string> namesInFolder() const {
        std::vector<std::string> names;
        for (const auto& entry : std::filesystem::directory_iterator{folder.path()}) {
            names.push_back(entry.path().filename());
        }
        return names;
    }

    TempFolder folder;
};

}  // namespace nd::test
