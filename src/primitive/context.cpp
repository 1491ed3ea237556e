#include "primitive/context.hpp"

#include <algorithm>

#include "array/copy.hpp"
#include "core/assigned.hpp"
#include "primitive/functions.hpp"

namespace nd::detail {
namespace {

/// Whether one loop over the elements of `out` can also walk the term.
bool runsAlong(const Term& term, const Tensor& out) {
    const Tensor* const x = term.tensor;
    return x == nullptr || (x->arrangement == out.arrangement && x->shape == out.shape) ||
           x->size() == 1;
}

/// The distances to both ends must have no sign bit, which a compiler can test in vectors.
bool areAllWithin(std::span<const std::int64_t> indices, IndexRange range) {
    std::uint64_t distances = 0;
    for (const std::int64_t index : indices) {
        const auto bits = static_cast<std::uint64_t>(index);
        distances |= (bits - static_cast<std::uint64_t>(range.low)) |
                     (static_cast<std::uint64_t>(range.high - 1) - bits);
    }
    return distances >> 63 == 0;
}

Tensor withoutElements(Shape shape, DType dtype) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        shape[axis] = 0;
    }
    return Tensor::compact(nullptr, dtype, shape);
}

}  // namespace

bool Context::requireShape(const char* what, const Tensor& x, const Shape& shape) const {
    return require(x.shape == shape, "{} must have the shape {}, but has {}", what, shape, x.shape);
}

bool Context::requireRoom(std::size_t rank) const {
    return require(rank <= maxRank,
                   "the result would have {} dimensions, but an array can have at most {}", rank,
                   maxRank);
}

bool Context::requireBroadcast(const Shape& shape, const Shape& target) const {
    bool fits = shape.size() <= target.size();
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
        fits = shape[axis] == 1 || shape[axis] == target[target.size() - shape.size() + axis];
    }
    return require(fits, "the shape {} does not broadcast to {}", shape, target);
}

// A length of 0 counts as 1, since the others still go into strides.
std::size_t Context::checkedBytes(const Shape& shape, DType dtype) const {
    if (!require(isPortable(dtype) || runner_.isOnHost(),
                 "arrays of {} are for the host alone, and cannot be on a GPU", dtype)) {
        return 0;
    }
    const auto item = static_cast<std::int64_t>(itemSize(dtype));
    std::int64_t bytes = item;
    bool empty = false;
    for (const std::int64_t length : shape) {
        empty = empty || length == 0;
        if (!require(length >= 0, "the shape {} has a negative length", shape) ||
            !require(!__builtin_mul_overflow(bytes, std::max<std::int64_t>(length, 1), &bytes),
                     "the size of a {} array of shape {} overflows 64 bits", dtype, shape)) {
            return 0;
        }
    }
    if (bytes > INT32_MAX &&
        !require(bytes / item <= runner_.mostElements(), "the shape {} has more than {} elements",
                 shape, runner_.mostElements())) {
        return 0;
    }
    return empty ? 0 : static_cast<std::size_t>(bytes);
}

std::int64_t Context::sum(std::int64_t a, std::int64_t b) const {
    std::int64_t total = 0;
    return require(!__builtin_add_overflow(a, b, &total),
                   "a length of the result overflows 64 bits")
               ? total
               : 0;
}

std::size_t Context::axis(std::int64_t axis, std::size_t rank) const {
    const auto count = static_cast<std::int64_t>(rank);
    if (!require(axis >= -count && axis < count, "axis {} is out of range for {} dimension{}", axis,
                 rank, rank == 1 ? "" : "s")) {
        return 0;
    }
    return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

AxisSet Context::axes(Extents axes, std::size_t rank) const {
    AxisSet set = 0;
    for (const std::int64_t given : axes) {
        const std::size_t one = axis(given, rank);
        if (!require(!contains(set, one), "axis {} is repeated in {}", one, axes)) {
            return 0;
        }
        set |= 1U << one;
    }
    return set;
}

Shape Context::broadcastShapes(const Shape& a, const Shape& b) const {
    Shape shape = a.size() >= b.size() ? a : b;
    const Shape& other = a.size() >= b.size() ? b : a;
    for (std::size_t axis = 0; axis < other.size(); ++axis) {
        std::int64_t& length = shape[shape.size() - other.size() + axis];
        if (!require(length == other[axis] || length == 1 || other[axis] == 1,
                     "the shapes {} and {} do not broadcast", a, b)) {
            break;
        }
        length = length == 1 ? other[axis] : length;
    }
    return shape;
}

bool Context::isKnown(std::size_t input) const {
    return runner_.isOnHost() || runner_.knownOnHost(inputs_[input]) != nullptr;
}

Tensor Context::onHost(std::size_t input, DType dtype) const {
    if (!hasElements(input)) {
        return withoutElements({0}, dtype);
    }
    if (runner_.isOnHost()) {
        const Assigned really{runner_.isDry, false};
        const Suspension suspended;
        Tensor x = in(input);
        x.data = realAddress(runner_.op(), x.data, Access::Read);
        return arranged(x, dtype);
    }
    const Tensor* const known = runner_.knownOnHost(inputs_[input]);
    if (known != nullptr && known->dtype == dtype && known->arrangement == Arrangement::RowMajor) {
        return *known;
    }
    const Tensor copy = makeOnHost(in(input).shape, dtype);
    if (known != nullptr) {
        cpuBackend.copy(copy.shape, known->strided(), copy.strided());
    } else {
        runner_.download(in(input), copy);
    }
    return copy;
}

std::int64_t Context::checkedIndex(std::int64_t index, std::int64_t length) const {
    if (!require(index >= -length && index < length,
                 "index {} is out of range for an axis of length {}", index, length)) {
        return 0;
    }
    return index < 0 ? index + length : index;
}

Tensor Context::indices(std::size_t input, std::optional<IndexRange> range) const {
    const Tensor& given = in(input);
    const bool isOneCopy = range && runner_.isOnHost() && Backlog::active() == nullptr;
    const Tensor values = isOneCopy ? onHost(input, DType::Int64) : arranged(given, DType::Int64);
    std::optional<std::int64_t> outside;
    if (range && !isKnown(input)) {
        if (range->contains(runner_.extremesOf(inputs_[input]))) {
            return values;
        }
        const Tensor& checked = isArranged(given, Arrangement::RowMajor) ? given : values;
        outside = findOutsideOnGpu(runner_.op(), runner_.device(), checked.flat(), checked.size(),
                                   *range);
    } else if (range) {
        const Tensor known = isOneCopy ? values : onHost(input, DType::Int64);
        const std::span all{known.as<std::int64_t>(), static_cast<std::size_t>(known.size())};
        if (!areAllWithin(all, *range)) {
            outside = *std::ranges::find_if_not(
                all, [bounds = *range](std::int64_t index) { return bounds.contains(index); });
        }
    }
    if (range && outside) {
        fail("index {} is out of range for an axis of length {}", *outside, range->high);
    }
    return values;
}

Extents Context::integers(std::size_t input) const {
    if (const Tensor& x = in(input);
        runner_.isOnHost() && x.dtype == DType::Int64 && x.arrangement == Arrangement::RowMajor &&
        !StandIns::isOne(x.data) && hasElements(input) && !hasFailed()) {
        return {x.as<const std::int64_t>(), static_cast<std::size_t>(x.size())};
    }
    const Tensor values = onHost(input, DType::Int64);
    if (hasFailed()) {
        return {};
    }
    return {values.as<const std::int64_t>(), static_cast<std::size_t>(values.size())};
}

Shape Context::shapeIn(std::size_t input) const {
    const Extents lengths = integers(input);
    if (!requireRoom(lengths.size())) {
        return {};
    }
    Shape shape;
    for (const std::int64_t length : lengths) {
        shape.append(length);
    }
    return shape;
}

std::int64_t Context::integer(std::size_t input) const {
    const Extents values = integers(input);
    if (!require(values.size() == 1, "input {} must be one number, but has {}", input,
                 values.size())) {
        return 0;
    }
    return values[0];
}

double Context::number(std::size_t input) const {
    const Tensor& x = in(input);
    if (!hasElements(input) ||
        !require(x.size() == 1, "input {} must be one number, but has {}", input, x.size())) {
        return 0;
    }
    double value = 0;
    cpuBackend.copy(
        {}, (runner_.isOnHost() && !StandIns::isOne(x.data) ? x : onHost(input, x.dtype)).strided(),
        {&value, DType::Float64});
    return value;
}

bool Context::isArranged(const Tensor& x, Arrangement arrangement) const {
    if (x.arrangement == arrangement || runner_.isPlanned()) {
        return x.arrangement == arrangement;
    }
    Strides wanted;
    setStrides(x.shape, arrangement, wanted);
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
        if (x.shape[axis] > 1 && x.strides[axis] != wanted[axis]) {
            return false;
        }
    }
    return true;
}

std::optional<Tensor> Context::viewAs(const Tensor& x, const Shape& shape) const {
    if (isArranged(x, Arrangement::RowMajor) || (!runner_.isPlanned() && x.size() == 0)) {
        return x.reshaped(shape);
    }
    if (runner_.isPlanned()) {
        return std::nullopt;
    }
    // From the last axis on, the old axes form runs with one even step. Each new axis must lie in
    // one.
    Tensor view = x.reshaped(shape);
    view.arrangement = Arrangement::Loose;
    std::size_t old = x.rank();
    std::int64_t left = 1;  // of the current run
    std::int64_t step = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        while (left % shape[axis] != 0) {
            --old;
            if (left == 1) {
                step = x.strides[old];
            } else if (x.shape[old] > 1 && x.strides[old] != step * left) {
                return std::nullopt;
            }
            left *= x.shape[old];
        }
        view.strides[axis] = step;
        step *= shape[axis];
        left /= shape[axis];
    }
    return view;
}

Tensor Context::arranged(const Tensor& x, DType dtype, Arrangement arrangement) const {
    if (x.dtype == dtype && isArranged(x, arrangement)) {
        return {x.data, dtype, arrangement, x.shape, x.strides};
    }
    const Tensor result = make(nowhere, x.shape, dtype, arrangement);
    copy(x, result);
    return result;
}

Tensor Context::converted(const Tensor& x, DType dtype) const {
    return x.dtype == dtype ? x : arranged(x, dtype);
}

Tensor Context::make(std::size_t output, const Shape& shape, DType dtype,
                     Arrangement arrangement) const {
    const std::size_t bytes = checkedBytes(shape, dtype);
    Tensor tensor{nullptr, dtype, arrangement, shape};
    if (!hasFailed()) {
        setStrides(shape, arrangement, tensor.strides);
        tensor.data =
            wants(output) ? runner_.make(outputs_[output], tensor, bytes) : runner_.take(bytes);
    }
    if (hasFailed()) [[unlikely]] {
        tensor = withoutElements(shape, dtype);
    }
    return tensor;
}

Tensor Context::makeOnHost(const Shape& shape, DType dtype) const {
    std::byte* const data = runner_.takeOnHost(checkedBytes(shape, dtype));
    return hasFailed() ? withoutElements(shape, dtype) : Tensor::compact(data, dtype, shape);
}

void Context::share(std::size_t output, const Tensor& view) const {
    if (wants(output)) {
        runner_.share(outputs_[output], inputs_[0], view);
    }
}

CarriedState Context::carriedState(std::size_t bytes, std::size_t first, std::size_t second) const {
    const auto valueAt = [&](std::size_t input) { return has(input) ? inputs_[input] : absent; };
    return runner_.carriedState(bytes, std::array{valueAt(first), valueAt(second)});
}

void Context::copy(const Tensor& x, const Tensor& out) const {
    if (hasFailed() ||
        !require(!dropsImaginary(x.dtype, out.dtype), "{} cannot become {}. Call real or abs first",
                 x.dtype, out.dtype)) {
        return;
    }
    if (x.shape == out.shape) {
        launch(&Backend::copy, out.shape, x.strided(), out.strided());
    } else {
        launch(&Backend::copy, out.shape, x.broadcast(out.shape).strided(), out.strided());
    }
}

void Context::fill(const Tensor& out, const void* element, DType dtype) const {
    launch(&Backend::copy, out.shape, {const_cast<void*>(element), dtype, zeroStrides.data(), true},
           out.strided());
}

void Context::fill(const Tensor& out, double value) const {
    auto single = static_cast<float>(out.dtype == DType::Float32 ? value : 0);
    out.dtype == DType::Float32 ? fill(out, &single, out.dtype) : fill(out, &value, DType::Float64);
}

void Context::map(MapOp op, std::initializer_list<Term> terms, const Tensor& out) const {
    DType dtype = out.dtype;
    for (const Term& term : terms) {
        dtype = term.tensor != nullptr ? term.tensor->dtype : dtype;
    }
    map(op, computeType(dtype), terms, out);
}

void Context::map(Pointwise function, const Tensor& x, const Tensor& out) const {
    const std::size_t count = functionOf(function.op).arity;
    if (count == 1) {
        map(function.op, {x}, out);
    } else if (count == 2) {
        map(function.op, {x, function.second}, out);
    } else {
        map(function.op, {x, function.second, function.third}, out);
    }
}

void Context::map(MapOp op, DType compute, std::initializer_list<Term> terms,
                  const Tensor& out) const {
    static constexpr std::int64_t adjacent = 1;
    if (hasFailed()) {
        return;
    }
    const bool oneLoop =
        out.arrangement != Arrangement::Loose &&
        std::ranges::all_of(terms, [&](auto& term) { return runsAlong(term, out); });
    std::array<Strided, 3> operands;
    std::array<Strides, 3> strides;
    std::array<float, 3> singles{};
    std::size_t count = 0;
    for (const Term& term : terms) {
        const Tensor* const x = term.tensor;
        if (x == nullptr && compute == DType::Float32) {
            singles[count] = static_cast<float>(term.number);
            operands[count] = {&singles[count], compute, zeroStrides.data(), true};
        } else if (x == nullptr) {
            operands[count] = {const_cast<double*>(&term.number), DType::Float64,
                               zeroStrides.data(), true};
        } else if (oneLoop) {
            operands[count] = {x->data, x->dtype,
                               x->shape == out.shape ? &adjacent : zeroStrides.data()};
        } else {
            strides[count] = x->broadcast(out.shape).strides;
            operands[count] = {x->data, x->dtype, strides[count].data()};
        }
        ++count;
    }
    const std::int64_t size = out.size();
    launch(&Backend::map, op, compute, oneLoop ? Extents{&size, 1} : Extents{out.shape},
           std::span{operands}.first(count),
           oneLoop ? Strided{out.data, out.dtype, &adjacent} : out.strided());
}

}  // namespace nd::detail
