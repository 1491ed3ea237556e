#include "primitive/apply_map.hpp"

#include <algorithm>
#include <memory>
#include <span>

#include <nd/creation.hpp>

#include "array/copy.hpp"
#include "array/grad_mode.hpp"
#include "core/assigned.hpp"
#include "core/fail.hpp"
#include "core/flatten.hpp"
#include "primitive/apply.hpp"
#include "primitive/map_types.hpp"

namespace nd::detail {
namespace {

constexpr std::int64_t unitStride = 1;

/// What the operands have in common.
struct Survey {
    const NDArray* first = nullptr;  ///< the first operand that is an array
    bool uniform = true;             ///< all arrays are contiguous and of one shape
    bool tracked = false;
};

Survey survey(const char* op, Operands operands) {
    Survey found;
    for (const Operand* const operand : operands) {
        if (const NDArray* const x = ArrayAccess::array(*operand)) {
            checkUsable(op, *x);
            found.uniform = found.uniform && x->isContiguous() &&
                            (found.first == nullptr || x->shape() == found.first->shape());
            found.first = found.first == nullptr ? x : found.first;
            checkSameDevice(op, *found.first, *x);
            found.tracked = found.tracked || tracks(*x);
        }
    }
    if (found.first == nullptr) {
        fail("{}: at least one operand must be an array", op);
    }
    return found;
}

Shape commonShape(const char* op, Operands operands) {
    Shape shape;
    for (const Operand* const operand : operands) {
        if (const NDArray* const x = ArrayAccess::array(*operand)) {
            shape = broadcastShapes(op, shape, x->shape());
        }
    }
    return shape;
}

/// An operand whose buffer the result can take over, or null.
[[gnu::noinline]] NDArray* findReusable(Operands operands, const Shape& shape,
                                        DType dtype) noexcept {
    for (const Operand* const operand : operands) {
        NDArray* const x = ArrayAccess::expiring(*operand);
        if (x == nullptr || x->dtype() != dtype || !x->isContiguous() || x->shape() != shape) {
            continue;
        }
        if (canHoldResult(*x)) {
            return x;
        }
    }
    return nullptr;
}

/// Whether writing `out` element by element could change an operand before it is read.
bool conflicts(const char* op, Operands operands, const NDArray& out) {
    return std::ranges::any_of(operands, [&](const Operand* operand) {
        const NDArray* const x = ArrayAccess::array(*operand);
        if (x == nullptr) {
            return false;
        }
        const bool same = startAlike(op, *x, out) && x->dtype() == out.dtype() &&
                          x->shape() == out.shape() && x->strides() == out.strides();
        return !same && mayOverlap(op, *x, out);
    });
}

void runKernel(const MapRule& rule, const MapTypes& types, Operands operands, bool uniform,
               const NDArray& out) {
    // Contiguous arrays of one shape go to the kernel as one row.
    const bool flat = uniform && out.isContiguous();
    const std::int64_t size = out.size();

    std::array<Strided, mostOperands> in;
    std::array<TypedScalar, mostOperands> scalars;
    std::array<Strides, mostOperands> strides;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const NDArray* const x = ArrayAccess::array(*operands[i]);
        if (x == nullptr) {
            std::construct_at(&scalars[i], rule.op, ArrayAccess::value(*operands[i]),
                              types.operand);
            in[i] = scalars[i].operand();
        } else if (flat) {
            in[i] = {readData(rule.op, *x), x->dtype(), &unitStride};
        } else {
            strides[i] = broadcastStrides(rule.op, x->shape(), x->strides(), out.shape());
            in[i] = {readData(rule.op, *x), x->dtype(), strides[i].data()};
        }
    }
    const Extents extents = flat ? Extents{&size, 1} : Extents{out.shape()};
    const Strided target{writeData(rule.op, out), out.dtype(),
                         flat ? &unitStride : out.strides().data()};
    if (rule.typing == Typing::Rounding && !isInexact(types.result)) {
        if (in[0].data != target.data || in[0].dtype != target.dtype) {
            backendOf(out).copy(extents, in[0], target);
        }
    } else {
        backendOf(out).map(rule.kernel, types.compute, extents, {in.data(), operands.size()},
                           target);
    }
}

/// One call as `apply` would take it.
struct MapAsPrimitive {
    MapAsPrimitive(const MapRule& rule, const MapTypes& types, Operands operands)
        : primitive(prim::Map{rule.kernel, types.compute, types.result}),
          inputs(all.data(), operands.size()) {
        if (rule.typing == Typing::Rounding && !isInexact(types.result)) {
            primitive = prim::Map{MapOp::Maximum, types.compute, types.result};
            all[1] = *ArrayAccess::array(*operands[0]);  // a copy, which a cast would not be
            inputs = {all.data(), 2};
        }
        for (std::size_t i = 0; i < operands.size(); ++i) {
            if (const NDArray* const x = ArrayAccess::array(*operands[i])) {
                all[i] = *x;
            } else {
                scalars[i] = {rule.op, ArrayAccess::value(*operands[i]), types.operand};
                all[i] = {scalars[i].operand().data, scalars[i].operand().dtype};
            }
        }
    }
    MapAsPrimitive(const MapAsPrimitive&) = delete;
    MapAsPrimitive& operator=(const MapAsPrimitive&) = delete;

    std::array<TypedScalar, mostOperands> scalars;
    std::array<Input, mostOperands> all;
    Primitive primitive;
    std::span<const Input> inputs;
};

NDArray applyToNew(const MapRule& rule, const MapTypes& types, Operands operands,
                   const Survey& found, const Shape& shape) {
    NDArray result =
        allocate(rule.op, shape, types.result, bufferOf(rule.op, *found.first).device());
    runKernel(rule, types, operands, found.uniform, result);
    if (found.tracked) {
        result = recordMap(rule.op, rule.kernel, types.operand, operands, std::move(result));
    }
    return result;
}

NDArray applyInto(const MapRule& rule, const MapTypes& types, Operands operands, bool uniform,
                  const Shape& shape, const NDArray& out) {
    for (const Operand* const operand : operands) {
        if (const NDArray* const x = ArrayAccess::array(*operand)) {
            checkUntracked(rule.op, *x);
            checkSameDevice(rule.op, *x, out);
        }
    }
    checkOut(rule.op, out, shape, types.result);
    // A result of another dtype is first rounded or wrapped in its own, as it would be without
    // `out`.
    if (out.dtype() != types.result || conflicts(rule.op, operands, out)) {
        const NDArray staged = allocate(rule.op, shape, types.result, out.device());
        runKernel(rule, types, operands, uniform, staged);
        copyInto(rule.op, staged, out);
    } else {
        runKernel(rule, types, operands, uniform, out);
    }
    return out;
}

bool isComplexNumber(const Operand* operand) noexcept {
    return isComplex(ArrayAccess::value(*operand).dtype());
}

/// A kernel's number has one word, so a complex one goes as an array.
[[gnu::cold]] NDArray applyWithConstants(const MapRule& rule, Operands operands, Out out) {
    const Device device = survey(rule.op, operands).first->device();
    const DType dtype = mapTypes(rule, operands).operand;
    std::array<NDArray, mostOperands> constants;
    const auto operandAt = [&](std::size_t i) {
        if (i >= operands.size() || !isComplexNumber(operands[i])) {
            return *operands[std::min(i, operands.size() - 1)];
        }
        constants[i] = complexConstant(rule.op, ArrayAccess::value(*operands[i]), dtype, device);
        return Operand{constants[i]};
    };
    const std::array all{operandAt(0), operandAt(1), operandAt(2)};
    return operands.size() == 2 ? applyMap(rule, {&all[0], &all[1]}, out)
                                : applyMap(rule, {&all[0], &all[1], &all[2]}, out);
}

[[gnu::noinline]] NDArray applyInGeneral(const MapRule& rule, Operands operands, Out out) {
    if (std::ranges::any_of(operands, isComplexNumber)) [[unlikely]] {
        return applyWithConstants(rule, operands, out);
    }
    const Survey found = survey(rule.op, operands);
    const MapTypes types = mapTypes(rule, operands);
    const Shape broadcast = found.uniform ? Shape{} : commonShape(rule.op, operands);
    const Shape& shape = found.uniform ? found.first->shape() : broadcast;
    if (const NDArray* const target = ArrayAccess::array(out)) {
        return applyInto(rule, types, operands, found.uniform, shape, *target);
    }
    if (NDArray* const reused =
            found.tracked ? nullptr : findReusable(operands, shape, types.result)) {
        runKernel(rule, types, operands, found.uniform, *reused);
        ArrayAccess::node(*reused) = {};
        return std::move(*reused);
    }
    return applyToNew(rule, types, operands, found, shape);
}

/// A tracer or a deferral sees a new result, and then its copy to any given array.
[[gnu::cold]] NDArray applyObserved(const MapRule& rule, Operands operands, Out out) {
    if (std::ranges::any_of(operands, isComplexNumber)) {
        return applyWithConstants(rule, operands, out);
    }
    NDArray result;
    {
        Tracer* const tracer = activeTracer;
        const Survey found = survey(rule.op, operands);
        const MapTypes types = mapTypes(rule, operands);
        const MapAsPrimitive map{rule, types, operands};
        if (tracer != nullptr) {
            const Assigned paused{activeTracer, nullptr};
            result = applyToNew(rule, types, operands, found, commonShape(rule.op, operands));
            tracer->noteApplied(rule.op, map.primitive, map.inputs, {&result, 1});
        } else if (!activeDeferral->defer(map.primitive,
                                          {rule.op, map.inputs, {&result, 1}, 0, Device::cpu()})) {
            return applyInGeneral(rule, operands, out);
        }
    }
    return delivered(rule.op, std::move(result), out);
}

// Most calls need no promotion, broadcast or record, and on a small array the search for those
// would take longer than the op. Such a call is *plain*.

/// An operand whose dtype and layout the result can copy, or null if the call is not plain.
const NDArray* plainModel(const MapRule& rule, Operands operands) noexcept {
    const NDArray* model = nullptr;
    for (const Operand* const operand : operands) {
        const NDArray* const x = ArrayAccess::array(*operand);
        if (x == nullptr && !isComplexNumber(operand)) {
            continue;
        }
        if (x == nullptr || !x->isContiguous() || tracks(*x) ||
            (model != nullptr && (x->dtype() != model->dtype() || x->shape() != model->shape()))) {
            return nullptr;
        }
        model = x;
    }
    const bool keepsDtype = model != nullptr && keepsFloats(rule.typing) &&
                            (model->dtype() == DType::Float32 || model->dtype() == DType::Float64);
    return keepsDtype ? model : nullptr;
}

template <std::size_t count>
NDArray applyPlainly(const MapRule& rule, std::span<const Operand* const, count> operands,
                     const NDArray& model) {
    const DType dtype = model.dtype();
    std::array<Strided, count> in;
    std::array<TypedScalar, count> scalars;
    bool anyExpires = false;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        if (const NDArray* const x = ArrayAccess::array(*operands[i])) {
            in[i] = {readData(rule.op, *x), dtype, &unitStride};
            if (count > 1) {
                checkSameDevice(rule.op, model, *x);
            }
            anyExpires = anyExpires || ArrayAccess::expiring(*operands[i]) != nullptr;
        } else {
            std::construct_at(&scalars[i], rule.op, ArrayAccess::value(*operands[i]), dtype);
            in[i] = scalars[i].operand();
        }
    }
    const std::int64_t size = model.size();
    const Backend& backend = backendOf(model);
    NDArray* const reused = anyExpires ? findReusable(operands, model.shape(), dtype) : nullptr;
    NDArray result = reused != nullptr ? std::move(*reused) : allocateLike(rule.op, model);
    if (reused != nullptr) {
        ArrayAccess::node(result) = {};
    }
    backend.map(rule.kernel, dtype, {&size, 1}, in,
                {writeData(rule.op, result), dtype, &unitStride});
    return result;
}

/// Whether the operand is a small, compact array of the host, with no gradient. A backlog never
/// writes over an operand, and looks after holds itself.
[[gnu::always_inline]] inline bool isSmallAndOrdinary(const Operand& operand,
                                                      bool isRecorded) noexcept {
    const NDArray* const x = ArrayAccess::array(operand);
    if (x == nullptr || static_cast<std::uint64_t>(x->size() - 1) >= fewElements || !x->defined() ||
        !x->isContiguous() || ArrayAccess::node(*x)) {
        return false;
    }
    const Buffer& buffer = asBuffer(ArrayAccess::buffer(*x));
    return buffer.isOrdinary() &&
           (isRecorded || (buffer.holds() == 0 && ArrayAccess::expiring(operand) == nullptr));
}

/// The shortest path, for one or two operands that pass that test, and which nothing watches.
template <class T>
NDArray applyToFew(const MapRule& rule, const NDArray& first, const NDArray& last,
                   std::size_t count) {
    constexpr DType dtype = dtypeOf<T>();
    const std::int64_t size = first.size();
    const auto bytes = static_cast<std::size_t>(size) * sizeof(T);
    const auto bufferIn = [](const NDArray& x) -> Buffer& {
        return asBuffer(ArrayAccess::buffer(x));
    };
    const auto offsetOf = [](const NDArray& x) {
        return ArrayAccess::offset(x) * std::int64_t{sizeof(T)};
    };
    Backlog* const backlog = Backlog::active();
    NDArray result = ArrayAccess::like(
        backlog == nullptr ? newHostBuffer(rule.op, bytes) : lazyBuffer(rule.op, bytes, *backlog),
        first);
    bufferIn(result).noteFirstWrite();
    if (backlog == nullptr) {
        mapFewOnHost(rule.kernel, dtype, size, bufferIn(first).address() + offsetOf(first),
                     bufferIn(last).address() + offsetOf(last), bufferIn(result).address());
        return result;
    }
    const auto standInFor = [&](const NDArray& x) {
        return Strided{backlog->standInFor(rule.op, bufferIn(x), Access::Read) + offsetOf(x), dtype,
                       &unitStride};
    };
    const std::array in{standInFor(first), standInFor(last)};
    backlog->map(rule.kernel, dtype, {&size, 1}, {in.data(), count}, standInFor(result));
    return result;
}

template <std::size_t count>
ND_FLATTEN [[gnu::noinline]] NDArray applyUnrolled(
    const MapRule& rule, std::span<const Operand* const, count> operands) {
    const NDArray* const model = plainModel(rule, operands);
    return model != nullptr ? applyPlainly(rule, operands, *model)
                            : applyInGeneral(rule, operands, {});
}

}  // namespace

void checkOut(const char* op, const NDArray& out, const Shape& shape, DType dtype) {
    checkUsable(op, out);
    if (out.shape() != shape) {
        fail("{}: the result has the shape {}, but the output array has {}", op, shape,
             out.shape());
    }
    if (kindOf(out.dtype()) < kindOf(dtype)) {
        fail("{}: the result is {}, which an output array of {} cannot hold", op, dtype,
             out.dtype());
    }
}

NDArray delivered(const char* op, NDArray result, Out out) {
    const NDArray* const target = ArrayAccess::array(out);
    if (target == nullptr) {
        return result;
    }
    checkUntracked(op, result);
    checkOut(op, *target, result.shape(), result.dtype());
    copyInto(op, result, *target);
    return *target;
}

NDArray applyMap(const MapRule& rule, std::initializer_list<const Operand*> list, Out out) {
    const Operands operands{list};
    if (activeTracer != nullptr || activeDeferral != nullptr) [[unlikely]] {
        return applyObserved(rule, operands, out);
    }
    if (ArrayAccess::array(out) != nullptr || operands.size() > 2) {
        return applyInGeneral(rule, operands, out);
    }
    const bool isRecorded = activeStandIn != nullptr;
    if ((!isRecorded || activeStandIn->device == Device::cpu()) && watchNumber == 0 &&
        keepsFloats(rule.typing) && isSmallAndOrdinary(*operands.front(), isRecorded) &&
        isSmallAndOrdinary(*operands.back(), isRecorded)) {
        const NDArray& first = *ArrayAccess::array(*operands.front());
        const NDArray& last = *ArrayAccess::array(*operands.back());
        if (first.dtype() == last.dtype() && first.shape() == last.shape()) {
            if (first.dtype() == DType::Float32) {
                return applyToFew<float>(rule, first, last, operands.size());
            }
            if (first.dtype() == DType::Float64) {
                return applyToFew<double>(rule, first, last, operands.size());
            }
        }
    }
    return operands.size() == 2 ? applyUnrolled(rule, operands.first<2>())
                                : applyUnrolled(rule, operands.first<1>());
}

NDArray ifPositive(const NDArray& x, const Operand& a, const Operand& b, Out out) {
    const Operand sign{x};
    return applyMap({"ifPositive", MapOp::IfPositive, Typing::Floating}, {&sign, &a, &b}, out);
}

NDArray chain(const Operand& gradient, const Operand& slope) {
    return applyMap({"backward", MapOp::ChainProduct, Typing::Floating}, {&gradient, &slope}, {});
}

NDArray chainOver(const Operand& gradient, const Operand& divisor) {
    return applyMap({"backward", MapOp::ChainQuotient, Typing::Floating}, {&gradient, &divisor},
                    {});
}

NDArray multiplyAdd(const ArrayOperand& x, const Operand& factor, const Operand& shift) {
    return applyMap({"multiplyAdd", MapOp::MultiplyAdd, Typing::Floating}, {&x, &factor, &shift},
                    {});
}

}  // namespace nd::detail
