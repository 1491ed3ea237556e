#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>

namespace nd::detail::cuda {

/// What a library has worked out for each kind of call. A plan takes some kilobytes of the host's
/// memory, so the cache keeps the most recently used. Work that was recorded holds its own.
template <class Key, class Plan>
class PlanCache {
public:
    template <class Make>
    std::shared_ptr<Plan> find(const Key& key, const Make& make) {
        auto found = entries_.find(key);
        if (found == entries_.end()) {
            if (entries_.size() == mostPlans) {
                entries_.erase(std::ranges::min_element(
                    entries_, {}, [](const auto& entry) { return entry.second.lastUse; }));
            }
            found = entries_.emplace(key, Entry{make()}).first;
        }
        found->second.lastUse = ++uses_;
        return found->second.plan;
    }

private:
    static constexpr std::size_t mostPlans = 512;

    struct Entry {
        std::shared_ptr<Plan> plan;
        std::uint64_t lastUse = 0;
    };

    std::map<Key, Entry> entries_;
    std::uint64_t uses_ = 0;
};

}  // namespace nd::detail::cuda
