#include "trace/formula.hpp"

#include <algorithm>
#include <cmath>

namespace nd::detail {
namespace {

constexpr double largestExact = 0x1p40;     // so that no step of a fit overflows or rounds
constexpr std::int64_t largestDivisor = 4;  // probes have all remainders of no larger one

double combined(Formula::Term term, double total, std::int64_t length) {
    const auto other = static_cast<double>(length);
    return term == Formula::Term::Product ? total * other
           : term == Formula::Term::Sum   ? total + other
                                          : total - other;
}

std::optional<Formula> fit(const Series& numbers, std::span<const Series> lengths,
                           Formula formula) {
    std::vector<double> terms(lengths[formula.lengths[0]].begin(),
                              lengths[formula.lengths[0]].end());
    for (const std::size_t other : std::span{formula.lengths}.subspan(1)) {
        for (std::size_t i = 0; i < terms.size(); ++i) {
            terms[i] = combined(formula.term, terms[i], lengths[other][i]);
        }
    }
    const auto scaled = [&](auto term) {
        return static_cast<double>(numbers[term - terms.begin()]) *
               static_cast<double>(formula.over);
    };
    const auto [least, most] = std::ranges::minmax_element(terms);
    if (*least == *most) {
        return std::nullopt;
    }
    const double times = std::round((scaled(most) - scaled(least)) / (*most - *least));
    double lowest = -HUGE_VAL;
    double highest = HUGE_VAL;
    for (auto term = terms.begin(); term != terms.end(); ++term) {
        if (std::abs(scaled(term)) > largestExact || std::abs(times * *term) > largestExact) {
            return std::nullopt;
        }
        lowest = std::max(lowest, scaled(term) - times * *term);
        highest = std::min(highest, scaled(term) - times * *term);
    }
    if (lowest - highest >= static_cast<double>(formula.over)) {
        return std::nullopt;
    }
    formula.times = static_cast<std::int64_t>(times);
    formula.plus = static_cast<std::int64_t>(lowest);
    return formula;
}

}  // namespace

std::int64_t Formula::at(std::span<const std::int64_t> given) const {
    auto total = static_cast<double>(given.front());
    for (const std::int64_t length : given.subspan(1)) {
        total = combined(term, total, length);
    }
    const double scaled = static_cast<double>(times) * total + static_cast<double>(plus);
    return static_cast<std::int64_t>(
        std::floor(std::clamp(scaled / static_cast<double>(over), -0x1p62, 0x1p62)));
}

std::optional<Formula> fitFormula(const Series& numbers, std::span<const Series> lengths) {
    using enum Formula::Term;
    std::optional<Formula> found;
    const auto attempt = [&](Formula formula) {
        found = found ? found : fit(numbers, lengths, std::move(formula));
    };
    const std::size_t count = lengths.size();
    for (std::size_t a = 0; a < count; ++a) {
        attempt({Product, {a}});
    }
    for (std::size_t a = 0; a < count && !found; ++a) {
        for (std::size_t b = 0; b <= a; ++b) {
            for (const Formula::Term term : {Product, Sum, Difference}) {
                attempt({term, {a, b}});
            }
        }
    }
    for (std::size_t a = 0; a < count && !found; ++a) {
        for (std::int64_t over = 2; over <= largestDivisor; ++over) {
            attempt({.term = Product, .lengths = {a}, .over = over});
        }
        for (std::size_t b = 0; b <= a; ++b) {
            for (std::size_t c = 0; c <= b; ++c) {
                attempt({Product, {a, b, c}});
            }
        }
    }
    return found;
}

}  // namespace nd::detail
