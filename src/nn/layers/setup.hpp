#pragma once

#include <cstdint>

#include <nd/layers.hpp>
#include <nd/workspace_manager.hpp>

namespace nd::detail {

/// Checks a layer's arguments and makes its first values. While it lives, they go to the heap.
class LayerSetup {
public:
    /// Throws `Error` unless all sizes are positive and the dtype is floating.
    LayerSetup(const char* layer, const Shape& sizes, DType dtype);

    /// Within ±1/sqrt(inputs).
    NDArray uniform(LayerStream& stream, const Shape& shape, std::int64_t inputs) const;

private:
    DType dtype_;
    WorkspaceScope outside_ = getWorkspaceManager().scopeOutOfWorkspaces();
};

/// Throws `Error` unless the array is (batch, steps, features).
void checkSequences(const char* layer, const NDArray& x, std::int64_t features);

}  // namespace nd::detail
