// All parameters of a call share one launch.

#include <cmath>

#include "cuda/kernels/access.hpp"

namespace nd::detail::cuda {
namespace {

/// The parts travel with the launch. Each has at least one team, and a member takes a pack.
struct Parts {
    std::array<UpdatePart, UpdateCall::mostParts> parts;
    std::array<std::int64_t, UpdateCall::mostParts + 1> firstTeams;
};
static_assert(UpdateCall::mostParts <= KernelStream::mostArrivals);

/// What a team's first member finds out for all.
struct Step {
    std::int64_t number;  ///< 0 if the update must change nothing
    double gradientScale;
};

ND_DEVICE Step stepOf(const UpdateCall& call, const UpdatePart& part) {
    Step step{load<std::int64_t>(part.steps, 0) + 1, call.scaleOnDevice != nullptr
                                                         ? load<double>(call.scaleOnDevice, 0)
                                                         : call.gradientScale};
    const Clipping& clipping = call.clipping;
    for (std::int64_t group = 0; group < clipping.groups; ++group) {
        const auto squares = load<double>(clipping.squares, group);
        step.number = std::isfinite(squares) ? step.number : 0;
        if (group == clipping.group) {
            step.gradientScale *=
                Clipping::factorFor(std::sqrt(squares) * step.gradientScale, clipping.limit);
        }
    }
    return step;
}

template <class T>
void updateAs(const KernelStream& stream, const UpdateCall& call) {
    constexpr int width = Pack<T>::size;
    Parts all{};
    std::ranges::copy(call.parts, all.parts.begin());
    bool isWide = true;
    for (std::size_t k = 0; k < all.parts.size(); ++k) {
        const UpdatePart& part = all.parts[k];
        const std::int64_t teams = partsOf(part.count, std::int64_t{width} * blockThreads);
        all.firstTeams[k + 1] =
            all.firstTeams[k] + std::max<std::int64_t>(teams, k < call.parts.size() ? 1 : 0);
        isWide = isWide && isAligned(part.parameter, part.gradient, part.mean, part.variance);
    }
    // 1 - beta^t is -expm1(t log beta), which keeps its digits in the narrow type too.
    const auto logOfBeta1 = static_cast<T>(std::log(call.beta1));
    const auto logOfBeta2 = static_cast<T>(std::log(call.beta2));
    const auto beta1 = static_cast<T>(call.beta1);
    const auto beta2 = static_cast<T>(call.beta2);
    const auto gradientWeight = static_cast<T>(1 - call.beta1);
    const auto squareWeight = static_cast<T>(1 - call.beta2);
    const auto epsilon = static_cast<T>(call.epsilon);
    unsigned* const arrivals = stream.arrivals();
    forEachTile<Step>(
        stream, all.firstTeams.back(),
        [=] ND_DEVICE(const Team& team, Step& step, std::int64_t tile) {
            const std::size_t number = lastAtMost(all.firstTeams, tile);
            const UpdatePart& part = all.parts[number];
            const std::int64_t first =
                ((tile - all.firstTeams[number]) * blockThreads + team.rank()) * width;
            const PackPlace<T, width> place{first, part.count - first, isWide};
            Pack<T> parameter = place.read(part.parameter);
            const Pack<T> gradient = place.read(part.gradient);
            Pack<T> mean = place.read(part.mean);
            const bool isSgd = call.rule == UpdateRule::Sgd;
            Pack<T> variance = isSgd ? Pack<T>{} : place.read(part.variance);
            if (team.isFirst()) {
                step = stepOf(call, part);
            }
            team.meet();
            if (step.number == 0) {
                return;
            }
            // The count may rise once all the part's teams have read it.
            if (team.isFirst() && arrivesLast(arrivals + number, all.firstTeams[number + 1] -
                                                                     all.firstTeams[number])) {
                store(part.steps, 0, step.number);
            }
            const auto t = static_cast<T>(step.number);
            const double rate =
                part.rate *
                (call.rateFactor != nullptr ? load<double>(call.rateFactor, 0) : call.factor);
            const auto scale = static_cast<T>(step.gradientScale);
            const T stepSize = static_cast<T>(rate) / -std::expm1(t * logOfBeta1);
            const T deviationScale = 1 / std::sqrt(-std::expm1(t * logOfBeta2));
            const auto kept =
                static_cast<T>(call.rule == UpdateRule::AdamW ? 1 - rate * part.weightDecay : 1);
            const auto added =
                static_cast<T>(call.rule == UpdateRule::AdamW ? 0 : part.weightDecay);
            ND_UNROLL
            for (int k = 0; k < width; ++k) {
                const T slope =
                    gradient.items[k] * scale + (added != 0 ? added * parameter.items[k] : 0);
                if (isSgd) {
                    mean.items[k] = beta1 * mean.items[k] + slope;
                    parameter.items[k] -= static_cast<T>(rate) * mean.items[k];
                    continue;
                }
                mean.items[k] = beta1 * mean.items[k] + gradientWeight * slope;
                variance.items[k] = beta2 * variance.items[k] + squareWeight * slope * slope;
                const T deviation = std::sqrt(variance.items[k]) * deviationScale + epsilon;
                parameter.items[k] =
                    kept * parameter.items[k] - stepSize * (mean.items[k] / deviation);
            }
            place.write(part.mean, mean);
            if (!isSgd) {
                place.write(part.variance, variance);
            }
            place.write(part.parameter, parameter);
        });
}

}  // namespace

void KernelStream::update(const UpdateCall& call) const {
    (call.dtype == DType::Float32 ? updateAs<float> : updateAs<double>)(*this, call);
}

}  // namespace nd::detail::cuda
