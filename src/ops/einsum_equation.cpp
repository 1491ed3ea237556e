#include "ops/einsum_equation.hpp"

#include <algorithm>
#include <bit>

#include "core/fail.hpp"
#include "ops/indexing.hpp"

namespace nd::detail {
namespace {

constexpr LabelSet ellipsisLabels = (LabelSet{1} << maxRank) - 1;

/// The letters of one term, and the place of its ellipsis among them.
struct WrittenTerm {
    explicit WrittenTerm(std::string_view text) {
        constexpr std::string_view alphabet =
            "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        for (std::size_t i = 0; i < text.size(); ++i) {
            if (const std::size_t letter = alphabet.find(text[i]);
                letter != std::string_view::npos) {
                checkRank("einsum", letters.size() + 1);
                letters.append(maxRank + letter);
            } else if (text.substr(i).starts_with("...") && !dots) {
                dots = letters.size();
                i += 2;
            } else if (text[i] != ' ') {
                fail(R"(einsum: the term "{}" may have only letters and one "...")", text);
            }
        }
    }

    /// With so many axes for the ellipsis.
    EinsumLabels labels(std::size_t spread) const {
        checkRank("einsum", letters.size() + spread);
        EinsumLabels all;
        for (std::size_t i = 0; i <= letters.size(); ++i) {
            for (std::size_t k = 0; i == dots && k < spread; ++k) {
                all.append(maxRank - spread + k);
            }
            if (i < letters.size()) {
                all.append(letters[i]);
            }
        }
        return all;
    }

    EinsumLabels letters;
    std::optional<std::size_t> dots;
};

}  // namespace

EinsumLabels parseEinsum(std::string_view equation, ArrayList operands,
                         std::span<EinsumLabels> labels) {
    const std::size_t arrow = equation.find("->");
    std::string_view rest = equation.substr(0, arrow);
    if (const auto terms = std::ranges::count(rest, ',') + 1; terms != std::ssize(operands)) {
        fail("einsum: \"{}\" has {} terms, but there are {} arrays", equation, terms,
             operands.size());
    }
    LabelSet used = 0;
    LabelSet repeated = 0;
    for (std::size_t i = 0; i < operands.size(); ++i) {
        const std::string_view text = rest.substr(0, rest.find(','));
        rest.remove_prefix(std::min(text.size() + 1, rest.size()));
        const WrittenTerm term{text};
        const std::size_t rank = operands[i].ndim();
        if (term.dots ? term.letters.size() > rank : term.letters.size() != rank) {
            fail("einsum: the term \"{}\" does not suit array {}, of the shape {}", text, i,
                 operands[i].shape());
        }
        labels[i] = term.labels(rank - term.letters.size());
        for (const std::int64_t label : labels[i]) {
            repeated |= used & LabelSet{1} << label;
            used |= LabelSet{1} << label;
        }
    }
    if (arrow == std::string_view::npos) {
        EinsumLabels result;
        for (LabelSet left = used & (ellipsisLabels | ~repeated); left != 0; left &= left - 1) {
            checkRank("einsum", result.size() + 1);
            result.append(std::countr_zero(left));
        }
        return result;
    }
    const WrittenTerm term{equation.substr(arrow + 2)};
    const auto spread = static_cast<std::size_t>(std::popcount(used & ellipsisLabels));
    if (spread > 0 && !term.dots) {
        fail(R"(einsum: the result of "{}" needs "..." for the axes that have no letter)",
             equation);
    }
    const EinsumLabels result = term.labels(spread);
    const LabelSet set = setOfLabels(result);
    if ((set & ~used) != 0 || std::cmp_not_equal(std::popcount(set), result.size())) {
        fail("einsum: the result of \"{}\" has a letter twice, or one that no term has", equation);
    }
    return result;
}

}  // namespace nd::detail
