#pragma once

#include <span>
#include <string>
#include <type_traits>
#include <variant>

#include "workspace/memory/memory_ledger.hpp"
#include "workspace/placement/bump.hpp"
#include "workspace/placement/cycle_tracer.hpp"
#include "workspace/placement/planned.hpp"
#include "workspace/placement/ring.hpp"
#include "workspace/placement/sizing.hpp"

namespace nd::detail {

/// A request that was served from the heap.
struct Spill {
    std::byte* data = nullptr;
    HeapBytes onHost;
    DeviceBytes onDevice;
    SpillTicket ticket = noTicket;
};

/// The bytes of a workspace on one device: it joins a memory source, a placement and the sizing
/// rules. It knows nothing of threads or arrays. Sizes are above zero, and already rounded.
class Arena {
public:
    /// The id and the configuration must outlive the arena.
    Arena(const std::string& id, const WorkspaceConfiguration& configuration, DeviceMemory memory);

    /// Takes the initial block, which otherwise waits for the first request. Throws `Error` if the
    /// system refuses.
    void wake();

    /// The tracer, if any, must live until `endCycle`.
    void beginCycle(CycleTracer* tracer, std::uint64_t cycle) noexcept;

    /// Whatever is still live keeps its bytes. Returns whether the block has shrunk.
    bool endCycle() noexcept;

    /// Bytes in the block, or null.
    std::byte* place(const char* op, std::size_t bytes) {
        std::byte* const data = placeQuickly(bytes);
        return data != nullptr ? data : placeSlowly(op, bytes);
    }

    /// The part of `place` that calls nothing. Null only means that the rest has to decide.
    std::byte* placeQuickly(std::size_t bytes) noexcept {
        return placeBy(bytes, [bytes](auto& placement) { return placement.placeQuickly(bytes); });
    }

    /// The part of that which needs few registers. It gets any size, and refuses 0.
    std::byte* placeAtOnce(std::size_t bytes) noexcept {
        return placeBy(bytes, [bytes](auto& placement) { return placement.placeAtOnce(bytes); });
    }

    /// Applies the spill policy to the request that `place` has just refused.
    Spill overflow(const char* op, std::size_t bytes);

    /// A spill that learning does not see. Only `memoryLimit` or the system can refuse it.
    Spill divert(const char* op, std::size_t bytes);

    bool isInBlock(const void* data) const noexcept {
        return ledger_.offsetOf(data) < ledger_.capacity();
    }

    /// For bytes from `place`, in this cycle or an earlier one.
    void release(const std::byte* data, std::size_t bytes, Drop drop) noexcept {
        if (drop != Drop::Local || !releaseQuickly(data, bytes)) [[unlikely]] {
            releaseSlowly(data, bytes, drop);
        }
    }

    /// The part of a local `release` that calls nothing. False means that it did nothing.
    bool releaseQuickly(const std::byte* data, std::size_t bytes) noexcept {
        return releaseBy(data, bytes, [](auto& placement, std::size_t offset) {
            return placement.releaseQuickly(offset);
        });
    }

    /// The part of that which needs few registers.
    bool releaseAtOnce(const std::byte* data, std::size_t bytes) noexcept {
        return releaseBy(data, bytes, [](auto& placement, std::size_t offset) {
            return placement.releaseAtOnce(offset);
        });
    }

    /// Takes a spill off the books; its owner frees it. A ticket holds only in its own cycle.
    void releaseSpill(const std::byte* data, std::size_t bytes, SpillTicket ticket,
                      Drop drop) noexcept;

    /// Frees all but a part of a request on the host that has outlived its cycle. That part is what
    /// is released in the end.
    void narrow(std::span<const std::byte> request, std::span<const std::byte> kept,
                bool isSpill) noexcept;

    // These three need a closed cycle.
    void initialize();
    void trim() noexcept;
    void shutDown() noexcept;

    bool isRing() const noexcept { return std::holds_alternative<RingPlacement>(placement_); }
    WorkspaceStats stats() const noexcept;

private:
    template <Placement... Placements>
    using OneOf = std::variant<Placements...>;

    /// `std::visit`, without its exception for a variant that is empty: this one never is.
    template <class Self, class Visitor>
    static std::invoke_result_t<Visitor, BumpPlacement&> withPlacement(Self& self,
                                                                       const Visitor& visit) {
        if (auto* const bump = std::get_if<BumpPlacement>(&self.placement_)) {
            return visit(*bump);
        }
        if (auto* const planned = std::get_if<PlannedPlacement>(&self.placement_)) {
            return visit(*planned);
        }
        return visit(*std::get_if<RingPlacement>(&self.placement_));
    }

    template <class Place>
    std::byte* placeBy(std::size_t bytes, const Place& place) noexcept {
        const std::size_t offset = watched_ ? noRoom : withPlacement(*this, place);
        if (offset == noRoom) [[unlikely]] {
            return nullptr;
        }
        std::byte* const data = ledger_.base() + offset;
        ledger_.addToBlock(offset, bytes);
        if (data == nullptr) {
            __builtin_unreachable();  // which spares the callers their test
        }
        return data;
    }

    template <class Release>
    bool releaseBy(const std::byte* data, std::size_t bytes, const Release& release) noexcept {
        const std::size_t offset = ledger_.offsetOf(data);
        if (watched_ || offset >= ledger_.capacity() || !withPlacement(*this, [&](auto& placement) {
                return release(placement, offset);
            })) [[unlikely]] {
            return false;
        }
        ledger_.removeFromBlock(offset, bytes);
        return true;
    }

    std::byte* placeSlowly(const char* op, std::size_t bytes);
    void releaseSlowly(const std::byte* data, std::size_t bytes, Drop drop) noexcept;
    void fitBlock();
    void tryFitBlock() noexcept;
    bool lacksBlock() const noexcept { return ledger_.capacity() < sizing_.wanted(); }
    void dropBlock() noexcept;
    void noteNewBlock() noexcept;
    void forgetPlans() noexcept;
    void makeRoom(const char* op, std::size_t bytes);
    [[noreturn]] void throwFull(const char* op, std::size_t bytes) const;

    bool watched_ = false;  // by a tracer or by AddressSanitizer
    MemoryLedger ledger_;
    OneOf<PlannedPlacement, BumpPlacement, RingPlacement> placement_;
    const std::string& id_;
    const WorkspaceConfiguration& configuration_;
    Sizing sizing_;
    CycleTracer* tracer_ = nullptr;
    std::size_t spilledBytes_ = 0;
    bool overflowed_ = false;
    bool awake_ = false;
    bool poisons_;                        // whether AddressSanitizer can see these bytes
    std::span<const std::byte> givenUp_;  // the block that the open cycle began with, if it is gone
    bool blockWasInTheWay_ = false;       // of a request, and could not be given up
};

}  // namespace nd::detail
