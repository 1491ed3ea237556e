#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backend/backend.hpp"
#include "cpu/arithmetic.hpp"

namespace nd::detail::cpu {

/// Equally spaced runs of neighbours in the input's sequence. All numbers count elements.
struct Slab {
    std::int64_t offset = 0;
    std::int64_t rows = 0;
    std::int64_t stride = 0;
    std::int64_t width = 0;

    Slab withRows(Interval range) const {
        return {offset + range.begin * stride, range.size(), stride, width};
    }
    Slab withColumns(Interval range) const {
        return {offset + range.begin, rows, stride, range.size()};
    }
};

/// Computes the terms of a reduction as they are needed. Threads may ask at once.
class TermSource {
public:
    /// The most bytes that are asked for at a time.
    static constexpr std::int64_t mostBytes = 16 << 10;

    /// Writes neighbours, in the compute type.
    virtual void fill(std::int64_t offset, std::int64_t count, std::byte* to) const = 0;

protected:
    ~TermSource() = default;
};

/// As `reduce`, with its bits, for rows of more than `TermSource::mostBytes`. The op is none that
/// sums squares or gives positions.
void reduceFrom(Reducer reducer, DType compute, Lanes lanes, const TermSource& source, void* out,
                Scratch& scratch);

/// Gives one thread the terms of a reduction: side by side, and in the compute type.
class ReduceInput {
public:
    /// The most bytes that are converted at a time.
    static constexpr std::int64_t bufferBytes = 8 << 10;

    struct alignas(64) Buffer {
        std::array<std::byte, bufferBytes> bytes;
    };

    struct Rows {
        void* data;
        std::int64_t stride;
    };

    /// With `squares`, the terms are the squares of the elements.
    ReduceInput(const Sequence& in, DType compute, Buffer& buffer, bool squares = false)
        : in_(in),
          compute_(compute),
          squares_(squares),
          converts_(squares || in.dtype != compute || !in.isAdjacent()),
          buffer_(buffer.bytes.data()) {}

    /// For single rows. The buffer has `TermSource::mostBytes`.
    ReduceInput(const TermSource& source, DType compute, std::byte* buffer)
        : in_(nullptr, compute),
          compute_(compute),
          squares_(false),
          converts_(true),
          buffer_(buffer),
          source_(&source) {}

    bool isComputed() const { return source_ != nullptr; }

    /// Whether the terms go through the buffer.
    bool converts() const { return converts_; }
    std::int64_t itemBytes() const { return static_cast<std::int64_t>(itemSize(compute_)); }

    /// Some neighbours as an input that needs no conversion. It lasts until the next read.
    ReduceInput converted(std::int64_t offset, std::int64_t count) const {
        ReduceInput near = *this;
        near.in_ = {read({offset, 1, count, count}).data, compute_};
        near.squares_ = near.converts_ = false;
        return near;
    }

    /// The slab where it is or, if it is converted, in a buffer that the next call reuses.
    Rows read(const Slab& slab) const {
        if (!converts_) {
            return {elementAt(slab.offset), slab.stride};
        }
        source_ != nullptr ? source_->fill(slab.offset, slab.width, buffer_) : fillBuffer(slab);
        return {buffer_, slab.width};
    }

private:
    std::byte* elementAt(std::int64_t offset) const {
        return static_cast<std::byte*>(in_.data) +
               offset * static_cast<std::int64_t>(itemSize(in_.dtype));
    }

    void fillBuffer(const Slab& slab) const;
    void convertRange(std::size_t axis, std::int64_t offset, Interval range, std::byte* to) const;
    void convertBox(const Shape& shape, const std::int64_t* strides, std::int64_t offset,
                    std::byte* to) const;

    Sequence in_;
    DType compute_;
    bool squares_;
    bool converts_;
    std::byte* buffer_;
    const TermSource* source_ = nullptr;
};

}  // namespace nd::detail::cpu
