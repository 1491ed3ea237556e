#include "array/range_check.hpp"

#include "array/access.hpp"

namespace nd::detail {
namespace {

/// Looks at two words: the least and the greatest.
class RangeCheck final : public Follower {
public:
    RangeCheck(std::size_t first, IndexRange range, std::function<void(std::int64_t)> complain)
        : first_(first), range_(range), complain_(std::move(complain)) {}

    void check(std::span<const std::int64_t> results) const override {
        for (const std::int64_t value : results.subspan(first_, 2)) {
            if (!range_.contains(value)) {
                complain_(value);
            }
        }
    }

private:
    std::size_t first_;
    IndexRange range_;
    std::function<void(std::int64_t)> complain_;
};

}  // namespace

void checkRangeOnGpu(const char* op, Device device, Compact integers, std::int64_t count,
                     IndexRange range, std::function<void(std::int64_t)> complain) {
    if (count == 0) {
        return;
    }
    // Taking memory can end a capture, so the words are claimed only after the reductions.
    const NDArray extremes = allocate(op, {2}, DType::Int64, device);
    auto* next = reinterpret_cast<std::int64_t*>(writeData(op, extremes));
    for (const ReduceOp kernel : {ReduceOp::Min, ReduceOp::Max}) {
        OpScratch scratch{op, device};
        backendFor(device).reduce(kernel, DType::Int64, {.length = count}, integers, next++,
                                  scratch);
    }
    const Capture::Words words =
        activeCapture != nullptr ? activeCapture->addResults(2) : Capture::Words{};
    if (words.data == nullptr) {
        RangeCheck{0, range, std::move(complain)}.check({extremes.data<const std::int64_t>(), 2});
        return;
    }
    const std::int64_t* const strides = extremes.strides().data();
    backendFor(device).copy(extremes.shape(), {readData(op, extremes), DType::Int64, strides},
                            {words.data, DType::Int64, strides});
    activeCapture->add(std::make_unique<RangeCheck>(words.first, range, std::move(complain)));
}

}  // namespace nd::detail
