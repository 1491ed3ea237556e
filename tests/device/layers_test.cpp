#include <cmath>

#include <nd/train.hpp>

#include "device/same_as_host.hpp"
#include "support/nested_layers.hpp"

namespace nd::test {
namespace {

TEST(Layers, NormalizeChannelsAsTheHostDoes) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        for (const auto& [shape, axis] :
             {std::pair{Shape{3, 5, 7}, 1}, {Shape{3, 5, 37}, 2}, {Shape{2, 600, 2}, 2}}) {
            const Shape channels{shape[axis]};
            const auto normalized = [along = axis](Arrays in) {
                const NDArray mean = zerosLike(in[1]);
                const NDArray variance = onesLike(in[1]);
                const NDArray y = batchNorm(in[0], in[1], in[2], mean, variance, {along, true});
                return y + batchNorm(in[0], in[1], in[2], mean, variance, {along}) +
                       instanceNorm(in[0], in[1], in[2], along);
            };
            expectSame({noise(shape, 1, dtype) + 3, noise(channels, 2, dtype), noise(channels, 3)},
                       normalized);
        }
    }
}

TEST(Layers, OfAGraphOnTheHostMayFetchAnInputFromAGpu) {
    Graph graph;
    graph.addInput("x").addLayer(
        "fetch", [](const LayerCall& call) { return call.input().to(Device::cpu()); });
    graph.addLayer("wide", Dense{512, 512});
    const NDArray x = noise({8, 512}, 1);
    EXPECT_TRUE(allClose(graph.feedForward(x.to(gpu)), graph.feedForward(x), 1e-4, 1e-4));
}

TEST(Layers, PickAsTheHostDoes) {
    const NDArray logits = where(noise({9, 40}, 2) > 0, noise({9, 40}), -INFINITY);
    expectSame({logits}, [](Arrays in) { return Generator{1}.categorical(in[0]); });
    EXPECT_ERROR(categorical(full({2}, NAN, gpu), zeros({})), Error, "NaN");
    expectSame({noise({3, 4, 2}), array({2, -1, 2}), array({{0}, {3}})}, [](Arrays in) {
        const NDArray taken = takeAt(in[0], {in[1], in[2]});
        return addAt(in[0], {in[1], in[2]}, taken);
    });
}

TEST(Layers, RecurFromAStateAsTheHostDoes) {
    expectSame({noise({2, 3, 2}), noise({2, 2, 6}, 2)}, [](Arrays in) {
        Generator random{1};
        LSTM lstm{2, 3, {.direction = Direction::Both}, random};
        GRU gru{6, 6, Steps::All, random};
        lstm.moveTo(in[0].device());
        gru.moveTo(in[0].device());
        const auto [outputs, state] = lstm.run(in[0], in[1]);
        return gru.run(outputs, state[Slice{1}]).state;
    });
}

TEST(Layers, RecomputeInAReplayAsAClonesPlainCallsDo) {
    Generator random{1};
    Residual plain{4, random};
    plain.moveTo(gpu);
    const std::shared_ptr<Layer> clone = plain.clone();
    train::Optimizer first{plain.parameters(), {.method = train::Method::Sgd, .learningRate = 0.1}};
    train::Optimizer second{clone->parameters(),
                            {.method = train::Method::Sgd, .learningRate = 0.1}};
    const Replay step{gpu, [&](ArrayList in) {
                          const auto block = [&](const NDArray& h) {
                              return clone->forward(h, true);
                          };
                          mean(square(recompute(block, in[0]))).backward();
                          second.step();
                          return std::vector<NDArray>{};
                      }};
    const NDArray x = noise({6, 4}).to(gpu);
    for (int i = 0; i < 7; ++i) {
        step({x});
        mean(square(plain.forward(x, true))).backward();
        first.step();
    }
    EXPECT_GT(step.stats().replays, 0U);
    for (const auto& [name, expected] : plain.parameters()) {
        EXPECT_TRUE(isNear(clone->parameters().at(name), expected)) << name;
    }
}

}  // namespace
}  // namespace nd::test
