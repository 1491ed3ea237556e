#include "array/copy.hpp"

#include <cmath>
#include <cstring>

#include "array/deferral.hpp"
#include "array/extremes.hpp"
#include "array/grad_mode.hpp"
#include "array/tracer.hpp"
#include "core/fail.hpp"

namespace nd::detail {
namespace {

/// The host moves the elements, between the pinned sides of those that are on a GPU.
void copyAcross(const char* op, const NDArray& source, const NDArray& target) {
    const NDArray from = forHost(op, source);
    const Strides strides = broadcastStrides(op, from.shape(), from.strides(), target.shape());
    const bool isWhole =
        target.device() == Device::cpu() ||
        (target.isContiguous() && bufferOf(op, target).mirror().size() == byteCount(target));
    const NDArray to =
        isWhole ? target : allocate(op, target.shape(), target.dtype(), target.device());
    const Strided in{hostData(op, from, Access::Read), from.dtype(), strides.data()};
    cpuBackend.copy(to.shape(), in,
                    {hostData(op, to, Access::Overwrite), to.dtype(), to.strides().data()});
    if (!isWhole) {
        copyInto(op, to, target);
    }
}

}  // namespace

NDArray forHost(const char* op, const NDArray& x) {
    checkUsable(op, x);
    if (x.device() == Device::cpu()) {
        return x;
    }
    Mirror& mirror = bufferOf(op, x).mirror();
    return 2 * byteCount(x) >= mirror.size() || mirror.isOnHost() ? x
                                                                  : compactCopy(op, x, x.dtype());
}

void startDownload(const char* op, const NDArray& x) {
    if (Buffer& buffer = bufferOf(op, x); buffer.device() != Device::cpu()) {
        const Suspension suspended;
        buffer.read(op);
        buffer.mirror().startDownload(op);
    }
}

bool holds(DType dtype, const Scalar& value) noexcept {
    if (kindOf(dtype) != Kind::Integer) {
        return true;
    }
    const auto [lowest, highest] = iinfo(dtype);
    if (isInexact(value.dtype())) {
        const double whole = std::trunc(value.asDouble());
        return whole >= static_cast<double>(lowest) && whole < static_cast<double>(highest) + 1;
    }
    return value.dtype() == DType::UInt64
               ? dtype == DType::UInt64
               : value.asInteger() >= lowest && std::cmp_less_equal(value.asInteger(), highest);
}

void checkKeepsImaginary(const char* op, DType from, DType to) {
    if (dropsImaginary(from, to)) [[unlikely]] {
        fail("{}: {} cannot become {}. Call real or abs first", op, from, to);
    }
}

NDArray complexConstant(const char* op, const Scalar& value, DType dtype, Device device) {
    checkKeepsImaginary(op, value.dtype(), dtype);
    std::array parts{value.asDouble(), value.imag()};
    return constantOn(op, {}, dtype, device, [&](std::byte* data) {
        cpuBackend.copy({}, {parts.data(), DType::Complex128, zeroStrides.data()},
                        {data, dtype, zeroStrides.data()});
    });
}

TypedScalar::TypedScalar(const char* op, const Scalar& value, DType dtype)
    : dtype_(realType(dtype)) {
    if (isComplex(value.dtype())) [[unlikely]] {
        fail("{}: it takes no complex scalar", op);
    }
    const bool isHuge = value.dtype() == DType::UInt64;
    const bool floating = isFloating(value.dtype()) || (isHuge && !isInteger(dtype));
    if (!holds(dtype, value)) {
        fail("{}: {} does not fit in {}. Convert the array with astype first", op,
             floating ? fmt::format("{}", value.asDouble())
             : isHuge ? std::to_string(static_cast<std::uint64_t>(value.asInteger()))
                      : std::to_string(value.asInteger()),
             dtype);
    }
    visitType(dtype_, [&]<class T>(std::type_identity<T>) {
        double real = value.asDouble();
        std::int64_t whole = value.asInteger();
        if constexpr (std::is_class_v<T>) {
            // A cast would go through float, and so round twice.
            cpuBackend.copy({},
                            floating ? Strided{&real, DType::Float64, zeroStrides.data()}
                                     : Strided{&whole, DType::Int64, zeroStrides.data()},
                            operand());
        } else {
            const T element = floating ? static_cast<T>(real) : static_cast<T>(whole);
            std::memcpy(bytes_.data(), &element, sizeof element);
        }
    });
}

void copyInto(const char* op, const NDArray& source, const NDArray& target) {
    checkUsable(op, source);
    checkUsable(op, target);
    checkKeepsImaginary(op, source.dtype(), target.dtype());
    if (activeTracer != nullptr) [[unlikely]] {
        return runNoted([&](Tracer& tracer) { tracer.noteCopy(op, source, target); },
                        [&] { copyInto(op, source, target); });
    }
    if (activeDeferral != nullptr && activeDeferral->deferCopy(op, source, target)) [[unlikely]] {
        return;
    }
    if (source.ndim() > target.ndim() && source.shape()[0] == 1) {
        Layout inner{.offset = ArrayAccess::offset(source)};
        for (std::size_t axis = 1; axis < source.ndim(); ++axis) {
            inner.append(source.shape()[axis], source.strides()[axis]);
        }
        copyInto(op, viewOf(source, inner), target);
        return;
    }
    const Strides strides = broadcastStrides(op, source.shape(), source.strides(), target.shape());
    if (source.device() != target.device()) {
        copyAcross(op, source, target);
    } else if (mayOverlap(op, source, target)) {
        copyInto(op, compactCopy(op, source, source.dtype()), target);
    } else {
        backendOf(target).copy(target.shape(),
                               {readData(op, source), source.dtype(), strides.data()},
                               {writeData(op, target), target.dtype(), target.strides().data()});
        inheritExtremes(op, target, {&source, 1});
    }
}

void fill(const char* op, const NDArray& target, const Scalar& value) {
    if (isComplex(value.dtype())) [[unlikely]] {
        copyInto(op, complexConstant(op, value, target.dtype(), Device::cpu()), target);
        return;
    }
    if (activeTracer != nullptr) [[unlikely]] {
        return runNoted([&](Tracer& tracer) { tracer.noteFill(op, target, value); },
                        [&] { fill(op, target, value); });
    }
    TypedScalar element{op, value, target.dtype()};
    const Strided out{writeData(op, target), target.dtype(), target.strides().data()};
    backendOf(target).copy(target.shape(), element.operand(), out);
    if (kindOf(value.dtype()) == Kind::Integer) {
        noteExtremes(target, {value.asInteger(), value.asInteger()});
    }
}

NDArray compactCopy(const char* op, const NDArray& x, DType dtype) {
    checkKeepsImaginary(op, x.dtype(), dtype);
    if (activeTracer != nullptr || activeDeferral != nullptr) [[unlikely]] {
        NDArray copy = allocate(op, x.shape(), dtype, bufferOf(op, x).device());
        copyInto(op, x, copy);
        return copy;
    }
    const Strided in{readData(op, x), x.dtype(), x.strides().data()};
    NDArray copy = allocate(op, x.shape(), dtype, x.device());
    backendOf(x).copy(x.shape(), in, {readData(op, copy), dtype, copy.strides().data()});
    inheritExtremes(op, copy, {&x, 1});
    return copy;
}

NDArray compactAs(const char* op, const NDArray& x, DType dtype) {
    checkUsable(op, x);
    return x.isContiguous() && x.dtype() == dtype ? x : compactCopy(op, x, dtype);
}

NDArray withHistoryOf(const NDArray& original, NDArray copy, CopyRole role) {
    if (tracks(original)) {
        ArrayAccess::node(copy) = nodeOf(original);
        const Buffer& from = asBuffer(ArrayAccess::buffer(original));
        Buffer& to = asBuffer(ArrayAccess::buffer(copy));
        if (from.isSealed() || role == CopyRole::Result) {
            to.seal();
        }
        if (from.changedSinceSeal()) {
            to.write("copy");  // the copy is as far from what the tape recorded as the original
        }
    }
    return copy;
}

}  // namespace nd::detail
