#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>

#include <nd/ndarray.hpp>

#include "io/byte_source.hpp"

namespace nd::detail {

using NamedArrays = std::map<std::string, NDArray>;
using Names = std::set<std::string>;

/// The arrays that a reader is to load, or null for all.
using Wanted = const Names*;

inline bool isWanted(Wanted wanted, const std::string& name) {
    return wanted == nullptr || wanted->contains(name);
}

/// Throws for the first name that is missing.
void checkAllFound(const Names& names, const NamedArrays& found);

/// One row of a format's table of types.
struct TypeCode {
    std::string_view code;
    DType type;
};

/// The row for a code in a file, or null.
inline const TypeCode* findType(std::span<const TypeCode> table, std::string_view code) {
    const auto row = std::ranges::find(table, code, &TypeCode::code);
    return row == table.end() ? nullptr : &*row;
}

/// The row that stores a dtype, or null.
inline const TypeCode* findType(std::span<const TypeCode> table, DType dtype) {
    const auto row = std::ranges::find(table, dtype, &TypeCode::type);
    return row == table.end() ? nullptr : &*row;
}

/// What a header says about the elements that follow it.
struct StoredArray {
    DType type = DType::Float32;
    Shape shape;
    std::endian byteOrder = std::endian::little;
    bool columnMajor = false;

    /// Throws if the size overflows.
    std::uint64_t bytes() const;
};

/// Reads the elements into a compact array in the current workspace, which it allocates only if the
/// source can hold them.
NDArray readArray(const char* op, ByteSource& source, const StoredArray& stored);

}  // namespace nd::detail
