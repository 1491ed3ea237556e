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
    const Stream& stream = Gpu::of(device).queue().stream;
    // A capture makes it too, since it has to follow the plan that an eager call taught.
    const NDArray extremes = allocate(op, {2}, DType::Int64, device);
    OpScratch scratch{op, device};
    if (const Capture::Words words =
            activeCapture != nullptr ? activeCapture->addResults(2) : Capture::Words{};
        words.data != nullptr) {
        stream.findRange(integers, count, reinterpret_cast<std::int64_t*>(words.data), scratch);
        // Taking scratch can end a capture.
        if (activeCapture != nullptr) {
            activeCapture->add(
                std::make_unique<RangeCheck>(words.first, range, std::move(complain)));
            return;
        }
    }
    stream.findRange(integers, count, reinterpret_cast<std::int64_t*>(writeData(op, extremes)),
                     scratch);
    RangeCheck{0, range, std::move(complain)}.check({extremes.data<const std::int64_t>(), 2});
}

}  // namespace nd::detail
