#include "compile/kernel_program.hpp"

#include <algorithm>

#include "compile/passes/passes.hpp"

namespace nd::detail {
namespace {

/// A share of the room is left for kernels' scratch, and for the gaps of a plan.
std::size_t withMargin(std::size_t room) noexcept {
    return room - room / 16;
}

}  // namespace

KernelProgram::KernelProgram(const Recorded& recorded, std::size_t room) : room_(room) {
    Listing listing{recorded};
    dropDeadCommands(listing);
    dropRepeatedCommands(listing);
    computeInPlaceOfCopies(listing);
    Handovers handovers = fuseSweeps(listing);
    cutAttentionIntoStrips(listing);
    std::erase_if(handovers, [&](const auto& pair) {
        return listing.slots[pair.first].capacity != listing.slots[pair.second].capacity;
    });
    // A result that has been written over cannot be the source of a repeat.
    if (room != SIZE_MAX) {
        timetable = makeTimetable(listing, withMargin(room));
    }
    if (timetable.repeats == 0) {
        listing.rename(handovers);
        timetable = makeTimetable(listing, SIZE_MAX);
    }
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
