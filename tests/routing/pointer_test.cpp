#include <cmath>
#include <limits>

#include <nd/nd.hpp>
#include <nd/routing/model.hpp>

#include "support/closeness.hpp"

namespace nd::routing {
namespace {

/// The papers' equations, for one instance and one step at a time.
class PointerByHand {
public:
    explicit PointerByHand(const Model& model) : w_(model.parameters()) {}

    NDArray logLikelihood(const NDArray& points, const NDArray& tour) {
        const NDArray embedded = matmul((points - 0.5) * std::sqrt(12.0), w_.at("embedding"));
        std::vector<NDArray> encoded;
        encoded.reserve(static_cast<std::size_t>(tour.size()));
        for (std::int64_t node = 0; node < tour.size(); ++node) {
            encoded.push_back(read("encoder.lstm.", embedded[node]));
        }
        const NDArray nodes = stack(encoded);
        const NDArray visited = zeros({tour.size()}, DType::Float64);
        NDArray input = w_.at("decoder_in_0");
        NDArray total = zeros({}, DType::Float64);
        for (const std::int64_t node : tour.toVector<std::int64_t>()) {
            const NDArray query = read("decoder.lstm.", input);
            const NDArray glimpse =
                matmul(softmax(scores("decoder.glimpse.", query, nodes) + visited),
                       dense("decoder.glimpse.project_ref.", nodes));
            const NDArray logits = 10 * tanh(scores("decoder.pointer.", glimpse, nodes));
            total = total + logSoftmax(logits + visited)[node];
            visited[node].assign(-std::numeric_limits<double>::infinity());
            input = embedded[node];
        }
        return total;
    }

private:
    NDArray dense(const std::string& name, const NDArray& x) const {
        return matmul(x, w_.at(name + "weight")) + w_.at(name + "bias");
    }

    NDArray scores(const std::string& name, const NDArray& query, const NDArray& nodes) const {
        return sum(w_.at(name + "v") * tanh(dense(name + "project_query.", query) +
                                            dense(name + "project_ref.", nodes)),
                   1);
    }

    NDArray read(const std::string& name, const NDArray& x) {
        const std::vector<NDArray> gates =
            split(matmul(x, w_.at(name + "input_weight")) +
                      matmul(hidden_, w_.at(name + "hidden_weight")) + w_.at(name + "bias"),
                  4);
        cell_ = sigmoid(gates[2]) * cell_ + sigmoid(gates[0]) * tanh(gates[3]);
        return hidden_ = sigmoid(gates[1]) * tanh(cell_);
    }

    std::map<std::string, NDArray> w_;
    NDArray hidden_ = zeros(w_.at("decoder_in_0").shape(), DType::Float64);
    NDArray cell_ = hidden_;
};

TEST(PointerNetwork, FollowsThePapersEquations) {
    Generator random{1};
    const Model model{{.architecture = Architecture::Pointer, .width = 4, .dtype = DType::Float64},
                      random};
    const Instances instances{random.uniform({2, 5, 2}, 0, 1, DType::Float64)};
    const NDArray tours = array({{3, 0, 4, 1, 2}, {1, 2, 0, 4, 3}});
    const NDArray found = model.logLikelihood(instances, tours);
    for (int i = 0; i < 2; ++i) {
        EXPECT_TRUE(test::isNear(
            found[i], PointerByHand{model}.logLikelihood(instances.points[i], tours[i]), 1e-12));
    }
}

}  // namespace
}  // namespace nd::routing
