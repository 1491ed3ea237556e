#include "workspace/placement/cycle_tracer.hpp"

#include <algorithm>
#include <new>

namespace nd::detail {

void CycleTracer::begin(std::uint64_t cycle, std::size_t capacity) noexcept {
    current_ = {.cycle = cycle, .capacity = capacity};
    liveBytes_ = 0;
}

void CycleTracer::noteBirth(const char* op, const std::byte* data, std::size_t bytes,
                            std::optional<std::size_t> offset) noexcept {
    try {
        current_.requests.push_back({op, bytes, offset, current_.duration, current_.duration + 1});
        ++current_.duration;
        liveRequests_.emplace(data, current_.requests.size() - 1);
        liveBytes_ += bytes;
        current_.peakLiveBytes = std::max(current_.peakLiveBytes, liveBytes_);
    } catch (const std::bad_alloc&) {
        current_.complete = false;
    }
}

void CycleTracer::noteDeath(const std::byte* data) noexcept {
    if (const auto found = liveRequests_.find(data); found != liveRequests_.end()) {
        TracedRequest& request = current_.requests[found->second];
        request.death = current_.duration++;
        liveBytes_ -= request.bytes;
        liveRequests_.erase(found);
    }
}

void CycleTracer::noteStep(std::span<const char* const> ops, double seconds,
                           bool isRepeated) noexcept {
    try {
        current_.steps.push_back({{ops.begin(), ops.end()}, seconds, isRepeated});
    } catch (const std::bad_alloc&) {
        current_.complete = false;
    }
}

void CycleTracer::end(const std::string& workspace) noexcept {
    for (const auto& [data, index] : liveRequests_) {
        current_.requests[index].death = current_.duration;
    }
    liveRequests_.clear();
    try {
        current_.workspace = workspace;
    } catch (const std::bad_alloc&) {
        current_.complete = false;
    }
    const std::scoped_lock lock{mutex_};
    if (!kept_ || current_.peakLiveBytes >= kept_->peakLiveBytes) {
        kept_ = std::move(current_);
    }
}

std::optional<CycleTrace> CycleTracer::kept() const {
    const std::scoped_lock lock{mutex_};
    return kept_;
}

}  // namespace nd::detail
