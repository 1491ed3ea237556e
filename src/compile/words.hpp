#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "workspace/backlog/stand_ins.hpp"

// Commands are written down as words, so that two lists of them compare as fast as memory does.

namespace nd::detail {

using Word = std::int64_t;
using SlotId = std::uint32_t;

template <class T>
inline constexpr std::size_t wordsOf = (sizeof(T) + sizeof(Word) - 1) / sizeof(Word);

/// The word for an operand: a place in a slot, one of the run's numbers, or none.
namespace operand {

inline constexpr Word none = -1;

constexpr Word at(SlotId slot, std::int64_t offset) noexcept {
    return 4 * StandIns::reach * slot + 2 * StandIns::reach + offset;
}
constexpr SlotId slotOf(Word word) noexcept {
    return static_cast<SlotId>(static_cast<std::uint64_t>(word) / (4 * StandIns::reach));
}
constexpr std::int64_t offsetOf(Word word) noexcept {
    return (word & (4 * StandIns::reach - 1)) - 2 * StandIns::reach;
}

constexpr Word number(std::size_t index) noexcept {
    return none - 1 - static_cast<Word>(index);
}
constexpr bool isNumber(Word word) noexcept {
    return word < none;
}
constexpr std::size_t indexOf(Word word) noexcept {
    return static_cast<std::size_t>(none - 1 - word);
}

}  // namespace operand

/// A list that is added to through a pointer, after room has been made.
class WordList {
public:
    /// The end, after which there is room for so many words.
    Word* extend(std::size_t most) {
        if (room_.size() - size_ < most) [[unlikely]] {
            room_.resize(2 * size_ + most);
        }
        return room_.data() + size_;
    }

    void endAt(const Word* end) noexcept { size_ = static_cast<std::size_t>(end - room_.data()); }
    void clear() noexcept { size_ = 0; }
    std::span<const Word> all() const noexcept { return {room_.data(), size_}; }

private:
    std::vector<Word> room_;
    std::size_t size_ = 0;
};

}  // namespace nd::detail
