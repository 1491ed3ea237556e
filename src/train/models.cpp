#include <nd/layers.hpp>
#include <nd/train.hpp>
#include <nd/views.hpp>

namespace nd::train {

Graph mlp(Index features, Index classes, Generator& generator) {
    Graph graph;
    graph.addInput("features");
    graph.addLayer("flatten", [](const LayerCall& call) {
        return reshape(call.input(), {call.input().shape()[0], -1});
    });
    graph.addLayer("dense1", Dense{features, 256, generator});
    graph.addLayer("rrelu1", RReLU{generator});
    graph.addLayer("dense2", Dense{256, 128, generator});
    graph.addLayer("rrelu2", RReLU{generator});
    graph.addLayer("logits", Dense{128, classes, generator});
    return graph;
}

}  // namespace nd::train
