#pragma once

#include <vector>

#include "compile/passes/passes.hpp"
#include "compile/passes/rewriting.hpp"

namespace nd::detail {

/// Gathers sweeps into one chain.
///
/// It numbers their positions alike, so that a flat array and a matrix of its size can meet. Each
/// position then goes through all the links by itself. That is right as long as a slot which is
/// written is reached through one view alone.
class ChainBuilder {
public:
    ChainBuilder(Listing& listing, const std::vector<Listing::Life>& lives)
        : listing_(listing), lives_(lives) {}

    bool isEmpty() const noexcept { return members_.empty(); }
    std::size_t size() const noexcept { return members_.size(); }
    std::int64_t count() const noexcept { return space_.count; }

    /// Adds the sweep of a command, unless it does not fit. An empty chain takes any.
    bool tryAdd(Sweep sweep, std::size_t number);

    /// Whether a later command could as well run before the chain.
    bool isIndependentOf(const Listing::Command& command) const;

    /// Returns the command for all that were added, and starts anew.
    Listing::Command finish(Handovers& handovers);

private:
    /// The positions, and how they are cut into axes.
    struct Space {
        std::int64_t count = 0;
        std::int64_t rowLength = 0;       ///< 0 until a link takes whole rows
        std::vector<std::int64_t> steps;  ///< the positions that each axis moves by, rising from 1

        /// Returns false if the axes so far do not allow it.
        bool cutAt(std::int64_t step);
        bool cutFor(const Sweep::View& view);
    };

    struct Value {
        Sweep::View view;
        bool isResult = false;
        bool isPerRow = false;
        bool isCurrent = true;  ///< no later link has written to its view
        std::size_t firstLink = 0;
        std::size_t lastLink = 0;
    };

    bool tryEndInTotal(const Sweep& sweep, std::size_t number);
    bool suits(const Sweep& sweep) const;
    bool isWorthIt(const Space& space) const;
    bool clashes(const Sweep::View& view, bool writes) const;
    bool isStored(const Value& value, std::size_t lastMember) const;
    std::size_t arraysWith(const Sweep& sweep, std::size_t number) const;
    void addLink(const Sweep& sweep, bool isPerRow);
    void findHandovers(Handovers& handovers) const;
    std::size_t assignRegisters(std::span<ChainValue> values) const;
    Listing::Command write();

    Listing& listing_;
    const std::vector<Listing::Life>& lives_;
    Space space_;
    bool takesMore_ = true;
    std::vector<std::size_t> members_;
    std::vector<Value> values_;
    std::vector<ChainLink> links_;
    ChainTotal total_;
    Rewriter rewriter_;
};

}  // namespace nd::detail
