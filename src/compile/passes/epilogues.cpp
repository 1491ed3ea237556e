// The passes that have a small product on a GPU do its neighbours' work in the same launch.

#include "compile/passes/passes.hpp"
#include "compile/passes/rewriting.hpp"

namespace nd::detail {
namespace {

/// A larger product takes far longer than the launch that would be saved.
constexpr double mostTermsWithEpilogue = 1 << 27;

class EpilogueFinder {
public:
    explicit EpilogueFinder(Listing& listing) : listing_(listing), lives_(listing.lives()) {}

    /// Makes the command of this number part of the product, or returns false.
    bool tryAppend(Listing::Command& product, std::size_t number) {
        const Listing::Command& next = listing_.commands[number];
        command::Matmul matmul;
        if (product.terms > mostTermsWithEpilogue || !next.sweep ||
            !rewriter_.tryRead(product, matmul) || !tryAppend(matmul.call, *next.sweep, number)) {
            return false;
        }
        product = rewriter_.write(listing_, matmul, product);
        product.ops.push_back(next.ops.front());
        return true;
    }

private:
    static bool isFloats(const Sweep::View& view) {
        return !view.isNumber() && view.dtype == DType::Float32 && view.isCompact();
    }

    bool tryAppend(MatmulCall& call, const Sweep& sweep, std::size_t number) {
        const Word made = *static_cast<const Word*>(call.out.data);
        const SlotId slot = operand::slotOf(made);
        const Sweep::View& result = sweep.result;
        const bool takesItsPlace =
            listing_.slots[slot].isTemporary() && lives_[slot].last == number &&
            listing_.slots[result.slot()].isLazy && lives_[result.slot()].first == number;
        const auto isMade = [&](const Sweep::View& view) { return *view.word == made; };
        const auto isTerm = [&](const Sweep::View& view) {
            if (view.isNumber()) {
                return view.dtype == DType::Float32;
            }
            return isFloats(view) &&
                   (isMade(view) || (view.slot() != slot && view.slot() != result.slot()));
        };
        if (call.out.dtype != DType::Float32 || call.isNarrow() || call.accumulate ||
            call.activation || !listing_.slots[slot].isLazy || operand::offsetOf(made) != 0 ||
            sweep.link.kind != ChainLink::Kind::Map || sweep.link.compute != DType::Float32 ||
            static_cast<double>(sweep.count) !=
                command::product(call.batch) * static_cast<double>(call.rows * call.columns) ||
            !isFloats(result) || operand::offsetOf(*result.word) != 0 ||
            !std::ranges::all_of(sweep.inputs, isTerm) ||
            std::ranges::count_if(sweep.inputs, isMade) != 1 ||
            !(isMade(result) || takesItsPlace)) {
            return false;
        }
        if (sweep.inputs.size() == 1) {
            call.activation = Pointwise{sweep.link.op};
        } else if (call.combination.terms.empty()) {
            std::ranges::transform(sweep.inputs, terms_.begin(), [&](const Sweep::View& view) {
                static constexpr std::int64_t adjacent = 1;
                return Strided{isMade(view) ? nullptr : view.word, view.dtype, &adjacent,
                               view.isNumber()};
            });
            call.combination = {sweep.link.op, {terms_.data(), sweep.inputs.size()}};
        } else {
            return false;
        }
        call.out.data = result.word;
        return true;
    }

    Listing& listing_;
    std::vector<Listing::Life> lives_;
    Rewriter rewriter_;
    std::array<Strided, 3> terms_;
};

/// Whether neither writes to a slot that the other uses.
bool areIndependent(const Listing::Command& a, const Listing::Command& b) {
    return std::ranges::none_of(a.uses, [&](const Listing::Use& one) {
        return std::ranges::any_of(b.uses, [&](const Listing::Use& other) {
            return one.slot() == other.slot() && (one.writes || other.writes);
        });
    });
}

/// The product with the reduction as its side sums, if the two suit that.
std::optional<Listing::Command> withSums(Listing& listing, Rewriter& rewriter,
                                         const Listing::Command& product,
                                         const Listing::Command& reduction) {
    command::Reduce reduce;
    command::Matmul matmul;
    if (product.terms > mostTermsWithEpilogue || !rewriter.tryRead(reduction, reduce) ||
        !rewriter.tryRead(product, matmul) || matmul.call.out.dtype != DType::Float32 ||
        matmul.call.sums.in != nullptr || reduce.reducer.op != ReduceOp::Sum ||
        reduce.reducer.divisor != 1 || reduce.compute != DType::Float32 ||
        reduce.in.dtype != DType::Float32 || !reduce.in.isAdjacent() || reduce.lanes.inner <= 1 ||
        reduce.lanes.length == 0 || !areIndependent(product, reduction)) {
        return std::nullopt;
    }
    matmul.call.sums = {reduce.lanes, reduce.in.data, reduce.out};
    Listing::Command both = rewriter.write(listing, matmul, product);
    both.origin = std::min(product.origin, reduction.origin);
    both.ops.push_back(reduction.ops.front());
    return both;
}

}  // namespace

void fuseEpilogues(Listing& listing) {
    if (listing.device == Device::cpu()) {
        return;
    }
    EpilogueFinder finder{listing};
    std::vector<Listing::Command> commands;
    for (std::size_t number = 0; number < listing.commands.size(); ++number) {
        if (commands.empty() || !finder.tryAppend(commands.back(), number)) {
            commands.push_back(std::move(listing.commands[number]));
        }
    }
    listing.commands = std::move(commands);
}

void joinSumsToProducts(Listing& listing) {
    if (listing.device == Device::cpu()) {
        return;
    }
    Rewriter rewriter;
    std::vector<Listing::Command> commands;
    for (Listing::Command& next : listing.commands) {
        std::optional<Listing::Command> both;
        if (!commands.empty()) {
            both = withSums(listing, rewriter, commands.back(), next);
            both = both ? both : withSums(listing, rewriter, next, commands.back());
        }
        if (both) {
            commands.back() = *std::move(both);
        } else {
            commands.push_back(std::move(next));
        }
    }
    listing.commands = std::move(commands);
}

}  // namespace nd::detail
