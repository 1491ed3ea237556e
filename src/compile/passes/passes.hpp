#pragma once

#include <utility>
#include <vector>

#include "compile/listing.hpp"

// No pass changes a bit of any result. So it does not matter to the results where a backlog is
// flushed, or whether a function runs as a program at all.

namespace nd::detail {

/// Drops the commands whose results nothing reads.
void dropDeadCommands(Listing& listing);

/// Drops a command that gives what is still there: a copy, or the repeat of a recent one.
void dropRepeatedCommands(Listing& listing);

/// Where a temporary is copied and then dies, has it computed at the copy's place.
void computeInPlaceOfCopies(Listing& listing);

/// On a GPU, has a small product apply an op of several inputs, such as the sum with a residual,
/// and then a function of one input, if those follow.
void fuseEpilogues(Listing& listing);

/// On a GPU, has a small product also find sums of columns that come just before or after it.
void joinSumsToProducts(Listing& listing);

/// Pairs of slots. The second may take the bytes of the first, in the command in which that dies.
using Handovers = std::vector<std::pair<SlotId, SlotId>>;

/// Joins neighbouring sweeps into chains of up to so many links.
Handovers fuseSweeps(Listing& listing, std::size_t mostLinks);

/// On the host, runs attention that was written out by hand on a few heads at a time.
void cutAttentionIntoStrips(Listing& listing);

}  // namespace nd::detail
