#include "program/optimize.hpp"

#include <nd/autograd.hpp>
#include <nd/workspace_manager.hpp>

#include "array/access.hpp"
#include "array/tracer.hpp"
#include "core/assigned.hpp"
#include "program/passes/passes.hpp"
#include "workspace/device/mirror.hpp"

namespace nd::detail {
namespace {

/// A copy that holds no pinned memory.
NDArray onlyOn(Device device, const NDArray& x) {
    NDArray copy = x.to(device);
    bufferOf("load", copy).mirror().leaveHost();
    return copy;
}

/// Copies to the GPU the constants that its steps read. A primitive may read a small one on the
/// host too, as it does a shape or an exponent, and can still fetch a large one.
void moveConstants(Program& program) {
    constexpr std::int64_t mostElementsOnBoth = 4096;
    std::vector<bool> onHost(program.values.size());
    std::vector<bool> onDevice(program.values.size());
    for (const Step& step : program.steps) {
        for (const ValueId input : step.inputs) {
            if (input != absent) {
                (step.followsShapes ? onHost : onDevice)[input] = true;
            }
        }
    }
    std::size_t value = program.inputs.size();
    for (NDArray& constant : program.constants) {
        program.deviceConstants.push_back(onDevice[value] ? onlyOn(program.device, constant)
                                                          : NDArray{});
        if (onDevice[value] && !onHost[value] && constant.size() > mostElementsOnBoth) {
            constant = {};
        }
        ++value;
    }
}

}  // namespace

Program optimize(Draft&& draft, Device device, Precision precision) {
    const Suspension suspended{"it prepares a model"};
    backendFor(device);
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const NoGrad noGrad;
    const Assigned untraced{activeTracer, nullptr};
    draft.prune();
    dropIdentities(draft);
    mergeEqualConstants(draft);
    const bool hasNarrowConstants = foldConstants(draft, Widening::Keep);
    dropIdentities(draft);  // folding has shown which requirements hold
    recognizeFunctions(draft);
    fuseAttention(draft);
    restateIntegerProducts(draft);
    if (precision != Precision::Float32) {
        lowerPrecision(draft, precision);
    }
    takeBeforeWidening(draft);
    fuseProducts(draft, device);
    if (hasNarrowConstants) {
        foldConstants(draft, Widening::Fold);
        fuseProducts(draft, device);
    }
    spareUnpackedWeights(draft);
    transposeRecurrentWeights(draft);
    Program program = std::move(draft).finish();
    program.device = device;
    if (device != Device::cpu()) {
        moveConstants(program);
    }
    return program;
}

}  // namespace nd::detail
