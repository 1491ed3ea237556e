#include <nd/layers.hpp>
#include <nd/train/classification.hpp>

#include "core/fail.hpp"

namespace nd::train {

Graph mlp(Index features, Index classes, Generator& generator) {
    Graph graph;
    graph.addInput("features");
    graph.addLayer("flatten", Reshape{{-1}});
    graph.addLayer("dense1", Dense{features, 256, generator});
    graph.addLayer("rrelu1", RReLU{generator});
    graph.addLayer("dense2", Dense{256, 128, generator});
    graph.addLayer("rrelu2", RReLU{generator});
    graph.addLayer("logits", Dense{128, classes, generator});
    return graph;
}

Graph cnn(const Shape& image, Index classes, Generator& generator) {
    if (image.size() < 2 || image.size() > 3 || image[-1] < 4 || image[-2] < 4) {
        detail::fail(
            "cnn: an example must be (height, width) or (channels, height, width), and at least 4 "
            "by 4, but is {}",
            image);
    }
    const std::int64_t channels = image.size() == 2 ? 1 : image[0];
    const ConvOptions padded{.padding = 1};
    const PoolOptions halving{.size = {2, 2}};
    Graph graph;
    graph.addInput("features");
    graph.addLayer("image", Reshape{{channels, image[-2], image[-1]}});
    graph.addLayer("conv1", Conv{channels, 32, {3, 3}, padded, generator});
    graph.addLayer("rrelu1", RReLU{generator});
    graph.addLayer("pool1", Pool{Pool::Max, halving});
    graph.addLayer("conv2", Conv{32, 64, {3, 3}, padded, generator});
    graph.addLayer("rrelu2", RReLU{generator});
    graph.addLayer("pool2", Pool{Pool::Max, halving});
    graph.addLayer("flatten", Reshape{{-1}});
    graph.addLayer("dropout", Dropout{0.25, generator});
    graph.addLayer("dense", Dense{64 * (image[-2] / 4) * (image[-1] / 4), 128, generator});
    graph.addLayer("rrelu3", RReLU{generator});
    graph.addLayer("logits", Dense{128, classes, generator});
    return graph;
}

}  // namespace nd::train
