#pragma once

#include "array/value_table.hpp"
#include "program/ir/program.hpp"

namespace nd::detail {

/// Lets the caches of a program grow in place, for one call whose outputs go to the heap.
///
/// A *cache* is an output that is an input with more elements along one axis. The first time, it is
/// a compact array. When that is fed back, the result is a view of a buffer with room to spare. The
/// next result then only adds to that buffer, provided that no one else can see it.
class CacheGrowth {
public:
    /// `outputs` are about to be rebound. `copies` is the number of handles to each input that the
    /// caller is known to have, with the one in `inputs`.
    CacheGrowth(const Program& program, ArrayList inputs, ArrayList outputs, std::uint32_t copies);
    ~CacheGrowth();
    CacheGrowth(const CacheGrowth&) = delete;
    CacheGrowth& operator=(const CacheGrowth&) = delete;

    /// The one that this thread has for the program, or null.
    static CacheGrowth* of(const Program& program) noexcept;

    /// Whether an input came from an earlier call, so that lengths are likely to keep growing.
    bool isUnderWay() const noexcept { return isUnderWay_; }

    /// An array of the shape, whose start along the axis holds the elements of this input.
    NDArray extend(std::size_t input, const Shape& shape, std::size_t axis);

    /// Whether the array came from `extend`, and so needs no copy. It says so once for each.
    bool handsOver(const NDArray& output);

private:
    const Program& program_;
    ArrayList inputs_;
    ValueTable claimed_;  // each input that may grow in place
    ValueTable made_{0};
    bool isUnderWay_ = false;
    CacheGrowth* outer_;
};

}  // namespace nd::detail
