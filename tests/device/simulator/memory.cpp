#include "device/simulator/memory.hpp"

#include <cstring>
#include <deque>
#include <map>
#include <new>
#include <vector>

namespace nd::test::simulator {
namespace {

constexpr std::uintptr_t deviceTag = std::uintptr_t{1} << 62;
constexpr int offsetBits = 36;
constexpr std::size_t promisedAlignment = 256;
constexpr std::align_val_t alignmentOfAll{promisedAlignment};

/// A freed address stays unused for this long, so that a late use of it is caught.
constexpr std::size_t quarantine = 1 << 14;

struct Allocation {
    std::byte* data = nullptr;
    std::size_t bytes = 0;
    int device = 0;
    bool isUsable = false;
};

// These are never destroyed, since arrays may be dropped at any time.
auto& allocations = *new std::vector<Allocation>;
auto& freeNumbers = *new std::deque<std::size_t>;
auto& pinnedSizes = *new std::map<const std::byte*, std::size_t>;

std::byte* newGarbage(std::size_t bytes) {
    void* const data = ::operator new(bytes, alignmentOfAll);
    return static_cast<std::byte*>(std::memset(data, 0xff, bytes));
}

std::size_t numberOf(const void* address) {
    return (reinterpret_cast<std::uintptr_t>(address) - deviceTag) >> offsetBits;
}

}  // namespace

std::byte* allocateOn(int device, std::size_t bytes) {
    if (bytes > capacity || counts.deviceBytes + bytes > capacity) {
        return nullptr;
    }
    if (freeNumbers.size() < quarantine) {
        freeNumbers.push_front(allocations.size());
        allocations.emplace_back();
    }
    const std::size_t number = freeNumbers.front();
    allocations[number] = {newGarbage(bytes), bytes, device};
    freeNumbers.pop_front();
    ++counts.allocations;
    counts.deviceBytes += bytes;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<std::byte*>(deviceTag + (number << offsetBits));
}

std::byte* allocatePinned(std::size_t bytes) {
    if (bytes > usualCapacity) {
        return nullptr;
    }
    std::byte* const data = newGarbage(bytes);
    pinnedSizes[data] = bytes;
    ++counts.allocations;
    counts.pinnedBytes += bytes;
    return data;
}

void release(std::byte* address) {
    std::byte* data = address;
    if (isOnDevice(address)) {
        Allocation& allocation = allocations.at(numberOf(address));
        require(allocation.data != nullptr, "memory was freed twice");
        data = allocation.data;
        counts.deviceBytes -= allocation.bytes;
        allocation = {};
        freeNumbers.push_back(numberOf(address));
    } else {
        counts.pinnedBytes -= pinnedSizes.at(address);
        pinnedSizes.erase(address);
    }
    ::operator delete(data, alignmentOfAll);
}

bool isOnDevice(const void* address) {
    return (reinterpret_cast<std::uintptr_t>(address) & deviceTag) != 0;
}

void setUsable(const void* address, bool usable) {
    Allocation& allocation = allocations.at(numberOf(address));
    require(allocation.isUsable != usable, "memory was freed twice, or before it was allocated");
    allocation.isUsable = usable;
}

std::byte* translate(const void* address, std::size_t bytes, std::size_t alignment) {
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    require((number & (alignment - 1)) == 0, "an address is misaligned");
    if (isOnDevice(address)) {
        require(numberOf(address) < allocations.size(), "an address is in no allocation");
        const Allocation& allocation = allocations[numberOf(address)];
        const std::size_t offset = number & ((std::uintptr_t{1} << offsetBits) - 1);
        require(allocation.isUsable, "an access is to memory that is freed, or not yet allocated");
        require(offset + bytes <= allocation.bytes, "an access is out of bounds");
        require(runningOn < 0 || allocation.device == runningOn,
                "a kernel reached for another GPU's memory");
        return allocation.data + offset;
    }
    const auto* const first = static_cast<const std::byte*>(address);
    const auto chunk = std::make_reverse_iterator(pinnedSizes.upper_bound(first));
    require(chunk != pinnedSizes.rend() && first + bytes <= chunk->first + chunk->second,
            "an address is neither on the device nor pinned");
    return const_cast<std::byte*>(first);
}

void useWorkArea(void* work, std::size_t bytes) {
    require(isOnDevice(work), "a library's work area is not on the device");
    std::memset(translate(work, bytes, promisedAlignment), 0xff, bytes);
}

}  // namespace nd::test::simulator
