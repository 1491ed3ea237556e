#pragma once

#include <nd/ndarray.hpp>

namespace nd::detail {

/// How many `NoGrad` guards live on this thread. A count lets them end in any order.
[[gnu::tls_model("initial-exec")]] inline constinit thread_local int noGradDepth = 0;

/// Whether an op on these arrays has to be recorded.
template <class... Arrays>
bool tracks(const Arrays&... arrays) noexcept {
    return (arrays.requiresGrad() || ...) && noGradDepth == 0;
}

/// Throws, naming `op`, if writing `source` into an existing array would lose its gradient.
void checkUntracked(const char* op, const NDArray& source);

}  // namespace nd::detail
