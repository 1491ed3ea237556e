// The GPU's kernels against the host's, at sizes that take their longer ways: wide loads, whole
// teams, and several passes. The table in tests/ops has small arrays.

#include <limits>
#include <random>

#include <nd/train.hpp>

#include "device/same_as_host.hpp"

namespace nd::test {
namespace {

TEST(Kernels, MapAndCopyAlignedShiftedAndBroadcastRows) {
    for (const int width : {64, 67}) {
        for (const int shift : {0, 1, 4}) {
            expectSame({noise({9, width + 8}), noise({width}, 2), noise({9, 1}, 3)}, [&](Arrays x) {
                const NDArray rows = x[0](Slice{}, Slice{shift, shift + width});
                return tanh(rows.dup() * x[1]) + relu(rows - x[2]) * 3;
            });
        }
    }
}

// A length of 2^18 or more is taken in packs also where some elements are left over.
TEST(Kernels, MapAndConvertEachNarrowDtypeInPacks) {
    const NDArray special =
        array({0.0F, -0.0F, 6e-8F, 65'520.0F, 1e-40F, 3e38F, std::nanf(""), 255.5F});
    for (const int length : {8, 1'004, 1'007, (1 << 18) + 3}) {
        const NDArray x = concatenate({special, noise({length - 8}) * 40});
        for (const DType dtype :
             {DType::Float32, DType::Float16, DType::BFloat16, DType::UInt8, DType::Bool}) {
            if (length > 2'000 && dtype != DType::Float16) {
                continue;
            }
            const NoGrad noGrad;
            const std::vector inputs{x, astype(flip(x), dtype)};
            expectSame(inputs, [&](Arrays a) { return astype(a[0], dtype); }, 0);
            expectSame(inputs, [](Arrays a) { return astype(a[1], DType::Float32); }, 0);
            expectSame(inputs, [](Arrays a) { return a[1] * 0.5; }, 0);
            expectSame(inputs, [](Arrays a) { return where(a[1] > a[0], a[1], a[0]); }, 0);
            expectSame(
                inputs, [&](Arrays a) { return full({length}, 1, dtype, a[0].device()); }, 0);
        }
    }
}

TEST(Kernels, TransposeLargeArraysOfEachItemSize) {
    for (const DType dtype : {DType::Int8, DType::Int16, DType::Int32, DType::Int64}) {
        const NDArray x = Generator{1}.integers({3, 130, 2, 90}, -100, 100, dtype);
        expectSame({x}, [](Arrays a) { return swapAxes(flip(a[0], 2), 1, 3).dup(); }, 0);
    }
}

TEST(Kernels, AWholePowerIsExact) {
    const NDArray bases = array({3.0, 5.0, 7.0, 10.0, -3.0, 9.0, 625.0, 2'401.0, 4'095.0, 2.0});
    const NDArray exponents = array({1.0, 3.0, 5.0, 7.0, 15.0, 2.5, 0.25, 1.75, 2.0, 24.0});
    const NDArray expected =
        array({3, 125, 16'807, 10'000'000, -14'348'907, 243, 5, 823'543, 16'769'025, 1 << 24});
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        EXPECT_TRUE(isNear(power(astype(bases, dtype).to(gpu), astype(exponents, dtype).to(gpu)),
                           expected, 0));
    }
}

TEST(Kernels, RowsOfRandomLengthsAndSpacings) {
    std::minstd_rand random{1};
    for (std::uint64_t round = 0; round < 40; ++round) {
        const auto length = [&](unsigned bits) {
            return 1 + random() % (1U << random() % (bits + 1));
        };
        const std::int64_t inner = round % 2 == 0 ? 1 : static_cast<std::int64_t>(length(6));
        const Shape shape{length(4), length(inner == 1 ? 11 : 8) * (round % 4 == 0 ? 4 : 1), inner};
        const NDArray x = noise(shape, round);
        expectSame({x}, [](Arrays a) { return softmax(a[0], 1); }, 1e-4);
        expectSame({x + 1}, [](Arrays a) { return sum(a[0], 1); });
        expectSame({x + 1}, [](Arrays a) { return cumsum(a[0], 1); });
        expectSame(
            {round % 3 == 0 ? sqrt(x + 3) : floor(x)}, [](Arrays a) { return argmax(a[0], 1); }, 0);
        expectSame({astype(x, DType::Int8)}, [](Arrays a) { return min(a[0], 1); }, 0);
    }
}

TEST(Kernels, ReduceLanesOfAnyLengthAlongAnyAxis) {
    for (const Shape& shape : {Shape{3, 700}, Shape{2, 40'000}, Shape{4'500, 3}, Shape{5, 70, 6}}) {
        for (const int axis : {0, 1}) {
            const NDArray x = noise(shape);
            const NDArray ties = Generator{2}.integers(shape, -9, 9);
            expectSame({x}, [&](Arrays a) { return sum(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return max(a[0], axis); }, 0);
            expectSame({x}, [&](Arrays a) { return cumsum(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return softmax(a[0], axis); });
            expectSame({x}, [&](Arrays a) { return logSoftmax(a[0], axis); });
            expectSame({ties}, [&](Arrays a) { return sum(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return argmin(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return cumsum(a[0], axis); }, 0);
        }
    }
}

TEST(Kernels, SortStably) {
    for (const Shape& shape : {Shape{2, 1'500}, Shape{130, 7}}) {
        for (const int axis : {0, 1}) {
            const NDArray ties = Generator{2}.integers(shape, -9, 9);
            expectSame({ties}, [&](Arrays a) { return argsort(a[0], axis); }, 0);
            expectSame({ties}, [&](Arrays a) { return topk(a[0], 2, axis).indices; }, 0);
            expectSame({noise(shape)}, [&](Arrays a) { return sort(a[0], axis); }, 0);
        }
    }
}

TEST(Kernels, SortLongLanesWithNansAndBothZeros) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const NDArray values =
        array({-infinity, -2.0, -0.0, 0.0, 1e-40, 2.0, infinity, std::nan(""), -std::nan("")});
    const NoGrad noGrad;
    for (const Shape& shape : {Shape{1, 2'049, 1}, Shape{2, 2'100, 3}, Shape{3, 300, 2}}) {
        const NDArray picks = Generator{1}.integers(shape, 0, values.size());
        for (const NDArray& x :
             {take(values, picks), take(astype(values, DType::Float32), picks), picks - 4}) {
            expectSame({x}, [](Arrays a) { return argsort(a[0], 1); }, 0);
            expectSame({x}, [](Arrays a) { return topk(a[0], 290, 1).indices; }, 0);
        }
    }
}

// Most indices are equal, as those of a padding token are.
TEST(Kernels, ScatterManyValuesToFewElements) {
    const NDArray indices = maximum(Generator{1}.integers({1'500}, -20, 9), 0);
    expectSame({noise({9, 12}), indices}, [](Arrays a) { return take(a[0], a[1], 0); });
    expectSame({noise({3, 9, 2}), indices}, [](Arrays a) { return take(a[0], a[1], 1); });
    const std::vector inputs{arange(9), indices, arange(1'500)};
    expectSame(inputs, [](Arrays a) { return scatter(a[0], a[1], a[2], 0); }, 0);
    expectSame(inputs, [](Arrays a) { return scatterAdd(a[0], a[1], a[2], 0); }, 0);
}

TEST(Kernels, RecurWithNarrowAndWideLayers) {
    for (const int width : {7, 70, 128, 171}) {
        for (const bool isLstm : {false, true}) {
            expectSame({noise({2, 4, 3})}, [&](Arrays a) {
                Generator random{1};
                Graph graph;
                graph.addInput("x");
                isLstm ? graph.addLayer("cell", LSTM{3, width, Steps::All, random})
                       : graph.addLayer("cell", GRU{3, width, Steps::All, random});
                return graph.moveTo(a[0].device()).feedForward(a[0], true);
            });
        }
    }
}

TEST(Kernels, AdamUpdatesMoreParametersThanFitALaunch) {
    for (const train::Method method : {train::Method::Adam, train::Method::AdamW}) {
        expectSame({astype(noise({3'000}), DType::Int32)}, [&](Arrays a) {
            std::map<std::string, NDArray> parameters;
            for (int k = 0; k < 40; ++k) {
                parameters[std::to_string(10 + k)] =
                    noise({k * k * 5 % 1'031}, 2, k == 35 ? DType::Float64 : DType::Float32)
                        .to(a[0].device())
                        .setRequiresGrad();
            }
            train::Optimizer adam{parameters,
                                  {.method = method, .learningRate = 0.1, .weightDecay = 0.3}};
            std::vector<NDArray> all;
            for (int step = 0; step < 3; ++step) {
                for (const auto& [name, parameter] : parameters) {
                    if (step != parameter.size() % 5) {
                        parameter.backward(a[0][Slice{step, step + parameter.size()}] + 2.5);
                    }
                    all.push_back(stopGradient(parameter));
                }
                adam.step();
            }
            return concatenate(all);
        });
    }
}

TEST(Kernels, ScatterToRepeatedIndicesInOrder) {
    const std::vector inputs{noise({20, 33}), Generator{2}.integers({90, 33}, -20, 20),
                             noise({90, 33}, 3)};
    expectSame(inputs, [](Arrays a) { return scatter(a[0], a[1], a[2], 0); });
    expectSame(inputs, [](Arrays a) { return scatterAdd(a[0], a[1], a[2], 0); });
    expectSame({inputs[0], inputs[1]}, [](Arrays a) { return take(a[0], a[1], 1); });
    EXPECT_ERROR(take(inputs[0].to(gpu), array({3, 20}, gpu), 0), Error,
                 "index 20 is out of range");
}

TEST(Kernels, NormalizeLongRows) {
    for (const int width : {3, 100, 1'500}) {
        expectSame(
            {noise({5, width}) + 10, noise({width}, 2), noise({width}, 3)},
            [](Arrays a) { return layerNorm(a[0], a[1], a[2]); }, 1e-4);
    }
}

TEST(Kernels, DrawTheValuesOfTheHost) {
    for (const DType dtype : {DType::Float32, DType::Float64}) {
        Generator here{3};
        Generator there{3};
        for (const int count : {1, 7, 4'099}) {
            EXPECT_TRUE(isNear(there.uniform({count}, -1, 2, dtype, gpu),
                               here.uniform({count}, -1, 2, dtype), 0));
            EXPECT_TRUE(isNear(there.normal({count}, 1, 2, dtype, gpu),
                               here.normal({count}, 1, 2, dtype), 1e-6));
            EXPECT_TRUE(isNear(there.integers({count}, -5, 1'000, DType::Int64, gpu),
                               here.integers({count}, -5, 1'000), 0));
        }
        expectSame(
            {noise({33, 31}, 1, dtype)},
            [](Arrays a) {
                Generator random{4};
                return Dropout{0.3, random}.forward(RReLU{random}.forward(a[0], true), true);
            },
            0);
    }
}

}  // namespace
}  // namespace nd::test
