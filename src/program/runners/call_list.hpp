#pragma once

#include <algorithm>
#include <cstddef>
#include <new>
#include <span>
#include <type_traits>
#include <vector>

#include "backend/operands.hpp"

namespace nd::detail {

/// The kernel calls of one run of a program, with all that they point to but tensors' elements. Its
/// room is fixed, and no call but the constructor uses the heap.
class CallList {
public:
    /// How far a run has come.
    struct Position {
        std::size_t step = 0;
        std::size_t scratchUsed = 0;
    };

    struct Entry {
        /// Null for a step that was not kept as calls, and has to run whole.
        void (*call)(const Entry& entry, Scratch& scratch) = nullptr;
        const Entry* next = nullptr;
        Position position;
    };

    explicit CallList(std::size_t steps) : room_(spareBytes + steps * bytesForStep) {}
    CallList(const CallList&) = delete;
    CallList& operator=(const CallList&) = delete;

    const Entry* first() const noexcept { return head_.next; }
    std::size_t bytes() const noexcept { return room_.size(); }

    void clear() noexcept;

    /// Each step begins at most once, in the program's order, and then ends in one of two ways.
    void beginStep(std::size_t step) noexcept;
    void endStep() noexcept;
    void dropStep() noexcept;

    /// Has the open step run whole, in place of its calls. So it does if they overflow the room.
    void giveUpStep() noexcept { isGivenUp_ = true; }

    /// A copy that lasts as long as the list, or null once the step is given up.
    template <class T>
    T* keep(std::span<const T> values) noexcept {
        static_assert(std::is_trivially_copyable_v<T>);
        auto* const copy = static_cast<T*>(take<T>(values.size()));
        if (copy != nullptr) {
            std::ranges::copy(values, copy);
        }
        return copy;
    }

    /// Appends `call(scratch)`.
    template <class Call>
    void add(Position position, const Call& call) noexcept {
        struct Closure : Entry {
            Call body;
        };
        static_assert(std::is_trivially_destructible_v<Closure>);
        const auto invoke = [](const Entry& entry, Scratch& scratch) {
            static_cast<const Closure&>(entry).body(scratch);
        };
        if (void* const place = take<Closure>(1)) {
            append(new (place) Closure{{invoke, nullptr, position}, call});
        }
    }

private:
    // A call takes 60 to 400 bytes, and a view makes none. What a step leaves is for later ones.
    static constexpr std::size_t bytesForStep = 512;
    static constexpr std::size_t spareBytes = 2048;
    static constexpr std::size_t alignment = alignof(Entry);

    template <class T>
    void* take(std::size_t count) noexcept {
        static_assert(alignof(T) <= alignment);
        return takeBytes(count * sizeof(T));
    }
    void* takeBytes(std::size_t bytes) noexcept;
    void append(Entry* entry) noexcept;

    std::vector<std::byte> room_;
    std::size_t used_ = 0;
    Entry head_;
    Entry* last_ = &head_;

    std::size_t step_ = 0;
    std::size_t usedBeforeStep_ = 0;
    Entry* lastBeforeStep_ = &head_;
    bool isGivenUp_ = false;
};

}  // namespace nd::detail
