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

Program runPasses(Draft&& draft, Device device, Precision precision, bool isBody) {
    const bool isPlainHost = device == Device::cpu() && precision == Precision::Float32;
    draft.prune();
    dropIdentities(draft);
    const bool hasUnread = readConstants(draft, isPlainHost);
    mergeEqualConstants(draft);
    const bool hasNarrowConstants = foldConstants(draft, Widening::Keep, isBody);
    dropIdentities(draft);  // folding has shown which requirements hold
    recognizeFunctions(draft);
    fuseAttention(draft);
    restateIntegerProducts(draft);
    if (precision != Precision::Float32) {
        lowerPrecision(draft, precision);
    }
    takeBeforeWidening(draft);
    fuseProducts(draft, device);
    optimizeBodies(
        draft, [&](Draft&& body) { return runPasses(std::move(body), device, precision, true); });
    if (isPlainHost) {
        takeFromPackedWeights(draft);
    }
    if (hasNarrowConstants || hasUnread) {
        readAllConstants(draft);
        foldConstants(draft, Widening::Fold, isBody);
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

}  // namespace

Program optimize(Draft&& draft, Device device, Precision precision) {
    const Suspension suspended{"it prepares a model"};
    backendFor(device);
    const WorkspaceScope outside = getWorkspaceManager().scopeOutOfWorkspaces();
    const NoGrad noGrad;
    const Assigned untraced{activeTracer, nullptr};
    return runPasses(std::move(draft), device, precision, false);
}

}  // namespace nd::detail
