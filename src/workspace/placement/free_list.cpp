#include "workspace/placement/free_list.hpp"

#include <algorithm>
#include <iterator>
#include <new>

namespace nd::detail {

void FreeList::reset(std::size_t begin, std::size_t end) noexcept {
    top_ = std::min(begin, end);
    end_ = end;
    if (!sizeAt_.empty()) {
        sizeAt_.clear();
        bySize_.clear();
    }
}

std::size_t FreeList::take(std::size_t bytes) noexcept {
    if (const auto best = bySize_.lower_bound({bytes, 0}); best != bySize_.end()) {
        const auto [size, offset] = *best;
        removeGap(sizeAt_.find(offset));
        if (size > bytes) {
            addGap(offset + bytes, size - bytes);
        }
        return offset;
    }
    return bytes <= end_ - top_ ? std::exchange(top_, top_ + bytes) : noRoom;
}

void FreeList::give(std::size_t offset, std::size_t bytes) noexcept {
    std::size_t end = offset + bytes;
    const auto after = sizeAt_.lower_bound(offset);
    if (after != sizeAt_.begin()) {
        if (const auto before = std::prev(after); before->first + before->second == offset) {
            offset = before->first;
            removeGap(before);
        }
    }
    if (after != sizeAt_.end() && after->first == end) {
        end += after->second;
        removeGap(after);
    }
    if (end == top_) {
        top_ = offset;
    } else {
        addGap(offset, end - offset);
    }
}

void FreeList::addGap(std::size_t offset, std::size_t bytes) noexcept {
    try {
        sizeAt_.emplace(offset, bytes);
        bySize_.emplace(bytes, offset);
    } catch (const std::bad_alloc&) {
        sizeAt_.erase(offset);  // the gap goes unused until the next reset, which is safe
    }
}

void FreeList::removeGap(Gaps::iterator gap) noexcept {
    bySize_.erase({gap->second, gap->first});
    sizeAt_.erase(gap);
}

}  // namespace nd::detail
