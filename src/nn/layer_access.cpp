#include "nn/layer_access.hpp"

namespace nd::detail {

NDArray LayerAccess::compute(Layer& layer, const LayerCall& call) {
    if (call.inputCount() != layer.inputCount_) {
        fail("forward: the layer takes {} inputs, but the call has {}. Pass several as {{a, b}}",
             layer.inputCount_, call.inputCount());
    }
    return layer.compute(call);
}

void LayerAccess::listGenerators(Layer& layer, const std::string& name,
                                 std::map<std::string, Generator*>& all) {
    if (Generator* const own = layer.generator();
        own != nullptr && !all.emplace(name, own).second) {
        fail("two layers that draw random numbers are called \"{}\". Rename one", name);
    }
    for (const auto& [part, sublayer] : layer.sublayers_) {
        listGenerators(*sublayer, fmt::format("{}.{}", name, part), all);
    }
}

void DistinctStreams::admit(Layer& layer) {
    LayerAccess::anyGenerator(layer, [this](Generator& generator) {
        for (;;) {
            auto& [first, source] =
                streams_
                    .try_emplace({generator.seed(), generator.position()}, &generator, generator)
                    .first->second;
            if (first == &generator) {
                return false;
            }
            generator = source.split();
        }
    });
}

void nameLayer(Error& error, const std::string& name) noexcept {
    try {
        addContext(error, fmt::format("layer \"{}\"", name));
    } catch (const std::bad_alloc&) {
        return;
    }
}

}  // namespace nd::detail
