#include <nd/dlpack.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <new>
#include <type_traits>

#include <dlpack/dlpack.h>

#include <nd/creation.hpp>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "io/loan.hpp"

#ifndef DLPACK_MAJOR_VERSION
// The layout that DLPack 1.0 specifies, for a header from before it.
struct DLManagedTensorVersioned {
    struct {
        std::uint32_t major;
        std::uint32_t minor;
    } version;
    void* manager_ctx;  // NOLINT(readability-identifier-naming)
    void (*deleter)(DLManagedTensorVersioned* self);
    std::uint64_t flags;
    DLTensor dl_tensor;  // NOLINT(readability-identifier-naming)
};
#endif

namespace nd {

using namespace detail;

namespace {

constexpr std::uint8_t boolCode = 6;  // kDLBool, which headers before 0.8 lack

constexpr std::uint32_t majorVersion = 1;  // a minor version only adds dtypes and devices
constexpr std::uint64_t readOnlyFlag = 1;  // DLPACK_FLAG_BITMASK_READ_ONLY
constexpr std::uint64_t copiedFlag = 2;    // DLPACK_FLAG_BITMASK_IS_COPIED

template <class Managed>
constexpr bool isVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;

struct TypeRow {
    DType dtype;
    std::uint8_t code;
};

constexpr std::array typeRows{
    TypeRow{DType::Bool, boolCode},         TypeRow{DType::UInt8, kDLUInt},
    TypeRow{DType::Int8, kDLInt},           TypeRow{DType::Int16, kDLInt},
    TypeRow{DType::Int32, kDLInt},          TypeRow{DType::Int64, kDLInt},
    TypeRow{DType::Float16, kDLFloat},      TypeRow{DType::BFloat16, kDLBfloat},
    TypeRow{DType::Float32, kDLFloat},      TypeRow{DType::Float64, kDLFloat},
    TypeRow{DType::UInt16, kDLUInt},        TypeRow{DType::UInt32, kDLUInt},
    TypeRow{DType::UInt64, kDLUInt},        TypeRow{DType::Complex64, kDLComplex},
    TypeRow{DType::Complex128, kDLComplex},
};

DLDataType describe(DType dtype) noexcept {
    return {std::ranges::find(typeRows, dtype, &TypeRow::dtype)->code,
            static_cast<std::uint8_t>(8 * itemSize(dtype)), 1};
}

/// An array that another library holds. It owns the tensor that describes it.
template <class Managed>
class LentTensor {
public:
    LentTensor(const NDArray& array, Loan loan) noexcept : loan_(std::move(loan)) {
        std::ranges::copy(array.shape(), shape_.begin());
        // A stride that is still negative is on an axis that it never steps along.
        std::ranges::transform(array.strides(), strides_.begin(),
                               [](std::int64_t stride) { return std::abs(stride); });
        // DLPack asks for an aligned base and a byte offset, but some receivers ignore the offset.
        tensor_.dl_tensor = {
            .data = loan_.data.get(),
            .device = {kDLCPU, 0},
            .ndim = static_cast<int>(array.ndim()),
            .dtype = describe(array.dtype()),
            .shape = shape_.data(),
            .strides = strides_.data(),
            .byte_offset = 0,
        };
        tensor_.manager_ctx = this;
        tensor_.deleter = [](Managed* self) { delete static_cast<LentTensor*>(self->manager_ctx); };
    }
    LentTensor(const LentTensor&) = delete;
    LentTensor& operator=(const LentTensor&) = delete;
    ~LentTensor() = default;

    Managed* tensor() noexcept { return &tensor_; }

private:
    Loan loan_;
    std::array<std::int64_t, maxRank> shape_{};
    std::array<std::int64_t, maxRank> strides_{};
    Managed tensor_{.dl_tensor = {.device = {kDLCPU, 0}}};
};

/// A copy on the heap with no negative stride. What is broadcast stays so.
NDArray unflipped(const char* op, const NDArray& x) {
    Layout distinct = layoutOf(x);
    for (std::size_t axis = 0; axis < x.ndim(); ++axis) {
        distinct.shape[axis] = x.strides()[axis] == 0 ? 1 : x.shape()[axis];
    }
    const NDArray copy = allocateOnHeap(op, distinct.shape, x.dtype(), Device::cpu());
    copyInto(op, viewOf(x, distinct), copy);
    return viewOf(copy, {x.shape(), broadcastStrides(op, copy.shape(), copy.strides(), x.shape())});
}

template <class Managed>
Managed* lendAs(const char* op, const NDArray& array) {
    checkLendable(op, array);
    // PyTorch has no negative strides, and ends the process when it is given one.
    const bool isCopy = hasStride(array, [](std::int64_t stride) { return stride < 0; });
    const NDArray lent = isCopy ? unflipped(op, array) : array;
    Loan loan = lendFor(op, lent, Lending::Writable);
    const bool readOnly = loan.isReadOnly;
    if (readOnly && !isVersioned<Managed>) {
        fail(
            "{}: the array is {}, and this kind of tensor cannot forbid writes. Call "
            "toDLPackVersioned, or lend a dup()",
            op, bufferOf(op, lent).isReadOnly() ? "read-only" : "a broadcast view");
    }
    auto* const held = new (std::nothrow) LentTensor<Managed>{lent, std::move(loan)};
    if (held == nullptr) {
        throwOutOfMemory(op, sizeof(LentTensor<Managed>));
    }
    if constexpr (isVersioned<Managed>) {
        held->tensor()->version = {majorVersion, 0};
        held->tensor()->flags = (readOnly ? readOnlyFlag : 0) | (isCopy ? copiedFlag : 0);
    }
    return held->tensor();
}

struct CallDeleter {
    template <class Managed>
    void operator()(Managed* tensor) const noexcept {
        if (tensor->deleter != nullptr) {
            tensor->deleter(tensor);
        }
    }
};

void checkOnHost(const DLDevice& device) {
    // As a number, since the sender's header may have more device types than ours.
    const auto type = std::bit_cast<std::int32_t>(device.device_type);
    if (type != kDLCPU && type != kDLCUDAHost) {
        fail("the tensor is on device type {}, and only host memory can be imported", type);
    }
}

DType checkedDType(const DLDataType& type) {
    if (type.lanes != 1) {
        fail("the tensor's elements have {} lanes, and only 1 is supported", type.lanes);
    }
    for (const TypeRow& row : typeRows) {
        if (row.code == type.code && 8 * itemSize(row.dtype) == type.bits) {
            return row.dtype;
        }
    }
    constexpr std::array kinds{"int", "uint", "float", "handle", "bfloat", "complex", "bool"};
    if (type.code < kinds.size()) {
        fail("the dtype {}{} is not supported", kinds[type.code], type.bits);
    }
    fail("the dtype with code {} and {} bits is not supported", type.code, type.bits);
}

template <class Dims>
Dims checkedDims(const std::int64_t* values, int rank) {
    if (rank < 0 || rank > static_cast<int>(maxRank)) {
        fail("the tensor has {} dimensions, and an array can have 0 to {}", rank, maxRank);
    }
    if (values == nullptr && rank > 0) {
        fail("the tensor has {} dimensions, but its shape is null", rank);
    }
    Dims dims;
    for (int axis = 0; axis < rank; ++axis) {
        dims.append(values[axis]);
    }
    return dims;
}

const std::byte* firstElement(const DLTensor& tensor) {
    if (tensor.byte_offset > largestRequest) {
        fail("the byte offset {} is too large", tensor.byte_offset);
    }
    const auto* const base = static_cast<const std::byte*>(tensor.data);
    return base == nullptr ? nullptr : base + tensor.byte_offset;
}

NDArray arrayOn(const DLTensor& tensor, bool writable, std::shared_ptr<const void> owner) {
    checkOnHost(tensor.device);
    const DType dtype = checkedDType(tensor.dtype);
    const auto shape = checkedDims<Shape>(tensor.shape, tensor.ndim);
    std::optional<Strides> strides;
    if (tensor.strides != nullptr) {
        strides = checkedDims<Strides>(tensor.strides, tensor.ndim);
    }
    return wrap({firstElement(tensor), dtype, shape, strides, writable, std::move(owner)});
}

template <class Managed>
NDArray borrow(const char* op, Managed* tensor) {
    try {
        if (tensor == nullptr) {
            fail("the tensor is null");
        }
        bool writable = true;
        if constexpr (isVersioned<Managed>) {
            if (tensor->version.major != majorVersion) {
                fail("the tensor has DLPack's version {}.{}, and only {}.x is supported",
                     tensor->version.major, tensor->version.minor, majorVersion);
            }
            writable = (tensor->flags & readOnlyFlag) == 0;
        }
        // The owner is empty until nothing can throw, so that a failure does not call the deleter.
        const auto owner = std::make_shared<std::unique_ptr<Managed, CallDeleter>>();
        NDArray array = arrayOn(tensor->dl_tensor, writable, owner);
        owner->reset(tensor);
        return array;
    } catch (Error& error) {
        addContext(error, op);
        throw;
    } catch (const std::bad_alloc&) {
        throwOutOfMemory(op, sizeof(Managed));
    }
}

}  // namespace

DLManagedTensorVersioned* toDLPackVersioned(const NDArray& array) {
    return lendAs<DLManagedTensorVersioned>("toDLPackVersioned", array);
}

DLManagedTensor* toDLPack(const NDArray& array) {
    return lendAs<DLManagedTensor>("toDLPack", array);
}

NDArray fromDLPackVersioned(DLManagedTensorVersioned* tensor) {
    return borrow("fromDLPackVersioned", tensor);
}

NDArray fromDLPack(DLManagedTensor* tensor) {
    return borrow("fromDLPack", tensor);
}

}  // namespace nd
