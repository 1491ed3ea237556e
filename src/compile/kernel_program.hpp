#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <nd/detail/ref.hpp>

#include "backend/accelerator.hpp"
#include "compile/timetable.hpp"

namespace nd::detail {

/// What the passes make of a backlog's commands. It serves any backlog with equal commands and
/// slots, whatever its buffers and numbers are.
struct KernelProgram {
    struct Step {
        std::size_t start;   ///< among the words
        std::size_t origin;  ///< the number of the first recorded command in it
        std::vector<const char*> ops;
        std::vector<SlotId> written;
        std::vector<std::size_t> scratch{};  ///< what its kernel took in the last run on a GPU
    };

    /// The launches of one run on a GPU.
    struct Graph {
        std::vector<Word> conditions;  ///< all addresses and tunable numbers
        std::unique_ptr<Recording> recording{};
        std::uint64_t runsToWait = 0;  ///< before it is recorded
        int refusals = 0;
    };

    /// `room` is for the bytes that it places.
    KernelProgram(const Recorded& recorded, std::size_t room);

    /// For a backlog with equal commands and slots.
    bool suits(std::span<const Word> numbers, std::size_t room) const;

    std::vector<Word> words;
    std::vector<Step> steps;
    std::vector<SlotFacts> slots;
    Timetable timetable;
    std::vector<std::size_t> tunables;
    double work = 0;  ///< in bytes moved, or their equal in products

    // What runs on a GPU have left.
    bool knowsScratch = false;
    std::vector<Graph> graphs;  ///< the latest first
    Ref numbersOnDevice;
    std::vector<Word> uploaded;

private:
    std::vector<std::pair<std::size_t, std::size_t>> equalNumbers_;
    std::size_t room_;
};

}  // namespace nd::detail
