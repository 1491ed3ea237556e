#pragma once

#include <nd/nd.hpp>

// Layers of a user's own.

namespace nd::test {

/// x + dropout(batchNorm(dense(x))): parameters, statistics and a generator, none of them its own.
class Residual final : public Layer {
public:
    Residual(int width, Generator& random)
        : dense_(addLayer("dense", Dense{width, width, random})),
          norm_(addLayer("norm", BatchNorm{width})),
          drop_(addLayer("drop", Dropout{0.25, random})) {}

private:
    NDArray compute(const LayerCall& call) override {
        return call.input() + drop_(call, norm_(call, dense_(call, call.input())));
    }
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override {
        return cloner.copy(*this, &Residual::dense_, &Residual::norm_, &Residual::drop_);
    }

    Sublayer<Dense> dense_;
    Sublayer<BatchNorm> norm_;
    Sublayer<Dropout> drop_;
};

/// Two of those, as "0" and "1".
class Tower final : public Layer {
public:
    Tower(int width, Generator& random) {
        for (const char* const name : {"0", "1"}) {
            blocks_.emplace_back(addLayer(name, Residual{width, random}));
        }
    }

private:
    NDArray compute(const LayerCall& call) override {
        return blocks_[1](call, blocks_[0](call, call.input()));
    }
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override {
        return cloner.copy(*this, &Tower::blocks_);
    }

    std::vector<Sublayer<>> blocks_;
};

/// Scores its input against each row of a table.
class Head final : public Layer {
public:
    explicit Head(const NDArray& table) : weight_(addParameter("weight", table)) {}

private:
    NDArray compute(const LayerCall& call) override {
        return matmul(call.input(), transpose(weight_));
    }
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override {
        return cloner.copy(*this, &Head::weight_);
    }

    NDArray weight_;
};

/// "embed" and "head" share one weight, which is [[1], [2]].
inline Graph tiedNetwork() {
    const Embedding embedding{2, 1};
    const NDArray& weight = embedding.parameters().at("weight");
    weight.assign(array({{1}, {2}}));
    Graph graph;
    graph.addInput("ids").addLayer("embed", embedding).addLayer("head", Head{weight});
    return graph;
}

}  // namespace nd::test
