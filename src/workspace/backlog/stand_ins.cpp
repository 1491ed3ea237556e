#include "workspace/backlog/stand_ins.hpp"

#include "core/fail.hpp"

namespace nd::detail {

void StandIns::clear() {
    constexpr std::size_t firstPlaces = 256;
    table_ = std::vector<std::uint32_t>(firstPlaces);
    mask_ = firstPlaces - 1;
    known_ = std::vector<Known>{};
}

StandIns::Known& StandIns::add(Buffer& buffer) {
    if (known_.size() == mostKnown) {
        fail("compile: the function has more than {} arrays at once", mostKnown);
    }
    if (4 * known_.size() >= table_.size()) {
        table_ = std::vector<std::uint32_t>(2 * table_.size());
        mask_ = table_.size() - 1;
        for (const Known& known : known_) {
            table_[placeOf(*known.buffer)] = known.number + 1;
        }
    }
    const auto number = static_cast<std::uint32_t>(known_.size());
    known_.push_back({.buffer = &buffer, .number = number});
    table_[placeOf(buffer)] = number + 1;
    return known_.back();
}

}  // namespace nd::detail
