#include <nd/layer_workspace_manager.hpp>

#include <nd/creation.hpp>

#include "array/access.hpp"
#include "core/fail.hpp"
#include "workspace/configuration_checks.hpp"
#include "workspace/scopes/thread_state.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr std::array typeNames{
    "Input",        "Activations",         "ActivationGrad",      "FfWorkingMem",
    "BpWorkingMem", "RnnFfLoopWorkingMem", "RnnBpLoopWorkingMem", "UpdaterWorkingMem",
    "FfCache"};

std::size_t indexOf(ArrayType type) {
    const auto index = static_cast<std::size_t>(type);
    if (index >= typeNames.size()) {
        fail("{} is not an ArrayType", index);
    }
    return index;
}

}  // namespace

void LayerWorkspaceManager::setWorkspace(ArrayType type, std::string id,
                                         WorkspaceConfiguration configuration) {
    checkConfiguration(configuration);
    places_[indexOf(type)] = {Place::Kind::Workspace, std::move(id), std::move(configuration)};
}

void LayerWorkspaceManager::setScopedOut(ArrayType type) {
    places_[indexOf(type)] = {Place::Kind::Heap};
}

WorkspaceScope LayerWorkspaceManager::notifyScopeEntered(ArrayType type, SourceLine where) const {
    const Place& place = places_[indexOf(type)];
    if (place.kind == Place::Kind::Workspace) {
        return {place.configuration, place.id, where};
    }
    ScopeStack& scopes = ThreadState::get().scopes();
    return scopes.push(place.kind == Place::Kind::Heap ? nullptr : scopes.current());
}

WorkspaceScope LayerWorkspaceManager::notifyScopeBorrowed(ArrayType type) const {
    const Place& place = places_[indexOf(type)];
    if (place.kind == Place::Kind::Workspace) {
        if (const WorkspaceCore* const workspace = findWorkspace(place.id);
            workspace == nullptr || !workspace->isOpen()) {
            fail<WorkspaceError>(
                "ArrayType::{} goes to workspace \"{}\", which is not open. Call "
                "notifyScopeEntered first",
                typeNames[indexOf(type)], place.id);
        }
    }
    return notifyScopeEntered(type);
}

NDArray LayerWorkspaceManager::create(ArrayType type, const Shape& shape, DType dtype,
                                      Device device) const {
    const WorkspaceScope there = notifyScopeBorrowed(type);
    return zeros(shape, dtype, device);
}

NDArray LayerWorkspaceManager::dup(ArrayType type, const NDArray& array) const {
    const WorkspaceScope there = notifyScopeBorrowed(type);
    return array.dup();
}

NDArray LayerWorkspaceManager::leverageTo(ArrayType type, const NDArray& array) const {
    const WorkspaceScope there = notifyScopeBorrowed(type);
    const WorkspaceCore* const target = currentWorkspace();
    return target == nullptr ? array.detach() : array.leverageTo(target->id());
}

void LayerWorkspaceManager::validateArrayLocation(ArrayType type, const NDArray& array) const {
    constexpr const char* op = "validateArrayLocation";
    checkUsable(op, array);
    const Place& place = places_[indexOf(type)];
    const WorkspaceCore* const actual = bufferOf(op, array).workspace();
    if (actual == nullptr || place.kind == Place::Kind::Current) {
        return;
    }
    const bool onHeap = place.kind == Place::Kind::Heap;
    if (onHeap || actual != findWorkspace(place.id)) {
        fail<WorkspaceError>("{}: the array is in workspace \"{}\", but ArrayType::{} goes to {}",
                             op, actual->id(), typeNames[indexOf(type)],
                             onHeap ? "the heap" : fmt::format("\"{}\"", place.id));
    }
}

}  // namespace nd
