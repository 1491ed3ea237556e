#include "cpu/strided_loop.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace nd::detail::cpu {
namespace {

// Each column of a crossed input may lie in a page of its own, and the first-level TLB has about
// this many entries. A block is wider only if its rows are too few to fill it.
constexpr std::int64_t crossedColumns = 64;

}  // namespace

StridedLoop::StridedLoop(Extents shape, std::span<const Strided> in, const Strided& out,
                         LoopOrder order) noexcept {
    // The other extents of an empty shape may have a product that overflows.
    if (std::ranges::find(shape, 0) != shape.end()) {
        elements_ = 0;
        shape = {};
    }
    for (std::size_t axis = shape.size(); axis-- > 0;) {
        if (shape[axis] != 1) {
            Dimension& dimension = dimensions_[rank_++];
            dimension = {shape[axis], {out.strides[axis] * bytesOf(out.dtype)}};
            for (std::size_t k = 0; k < in.size(); ++k) {
                dimension.strides[k + 1] = in[k].strides[axis] * bytesOf(in[k].dtype);
            }
            elements_ *= shape[axis];
        }
    }
    if (rank_ == 0) {
        dimensions_[rank_++] = {1, {bytesOf(out.dtype)}};
    }
    if (order == LoopOrder::Fastest) {
        sortForOutput();
    }
    merge();
    if (rank_ == 1) {
        dimensions_[rank_++] = {1, {}};
    } else if (order == LoopOrder::Fastest) {
        pairCrossedDimensions();
    }

    const auto planeOf = [&](void* data, std::size_t operand) {
        return Plane{static_cast<std::byte*>(data), dimensions_[1].strides[operand],
                     dimensions_[0].strides[operand]};
    };
    inner_.size = {dimensions_[1].length, dimensions_[0].length};
    inner_.out = planeOf(out.data, 0);
    for (std::size_t k = 0; k < maxInputs; ++k) {
        inner_.in[k] = planeOf(k < in.size() ? in[k].data : nullptr, k + 1);
    }
}

// An insertion sort, since the dimensions are few and nearly always in order already.
void StridedLoop::sortForOutput() noexcept {
    const auto stepOf = [&](std::size_t i) { return std::abs(dimensions_[i].strides[0]); };
    for (std::size_t next = 1; next < rank_; ++next) {
        for (std::size_t i = next; i > 0 && stepOf(i) < stepOf(i - 1); --i) {
            std::swap(dimensions_[i], dimensions_[i - 1]);
        }
    }
}

void StridedLoop::merge() noexcept {
    std::size_t last = 0;
    for (std::size_t i = 1; i < rank_; ++i) {
        Dimension& inner = dimensions_[last];
        const Dimension& outer = dimensions_[i];
        const auto continues = [&](std::int64_t innerStride, std::int64_t outerStride) {
            return innerStride * inner.length == outerStride;
        };
        if (std::ranges::equal(inner.strides, outer.strides, continues)) {
            inner.length *= outer.length;
        } else if (++last != i) {
            dimensions_[last] = outer;
        }
    }
    rank_ = last + 1;
}

// If an input is densest along another dimension than the output, that one becomes the rows. A
// block then uses whole cache lines of both.
void StridedLoop::pairCrossedDimensions() noexcept {
    for (std::size_t operand = 1; operand <= maxInputs; ++operand) {
        const auto stepOf = [&](std::size_t i) {
            return std::abs(dimensions_[i].strides[operand]);
        };
        std::size_t densest = 0;
        for (std::size_t i = 1; i < rank_; ++i) {
            if (stepOf(i) != 0 && stepOf(i) < stepOf(densest)) {
                densest = i;
            }
        }
        if (densest != 0) {
            std::swap(dimensions_[1], dimensions_[densest]);
            isCrossed_ = true;
            return;
        }
    }
}

std::int64_t StridedLoop::cut(std::int64_t blockElements) noexcept {
    const auto [rows, columns] = inner_.size;
    const std::int64_t widest =
        isCrossed_ ? std::max(crossedColumns, blockElements / rows) : blockElements;
    blockSize_.columns = std::min(columns, widest);
    blockSize_.rows = std::min(rows, blockElements / blockSize_.columns);

    const auto coarsen = [](Dimension& dimension, std::int64_t step) {
        dimension.length = (dimension.length - 1) / step + 1;
        for (std::int64_t& stride : dimension.strides) {
            stride *= step;
        }
    };
    coarsen(dimensions_[0], blockSize_.columns);
    coarsen(dimensions_[1], blockSize_.rows);

    std::int64_t blocks = 1;
    for (std::size_t i = 0; i < rank_; ++i) {
        blocks *= dimensions_[i].length;
    }
    return blocks;
}

StridedLoop::Cursor::Cursor(const StridedLoop& loop, std::int64_t begin, std::int64_t end) noexcept
    : loop_(loop), remaining_(end - begin), block_(loop.inner_) {
    for (std::size_t i = 0; begin > 0; ++i) {
        const Dimension& dimension = loop.dimensions_[i];
        position_[i] = begin % dimension.length;
        begin /= dimension.length;
        for (std::size_t k = 0; k < offsets_.size(); ++k) {
            offsets_[k] += position_[i] * dimension.strides[k];
        }
    }
}

const Block* StridedLoop::Cursor::next() noexcept {
    if (remaining_ == 0) {
        return nullptr;
    }
    const Block& inner = loop_.inner_;
    const auto [rows, columns] = loop_.blockSize_;
    block_.size = {std::min(rows, inner.size.rows - position_[1] * rows),
                   std::min(columns, inner.size.columns - position_[0] * columns)};
    block_.out.data = inner.out.data + offsets_[0];
    for (std::size_t k = 0; k < maxInputs; ++k) {
        block_.in[k].data = inner.in[k].data + offsets_[k + 1];
    }

    // While a block remains, some dimension has a step left, and that ends the carrying.
    bool carries = --remaining_ > 0;
    for (std::size_t i = 0; carries; ++i) {
        const Dimension& dimension = loop_.dimensions_[i];
        carries = position_[i] + 1 == dimension.length;
        const std::int64_t steps = carries ? -position_[i] : 1;
        position_[i] += steps;
        for (std::size_t k = 0; k < offsets_.size(); ++k) {
            offsets_[k] += steps * dimension.strides[k];
        }
    }
    return &block_;
}

}  // namespace nd::detail::cpu
