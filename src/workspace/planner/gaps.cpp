#include "workspace/planner/gaps.hpp"

#include <bit>
#include <cstddef>

namespace nd::detail::planner {
namespace {

constexpr std::uint32_t wordBits = 64;

std::uint64_t bitAt(std::uint32_t position) {
    return std::uint64_t{1} << (position % wordBits);
}

std::uint32_t highestBit(std::uint64_t word) {
    return wordBits - 1 - static_cast<std::uint32_t>(std::countl_zero(word));
}

}  // namespace

Gaps::Gaps(std::uint32_t sections) : endOf_(std::size_t{sections} + 1) {
    std::size_t words = endOf_.size();
    do {
        words = (words + wordBits - 1) / wordBits;
        layers_.emplace_back(words);
    } while (words > 1);
    add({0, sections});
}

std::optional<Interval> Gaps::around(std::uint32_t section) const {
    const std::optional<std::uint32_t> begin = lastBeginUpTo(section);
    if (!begin || endOf_[*begin] <= section) {
        return std::nullopt;
    }
    return Interval{*begin, endOf_[*begin]};
}

void Gaps::occupy(Interval interval) {
    const Interval gap = around(interval.begin).value_or(interval);
    remove(gap);
    add({gap.begin, interval.begin});
    add({interval.end, gap.end});
}

void Gaps::release(Interval interval) {
    if (const std::uint32_t end = endOf_[interval.end]; end != 0) {
        remove({interval.end, end});
        interval.end = end;
    }
    if (const auto before = interval.begin > 0 ? around(interval.begin - 1) : std::nullopt) {
        endOf_[before->begin] = interval.end;
    } else {
        add(interval);
    }
}

void Gaps::add(Interval gap) {
    if (gap.length() == 0) {
        return;
    }
    endOf_[gap.begin] = gap.end;
    std::uint32_t position = gap.begin;
    for (auto& layer : layers_) {
        layer[position / wordBits] |= bitAt(position);
        position /= wordBits;
    }
}

void Gaps::remove(Interval gap) {
    endOf_[gap.begin] = 0;
    std::uint32_t position = gap.begin;
    for (auto& layer : layers_) {
        std::uint64_t& word = layer[position / wordBits];
        word &= ~bitAt(position);
        if (word != 0) {
            return;
        }
        position /= wordBits;
    }
}

std::optional<std::uint32_t> Gaps::lastBeginUpTo(std::uint32_t section) const {
    // Climb until a word has a mark at or before the position, then descend along the last marks.
    std::uint32_t position = section;
    for (std::size_t layer = 0;; ++layer) {
        const std::uint32_t word = position / wordBits;
        const std::uint64_t marks = layers_[layer][word] & (2 * bitAt(position) - 1);
        if (marks != 0) {
            position = word * wordBits + highestBit(marks);
            for (; layer > 0; --layer) {
                position = position * wordBits + highestBit(layers_[layer - 1][position]);
            }
            return position;
        }
        if (word == 0) {
            return std::nullopt;
        }
        position = word - 1;
    }
}

}  // namespace nd::detail::planner
