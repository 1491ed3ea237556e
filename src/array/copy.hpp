#pragma once

#include <array>

#include "array/access.hpp"
#include "core/dtypes.hpp"

namespace nd::detail {

/// The strides of an operand that is one value, in any rank.
inline constexpr std::array<std::int64_t, maxRank> zeroStrides{};

/// A scalar as one element of a dtype, or for a complex dtype, of its parts.
class TypedScalar {
public:
    TypedScalar() = default;

    /// Throws, naming `op`, for a value outside the range of an integer dtype, or a complex one.
    TypedScalar(const char* op, const Scalar& value, DType dtype);

    Strided operand() noexcept { return {bytes_.data(), dtype_, zeroStrides.data(), true}; }

private:
    alignas(8) std::array<std::byte, 8> bytes_{};
    DType dtype_ = DType::Float32;
};

/// Throws for a conversion that would drop imaginary parts.
void checkKeepsImaginary(const char* op, DType from, DType to);

/// A complex scalar as an array with no dimensions.
NDArray complexConstant(const char* op, const Scalar& value, DType dtype, Device device);

/// Whether the dtype holds a real value, after truncation. Any but integers hold all.
bool holds(DType dtype, const Scalar& value) noexcept;

/// Writes `source`, broadcast and converted, over `target`. The two may overlap, or be on different
/// devices. As in NumPy's assignment, `source` may have extra leading axes of length 1.
void copyInto(const char* op, const NDArray& source, const NDArray& target);

void fill(const char* op, const NDArray& target, const Scalar& value);

/// A new compact array, in the current workspace.
NDArray compactCopy(const char* op, const NDArray& x, DType dtype);

/// `x` itself if it is compact and of this dtype, else `compactCopy`.
NDArray compactAs(const char* op, const NDArray& x, DType dtype);

/// `x`, or if it is a small part of a buffer that the host would have to fetch, a compact copy.
NDArray forHost(const char* op, const NDArray& x);

/// Starts to copy an array from a GPU, so that reading it will not wait for any later work.
void startDownload(const char* op, const NDArray& x);

/// A new compact array whose elements `write(data)` computes on the host.
template <class Write>
NDArray constantOn(const char* op, const Shape& shape, DType dtype, Device device,
                   const Write& write) {
    NDArray result = allocate(op, shape, dtype, device);
    write(hostData(op, result, Access::Overwrite));
    return result;
}

enum class CopyRole : std::uint8_t {
    Result,     ///< a write to it would falsify the gradient, as with any op's
    Successor,  ///< it takes the original's place, so that of a parameter may be updated
};

/// Gives a copy the original's place on the tape, unless gradients are off.
NDArray withHistoryOf(const NDArray& original, NDArray copy, CopyRole role = CopyRole::Result);

}  // namespace nd::detail
