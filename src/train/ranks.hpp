#pragma once

#include <map>
#include <optional>
#include <string>

#include <nd/ndarray.hpp>
#include <nd/train/ranks.hpp>

// Every rank must make these calls together.

namespace nd::detail {

using train::sumOverRanks;

/// Gives all ranks the elements that rank 0 has.
void copyFromFirstRank(const std::map<std::string, NDArray>& arrays);

/// Gives all ranks the text that this one passed.
std::string textOfRank(int rank, const std::string& mine);

/// The lowest rank that passed true, if any did.
std::optional<int> firstRankWhere(bool holds);

/// Whether the ranks' GPUs can sum among themselves, which needs NCCL, and a GPU for each.
bool joinGpus(Device device);

}  // namespace nd::detail
