#include "compile/kernel_program_cache.hpp"

#include <algorithm>

namespace nd::detail {
namespace {

constexpr std::size_t mostKernelPrograms = 256;

/// About 50,000 commands, which with their programs take some 20 MiB.
constexpr std::size_t mostKeyWords = 1 << 20;

}  // namespace

KernelProgram* KernelProgramCache::find(std::span<const Word> key, std::span<const Word> numbers,
                                        std::size_t room) {
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.key.size() == key.size() &&
               std::equal(key.data(), key.data() + key.size(), entry.key.data()) &&
               entry.program.suits(numbers, room);
    });
    if (found == entries_.end()) {
        return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, found);
    return &found->program;
}

KernelProgram& KernelProgramCache::add(std::span<const Word> key, const Recorded& recorded,
                                       std::size_t room) {
    while (!entries_.empty() &&
           (entries_.size() == mostKernelPrograms || words_ + key.size() > mostKeyWords)) {
        words_ -= entries_.back().key.size();
        entries_.pop_back();
    }
    entries_.push_front({{key.begin(), key.end()}, {recorded, room}});
    words_ += key.size();
    return entries_.front().program;
}

}  // namespace nd::detail
