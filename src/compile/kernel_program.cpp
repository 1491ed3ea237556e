#include "compile/kernel_program.hpp"

#include <algorithm>
#include <optional>

#include "compile/passes/passes.hpp"

namespace nd::detail {
namespace {

/// A share of the room is left for kernels' scratch, and for the gaps of a plan.
std::size_t withMargin(std::size_t room) noexcept {
    return room - room / 16;
}

/// A listing after the passes.
struct Candidate {
    /// With a room, it repeats commands to fit that.
    Candidate(const Recorded& recorded, std::size_t mostLinks, std::optional<std::size_t> room)
        : listing(recorded) {
        dropDeadCommands(listing);
        dropRepeatedCommands(listing);
        computeInPlaceOfCopies(listing);
        fuseEpilogues(listing);
        joinSumsToProducts(listing);
        Handovers handovers = fuseSweeps(listing, mostLinks);
        cutAttentionIntoStrips(listing);
        // A result that has been written over cannot be the source of a repeat.
        std::erase_if(handovers, [&](const auto& pair) {
            return room ||
                   listing.slots[pair.first].capacity != listing.slots[pair.second].capacity;
        });
        listing.rename(handovers);
        timetable = makeTimetable(listing, room.value_or(SIZE_MAX));
    }

    Listing listing;
    Timetable timetable;
};

/// The fastest that fits, or else the smallest. A chain has all its results at once, and so may
/// need more room than its links would one by one.
std::unique_ptr<Candidate> bestCandidate(const Recorded& recorded, std::size_t room) {
    std::unique_ptr<Candidate> best;
    for (const std::size_t mostLinks : {ChainCall::mostLinks, std::size_t{1}}) {
        for (const bool repeats : {false, true}) {
            auto next = std::make_unique<Candidate>(recorded, mostLinks,
                                                    repeats ? std::optional{room} : std::nullopt);
            if (next->timetable.peak <= room) {
                return next;
            }
            if (best == nullptr || next->timetable.peak < best->timetable.peak) {
                best = std::move(next);
            }
        }
    }
    return best;
}

}  // namespace

KernelProgram::KernelProgram(const Recorded& recorded, std::size_t room) : room_(room) {
    const std::unique_ptr<Candidate> best = bestCandidate(recorded, withMargin(room));
    Listing& listing = best->listing;
    timetable = std::move(best->timetable);
    slots = listing.slots;
    equalNumbers_ = std::move(listing.equalNumbers);
    for (Listing::Command& command : listing.commands) {
        Step& step =
            steps.emplace_back(Step{words.size(), command.origin, std::move(command.ops), {}});
        words.insert(words.end(), command.words.begin(), command.words.end());
        tunables.insert(tunables.end(), command.tunables.begin(), command.tunables.end());
        work += command.terms / 2;
        for (const Listing::Use& use : command.uses) {
            work += static_cast<double>(listing.slots[use.slot()].bytes * step.ops.size());
            if (use.writes) {
                step.written.push_back(use.slot());
            }
        }
    }
}

// One that repeats work is made anew once there is clearly more room.
bool KernelProgram::suits(std::span<const Word> numbers, std::size_t room) const {
    const bool fits = timetable.peak <= withMargin(room) || room == room_;
    const bool isTooFrugal = timetable.repeats > 0 && withMargin(room) > room_;
    return fits && !isTooFrugal && std::ranges::all_of(equalNumbers_, [&](const auto& pair) {
               return numbers[pair.first] == numbers[pair.second];
           });
}

}  // namespace nd::detail
