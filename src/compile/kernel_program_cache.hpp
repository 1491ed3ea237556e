#pragma once

#include <list>
#include <vector>

#include "compile/kernel_program.hpp"

namespace nd::detail {

/// Keeps the programs that were used last. Looking one up makes no heap call.
class KernelProgramCache {
public:
    /// The key is all that a program may depend on, apart from the numbers and the room.
    KernelProgram* find(std::span<const Word> key, std::span<const Word> numbers, std::size_t room);
    KernelProgram& add(std::span<const Word> key, const Recorded& recorded, std::size_t room);

    std::size_t size() const noexcept { return entries_.size(); }

private:
    struct Entry {
        std::vector<Word> key;
        KernelProgram program;
    };

    std::list<Entry> entries_;  // the latest first
    std::size_t words_ = 0;     // of their keys
};

}  // namespace nd::detail
