#pragma once

#include <cstdint>

namespace nd::detail {

/// What the MPI plug-in offers. A call that can fail returns null, or else the reason.
struct RankPlugin {
    const char* (*start)(int* rank, int* worldSize);

    /// Replaces each element with its sum over all ranks.
    const char* (*sumFloats)(float* elements, std::int64_t count);
    const char* (*sumDoubles)(double* elements, std::int64_t count);
};

inline constexpr const char* rankPluginFile = "libnd_mpi.so";

/// The name of the plug-in's `RankPlugin`. Its number changes whenever that struct does.
inline constexpr const char* rankPluginSymbol = "ndRankPlugin1";

}  // namespace nd::detail
