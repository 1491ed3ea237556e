#pragma once

#include <random>

#include "workspace/workspace_support.hpp"

namespace nd::test {

/// Numbers that depend on the seed alone, with any standard library.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::size_t below(std::size_t count) { return engine_() % count; }
    bool oneIn(std::size_t count) { return below(count) == 0; }

private:
    std::mt19937_64 engine_;
};

/// Puts a new array in a variable, after dropping what that held. With 0 bytes it only drops.
struct Step {
    std::size_t variable;
    std::size_t bytes;
};

/// The requests and drops of one cycle.
using Pattern = std::vector<Step>;

inline Pattern randomPattern(Dice& dice, std::size_t steps, std::size_t variables,
                             std::size_t largest) {
    Pattern pattern(steps);
    for (Step& step : pattern) {
        step = {dice.below(variables), dice.oneIn(5) ? 0 : 1 + dice.below(largest)};
    }
    return pattern;
}

}  // namespace nd::test
