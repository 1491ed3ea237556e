#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <torch/csrc/autograd/generated/variable_factories.h>

#include "cases.hpp"
#include "sizes.hpp"

namespace bench {
namespace {

at::Tensor trainingRRelu(const at::Tensor& x) {
    return at::rrelu(x, 1.0 / 8, 1.0 / 3, /*training=*/true);
}

/// As examples/kalman.hpp, with each sum joined to its product.
Histogram timeKalman(const at::Tensor& reading) {
    const at::Tensor identity = torch::eye(12, at::kDouble);
    const at::Tensor transition = identity + at::diag(torch::full({6}, 0.1, at::kDouble), 6);
    const at::Tensor observation = torch::eye(6, 12, at::kDouble);
    const at::Tensor processNoise = identity * 1e-5;
    const at::Tensor readingNoise = torch::eye(6, at::kDouble) * 0.25;
    at::Tensor state = torch::zeros({12}, at::kDouble);
    at::Tensor covariance = identity * 10;
    return measure([&] {
        const at::Tensor predicted = at::mv(transition, state);
        const at::Tensor spread =
            at::addmm(processNoise, at::mm(transition, covariance), transition.t());
        const at::Tensor seen = at::mm(observation, spread);
        const at::Tensor gain =
            at::linalg_solve(at::addmm(readingNoise, seen, observation.t()), seen).t();
        state = at::addmv(predicted, gain, at::addmv(reading, observation, predicted, 1, -1));
        covariance = at::addmm(spread, gain, seen, 1, -1);
    });
}

/// What torch.optim.Adam(fused=True) does, without Python's overhead.
class FusedAdam {
public:
    explicit FusedAdam(std::vector<at::Tensor> parameters) : parameters_(std::move(parameters)) {
        for (const at::Tensor& parameter : parameters_) {
            means_.push_back(at::zeros_like(parameter));
            variances_.push_back(at::zeros_like(parameter));
            steps_.push_back(step_);
        }
    }

    void step() {
        const at::NoGradGuard noGrad;
        std::vector<at::Tensor> gradients;
        gradients.reserve(parameters_.size());
        for (const at::Tensor& parameter : parameters_) {
            gradients.push_back(std::exchange(parameter.mutable_grad(), {}));
        }
        step_.add_(1);
        at::_fused_adam_(parameters_, gradients, means_, variances_, {}, steps_, 1e-3, 0.9, 0.999,
                         0, 1e-8, /*amsgrad=*/false, /*maximize=*/false);
    }

private:
    at::Tensor step_ = torch::zeros({});
    std::vector<at::Tensor> parameters_;
    std::vector<at::Tensor> means_;
    std::vector<at::Tensor> variances_;
    std::vector<at::Tensor> steps_;
};

using Tensors = std::vector<at::Tensor>;

at::Tensor mlp(const at::Tensor& images, const Tensors& p) {
    const at::Tensor x = trainingRRelu(at::linear(images, p[0], p[1]));
    return at::linear(trainingRRelu(at::linear(x, p[2], p[3])), p[4], p[5]);
}

at::Tensor cnn(const at::Tensor& images, const Tensors& p) {
    at::Tensor x = images.view({-1, 1, 28, 28});
    x = at::max_pool2d(trainingRRelu(at::conv2d(x, p[0], p[1], 1, 1)), 2);
    x = at::max_pool2d(trainingRRelu(at::conv2d(x, p[2], p[3], 1, 1)), 2);
    x = at::dropout(x.flatten(1), 0.25, /*train=*/true);
    return at::linear(trainingRRelu(at::linear(x, p[4], p[5])), p[6], p[7]);
}

/// Each weight comes with a bias. A convolution's result takes the `layout` of its weight.
Histogram timeTraining(at::Tensor (*network)(const at::Tensor&, const Tensors&),
                       const std::vector<std::vector<std::int64_t>>& weights,
                       at::MemoryFormat layout = at::MemoryFormat::Contiguous) {
    const at::Tensor images = torch::randint(256, {examples, 784}, at::kByte);
    const at::Tensor labels = torch::randint(10, {examples}, at::kLong);
    const at::Tensor order = torch::randperm(examples);
    Tensors p;
    for (const std::vector<std::int64_t>& shape : weights) {
        const at::Tensor weight = torch::empty(
            shape, at::kFloat, shape.size() == 4 ? layout : at::MemoryFormat::Contiguous);
        const double bound = 1 / std::sqrt(weight[0].numel());
        p.push_back(weight.uniform_(-bound, bound).requires_grad_());
        p.push_back(torch::empty({shape[0]}).uniform_(-bound, bound).requires_grad_());
    }
    FusedAdam adam{p};
    std::int64_t steps = 0;
    return measure([&] {
        const at::Tensor batch = order.narrow(0, steps++ % (examples / 64) * 64, 64);
        const at::Tensor x = images.index_select(0, batch).to(at::kFloat).div_(255);
        const at::Tensor loss =
            at::cross_entropy_loss(network(x, p), labels.index_select(0, batch));
        loss.backward();
        adam.step();
        loss.item<float>();
    });
}

/// In whichever layout is faster on this machine.
Histogram timeCnnTraining() {
    const std::vector<std::vector<std::int64_t>> weights{
        {32, 1, 3, 3}, {64, 32, 3, 3}, {128, 3136}, {10, 128}};
    const Histogram first = timeTraining(cnn, weights);
    const Histogram last = timeTraining(cnn, weights, at::MemoryFormat::ChannelsLast);
    return median(first) < median(last) ? first : last;
}

Histogram timeAllocation() {
    const Sizes sizes = mixedSizes();
    Tensors tensors;
    const auto cycle = [&] {
        for (const std::size_t bytes : sizes) {
            tensors.push_back(at::empty({static_cast<std::int64_t>(bytes)}, at::kByte));
        }
        tensors.clear();
    };
    return measure(cycle, static_cast<int>(sizes.size()));
}

}  // namespace

Histogram run(const Case& which, int threads, bool /*workspaces*/) {
    at::set_num_threads(threads);
    const c10::InferenceMode fastest{which.op < Op::TrainingStep};
    const at::Tensor x = torch::randn(which.x);
    const at::Tensor y = torch::randn(which.y);
    switch (which.op) {
        case Op::Allocate:
            return timeAllocation();
        case Op::Add:
            return measure([&] { return x + y; });
        case Op::NegateInPlace:
            return measure([&] { x.neg_(); });
        case Op::ReluOfMultiplyAdd:
            return measure([&] { return at::relu(x * y + x); });
        case Op::RReLU:
            return measure([&] { return trainingRRelu(x); });
        case Op::Tanh:
            return measure([&] { return at::tanh(x); });
        case Op::Exp:
            return measure([&] { return at::exp(x); });
        case Op::Softmax:
            return measure([&] { return at::softmax(x, -1); });
        case Op::SumAxis0:
            return measure([&] { return at::sum(x, 0); });
        case Op::SumAxis1:
            return measure([&] { return at::sum(x, 1); });
        case Op::TransposedCopy:
            return measure([&] { return x.t().contiguous(); });
        case Op::Matmul:
            return measure([&] { return at::mm(x, y); });
        case Op::KalmanStep:
            return timeKalman(x.to(at::kDouble));
        case Op::StftFrame:
            return measure([&] { return at::abs(at::fft_rfft(x * y)); });
        case Op::TrainingStep:
            return timeTraining(mlp, {{256, 784}, {128, 256}, {10, 128}});
        case Op::CnnTrainingStep:
            return timeCnnTraining();
    }
    return {};
}

}  // namespace bench
