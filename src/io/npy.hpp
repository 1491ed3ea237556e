#pragma once

#include <filesystem>
#include <string>

#include <nd/ndarray.hpp>

#include "io/byte_source.hpp"

// NumPy's format for one array: a signature, a version, a Python dictionary, and the elements.

namespace nd::detail {

/// Reads `source` to its end.
NDArray readNpy(const char* op, ByteSource& source);

/// All that comes before the elements, as `numpy.save` writes it for a row-major array.
std::string npyHeader(const NDArray& array);

void writeNpy(const char* op, const std::filesystem::path& path, const NDArray& array);

}  // namespace nd::detail
