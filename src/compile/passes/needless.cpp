// Passes that drop commands.

#include <algorithm>
#include <numeric>
#include <ranges>

#include "compile/passes/passes.hpp"

namespace nd::detail {
namespace {

using Command = Listing::Command;

/// How far back a repeat is looked for. What `recompute` repeats on purpose lies further apart.
constexpr std::size_t mostLookedBack = 24;

void eraseEmptied(Listing& listing) {
    std::erase_if(listing.commands, [](const Command& command) { return command.words.empty(); });
}

/// Its sweep if it moves a run of bytes into all of another slot, and otherwise null.
const Sweep* wholeCopyIn(const Listing& listing, const Command& command) {
    if (!command.sweep || command.sweep->link.kind != ChainLink::Kind::Copy) {
        return nullptr;
    }
    const Sweep& copy = *command.sweep;
    const Sweep::View& from = copy.inputs[0];
    const Sweep::View& to = copy.result;
    const bool isWhole = !from.isNumber() && from.walksLike(to) && from.slot() != to.slot() &&
                         copy.covers(to, listing.slots[to.slot()]);
    return isWhole ? &copy : nullptr;
}

/// Goes through the commands in order, and sends the uses of a dropped result to its equal.
class RepeatFinder {
public:
    explicit RepeatFinder(Listing& listing)
        : listing_(listing),
          lives_(listing.lives()),
          equals_(listing.slots.size(), operand::none) {}

    void visit(std::size_t number) {
        Command& command = listing_.commands[number];
        for (const Listing::Use& use : command.uses) {
            if (const Word equal = equals_[use.slot()]; equal != operand::none) {
                *use.word = equal + operand::offsetOf(*use.word);
            }
        }
        const auto isNeededHere = [&](const Listing::Use& use) {
            return use.writes && (use.reads || !listing_.slots[use.slot()].isTemporary() ||
                                  !isOnlyWriter(number, use.slot()));
        };
        if (std::ranges::none_of(command.uses, isNeededHere) &&
            (findSource(number) || findEarlier(number))) {
            command.words = {};
        }
    }

private:
    bool isOnlyWriter(std::size_t number, SlotId slot) const {
        return lives_[slot].first == number && lives_[slot].writers.size() == 1;
    }

    /// A GPU's libraries choose their sums' order by alignment, so there it must stay the same.
    bool findSource(std::size_t number) {
        const Sweep* const copy = wholeCopyIn(listing_, listing_.commands[number]);
        if (copy == nullptr) {
            return false;
        }
        const Sweep::View& from = copy->inputs[0];
        const SlotId to = copy->result.slot();
        const bool isAlike =
            listing_.device == Device::cpu() ||
            (listing_.slots[from.slot()].isLazy && operand::offsetOf(*from.word) == 0);
        if (!isAlike || lives_[from.slot()].isWrittenWithin(number, lives_[to].last)) {
            return false;
        }
        equals_[to] = *from.word;
        return true;
    }

    bool findEarlier(std::size_t number) {
        const Command& command = listing_.commands[number];
        for (std::size_t earlier = number - std::min(number, mostLookedBack); earlier < number;
             ++earlier) {
            const Command& first = listing_.commands[earlier];
            if (!givesTheSame(earlier, number)) {
                continue;
            }
            for (std::size_t i = 0; i < command.numbers.size(); ++i) {
                listing_.equalNumbers.emplace_back(operand::indexOf(*first.numbers[i]),
                                                   operand::indexOf(*command.numbers[i]));
            }
            for (std::size_t i = 0; i < command.uses.size(); ++i) {
                if (command.uses[i].writes) {
                    equals_[command.uses[i].slot()] = operand::at(first.uses[i].slot(), 0);
                }
            }
            return true;
        }
        return false;
    }

    bool givesTheSame(std::size_t earlier, std::size_t later) const {
        const Command& a = listing_.commands[earlier];
        const Command& b = listing_.commands[later];
        const auto isSameUse = [&](const Listing::Use& first, const Listing::Use& second) {
            if (!second.writes) {
                return *first.word == *second.word &&
                       !lives_[first.slot()].isWrittenWithin(earlier, later);
            }
            return first.writes && listing_.slots[first.slot()].isLazy &&
                   isOnlyWriter(earlier, first.slot()) &&
                   operand::offsetOf(*first.word) == operand::offsetOf(*second.word) &&
                   listing_.slots[first.slot()].capacity >=
                       listing_.slots[second.slot()].capacity &&
                   listing_.slots[first.slot()].bytes == listing_.slots[second.slot()].bytes;
        };
        const auto valueOf = [&](const Word* word) {
            return listing_.numbers[operand::indexOf(*word)];
        };
        // A fill costs no more than to keep its result would.
        const bool readsArrays = std::ranges::any_of(b.uses, &Listing::Use::reads);
        return a.words.size() == b.words.size() && a.words[0] == b.words[0] &&
               (readsArrays || (b.sweep && b.sweep->count == 1)) &&
               std::ranges::equal(a.uses, b.uses, isSameUse) &&
               std::ranges::equal(a.numbers, b.numbers, {}, valueOf, valueOf) &&
               withoutOperands(a) == withoutOperands(b);
    }

    static std::vector<Word> withoutOperands(const Command& command) {
        std::vector<Word> words{command.words.begin(), command.words.end()};
        for (const Listing::Use& use : command.uses) {
            words[static_cast<std::size_t>(use.word - command.words.data())] = operand::at(0, 0);
        }
        for (const Word* const word : command.numbers) {
            words[static_cast<std::size_t>(word - command.words.data())] = operand::number(0);
        }
        return words;
    }

    Listing& listing_;
    std::vector<Listing::Life> lives_;
    std::vector<Word> equals_;  // for each slot, the place that stands for its start
};

}  // namespace

void dropDeadCommands(Listing& listing) {
    std::vector<bool> isNeeded(listing.slots.size());
    std::transform(listing.slots.begin(), listing.slots.end(), isNeeded.begin(),
                   [](const SlotFacts& facts) { return facts.isKept; });
    for (Command& command : std::views::reverse(listing.commands)) {
        const auto matters = [&](const Listing::Use& use) {
            return use.writes && isNeeded[use.slot()];
        };
        if (std::ranges::none_of(command.uses, matters)) {
            command.words = {};
            continue;
        }
        if (const std::optional<Sweep>& sweep = command.sweep;
            sweep && sweep->covers(sweep->result, listing.slots[sweep->result.slot()])) {
            isNeeded[sweep->result.slot()] = false;
        }
        for (const Listing::Use& use : command.uses) {
            isNeeded[use.slot()] = isNeeded[use.slot()] || use.reads;
        }
    }
    eraseEmptied(listing);
}

void dropRepeatedCommands(Listing& listing) {
    RepeatFinder finder{listing};
    for (std::size_t number = 0; number < listing.commands.size(); ++number) {
        finder.visit(number);
    }
    eraseEmptied(listing);
}

void computeInPlaceOfCopies(Listing& listing) {
    std::vector<Listing::Life> lives = listing.lives();
    std::vector<std::size_t> idleFrom(listing.slots.size());  // after each slot's last use so far
    Handovers renamed;
    for (std::size_t number = 0; number < listing.commands.size(); ++number) {
        Command& command = listing.commands[number];
        if (const Sweep* const copy = wholeCopyIn(listing, command)) {
            const SlotId from = copy->inputs[0].slot();
            const SlotId to = copy->result.slot();
            const SlotFacts& source = listing.slots[from];
            // If the program fails, an older array must not have changed too early.
            if (source.isTemporary() && lives[from].last == number &&
                copy->covers(copy->inputs[0], source) && idleFrom[to] <= lives[from].first &&
                (listing.slots[to].isLazy || lives[from].first + 1 == number)) {
                renamed.emplace_back(from, to);
                lives[to].first = std::min(lives[to].first, lives[from].first);
                command.words = {};
            }
        }
        for (const Listing::Use& use : command.uses) {
            idleFrom[use.slot()] = number + 1;
        }
    }
    eraseEmptied(listing);
    listing.rename(renamed);
}

}  // namespace nd::detail
