#include "core/shapes.hpp"

#include <ostream>

#include "core/fail.hpp"

namespace nd::detail {

void throwRankTooLarge() {
    fail("an array can have at most {} dimensions", maxRank);
}

void throwNoSuchEntry(std::span<const std::int64_t> values, std::int64_t index) {
    fail("{} has no entry {}", tupleText(values), index);
}

std::string tupleText(std::span<const std::int64_t> values) {
    std::string text;
    for (const std::int64_t value : values) {
        text += (text.empty() ? "" : ", ") + std::to_string(value);
    }
    return fmt::format("({}{})", text, values.size() == 1 ? "," : "");
}

std::ostream& printTuple(std::ostream& out, std::span<const std::int64_t> values) {
    return out << tupleText(values);
}

std::size_t checkedByteSize(const char* op, const Shape& shape, DType dtype) {
    // Lengths of zero are left out of the product, so that an empty array's strides fit too.
    auto bytes = static_cast<std::int64_t>(itemSize(dtype));
    bool isEmpty = false;
    for (const std::int64_t length : shape) {
        if (length < 0) {
            fail("{}: the shape {} has a negative length", op, shape);
        }
        if (length == 0) {
            isEmpty = true;
        } else if (__builtin_mul_overflow(bytes, length, &bytes)) {
            fail("{}: the size of a {} array of shape {} overflows 64 bits", op, dtype, shape);
        }
    }
    return isEmpty ? 0 : static_cast<std::size_t>(bytes);
}

Strides compactStrides(const Shape& shape) {
    Strides strides;
    setCompactStrides(shape, strides);
    return strides;
}

bool isCompact(std::span<const std::int64_t> shape, const std::int64_t* strides) noexcept {
    bool compact = true;
    std::int64_t count = 1;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        const std::int64_t length = shape[axis];
        compact = compact && (length == 1 || strides[axis] == count);
        count *= length;
    }
    return compact || count == 0;
}

Shape broadcastShapes(const char* op, const Shape& a, const Shape& b) {
    Shape result = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    const std::size_t lead = result.size() - shorter.size();
    for (std::size_t axis = 0; axis < shorter.size(); ++axis) {
        std::int64_t& length = result[lead + axis];
        if (length == 1) {
            length = shorter[axis];
        } else if (shorter[axis] != 1 && shorter[axis] != length) {
            fail("{}: the shapes {} and {} do not broadcast", op, a, b);
        }
    }
    return result;
}

Strides broadcastStrides(const char* op, const Shape& shape, const Strides& strides,
                         const Shape& target) {
    bool fits = shape.size() <= target.size();
    Strides result;
    while (result.size() + shape.size() < target.size()) {
        result.append(0);
    }
    for (std::size_t axis = 0; fits && axis < shape.size(); ++axis) {
        fits = shape[axis] == 1 || shape[axis] == target[result.size()];
        result.append(shape[axis] == 1 ? 0 : strides[axis]);
    }
    if (!fits) {
        fail("{}: the shape {} does not broadcast to {}", op, shape, target);
    }
    return result;
}

std::size_t checkedAxis(const char* op, std::int64_t axis, std::size_t rank) {
    const auto count = static_cast<std::int64_t>(rank);
    if (axis < -count || axis >= count) {
        fail("{}: axis {} is out of range for {} dimension{}", op, axis, rank,
             rank == 1 ? "" : "s");
    }
    return static_cast<std::size_t>(axis < 0 ? axis + count : axis);
}

AxisSet checkedAxes(const char* op, const Axes& axes, std::size_t rank) {
    AxisSet set = 0;
    for (const std::int64_t given : axes) {
        const std::size_t axis = checkedAxis(op, given, rank);
        if (contains(set, axis)) {
            fail("{}: axis {} is repeated in {}", op, axis, axes);
        }
        set |= 1U << axis;
    }
    return set;
}

Shape reducedShape(const Shape& shape, AxisSet axes, bool keeps) {
    Shape result;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        if (keeps || !contains(axes, axis)) {
            result.append(contains(axes, axis) ? 1 : shape[axis]);
        }
    }
    return result;
}

Axes allAxes(std::size_t rank) {
    Axes axes;
    while (axes.size() < rank) {
        axes.append(axes.size());
    }
    return axes;
}

}  // namespace nd::detail
