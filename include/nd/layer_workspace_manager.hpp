#pragma once

#include <array>
#include <cstdint>
#include <string>

#include <nd/ndarray.hpp>
#include <nd/source_line.hpp>
#include <nd/workspace.hpp>

namespace nd {

/// What an array in a network is for.
enum class ArrayType : std::uint8_t {
    Input,
    Activations,
    ActivationGrad,
    FfWorkingMem,
    BpWorkingMem,
    RnnFfLoopWorkingMem,
    RnnBpLoopWorkingMem,
    UpdaterWorkingMem,
    FfCache,
};

/// Says where each type of array goes, so that a layer need not know the workspaces by name.
///
/// A type goes to a workspace, or is scoped out to the heap. Until it is set to either, it goes
/// wherever is current at the time of the call.
class ND_API LayerWorkspaceManager {
public:
    void setWorkspace(ArrayType type, std::string id,
                      WorkspaceConfiguration configuration = WorkspaceConfiguration::planned());
    void setScopedOut(ArrayType type);

    /// Makes the type's place current, and opens its workspace if that is closed.
    WorkspaceScope notifyScopeEntered(ArrayType type,
                                      SourceLine where = std::source_location::current()) const;

    /// Makes the type's place current. This call and the three after it throw `WorkspaceError` if
    /// its workspace is not open.
    WorkspaceScope notifyScopeBorrowed(ArrayType type) const;

    /// Zeros, in the type's place.
    NDArray create(ArrayType type, const Shape& shape, DType dtype = DType::Float32,
                   Device device = {}) const;

    /// A copy in the type's place.
    NDArray dup(ArrayType type, const NDArray& array) const;

    /// As `dup`, but an array that is there already, or on the heap, is returned as it is.
    NDArray leverageTo(ArrayType type, const NDArray& array) const;

    /// Throws `StaleArrayError` for a stale array, and `WorkspaceError` for one that is in another
    /// workspace than the type's. An array on the heap is right for any type.
    void validateArrayLocation(ArrayType type, const NDArray& array) const;

private:
    struct Place {
        enum class Kind : std::uint8_t { Current, Heap, Workspace } kind = Kind::Current;
        std::string id;
        WorkspaceConfiguration configuration;
    };

    std::array<Place, static_cast<std::size_t>(ArrayType::FfCache) + 1> places_{};
};

}  // namespace nd
