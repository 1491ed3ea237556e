#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "array/access.hpp"
#include "io/atomic_file.hpp"

namespace nd::detail {

/// The elements of any view in row-major order, a piece at a time. A contiguous array is its own
/// only piece. Any other passes through a small buffer, which is on the heap so that an occasional
/// save does not disturb what a workspace has learned.
class RowMajorBytes {
public:
    RowMajorBytes(const char* op, const NDArray& array);

    /// The next piece, which is valid until the next call. It is empty at the end.
    std::span<const std::byte> next();

private:
    /// The next piece as a view of the array.
    NDArray nextView() const;

    const char* op_;
    NDArray array_;
    NDArray staging_;
    std::int64_t done_ = 0;  // in elements
};

void writeElements(const char* op, AtomicFile& file, const NDArray& array);

}  // namespace nd::detail
