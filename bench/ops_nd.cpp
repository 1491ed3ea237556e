#include <nd/nd.hpp>
#include <nd/train.hpp>

#include "cases.hpp"

namespace bench {
namespace {

void runTraining(benchmark::State& state, const nd::Graph& graph, nd::Generator& random) {
    nd::train::Trainer trainer{
        graph, nd::train::Dataset{random.integers({examples, 28, 28}, 0, 256, nd::DType::UInt8),
                                  random.integers({examples}, 0, 10)}};
    repeat(state, [&] { return trainer.step(); });
}

/// A loop's body has several ops, so a cycle here has as many calls. Its scope is part of their
/// time.
template <class Compute>
void repeatInWorkspace(benchmark::State& state, const Compute& compute) {
    constexpr int callsInACycle = 8;
    const auto cycle = [&] {
        const nd::WorkspaceScope scope{"bench"};
        for (int call = 0; call < callsInACycle; ++call) {
            benchmark::DoNotOptimize(compute().size());
        }
    };
    cycle();
    while (state.KeepRunningBatch(callsInACycle)) {
        cycle();
    }
    nd::getWorkspaceManager().destroyWorkspace("bench");
}

}  // namespace

void run(benchmark::State& state, const Case& which, int threads) {
    nd::setNumThreads(threads);
    nd::Generator random{1};
    const nd::NDArray x = random.normal(which.x);
    const nd::NDArray y = random.normal(which.y);
    nd::RReLU rrelu{random};
    switch (which.op) {
        case Op::Add:
            return repeatInWorkspace(state, [&] { return x + y; });
        case Op::ReluOfMultiplyAdd:
            return repeatInWorkspace(state, [&] { return nd::relu(x * y + x); });
        case Op::RReLU:
            return repeatInWorkspace(state, [&] { return rrelu.forward(x, true); });
        case Op::Tanh:
            return repeatInWorkspace(state, [&] { return nd::tanh(x); });
        case Op::Exp:
            return repeatInWorkspace(state, [&] { return nd::exp(x); });
        case Op::Softmax:
            return repeatInWorkspace(state, [&] { return nd::softmax(x, -1); });
        case Op::SumAxis0:
            return repeatInWorkspace(state, [&] { return nd::sum(x, 0); });
        case Op::SumAxis1:
            return repeatInWorkspace(state, [&] { return nd::sum(x, 1); });
        case Op::TransposedCopy:
            return repeatInWorkspace(state, [&] { return nd::asContiguous(nd::transpose(x)); });
        case Op::Matmul:
            return repeatInWorkspace(state, [&] { return nd::matmul(x, y); });
        case Op::TrainingStep:
            return runTraining(state, nd::train::mlp(784, 10, random), random);
        case Op::CnnTrainingStep:
            return runTraining(state, nd::train::cnn({28, 28}, 10, random), random);
    }
}

}  // namespace bench
