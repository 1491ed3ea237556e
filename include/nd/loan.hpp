#pragma once

#include <cstdint>
#include <memory>

#include <nd/ndarray.hpp>

namespace nd {

/// An array's elements in the hands of code that knows nothing of workspaces.
struct Loan {
    /// The element at index 0, from which the array's strides count. While a copy of this pointer
    /// lives, on any thread, the elements stay where they are, even after their cycle has ended.
    std::shared_ptr<void> data;
    bool isReadOnly = false;
};

enum class Lending : std::uint8_t {
    Writable,  ///< unless the array is read-only or broadcast. It counts as a write
    ReadOnly,
};

/// Throws `Error` for an array on a GPU.
[[nodiscard]] ND_API Loan lend(const NDArray& array, Lending lending = Lending::Writable);

}  // namespace nd
