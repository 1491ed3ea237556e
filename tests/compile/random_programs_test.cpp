// Random programs, run eagerly and compiled. No pass may change a bit, so the tolerance is zero.

#include <array>
#include <memory>
#include <random>
#include <string>

#include <nd/train.hpp>

#include "compile/compile_test.hpp"

namespace nd::test {
namespace {

/// The state that a program works on, and the program itself. Its instructions follow from the seed
/// and from what it reads on the host. Its numbers change with each call.
class Machine {
public:
    explicit Machine(unsigned seed)
        : seed_(seed), rows_(pickLength(seed)), columns_(pickLength(seed / 7)) {
        lasting_ = {normals({rows_, columns_}, seed), normals({columns_}, seed + 1),
                    normals({rows_, 1}, seed + 2), normals({rows_, columns_}, seed + 3)};
        weight_ = normals({columns_, columns_}, seed + 4).setRequiresGrad();
        optimizer_ = std::make_unique<train::Optimizer>(
            std::map<std::string, NDArray>{{"w", weight_}},
            train::OptimizerOptions{.method =
                                        seed % 2 == 0 ? train::Method::Adam : train::Method::Sgd});
    }

    NDArray argument(unsigned call) const {
        return normals({rows_ + 3, columns_}, call)[Slice{call % 3, call % 3 + rows_}];
    }

    Results operator()(const NDArray& given, unsigned call) {
        choices_.seed(seed_ + 1);
        numbers_.seed(call + 1);
        live_ = lasting_;
        live_.push_back(given);
        for (std::size_t i = 0, count = 5 + below(40); i < count; ++i) {
            const bool catches = below(30) > 0;
            try {
                step();
            } catch (const Error& error) {
                log += error.what();
                if (!catches) {
                    live_.clear();
                    throw;
                }
            }
        }
        Results results{any(), any()};
        live_.clear();
        return results;
    }

    Results state() const {
        Results all = lasting_;
        all.insert(all.end(), {weight_, weight_.grad(),
                               full({}, static_cast<std::int64_t>(generator_.position()))});
        return all;
    }

    std::string log;  ///< of errors and of values that were read

private:
    static std::int64_t pickLength(unsigned seed) {
        const std::array<std::int64_t, 7> lengths{1, 2, 5, 16, 33, 64, isOnHost() ? 600 : 20};
        return lengths[seed % lengths.size()];
    }

    std::size_t below(std::size_t count) { return choices_() % count; }
    double number() { return below(3) == 0 ? 2 : static_cast<double>(numbers_() % 9) / 4 - 1; }

    /// Mostly a recent one, so that chains form.
    NDArray any() { return live_[live_.size() - 1 - below(below(3) == 0 ? live_.size() : 2)]; }

    void keep(NDArray x) {
        if (below(3) > 0 && live_.size() > lasting_.size()) {
            live_.pop_back();
        }
        live_.push_back(std::move(x));
    }

    NDArray mapped() {
        const NDArray a = any();
        const NDArray b = any();
        switch (below(12)) {
            case 0:
                return a + b;
            case 1:
                return a * b;
            case 2:
                return a - number();
            case 3:
                return tanh(a * number());
            case 4:
                return relu(a);
            case 5:
                return where(a < b, a, number());
            case 6:
                return exp(-abs(a)) / (exp(-abs(a)) + 1);
            case 7:
                return astype(a, std::array{DType::Float16, DType::Float64, DType::Int32,
                                            DType::Bool, DType::Float32}[below(5)]);
            case 8:
                return maximum(a, b * 2) + b * 2;
            case 9:
                return a.dup();
            case 10:
                return clip(a, -1, number());
            default:
                return sqrt(abs(a));
        }
    }

    NDArray viewed() {
        const NDArray a = any();
        switch (below(6)) {
            case 0:
                return transpose(a);
            case 1:
                return flip(a);
            case 2:
                return slice(a, {.start = 1}, -1);
            case 3:
                return reshape(a, {-1, columns_});
            case 4:
                return broadcastTo(a, {2, rows_, columns_});
            default:
                return a[0];
        }
    }

    NDArray reduced() {
        const NDArray a = any();
        switch (below(10)) {
            case 0:
                return a - mean(a, -1, KeepDims::Yes);
            case 1:
                return max(a, -1, KeepDims::Yes);
            case 2:
                return sum(a, 0);
            case 3:
                return sum(square(a));
            case 4:
                return softmax(a, -1);
            case 5:
                return matmul(a, stopGradient(weight_));
            case 6:
                return cumsum(a, -1);
            case 7:
                return take(a, argmax(any(), -1), 0);
            case 8:
                return concatenate({a, any()}, 0);
            default:
                return a / sqrt(var(a, -1, KeepDims::Yes) + 1);
        }
    }

    void write() {
        NDArray target = any();
        switch (below(5)) {
            case 0:
                target *= number();
                break;
            case 1:
                target += any();
                break;
            case 2:
                target.assign(any());
                break;
            case 3:
                flip(target).assign(target);
                break;
            default:
                target[0].assign(number());
        }
    }

    void learn() {
        const NDArray hidden = matmul(astype(any(), DType::Float32), weight_);
        mean(gelu(hidden) * hidden).backward();
        if (below(2) == 0) {
            optimizer_->step(std::abs(number()));
        }
    }

    void useHostOrScope() {
        const NDArray a = any();
        switch (below(5)) {
            case 0: {
                const auto total = sum(a).item<double>();
                log += std::isnan(total) ? "nan" : std::to_string(total);
                keep(total > 0 ? a + 1 : a * a);
                break;
            }
            case 1: {
                const WorkspaceScope inner{"inner"};
                const NDArray twice = a * 2;
                keep((twice + (below(2) == 0 ? sum(twice).item<double>() : 1)).leverage().detach());
                break;
            }
            case 2:
                lasting_[3] = tanh(a + lasting_[0]).detach();
                break;
            case 3:
                keep(a + generator_.normal(a.shape(), number(), 1, DType::Float32, device()));
                break;
            default:
                keep(a + arange(columns_, device()));
        }
    }

    void step() {
        switch (below(12)) {
            case 0:
                return keep(viewed());
            case 1:
            case 2:
                return keep(reduced());
            case 3:
            case 4:
                return write();
            case 5:
                return below(2) == 0 ? learn() : useHostOrScope();
            case 6:
                return useHostOrScope();
            default:
                return keep(mapped());
        }
    }

    unsigned seed_;
    std::int64_t rows_;
    std::int64_t columns_;
    std::minstd_rand choices_;
    std::minstd_rand numbers_;
    Generator generator_{7};
    Results lasting_;
    Results live_;
    NDArray weight_;
    std::unique_ptr<train::Optimizer> optimizer_;
};

/// Nothing if it throws.
template <class Call>
Results resultsOf(const Call& call) {
    try {
        return call();
    } catch (const Error&) {
        return {};
    }
}

void compareOn(unsigned seed, ReplayStats& totals) {
    SCOPED_TRACE(seed);
    Machine eager{seed};
    Machine other{seed};
    unsigned call = 0;
    const Replay compiled = compile([&](ArrayList given) { return other(given[0], call); });
    for (; call < 4; ++call) {
        const NDArray first = eager.argument(call);
        const NDArray second = other.argument(call);
        const Results expected = resultsOf([&] { return eager(first, call); });
        ASSERT_TRUE(areIdentical(resultsOf([&] { return compiled({second}); }), expected)) << call;
        ASSERT_TRUE(areIdentical({second}, {first})) << call;
        ASSERT_TRUE(areIdentical(other.state(), eager.state())) << call;
        ASSERT_EQ(other.log, eager.log) << call;
    }
    const ReplayStats stats = compiled.stats();
    totals.hits += stats.hits;
    totals.kernelsRecorded += stats.kernelsRecorded;
    totals.kernelsRun += stats.kernelsRun;
}

TEST(RandomPrograms, GiveTheBitsOfEagerCalls) {
    const char* const wanted = std::getenv("ND_RANDOM_PROGRAMS");  // NOLINT(concurrency-mt-unsafe)
    const unsigned count = wanted != nullptr ? static_cast<unsigned>(std::stoul(wanted))
                           : isOnHost()      ? 200
                                             : 40;
    ReplayStats totals;
    for (unsigned seed = 0; seed < count && !HasFatalFailure(); ++seed) {
        compareOn(seed, totals);
    }
    EXPECT_GT(totals.hits, count);
    EXPECT_LT(totals.kernelsRun, totals.kernelsRecorded * 3 / 4);
}

}  // namespace
}  // namespace nd::test
