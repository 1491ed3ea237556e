#include <vector>

#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "cases.hpp"
#include "kalman.hpp"
#include "sizes.hpp"

namespace bench {
namespace {

/// The trainer opens a scope of its own, so only the debug mode can send its arrays to the heap.
Histogram timeTraining(const nd::Graph& graph, nd::Generator& random, bool workspaces) {
    nd::WorkspaceManager& manager = nd::getWorkspaceManager();
    manager.setDebugMode(workspaces ? nd::DebugMode::Disabled : nd::DebugMode::BypassEverything);
    nd::train::Trainer trainer{
        graph, nd::train::Dataset{random.integers({examples, 28, 28}, 0, 256, nd::DType::UInt8),
                                  random.integers({examples}, 0, 10)}};
    Histogram times = measure([&] { trainer.step(); });
    manager.setDebugMode(nd::DebugMode::Disabled);
    return times;
}

/// With workspaces, each cycle has a scope, which is part of its time.
template <class Cycle>
Histogram timeCycles(const Cycle& cycle, int callsInACycle, bool workspaces) {
    if (!workspaces) {
        return measure(cycle, callsInACycle);
    }
    const auto scoped = [&] {
        const nd::WorkspaceScope scope{"bench"};
        cycle();
    };
    Histogram times = measure(scoped, callsInACycle);
    nd::getWorkspaceManager().destroyWorkspace("bench");
    return times;
}

Histogram timeAllocation(bool workspaces) {
    const Sizes sizes = mixedSizes();
    std::vector<nd::NDArray> arrays;
    const auto cycle = [&] {
        for (const std::size_t bytes : sizes) {
            arrays.push_back(nd::empty({bytes}, nd::DType::UInt8));
        }
        arrays.clear();
    };
    return timeCycles(cycle, static_cast<int>(sizes.size()), workspaces);
}

}  // namespace

Histogram run(const Case& which, int threads, bool workspaces) {
    nd::setNumThreads(threads);
    nd::Generator random{1};
    const nd::NDArray x = random.normal(which.x);
    const nd::NDArray y = random.normal(which.y);
    nd::RReLU rrelu{random};
    // A loop's body has several ops, so a cycle here has as many calls, unless one takes long.
    const int calls = which.large ? 1 : 8;
    const auto timeOp = [&](const auto& compute) {
        const auto cycle = [&] {
            for (int call = 0; call < calls; ++call) {
                compute();
            }
        };
        return timeCycles(cycle, calls, workspaces);
    };
    switch (which.op) {
        case Op::Allocate:
            return timeAllocation(workspaces);
        case Op::Add:
            return timeOp([&] { return x + y; });
        case Op::NegateInPlace:
            return timeOp([&] { return nd::negative(x, nd::Out{x}); });
        case Op::ReluOfMultiplyAdd:
            return timeOp([&] { return nd::relu(x * y + x); });
        case Op::RReLU:
            return timeOp([&] { return rrelu.forward(x, true); });
        case Op::Tanh:
            return timeOp([&] { return nd::tanh(x); });
        case Op::Exp:
            return timeOp([&] { return nd::exp(x); });
        case Op::Softmax:
            return timeOp([&] { return nd::softmax(x, -1); });
        case Op::SumAxis0:
            return timeOp([&] { return nd::sum(x, 0); });
        case Op::SumAxis1:
            return timeOp([&] { return nd::sum(x, 1); });
        case Op::TransposedCopy:
            return timeOp([&] { return nd::asContiguous(nd::transpose(x)); });
        case Op::Matmul:
            return timeOp([&] { return nd::matmul(x, y); });
        case Op::KalmanStep:
            return timeOp(
                [filter = constantSpeedFilter(6, 0.1),
                 reading = nd::astype(x, nd::DType::Float64)] { filter.update(reading); });
        case Op::StftFrame:
            return timeOp([&] { return nd::abs(nd::fft::rfft(x * y)); });
        case Op::TrainingStep:
            return timeTraining(nd::train::mlp(784, 10, random), random, workspaces);
        case Op::CnnTrainingStep:
            return timeTraining(nd::train::cnn({28, 28}, 10, random), random, workspaces);
    }
    return {};
}

}  // namespace bench
