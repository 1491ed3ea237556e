#include "compile/timetable.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>
#include <utility>

namespace nd::detail {
namespace {

using ActionKind = Timetable::Action::Kind;

constexpr double impossible = std::numeric_limits<double>::infinity();

/// A byte moves in about the time of this many multiply-adds of a product.
constexpr double termsPerByte = 2;

/// Bounds on the commands behind one result, and on how often a command runs on average.
constexpr int deepestRepeat = 48;
constexpr std::size_t mostRunsEach = 8;

class Scheduler {
public:
    Scheduler(const Listing& listing, std::size_t room)
        : listing_(listing), lives_(listing.lives()), states_(lives_.size()), room_(room) {
        for (std::size_t number = listing.commands.size(); number-- > 0;) {
            for (const Listing::Use& use : listing.commands[number].uses) {
                states_[use.slot()].usesAhead.push_back(number);
            }
        }
    }

    Timetable finish() && {
        for (; now_ < listing_.commands.size(); ++now_) {
            run(now_, ActionKind::Run);
            dropRecalled();
        }
        for (SlotId slot = 0; slot < states_.size(); ++slot) {
            if (listing_.slots[slot].isLazy && listing_.slots[slot].isKept &&
                !states_[slot].isPlaced) {
                place(slot);
            }
        }
        dropOlderSlots();
        return std::move(timetable_);
    }

private:
    struct State {
        std::vector<std::size_t> usesAhead;  // the next one last
        bool isPlaced = false;
        int pins = 0;

        // What `costToHave` last gave, and for which question.
        double cost = 0;
        std::size_t question = 0;
    };

    void add(ActionKind kind, std::size_t number) {
        timetable_.actions.push_back({kind, static_cast<std::uint32_t>(number)});
    }

    void place(SlotId slot) {
        add(ActionKind::Place, slot);
        states_[slot].isPlaced = true;
        used_ += listing_.slots[slot].capacity;
        timetable_.peak = std::max(timetable_.peak, used_);
        if (listing_.slots[slot].isTemporary()) {
            placed_.push_back(slot);
        }
    }

    void drop(SlotId slot) {
        add(ActionKind::Drop, slot);
        states_[slot].isPlaced = false;
        used_ -= listing_.slots[slot].capacity;
        *std::ranges::find(std::views::reverse(placed_), slot) = placed_.back();
        placed_.pop_back();
    }

    bool lacksBytes(SlotId slot) const {
        return listing_.slots[slot].isLazy && !states_[slot].isPlaced;
    }

    void run(std::size_t number, ActionKind kind) {
        const std::vector<Listing::Use>& uses = listing_.commands[number].uses;
        for (const Listing::Use& use : uses) {
            ++states_[use.slot()].pins;
        }
        for (const Listing::Use& use : uses) {
            if (const SlotId slot = use.slot(); lacksBytes(slot) && lives_[slot].first < number) {
                run(lives_[slot].first, ActionKind::Repeat);
            }
        }
        for (const Listing::Use& use : uses) {
            if (lacksBytes(use.slot())) {
                makeRoom(listing_.slots[use.slot()].capacity);
                place(use.slot());
            }
        }
        const std::size_t scratch = listing_.commands[number].scratch;
        makeRoom(scratch);
        timetable_.peak = std::max(timetable_.peak, used_ + scratch);
        add(kind, number);
        timetable_.repeats += kind == ActionKind::Repeat ? 1 : 0;
        for (const Listing::Use& use : uses) {
            State& state = states_[use.slot()];
            if (kind == ActionKind::Run) {
                state.usesAhead.pop_back();
            }
            if (--state.pins == 0 && state.usesAhead.empty() &&
                listing_.slots[use.slot()].isTemporary()) {
                kind == ActionKind::Run ? drop(use.slot()) : recalled_.push_back(use.slot());
            }
        }
    }

    /// What was dead and has been computed again stays for the command at hand, whose other inputs
    /// may follow from it too.
    void dropRecalled() {
        for (const SlotId slot : std::exchange(recalled_, {})) {
            if (states_[slot].isPlaced) {
                drop(slot);
            }
        }
    }

    // Once it drops no more, no command runs twice for another.
    void makeRoom(std::size_t bytes) {
        while (used_ + bytes > room_ &&
               timetable_.repeats < mostRunsEach * listing_.commands.size()) {
            double least = impossible;
            SlotId chosen = 0;
            for (const SlotId slot : placed_) {
                if (const double loss = lossOfDropping(slot); loss < least) {
                    least = loss;
                    chosen = slot;
                }
            }
            if (least == impossible) {
                return;
            }
            drop(chosen);
        }
    }

    /// The work that it adds, for each byte and command for which it frees the room.
    double lossOfDropping(SlotId slot) {
        if (states_[slot].pins > 0) {
            return impossible;
        }
        if (states_[slot].usesAhead.empty()) {
            return 0;
        }
        const std::size_t due = states_[slot].usesAhead.back();
        ++question_;
        return costToRepeat(slot, due, 0) / static_cast<double>(listing_.slots[slot].capacity) /
               static_cast<double>(due - now_ + 1);
    }

    /// What it takes to compute a slot again, at any time up to the command `due`.
    double costToRepeat(SlotId slot, std::size_t due, int depth) {
        const std::size_t number = lives_[slot].first;
        if (depth == deepestRepeat ||
            !std::ranges::equal(lives_[slot].writers, std::array{number})) {
            return impossible;
        }
        const Listing::Command& command = listing_.commands[number];
        double cost = command.terms;
        for (const Listing::Use& use : command.uses) {
            const SlotFacts& facts = listing_.slots[use.slot()];
            const Listing::Life& life = lives_[use.slot()];
            if (life.isWrittenWithin(number, due) ||
                (use.writes &&
                 (use.reads || !facts.isLazy || life.first != number || life.writers.size() > 1))) {
                return impossible;
            }
            cost += termsPerByte * static_cast<double>(facts.capacity) +
                    (use.writes ? 0 : costToHave(use.slot(), due, depth + 1));
        }
        return cost;
    }

    /// One that is dropped later is then checked for itself, up to its next use.
    double costToHave(SlotId slot, std::size_t due, int depth) {
        State& state = states_[slot];
        if (!listing_.slots[slot].isTemporary() || (state.isPlaced && lives_[slot].last >= due)) {
            return 0;
        }
        if (state.question != question_) {
            state.cost = costToRepeat(slot, due, depth);
            state.question = question_;
        }
        return state.cost;
    }

    /// Only the backlog may still have them, so they are let go as early as they can be.
    void dropOlderSlots() {
        std::vector<Timetable::Action> reversed;
        std::vector<bool> isSeen(states_.size());
        for (const Timetable::Action& action : std::views::reverse(timetable_.actions)) {
            if (action.runs()) {
                for (const Listing::Use& use : listing_.commands[action.number].uses) {
                    if (!listing_.slots[use.slot()].isLazy && !isSeen[use.slot()]) {
                        isSeen[use.slot()] = true;
                        reversed.push_back({ActionKind::Drop, use.slot()});
                    }
                }
            }
            reversed.push_back(action);
        }
        timetable_.actions.assign(reversed.rbegin(), reversed.rend());
    }

    const Listing& listing_;
    std::vector<Listing::Life> lives_;
    std::vector<State> states_;
    std::vector<SlotId> placed_;  // the temporaries
    std::vector<SlotId> recalled_;
    std::size_t room_;
    std::size_t used_ = 0;
    std::size_t now_ = 0;
    std::size_t question_ = 0;
    Timetable timetable_;
};

}  // namespace

Timetable makeTimetable(const Listing& listing, std::size_t room) {
    return Scheduler{listing, room}.finish();
}

}  // namespace nd::detail
