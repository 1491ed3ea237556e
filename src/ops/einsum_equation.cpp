#include "ops/einsum_equation.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/fail.hpp"
#include "ops/indexing.hpp"

namespace nd::detail {
namespace {

EinsumTerm parseTerm(std::string_view text) {
    constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    EinsumTerm term;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (const std::size_t letter = alphabet.find(text[i]); letter != std::string_view::npos) {
            checkRank("einsum", term.letters.size() + 1);
            term.letters.append(maxRank + letter);
        } else if (text.substr(i).starts_with("...") && !term.dots) {
            term.dots = term.letters.size();
            i += 2;
        } else if (text[i] != ' ') {
            fail(R"(einsum: the term "{}" may have only letters and one "...")", text);
        }
    }
    return term;
}

/// With so many axes for the ellipsis.
EinsumLabels labelsOf(const EinsumTerm& term, std::size_t spread) {
    checkRank("einsum", term.letters.size() + spread);
    EinsumLabels all;
    for (std::size_t i = 0; i <= term.letters.size(); ++i) {
        for (std::size_t k = 0; i == term.dots && k < spread; ++k) {
            all.append(maxRank - spread + k);
        }
        if (i < term.letters.size()) {
            all.append(term.letters[i]);
        }
    }
    return all;
}

}  // namespace

EinsumTerm parseEinsum(std::string_view equation, std::span<EinsumTerm> terms) {
    const std::size_t arrow = equation.find("->");
    std::string_view rest = equation.substr(0, arrow);
    if (const auto count = std::ranges::count(rest, ',') + 1; count != std::ssize(terms)) {
        fail("einsum: \"{}\" has {} terms, but there are {} arrays", equation, count, terms.size());
    }
    LabelSet used = 0;
    LabelSet repeated = 0;
    for (EinsumTerm& term : terms) {
        const std::string_view text = rest.substr(0, rest.find(','));
        rest.remove_prefix(std::min(text.size() + 1, rest.size()));
        term = parseTerm(text);
        for (const std::int64_t label : term.letters) {
            repeated |= used & LabelSet{1} << label;
            used |= LabelSet{1} << label;
        }
    }
    if (arrow == std::string_view::npos) {
        EinsumTerm result{.dots = 0};
        for (LabelSet left = used & ~repeated; left != 0; left &= left - 1) {
            checkRank("einsum", result.letters.size() + 1);
            result.letters.append(std::countr_zero(left));
        }
        return result;
    }
    const EinsumTerm result = parseTerm(equation.substr(arrow + 2));
    const LabelSet set = setOfLabels(result.letters);
    if ((set & ~used) != 0 || std::cmp_not_equal(std::popcount(set), result.letters.size())) {
        fail("einsum: the result of \"{}\" has a letter twice, or one that no term has", equation);
    }
    return result;
}

EinsumLabels labelAxes(std::string_view equation, ArrayList operands,
                       std::span<EinsumLabels> labels) {
    std::array<EinsumTerm, mostEinsumOperands> terms;
    const EinsumTerm result = parseEinsum(equation, std::span{terms}.first(operands.size()));
    std::size_t spread = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const std::size_t letters = terms[i].letters.size();
        const std::size_t rank = operands[i].ndim();
        if (terms[i].dots ? letters > rank : letters != rank) {
            fail("einsum: term {} of \"{}\" does not suit its array, of the shape {}", i, equation,
                 operands[i].shape());
        }
        labels[i] = labelsOf(terms[i], rank - letters);
        spread = std::max(spread, rank - letters);
    }
    if (spread > 0 && !result.dots) {
        fail(R"(einsum: the result of "{}" needs "..." for the axes that have no letter)",
             equation);
    }
    return labelsOf(result, spread);
}

}  // namespace nd::detail
