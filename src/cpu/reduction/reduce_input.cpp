#include "cpu/reduction/reduce_input.hpp"

#include "core/shapes.hpp"
#include "cpu/kernels.hpp"

namespace nd::detail::cpu {

void ReduceInput::fillBuffer(const Slab& slab) const {
    std::byte* const to = buffer_;
    if (in_.isAdjacent()) {
        convertBox({slab.rows, slab.width}, std::array<std::int64_t, 2>{slab.stride, 1}.data(),
                   slab.offset, to);
        return;
    }
    const std::int64_t together = slab.stride == slab.width ? slab.rows : 1;
    for (std::int64_t row = 0; row < slab.rows; row += together) {
        const std::int64_t first = slab.offset + row * slab.stride;
        convertRange(0, 0, {first, first + together * slab.width},
                     to + row * slab.width * itemBytes());
    }
}

/// The range counts through the axes from `axis` on, whose first element is at `offset`. It is some
/// whole steps along that axis, with part of a step before them and after.
void ReduceInput::convertRange(std::size_t axis, std::int64_t offset, Interval range,
                               std::byte* to) const {
    Shape box{1};
    for (const std::int64_t length : in_.shape.subspan(axis + 1)) {
        box.append(length);
    }
    const std::int64_t step = elementCount(box);
    for (std::int64_t next = range.begin; next < range.end;) {
        const std::int64_t from = offset + next / step * in_.strides[axis];
        const std::int64_t within = next % step;
        std::byte* const target = to + (next - range.begin) * itemBytes();
        box[0] = within == 0 ? (range.end - next) / step : 0;
        if (box[0] > 0) {
            convertBox(box, in_.strides + axis, from, target);
            next += box[0] * step;
        } else {
            const std::int64_t count = std::min(step - within, range.end - next);
            convertRange(axis + 1, from, {within, within + count}, target);
            next += count;
        }
    }
}

void ReduceInput::convertBox(const Shape& shape, const std::int64_t* strides, std::int64_t offset,
                             std::byte* to) const {
    Strides packed;
    setCompactStrides(shape, packed);
    const Strided from{elementAt(offset), in_.dtype, strides};
    if (squares_) {
        map(MapOp::Square, compute_, shape, {&from, 1}, {to, compute_, packed.data()});
    } else {
        copy(shape, from, {to, compute_, packed.data()});
    }
}

}  // namespace nd::detail::cpu
