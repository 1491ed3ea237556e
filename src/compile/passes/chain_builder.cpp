#include "compile/passes/chain_builder.hpp"

#include <algorithm>
#include <bitset>

namespace nd::detail {
namespace {

using View = Sweep::View;

/// With no more positions, a chain's layout does not matter to its speed.
constexpr std::int64_t fewPositions = 256;

/// On a GPU the same holds for its dtypes, up to where a launch costs more than the work.
constexpr std::int64_t fewPositionsOnGpu = 1 << 16;

/// The host's single kernels have ways to deal with shorter rows, and smaller matrices of them.
constexpr std::int64_t shortestRow = 16;
constexpr std::int64_t smallestMatrix = 256;

bool isSameView(const View& a, const View& b) {
    return *a.word == *b.word && a.walksLike(b);
}

/// The view's stride for an axis that moves by so many positions.
std::int64_t strideFor(const View& view, std::int64_t step) {
    for (std::size_t axis = view.lengths.size(); axis-- > 0; step /= view.lengths[axis]) {
        if (step < view.lengths[axis]) {
            return view.strides[axis] * step;
        }
    }
    return 0;
}

}  // namespace

bool ChainBuilder::Space::cutAt(std::int64_t step) {
    const auto next = std::ranges::lower_bound(steps, step);
    if (step == count || (next != steps.end() && *next == step)) {
        return true;
    }
    if (step % next[-1] != 0 || (next != steps.end() ? *next : count) % step != 0 ||
        steps.size() == maxRank) {
        return false;
    }
    steps.insert(next, step);
    return true;
}

bool ChainBuilder::Space::cutFor(const View& view) {
    std::int64_t step = 1;
    for (std::size_t axis = view.lengths.size(); axis-- > 0;) {
        step *= view.lengths[axis];
        if (!cutAt(step)) {
            return false;
        }
    }
    return true;
}

bool ChainBuilder::suits(const Sweep& sweep) const {
    const bool onHost = listing_.device == Device::cpu();
    const bool isSmall = sweep.count <= (onHost ? fewPositions : fewPositionsOnGpu);
    const auto suitsView = [&](const View& view) {
        const bool runsAlong =
            view.strides.empty() || view.strides[-1] == 0 || view.strides[-1] == 1;
        const bool meetsResult = !view.isNumber() && view.slot() == sweep.result.slot();
        return (runsAlong || isSmall) && view.lengths.size() < maxRank &&
               (onHost || isSmall || ChainCall::isFastOnGpu(view.dtype)) &&
               (!meetsResult || (&view == &sweep.result) ||
                (sweep.link.kind == ChainLink::Kind::Map && isSameView(view, sweep.result)));
    };
    const bool suitsLink =
        onHost ? sweep.rowLength <= ChainCall::longestRow
               : sweep.rowLength == 0 && (isSmall || sweep.link.compute == DType::Float32);
    return suitsLink && suitsView(sweep.result) && std::ranges::all_of(sweep.inputs, suitsView);
}

bool ChainBuilder::isWorthIt(const Space& space) const {
    const auto reaches = [&](std::size_t axis, std::int64_t least) {
        return space.steps.size() <= axis || space.steps[axis] >= least;
    };
    return listing_.device != Device::cpu() || space.count <= fewPositions ||
           (reaches(1, shortestRow) && reaches(2, smallestMatrix));
}

bool ChainBuilder::clashes(const View& view, bool writes) const {
    return !view.isNumber() && std::ranges::any_of(values_, [&](const Value& value) {
        return (writes || value.isResult) && !value.view.isNumber() &&
               value.view.slot() == view.slot() && !isSameView(value.view, view);
    });
}

bool ChainBuilder::isIndependentOf(const Listing::Command& command) const {
    return total_.out == nullptr &&
           std::ranges::none_of(command.uses, [&](const Listing::Use& use) {
               return std::ranges::any_of(values_, [&](const Value& value) {
                   return (use.writes || value.isResult) && !value.view.isNumber() &&
                          value.view.slot() == use.slot();
               });
           });
}

bool ChainBuilder::isStored(const Value& value, std::size_t lastMember) const {
    if (!value.isResult || !value.isCurrent) {
        return false;
    }
    const SlotId slot = value.view.slot();
    return listing_.slots[slot].isKept || lives_[slot].last > lastMember;
}

/// If the chain ended with this sweep, or a few more.
std::size_t ChainBuilder::arraysWith(const Sweep& sweep, std::size_t number) const {
    const auto isArray = [&](const Value& value) {
        return value.isResult ? isStored(value, number) : !value.view.isNumber();
    };
    const auto isNew = [&](const View& view) {
        return !view.isNumber() && std::ranges::none_of(values_, [&](const Value& value) {
            return isSameView(value.view, view);
        });
    };
    return static_cast<std::size_t>(std::ranges::count_if(values_, isArray) +
                                    std::ranges::count_if(sweep.inputs, isNew) + 1);
}

bool ChainBuilder::tryEndInTotal(const Sweep& sweep, std::size_t number) {
    const View& input = sweep.inputs[0];
    const auto terms = std::ranges::find_if(values_, [&](const Value& value) {
        return value.isCurrent && value.isResult && isSameView(value.view, input);
    });
    const auto isOverwritten = [](const Value& value) {
        return !value.isResult && !value.isCurrent;
    };
    const auto meetsResult = [&](const Value& value) {
        return !value.view.isNumber() && value.view.slot() == sweep.result.slot();
    };
    if (listing_.device != Device::cpu() || !takesMore_ || space_.rowLength != 0 ||
        sweep.count != space_.count || sumsSquares(sweep.link.reducer.op) ||
        input.dtype != sweep.link.compute || !isFloating(input.dtype) || terms == values_.end() ||
        isStored(*terms, number) || std::ranges::any_of(values_, isOverwritten) ||
        std::ranges::any_of(values_, meetsResult)) {
        return false;
    }
    total_ = {sweep.link.reducer,
              {sweep.count / sweep.rowLength, sweep.rowLength},
              static_cast<std::uint8_t>(terms - values_.begin()),
              sweep.result.word};
    members_.push_back(number);
    takesMore_ = false;
    return true;
}

bool ChainBuilder::tryAdd(Sweep sweep, std::size_t number) {
    if (!isEmpty() && sweep.link.kind == ChainLink::Kind::Reduce &&
        sweep.rowLength > ChainCall::longestRow) {
        return tryEndInTotal(sweep, number);
    }
    Space space = isEmpty() ? Space{sweep.count, 0, {1}} : space_;
    const bool isPerRow = sweep.count != space.count;
    bool fits =
        suits(sweep) &&
        (!isPerRow || (sweep.count * space.rowLength == space.count && sweep.rowLength == 0));
    if (fits && sweep.rowLength != 0) {
        fits = (space.rowLength == 0 || space.rowLength == sweep.rowLength) &&
               space.cutAt(sweep.rowLength);
        space.rowLength = sweep.rowLength;
    }
    const auto fit = [&](View& view, bool writes) {
        if (fits && isPerRow && !view.isNumber()) {
            view.addInnerAxis(space.rowLength, 0);
        }
        fits = fits && space.cutFor(view) && !clashes(view, writes);
    };
    for (View& input : sweep.inputs) {
        fit(input, false);
    }
    fit(sweep.result, true);
    const bool keepsRowsWhole = space.steps.size() == 1 || space.steps[1] >= space.rowLength;
    fits = fits && keepsRowsWhole && isWorthIt(space);
    const bool hasRoom = takesMore_ &&
                         values_.size() + sweep.inputs.size() < ChainCall::mostValues &&
                         arraysWith(sweep, number) <= ChainCall::mostArrays;
    if (!isEmpty() && (!fits || !hasRoom)) {
        return false;
    }
    takesMore_ = fits;
    space_ = std::move(space);
    members_.push_back(number);
    addLink(sweep, isPerRow || sweep.link.kind == ChainLink::Kind::Reduce);
    return true;
}

void ChainBuilder::addLink(const Sweep& sweep, bool isPerRow) {
    const auto currentAt = [&](const View& view) {
        return std::ranges::find_if(values_, [&](const Value& value) {
            return value.isCurrent && isSameView(value.view, view);
        });
    };
    ChainLink link = sweep.link;
    for (std::size_t k = 0; k < sweep.inputs.size(); ++k) {
        const auto found = static_cast<std::size_t>(currentAt(sweep.inputs[k]) - values_.begin());
        if (found == values_.size()) {
            values_.push_back({.view = sweep.inputs[k], .firstLink = links_.size()});
        }
        values_[found].lastLink = links_.size();
        link.inputs[k] = static_cast<std::uint8_t>(found);
    }
    if (const auto replaced = currentAt(sweep.result); replaced != values_.end()) {
        replaced->isCurrent = false;
    }
    link.result = static_cast<std::uint8_t>(values_.size());
    values_.push_back({sweep.result, true, isPerRow, true, links_.size(), links_.size()});
    links_.push_back(link);
}

// Of all kernels only `map` may write over what it reads.
void ChainBuilder::findHandovers(Handovers& handovers) const {
    const auto isWhole = [&](const Value& value) {
        const auto meets = [&](const Value& other) {
            return !other.view.isNumber() && other.view.slot() == value.view.slot();
        };
        return !value.view.isNumber() && value.view.isCompact() &&
               operand::offsetOf(*value.view.word) == 0 &&
               std::ranges::count_if(values_, meets) == 1;
    };
    std::bitset<ChainCall::mostValues> isTaken;
    for (const Value& heir : values_) {
        if (!isStored(heir, members_.back()) || !isWhole(heir)) {
            continue;
        }
        const SlotFacts& facts = listing_.slots[heir.view.slot()];
        const bool isMap = links_[heir.firstLink].kind == ChainLink::Kind::Map;
        const auto canGive = [&](const Value& value) {
            return !value.isResult && isWhole(value) && value.view.walksLike(heir.view) &&
                   !isTaken[static_cast<std::size_t>(&value - values_.data())] &&
                   listing_.slots[value.view.slot()].isTemporary() &&
                   listing_.slots[value.view.slot()].capacity == facts.capacity &&
                   lives_[value.view.slot()].last <= members_.back() &&
                   lives_[value.view.slot()].last == members_[value.lastLink] &&
                   value.lastLink < heir.firstLink + (isMap ? 1 : 0);
        };
        if (const auto giver = std::ranges::find_if(values_, canGive);
            giver != values_.end() && facts.isLazy &&
            lives_[heir.view.slot()].first == members_[heir.firstLink]) {
            isTaken.set(static_cast<std::size_t>(giver - values_.begin()));
            handovers.emplace_back(giver->view.slot(), heir.view.slot());
        }
    }
}

std::size_t ChainBuilder::assignRegisters(std::span<ChainValue> values) const {
    std::vector<const Value*> holders;
    for (const ChainLink& link : links_) {
        const Value& result = values_[link.result];
        if (values[link.result].array.data != nullptr) {
            continue;
        }
        const auto isFree = [&](const Value* holder) {
            return holder->isPerRow == result.isPerRow &&
                   (holder->lastLink < result.firstLink ||
                    (holder->lastLink == result.firstLink && link.kind == ChainLink::Kind::Map &&
                     holder->view.dtype == result.view.dtype));
        };
        const auto free =
            static_cast<std::size_t>(std::ranges::find_if(holders, isFree) - holders.begin());
        holders.resize(std::max(holders.size(), free + 1));
        holders[free] = &result;
        values[link.result].reg = static_cast<std::uint8_t>(free);
    }
    return holders.size();
}

Listing::Command ChainBuilder::write() {
    std::vector<std::int64_t> steps{space_.steps.rbegin(), space_.steps.rend()};
    if (steps.size() == 1) {
        steps.insert(steps.begin(), space_.count);
    }
    Shape shape;
    for (std::size_t axis = 0; axis < steps.size(); ++axis) {
        shape.append((axis == 0 ? space_.count : steps[axis - 1]) / steps[axis]);
    }
    std::vector<Strides> strides(values_.size());
    std::vector<ChainValue> values;
    for (const Value& value : values_) {
        Strides& own = strides[values.size()];
        for (const std::int64_t step : steps) {
            own.append(strideFor(value.view, step));
        }
        // One row has no stride, but a compact view's rows have to follow each other.
        own[0] = shape[0] == 1 ? own[1] * shape[1] : own[0];
        const bool isInMemory = !value.isResult || isStored(value, members_.back());
        values.push_back({{isInMemory ? value.view.word : nullptr, value.view.dtype, own.data(),
                           value.view.isNumber()},
                          0,
                          value.isPerRow,
                          value.isResult});
    }
    command::Chain chain{{shape, values, links_, assignRegisters(values), total_}};
    Listing::Command fused = rewriter_.write(listing_, chain, listing_.commands[members_.front()]);
    fused.ops.clear();
    for (const std::size_t member : members_) {
        fused.ops.push_back(listing_.commands[member].ops.front());
    }
    return fused;
}

Listing::Command ChainBuilder::finish(Handovers& handovers) {
    if (total_.out == nullptr) {
        findHandovers(handovers);
    }
    Listing::Command command =
        members_.size() == 1 ? std::move(listing_.commands[members_.front()]) : write();
    members_.clear();
    values_.clear();
    links_.clear();
    total_ = {};
    return command;
}

Handovers fuseSweeps(Listing& listing, std::size_t mostLinks) {
    // A sweep on this share of a chain's positions, such as one on a number, may overtake it. It
    // must make a new array, or it would leave its mark though the chain has failed.
    constexpr std::int64_t smallShare = 4;
    const std::vector<Listing::Life> lives = listing.lives();
    ChainBuilder chain{listing, lives};
    Handovers handovers;
    std::vector<Listing::Command> fused;
    for (std::size_t number = 0; number < listing.commands.size(); ++number) {
        Listing::Command& command = listing.commands[number];
        if (command.sweep && chain.size() < mostLinks && chain.tryAdd(*command.sweep, number)) {
            continue;
        }
        const bool overtakes =
            command.sweep && command.sweep->count * smallShare <= chain.count() &&
            listing.slots[command.sweep->result.slot()].isLazy && chain.isIndependentOf(command);
        if (!overtakes && !chain.isEmpty()) {
            fused.push_back(chain.finish(handovers));
        }
        if (overtakes || !command.sweep || !chain.tryAdd(*command.sweep, number)) {
            fused.push_back(std::move(command));
        }
    }
    if (!chain.isEmpty()) {
        fused.push_back(chain.finish(handovers));
    }
    listing.commands = std::move(fused);
    return handovers;
}

}  // namespace nd::detail
