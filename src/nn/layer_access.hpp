#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <nd/layer.hpp>
#include <nd/random.hpp>

#include "core/fail.hpp"

namespace nd::detail {

/// The one door to the private parts of a layer. Each answer covers its sublayers too.
struct LayerAccess {
    static std::size_t inputCount(const Layer& layer) noexcept { return layer.inputCount_; }

    /// Equal only for copies of one layer.
    static std::uint64_t serial(const Layer& layer) noexcept { return layer.serial_; }

    /// Throws `Error` if the layer takes another number of inputs.
    static NDArray compute(Layer& layer, const LayerCall& call);

    /// The nodes of its parameters and statistics, sorted.
    static std::span<const Record* const> leaves(const Layer& layer) noexcept {
        return layer.leaves_;
    }

    static const auto& sublayers(const Layer& layer) noexcept { return layer.sublayers_; }

    /// Adds its generator under `name`, and those of its sublayers as "<name>.<sublayer>".
    static void listGenerators(Layer& layer, const std::string& name,
                               std::map<std::string, Generator*>& all);

    /// Whether `test` is true of one of its generators.
    template <class Test>
    static bool anyGenerator(Layer& layer, const Test& test) {
        Generator* const own = layer.generator();
        return (own != nullptr && test(*own)) ||
               std::ranges::any_of(layer.sublayers_, [&](const auto& entry) {
                   return anyGenerator(*entry.second, test);
               });
    }
};

/// Sees to it that copies of a layer, which start with equal generators, draw different numbers.
class DistinctStreams {
public:
    /// Gives a new stream to each of the layer's generators that equals an earlier one.
    void admit(Layer& layer);

private:
    /// By seed and position: the first generator that had them, and one to split for its copies.
    std::map<std::pair<std::uint64_t, std::uint64_t>, std::pair<const Generator*, Generator>>
        streams_;
};

/// Puts a layer's name before the message of an error in flight, if there is memory for that.
void nameLayer(Error& error, const std::string& name) noexcept;

}  // namespace nd::detail
