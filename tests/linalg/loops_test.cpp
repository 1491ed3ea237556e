// Decompositions and transforms in each way of running a loop.

#include <complex>
#include <thread>

#include <nd/nd.hpp>

#include "support/checks.hpp"
#include "support/closeness.hpp"
#include "support/heap_probe.hpp"
#include "support/realtime_runs.hpp"

namespace nd {
namespace {

/// For rows of 12 samples. It has only what can run in real time.
NDArray filtered(const NDArray& x) {
    const NDArray spectrum = fft::rfft(x);
    const NDArray smooth = fft::irfft(spectrum * conj(spectrum) / (abs(spectrum) + 1));
    const NDArray gram = matmul(transpose(smooth), smooth) + eye(12);
    return transpose(linalg::solve(linalg::cholesky(gram), transpose(x)));
}

TEST(LinalgLoops, MakeNoHeapCallOnceSteady) {
    const NDArray x = Generator{1}.normal({24, 12});
    const auto step = [&] {
        const auto scope = getWorkspaceManager().getAndActivateWorkspace("step");
        const NDArray y = filtered(x);
        const NDArray gram = einsum("ij,kj->ik", {y, y}) + eye(24);
        return (sum(linalg::svd(y).s) + sum(linalg::eigh(gram).values) + linalg::det(gram) +
                sum(linalg::qr(y).r) + median(y) + sum(abs(fft::fft(y, {.length = 37}))))
            .item<float>();
    };
    const float first = step();
    for (int i = 0; i < 5; ++i) {
        step();
    }
    const test::HeapCounter heap;
    const float later = step();
    EXPECT_EQ(heap.calls(), 0U);
    EXPECT_EQ(later, first);
}

TEST(LinalgLoops, GiveTheSameBitsAndGradientsWhenCompiled) {
    const NDArray weights = Generator{2}.normal({12}).setRequiresGrad();
    const auto step = [&](ArrayList given) {
        weights.zeroGrad();
        const NDArray z =
            concatenate({fft::fft(given[0]), makeComplex(given[0], 2)}) * std::complex{0.5, 1.0};
        const NDArray loss = sum(square(filtered(real(z) * weights)));
        loss.backward();
        return std::vector{stopGradient(loss), z, weights.grad().dup()};
    };
    const Replay compiled = compile(step);
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
        const NDArray x = Generator{seed}.normal({3, 12});
        const std::vector<NDArray> expected = step({x});
        const auto actual = compiled({x});
        for (std::size_t i = 0; i < expected.size(); ++i) {
            EXPECT_TRUE(arrayEqual(actual[i], expected[i])) << i;
        }
    }
}

TEST(LinalgLoops, RunInAGraphAndInRealTime) {
    Graph graph;
    graph.addInput("x").addLayer("filter",
                                 [](const LayerCall& call) { return filtered(call.input()); });
    RealtimeGraph model{graph, {zeros({5, 12})}};
    for (const std::int64_t rows : {5, 5, 3, 5}) {
        const NDArray x = Generator{static_cast<std::uint64_t>(rows)}.normal({rows, 12});
        const std::vector expected{filtered(x)};
        EXPECT_TRUE(test::isNear(graph.feedForward(x), expected[0]));
        EXPECT_TRUE(
            test::isNear(test::runInRealTime(model, std::vector{x}, expected)[0], expected[0]));
    }
}

TEST(LinalgLoops, RunInRealTimeButForEig) {
    const auto graphOf = [](NDArray (*function)(const NDArray&)) {
        Graph graph;
        graph.addInput("x").addLayer(
            "f", [function](const LayerCall& call) { return function(call.input()); });
        return graph;
    };
    const std::vector x{Generator{3}.normal({3, 3})};
    const Graph contractions = graphOf([](const NDArray& a) {
        return kron(einsum("ij,kj", {a, linalg::cross(a, flip(a))}), tensordot(a, a, 1)) *
               linalg::trace(a) / linalg::vectorNorm(linalg::lu(a).u, 3);
    });
    RealtimeGraph model{contractions, x};
    const std::vector expected{contractions.feedForward(x[0])};
    EXPECT_TRUE(test::isNear(test::runInRealTime(model, x, expected)[0], expected[0]));

    // Eagerly, the larger goes to LAPACK.
    const Graph factors = graphOf([](const NDArray& a) {
        const auto [u, s, vh] = linalg::svd(linalg::qr(a).r);
        return matmul(u * s, vh) + linalg::eigvalsh(a) + linalg::pinv(a);
    });
    for (const std::int64_t n : {3, 20}) {
        const std::vector a{Generator{4}.normal({n, n}, 0, 1, DType::Float64)};
        RealtimeGraph planned{factors, a};
        const std::vector eager{factors.feedForward(a[0])};
        EXPECT_TRUE(test::isNear(test::runInRealTime(planned, a, eager)[0], eager[0], 1e-12));
    }

    const Graph values = graphOf([](const NDArray& a) { return abs(linalg::eigvals(a)); });
    EXPECT_TRUE(test::isNear(values.feedForward(x[0]), abs(linalg::eigvals(x[0]))));
    EXPECT_ERROR(RealtimeGraph(values, x), Error, "it calls LAPACK");
}

// There are more lengths than tables are kept.
TEST(LinalgLoops, ShareTheirTablesBetweenThreads) {
    const auto work = [] {
        for (std::int64_t i = 0; i < 100; ++i) {
            const std::int64_t length = 1 + i * 7 % 50;
            EXPECT_NEAR(real(fft::fft(ones({length}))[0]).item<double>(),
                        static_cast<double>(length), 1e-4);
        }
    };
    const std::jthread first{work};
    const std::jthread second{work};
}

}  // namespace
}  // namespace nd
