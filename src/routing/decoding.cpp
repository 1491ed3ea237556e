#include "decoding.hpp"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include <nd/nd.hpp>

#include "fail.hpp"
#include "partial_tours.hpp"

namespace nd::routing {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();

NDArray clippedAndMasked(NDArray logits, const NDArray& allowed, const ModelOptions& options) {
    if (options.tanhClipping > 0) {
        logits = tanh(std::move(logits)) * options.tanhClipping;
    }
    return where(allowed, std::move(logits), impossible);
}

/// Gives the logits of each step. It keeps note of whether they were finite, so that a GPU can go
/// through many steps before the host looks.
class Logits {
public:
    Logits(Decoder& decoder, const ModelOptions& options) : decoder_(decoder), options_(options) {}

    /// Between two calls of `check`, they must have one shape.
    NDArray next(const PartialTours& tours) {
        const Situation situation = tours.situation();
        NDArray logits = decoder_.next(situation);
        areFinite_ = areFinite_.defined() ? isFinite(logits) & areFinite_ : isFinite(logits);
        return clippedAndMasked(std::move(logits), situation.allowed, options_);
    }

    void check() {
        if (!all(std::exchange(areFinite_, {})).item<bool>()) {
            fail(
                "routing: the model's logits are not finite. Scale the points into the unit "
                "square, or in training lower the learning rate");
        }
    }

private:
    Decoder& decoder_;
    const ModelOptions& options_;
    NDArray areFinite_;
};

}  // namespace

NDArray decode(Decoder& decoder, const Instances& instances, const ModelOptions& options,
               const NDArray& draws) {
    const NoGrad noGrad;
    const Device device = instances.points.device();
    const Shape shape{instances.count(), draws.defined() ? draws.shape()[1] : 1};
    PartialTours tours{instances, shape[1], options};
    NDArray active;  // the instances that are left, once the batch has shrunk
    std::vector<NDArray> steps;
    Logits ofSteps{decoder, options};
    for (bool isOver = false; !isOver;) {
        const NDArray logits = ofSteps.next(tours);
        NDArray nodes;
        if (draws.defined()) {
            const NDArray draw = draws(ellipsis, steps.size());
            nodes =
                categorical(logits, active.defined() ? take(draw, active, 0) : draw, Validate::No);
        } else {
            nodes = argmax(logits, -1);
        }
        tours.visit(nodes);
        steps.push_back(active.defined() ? scatter(zeros(shape, DType::Int64, device),
                                                   active(ellipsis, newAxis), nodes, 0)
                                         : nodes);
        if (!tours.mayBeFinished()) {
            continue;
        }
        ofSteps.check();
        if (instances.problem() == Problem::Tsp) {
            break;
        }
        const NDArray finished = tours.areFinished();
        const auto count = sum(finished).item<std::int64_t>();
        isOver = count == finished.size();
        if (!isOver && options.shrinkSize > 0 && count >= options.shrinkSize) {
            const NDArray rest = nonzero(~finished).front();
            decoder.keep(rest);
            tours.keep(rest);
            active = active.defined() ? take(active, rest) : rest;
        }
    }
    return stack(steps, 2);
}

NDArray beamSearch(Decoder& decoder, const Instances& instances, const ModelOptions& options,
                   std::int64_t width) {
    struct Step {
        NDArray parents;
        NDArray nodes;
    };
    const NoGrad noGrad;
    const Device device = instances.points.device();
    PartialTours tours{instances, 1, options};
    NDArray scores = zeros({instances.count(), 1}, options.dtype, device);
    std::vector<Step> steps;
    Logits ofSteps{decoder, options};
    while (!tours.mayBeFinished() || !all(tours.areFinished()).item<bool>()) {
        const NDArray extended = logSoftmax(ofSteps.next(tours)) + scores(ellipsis, newAxis);
        ofSteps.check();
        const NDArray candidates = reshape(extended, {instances.count(), -1});
        const TopK best = topk(candidates, std::min(width, candidates.shape()[1]));
        // With fewer possible tours than beams, the others repeat the best, and stay impossible.
        const NDArray picks =
            where(best.values > impossible, best.indices, slice(best.indices, {0, 1}, 1));
        scores = best.values;
        const Step& step = steps.emplace_back(
            Step{floorDivide(picks, instances.nodes()), picks % instances.nodes()});
        decoder.follow(step.parents);
        tours.follow(step.parents);
        tours.visit(step.nodes);
    }
    std::vector<NDArray> nodes(steps.size());
    NDArray beams = broadcastTo(arange(scores.shape()[1], device), scores.shape());
    for (std::size_t i = steps.size(); i-- > 0;) {
        nodes[i] = gather(steps[i].nodes, beams, 1);
        beams = gather(steps[i].parents, beams, 1);
    }
    return stack(nodes, 2);
}

NDArray logLikelihoodOf(const Decoder& decoder, const Instances& instances,
                        const ModelOptions& options, const NDArray& tours) {
    std::vector<Situation> history;
    PartialTours replay{instances, 1, options};
    for (std::int64_t step = 0; step < tours.shape()[1]; ++step) {
        history.push_back(replay.situation());
        replay.visit(slice(tours, {step, step + 1}, 1));
    }
    const auto joined = [&](NDArray Situation::* part) {
        std::vector<NDArray> parts(history.size());
        std::ranges::transform(history, parts.begin(), part);
        return parts.front().defined() ? concatenate(parts, 1) : NDArray{};
    };
    const Situation steps{joined(&Situation::first), joined(&Situation::current),
                          joined(&Situation::loadLeft), joined(&Situation::allowed)};
    const NDArray logits = clippedAndMasked(decoder.along(steps), steps.allowed, options);
    return sum(gather(logSoftmax(logits), tours(ellipsis, newAxis), 2), {1, 2});
}

}  // namespace nd::routing
