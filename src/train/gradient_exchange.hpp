#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include <nd/ndarray.hpp>

#include "autograd/leaf_watcher.hpp"

namespace nd::detail {

/// What the ranks must agree on after a step.
struct StepNews {
    double loss = 0;  ///< this rank's part of the mean, and afterwards the mean
    bool stop = false;
    bool checkpoint = false;
};

/// Sums the gradients and the news over the ranks. Every rank must make the same calls, except
/// those of `watch`.
///
/// The gradients lie in buckets. The last bucket also has the news, and on the host it is the only
/// one. The others are *early*: a GPU starts on each while `backward` still runs. A gradient's
/// place is fixed, so its sum has the same bits whenever that starts.
class GradientExchange final : public LeafWatcher {
public:
    /// With one rank it holds nothing and does nothing.
    GradientExchange(const std::map<std::string, NDArray>& parameters, std::size_t bucketBytes);

    /// Returns what is to watch the last `backward` of a step, or null if none need.
    LeafWatcher* watch();

    StepNews exchange(StepNews news);

    /// Sums the early buckets that are left, and waits. Call it before dropping an exchange, since
    /// other ranks may have started more of them.
    void finishEarlySums();

private:
    struct Part {
        NDArray parameter;
        NDArray gradient;          ///< in the bucket
        std::uint64_t packed = 0;  ///< the version of the gradient that was copied there
    };

    struct Bucket {
        std::vector<Part> parts;
        NDArray buffer;
        std::int64_t pendingUses = 0;
        std::size_t place = 0;  ///< among those that this step has filled, from 1; 0 if it has not
        bool isLate = false;    ///< whether it has ever changed after it had seemed full
        double summedPlaces = 0;
    };

    void expectUse(const LeafNode& leaf) override;
    void noteUse(const LeafNode& leaf) override;

    std::span<Bucket> early() { return std::span{buckets_}.first(order_.size()); }
    void catchUp();
    void startNext();
    static void pack(Bucket& bucket);
    void startSum(const Bucket& bucket) const;
    void tell(StepNews news);
    void takeSums();

    std::vector<Bucket> buckets_;
    std::unordered_map<const LeafNode*, std::size_t> earlyBucketOf_;

    /// All ranks start the early buckets in this order: that in which the last step filled them.
    std::vector<std::size_t> order_;
    std::size_t started_ = 0;
    std::size_t filled_ = 0;
    bool isRetry_ = false;  // whether a failed try of this step has started some

    NDArray news_;  // then each early bucket's place, and whether each parameter has a gradient
    NDArray tail_;  // their room in the last bucket
    bool staysOnGpu_ = false;
};

}  // namespace nd::detail
