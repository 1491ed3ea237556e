#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include <nd/device.hpp>
#include <nd/shape.hpp>

#include "backend/chain_call.hpp"
#include "compile/words.hpp"

namespace nd::detail {

/// All that a program may rely on about a slot.
struct SlotFacts {
    std::size_t bytes = 0;     ///< of its elements; 0 if they are not known
    std::size_t capacity = 0;  ///< the room that it takes
    bool isLazy = false;
    bool isKept = false;  ///< whether anything can read it after the program

    /// Whether it matters only to the program.
    bool isTemporary() const noexcept { return isLazy && !isKept; }
};

/// What a backlog holds when it is flushed.
struct Recorded {
    std::span<const Word> words;
    std::span<const Word> numbers;
    std::span<const char* const> ops;  ///< for each command
    std::span<const SlotFacts> slots;
    Device device;
};

/// A command whose positions are independent of each other, or at least whose rows are.
struct Sweep {
    /// Maps the positions, in row-major order, to elements. No two of its axes could be one, and
    /// none has the length 1. So two views that visit the same elements in order are equal.
    struct View {
        Word* word = nullptr;
        DType dtype = DType::Float32;
        Shape lengths{};
        Strides strides{};

        void addInnerAxis(std::int64_t length, std::int64_t stride);
        bool isNumber() const noexcept { return operand::isNumber(*word); }
        SlotId slot() const noexcept { return operand::slotOf(*word); }
        bool isCompact() const noexcept {
            return strides.empty() || (strides.size() == 1 && strides[0] == 1);
        }
        bool walksLike(const View& other) const noexcept {
            return dtype == other.dtype && lengths == other.lengths && strides == other.strides;
        }
    };

    ChainLink link;
    std::int64_t count = 1;      ///< of the positions
    std::int64_t rowLength = 0;  ///< if the link takes whole rows
    std::vector<View> inputs{};
    View result{};

    /// Whether the view is all of its slot.
    bool covers(const View& view, const SlotFacts& facts) const noexcept;
};

/// Commands in the form that passes work on. A pass changes operands by rewriting their words.
struct Listing {
    struct Use {
        Word* word;
        bool reads;
        bool writes;

        SlotId slot() const noexcept { return operand::slotOf(*word); }
    };

    struct Command {
        std::span<Word> words;
        std::vector<Use> uses{};
        std::vector<Word*> numbers{};
        std::vector<std::size_t> tunables{};  ///< indices of numbers
        std::vector<const char*> ops{};
        std::size_t origin = 0;   ///< the number of the first recorded command in it
        double terms = 0;         ///< the multiply-adds of a product
        std::size_t scratch = 0;  ///< as far as it is known
        std::optional<Sweep> sweep{};
    };

    /// The commands that use a slot, in order.
    struct Life {
        static constexpr std::size_t never = SIZE_MAX;

        std::size_t first = never;
        std::size_t last = 0;
        std::vector<std::size_t> writers{};

        /// Whether a command after `begin`, up to and with `end`, writes to it.
        bool isWrittenWithin(std::size_t begin, std::size_t end) const;
    };

    explicit Listing(const Recorded& recorded);
    ~Listing();
    Listing(const Listing&) = delete;
    Listing& operator=(const Listing&) = delete;

    /// A command that is not among `commands` yet.
    Command parse(std::span<const Word> words);

    std::vector<Life> lives() const;

    /// Has all uses of each first slot go to its second, or to where a later pair sends that.
    void rename(std::span<const std::pair<SlotId, SlotId>> pairs);

    std::vector<Command> commands;
    std::vector<SlotFacts> slots;  ///< a pass may make a temporary smaller
    std::span<const Word> numbers;
    Device device;

    /// The passes have relied on these numbers being equal.
    std::vector<std::pair<std::size_t, std::size_t>> equalNumbers;

private:
    struct Room;

    Command parseAt(Word* start);

    std::deque<std::vector<Word>> texts_;
    std::unique_ptr<Room> room_;
};

}  // namespace nd::detail
