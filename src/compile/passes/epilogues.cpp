// The pass that has a product do the sum and the function that follow it.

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

    bool tryAppend(MatmulCall& call, const Sweep& sweep, std::size_t number) const {
        const Word made = *static_cast<const Word*>(call.out.data);
        const SlotId slot = operand::slotOf(made);
        const Sweep::View& result = sweep.result;
        const bool takesItsPlace =
            listing_.slots[slot].isTemporary() && lives_[slot].last == number &&
            listing_.slots[result.slot()].isLazy && lives_[result.slot()].first == number;
        const auto isMade = [&](const Sweep::View& view) { return *view.word == made; };
        if (call.out.dtype != DType::Float32 || call.isNarrow() || call.accumulate ||
            call.activation || !listing_.slots[slot].isLazy || operand::offsetOf(made) != 0 ||
            sweep.link.kind != ChainLink::Kind::Map || sweep.link.compute != DType::Float32 ||
            static_cast<double>(sweep.count) !=
                command::product(call.batch) * static_cast<double>(call.rows * call.columns) ||
            !isFloats(result) || operand::offsetOf(*result.word) != 0 ||
            !std::ranges::all_of(sweep.inputs, isFloats) ||
            std::ranges::count_if(sweep.inputs, isMade) != 1 ||
            !(isMade(result) || takesItsPlace)) {
            return false;
        }
        if (sweep.inputs.size() == 1) {
            call.activation = Pointwise{sweep.link.op};
        } else if (const Sweep::View& other = sweep.inputs[isMade(sweep.inputs[0]) ? 1 : 0];
                   sweep.link.op == MapOp::Add && call.residual == nullptr &&
                   other.slot() != slot && other.slot() != result.slot()) {
            call.residual = other.word;
        } else {
            return false;
        }
        call.out.data = result.word;
        return true;
    }

    Listing& listing_;
    std::vector<Listing::Life> lives_;
    Rewriter rewriter_;
};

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

}  // namespace nd::detail
