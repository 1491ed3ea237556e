#include "train/gradient_exchange.hpp"

#include <algorithm>
#include <utility>

#include <nd/creation.hpp>
#include <nd/views.hpp>

#include "array/copy.hpp"
#include "autograd/tape.hpp"
#include "train/ranks.hpp"

namespace nd::detail {
namespace {

constexpr const char* op = "MPI";

enum News : std::uint8_t { Loss, Stop, Checkpoint, Outdated, NewsCount };

/// It changes whenever the gradient does, and is 0 for none.
std::uint64_t gradientVersionOf(const NDArray& parameter) {
    LeafNode& leaf = LeafNode::of(op, parameter);
    return leaf.hasGradient() ? bufferOf(op, leaf.storage()).version() : 0;
}

}  // namespace

GradientExchange::GradientExchange(const std::map<std::string, NDArray>& parameters,
                                   std::size_t bucketBytes) {
    if (train::worldSize() == 1) {
        return;
    }
    DType dtype = DType::Float32;
    Device device;
    for (const auto& [name, parameter] : parameters) {
        dtype = promoteTypes(dtype, parameter.dtype());
        device = parameter.device();
    }
    staysOnGpu_ = joinGpus(device);
    const std::size_t fullBytes =
        staysOnGpu_ ? std::stoull(textOfRank(0, std::to_string(bucketBytes))) : SIZE_MAX;

    std::vector<Part> parts;
    std::int64_t size = 0;
    const auto close = [&](std::int64_t spare) {
        const NDArray buffer = allocateOnHeap(op, {size + spare}, dtype, device);
        std::int64_t start = 0;
        for (Part& part : parts) {
            const std::int64_t end = start + part.parameter.size();
            part.gradient = reshape(buffer[Slice{start, end}], part.parameter.shape());
            start = end;
        }
        buckets_.push_back({std::exchange(parts, {}), buffer});
        return buffer[Slice{std::exchange(size, 0), buffer.size()}];
    };
    for (const auto& [name, parameter] : parameters) {
        parts.push_back({parameter});
        size += parameter.size();
        if (static_cast<std::size_t>(size) * itemSize(dtype) >= fullBytes) {
            for (const Part& part : parts) {
                earlyBucketOf_[&LeafNode::of(op, part.parameter)] = buckets_.size();
            }
            order_.push_back(buckets_.size());
            close(0);
        }
    }
    const std::int64_t newsSize = NewsCount + std::ssize(order_) + std::ssize(parameters);
    news_ = allocateOnHeap(op, {newsSize}, dtype, Device::cpu());
    tail_ = close(newsSize);
}

LeafWatcher* GradientExchange::watch() {
    filled_ = 0;
    isRetry_ = started_ > 0;
    for (Bucket& bucket : early()) {
        bucket.pendingUses = 0;
        bucket.place = 0;
    }
    return order_.empty() ? nullptr : this;
}

void GradientExchange::expectUse(const LeafNode& leaf) {
    if (const auto found = earlyBucketOf_.find(&leaf); found != earlyBucketOf_.end()) {
        ++buckets_[found->second].pendingUses;
    }
}

void GradientExchange::noteUse(const LeafNode& leaf) {
    const auto found = earlyBucketOf_.find(&leaf);
    if (found == earlyBucketOf_.end()) {
        return;
    }
    if (Bucket& bucket = buckets_[found->second]; --bucket.pendingUses == 0 && !bucket.isLate) {
        bucket.place = ++filled_;
    }
    while (started_ < order_.size() && buckets_[order_[started_]].place > 0) {
        startNext();
    }
}

void GradientExchange::catchUp() {
    while (started_ < order_.size()) {
        startNext();
    }
    started_ = 0;
}

// The wait keeps a rank from entering MPI while its part in NCCL is open, which may deadlock.
void GradientExchange::finishEarlySums() {
    catchUp();
    if (!order_.empty()) {
        Gpu::of(tail_.device()).queueForRanks().stream.synchronize();
    }
}

void GradientExchange::startNext() {
    Bucket& bucket = buckets_[order_[started_]];
    pack(bucket);
    startSum(bucket);
    ++started_;
}

void GradientExchange::pack(Bucket& bucket) {
    for (auto& [parameter, gradient, packed] : bucket.parts) {
        packed = gradientVersionOf(parameter);
        packed != 0 ? copyInto(op, LeafNode::of(op, parameter).storage(), gradient)
                    : fill(op, gradient, 0);
    }
}

void GradientExchange::startSum(const Bucket& bucket) const {
    const NDArray& values = bucket.buffer;
    if (!staysOnGpu_) {
        sumOverRanks(values);
        return;
    }
    const Suspension suspended{"it sums over the ranks"};
    writeData(op, values);
    Mirror& mirror = bufferOf(op, values).mirror();
    const Queue& queue = mirror.gpu().queueForRanks();
    queue.stream.sumOverRanks({mirror.onDevice(Access::Write, queue), values.dtype()},
                              values.size());
}

/// Writes the last bucket's tail.
void GradientExchange::tell(StepNews news) {
    bool isOutdated = false;
    std::int64_t next = NewsCount;
    for (Bucket& bucket : early()) {
        // As after a failed step that is tried again, or after a recomputation.
        if (std::ranges::any_of(bucket.parts, [](const Part& part) {
                return part.packed != gradientVersionOf(part.parameter);
            })) {
            isOutdated = true;
            bucket.isLate = bucket.isLate || !isRetry_;
        }
        news_[next++].assign(bucket.place > 0 && !bucket.isLate ? bucket.place : filled_ + 1);
    }
    for (const Bucket& bucket : buckets_) {
        for (const Part& part : bucket.parts) {
            news_[next++].assign(gradientVersionOf(part.parameter) != 0);
        }
    }
    news_[+Loss].assign(news.loss);
    news_[+Stop].assign(news.stop);
    news_[+Checkpoint].assign(news.checkpoint);
    news_[+Outdated].assign(isOutdated);
    tail_.assign(news_);
}

/// Gives each parameter its sum, if any rank has a gradient for it, and orders the next step's.
void GradientExchange::takeSums() {
    std::int64_t next = NewsCount;
    for (Bucket& bucket : early()) {
        bucket.summedPlaces = news_[next++].item<double>();
    }
    std::ranges::sort(order_, {}, [&](std::size_t number) {
        return std::pair{buckets_[number].summedPlaces, number};
    });
    for (const Bucket& bucket : buckets_) {
        for (const Part& part : bucket.parts) {
            if (news_[next++].item<bool>()) {
                copyInto(op, part.gradient, LeafNode::of(op, part.parameter).storage());
            }
        }
    }
}

StepNews GradientExchange::exchange(StepNews news) {
    if (buckets_.empty()) {
        return news;
    }
    catchUp();
    pack(buckets_.back());
    tell(news);
    startSum(buckets_.back());
    news_.assign(tail_);
    if (news_[+Outdated].item<bool>()) {
        finishEarlySums();
    }
    takeSums();
    return {news_[+Loss].item<double>(), news_[+Stop].item<bool>(),
            news_[+Checkpoint].item<bool>()};
}

}  // namespace nd::detail
