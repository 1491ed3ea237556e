// Products of narrow numbers against plain loops in double precision, on each SIMD target.

#include <array>
#include <cmath>
#include <optional>

#include "cpu/kernels.hpp"
#include "cpu/narrow/instructions.hpp"
#include "cpu/operand.hpp"
#include "cpu/test_array.hpp"

namespace nd::test {
namespace {

using namespace detail;
using Singles = std::vector<float>;

struct ProductSize {
    std::int64_t rows;
    std::int64_t columns;
    std::int64_t depth;
};

/// They end within tiles, panels, bands, pairs and units, and span several of each.
constexpr auto productSizes = std::to_array<ProductSize>({{1, 1, 1},
                                                          {1, 70, 33},
                                                          {2, 17, 600},
                                                          {3, 64, 7},
                                                          {4, 131, 40},
                                                          {5, 9, 257},
                                                          {7, 1, 19},
                                                          {25, 270, 35},
                                                          {110, 19, 300},
                                                          {61, 3, 4099}});

/// On each target, with one to three threads, and with pairs of bfloat16 in every other run.
template <class Body>
void inEachWay(const Body& body) {
    int threads = 0;
    for (const bool pairs : {false, true}) {
        cpu::forcePairsForTest(pairs);
        onEachTarget([&] {
            const ThreadLimit limit{1 + threads++ % 3};
            body();
        });
    }
    cpu::forcePairsForTest(false);
}

/// `a` is (rows, depth), and `weights` are (columns, depth).
Numbers plainProduct(ProductSize size, const Numbers& a, const Numbers& weights,
                     const Numbers& bias) {
    Numbers out(size.rows * size.columns);
    for (std::int64_t i = 0; i < size.rows * size.columns; ++i) {
        out[i] = bias[i % size.columns];
        for (std::int64_t k = 0; k < size.depth; ++k) {
            out[i] +=
                a[i / size.columns * size.depth + k] * weights[i % size.columns * size.depth + k];
        }
    }
    return out;
}

Numbers roundedTo(DType dtype, Numbers values) {
    for (double& value : values) {
        value = static_cast<double>(convertTo(dtype, value));
    }
    return values;
}

/// For sums in float32 of terms below 1.
double toleranceOf(ProductSize size) {
    return 4e-7 * static_cast<double>(size.depth + 8);
}

struct Dense {
    ProductSize size;
    WeightPacking packing;
    Numbers weights;
    Numbers scales{};
    Numbers zeros{};

    Numbers run(const Numbers& a, const Numbers& bias, const InputGrid& grid = {}) const {
        const auto floats = [](const Numbers& x) { return Singles(x.begin(), x.end()); };
        const ConvolutionShape shape{1, size.depth, size.columns};
        const std::array plain{floats(weights), floats(scales), floats(zeros), floats(bias),
                               floats(a)};
        HeapScratch room;
        std::byte* const packed =
            room.take(static_cast<std::size_t>(cpu::packedBytes(shape, packing)));
        cpu::packWeights(shape, packing, {plain[0].data(), plain[1].data(), plain[2].data()},
                         packed);
        Operand out = Operand::output(DType::Float32, size.rows * size.columns);
        HeapScratch scratch;
        cpu::convolvePacked({.images = size.rows,
                             .shape = shape,
                             .in = plain[4].data(),
                             .packed = packed,
                             .bias = plain[3].data(),
                             .out = reinterpret_cast<float*>(out.data()),
                             .packing = packing,
                             .grid = grid},
                            scratch);
        return out.values();
    }

    /// What levels stand for.
    Numbers values() const {
        Numbers all = weights;
        for (std::size_t i = 0; i < all.size(); ++i) {
            const std::size_t block = i / (all.size() / scales.size());
            all[i] = (all[i] - zeros[block]) * scales[block];
        }
        return all;
    }
};

/// A matrix in one of six ways: as float32 or narrow, and by rows, by columns or with gaps.
TestArray matrixIn(int way, DType narrow, const Lengths& shape, const Numbers& values,
                   bool byColumns) {
    const DType dtype = way % 2 == 0 ? DType::Float32 : narrow;
    const std::array<Lengths, 3> layouts{{{shape[1], 1}, {1, shape[0]}, {-2 * shape[1], 2}}};
    TestArray x{Role::Input, dtype, shape, layouts.at(way % 3)};
    for (std::int64_t i = 0; i < x.size(); ++i) {
        x.set(i, convertTo(dtype, values[byColumns ? i % shape[1] * shape[0] + i / shape[1] : i]));
    }
    return x;
}

void expectRoundedProduct(ProductSize size, DType narrow, int way) {
    const Numbers left = fractions(size.rows * size.depth, 1);
    const Numbers right = fractions(size.columns * size.depth, 2);
    Numbers bias = fractions(size.columns, 3);
    TestArray a = matrixIn(way / 2, narrow, {size.rows, size.depth}, left, false);
    TestArray b = matrixIn(way / 3, narrow, {size.depth, size.columns}, right, true);
    Operand added = Operand::input(DType::Float32, bias);
    const bool accumulates = way % 4 == 0;
    std::ranges::for_each(bias, [&](double& value) { value += accumulates ? 1 : 0; });
    const Numbers expected =
        plainProduct(size, roundedTo(narrow, left), roundedTo(narrow, right), bias);
    inEachWay([&] {
        Operand out = Operand::inputAndOutput(DType::Float32, Numbers(expected.size(), 1));
        HeapScratch scratch;
        cpu::matmul({{},
                     size.rows,
                     size.columns,
                     size.depth,
                     a.strided(),
                     b.strided(),
                     out.compact(),
                     added.data(),
                     accumulates,
                     narrow},
                    scratch);
        EXPECT_TRUE(agree(out.values(), expected, toleranceOf(size))) << way;
    });
}

TEST(NarrowProducts, RoundBothOperandsInAnyLayoutAndDtype) {
    int way = 0;
    for (const ProductSize size : productSizes) {
        expectRoundedProduct(size, DType::BFloat16, ++way);
        expectRoundedProduct(size, DType::Float16, ++way);
    }
}

// The inputs have so few bits that it makes no difference whether a kernel rounds them.
TEST(NarrowProducts, RoundWeightsToSixteenBitsWhenTheyPack) {
    for (const ProductSize size : productSizes) {
        for (const DType narrow : {DType::BFloat16, DType::Float16}) {
            const Dense dense{
                size,
                {narrow == DType::Float16 ? WeightFormat::Float16 : WeightFormat::BFloat16},
                fractions(size.columns * size.depth, 2)};
            const Numbers a = roundedTo(DType::BFloat16, fractions(size.rows * size.depth));
            const Numbers bias = fractions(size.columns, 3);
            const Numbers expected = plainProduct(size, a, roundedTo(narrow, dense.weights), bias);
            inEachWay([&] {
                EXPECT_TRUE(agree(dense.run(a, bias), expected, toleranceOf(size))) << size.depth;
            });
        }
    }
}

TEST(NarrowProducts, KeepTheInputOfExactWeights) {
    for (const ProductSize size : productSizes) {
        const Dense dense{size,
                          {WeightFormat::BFloat16, true},
                          roundedTo(DType::BFloat16, fractions(size.columns * size.depth, 2))};
        const Numbers a = fractions(size.rows * size.depth);
        const Numbers bias = fractions(size.columns, 3);
        const Numbers expected = plainProduct(size, a, dense.weights, bias);
        inEachWay([&] {
            EXPECT_TRUE(agree(dense.run(a, bias), expected, toleranceOf(size))) << size.depth;
        });
    }
}

TEST(NarrowProducts, WidenNibblesByTheirBlocks) {
    for (ProductSize size : productSizes) {
        for (const std::uint16_t block : std::array<std::uint16_t, 2>{16, 512}) {
            size.depth = (size.depth / block + 1) * block;
            const std::int64_t blocks = size.columns * size.depth / block;
            const Dense dense{size,
                              {WeightFormat::Int4, true, block},
                              wholeNumbers(size.columns * size.depth, 0, 15),
                              fractions(blocks, 4),
                              wholeNumbers(blocks, 0, 15, 5)};
            const Numbers a = fractions(size.rows * size.depth);
            const Numbers bias = fractions(size.columns, 3);
            const Numbers expected = plainProduct(size, a, dense.values(), bias);
            onEachTarget([&] {
                EXPECT_TRUE(agree(dense.run(a, bias), expected, 15 * toleranceOf(size)))
                    << size.depth;
            });
        }
    }
}

/// The inputs lie on ties, and beyond both ends of the grid.
void expectExactBytes(const Dense& dense, const Numbers& halfSteps, std::uint8_t zero,
                      bool isSigned) {
    const float scale = 0.25f;
    const double zeroLevel = isSigned ? static_cast<std::int8_t>(zero) + 128 : zero;
    Numbers a = halfSteps;
    Numbers rounded = halfSteps;
    for (std::size_t i = 0; i < a.size(); ++i) {
        a[i] *= scale / 2;
        rounded[i] =
            std::clamp(std::nearbyint(halfSteps[i] / 2), -zeroLevel, 255 - zeroLevel) * scale;
    }
    const Numbers bias(dense.size.columns);
    const Numbers expected =
        roundedTo(DType::Float32, plainProduct(dense.size, rounded, dense.values(), bias));
    onEachTarget([&] {
        EXPECT_TRUE(agree(dense.run(a, bias, {&scale, &zero, isSigned}), expected))
            << dense.size.depth;
    });
}

TEST(NarrowProducts, SumBytesExactlyOnAGivenGrid) {
    std::uint8_t zero = 0;
    for (const ProductSize size : productSizes) {
        const Dense dense{size,
                          {WeightFormat::Int8, true},
                          wholeNumbers(size.columns * size.depth, 0, 255),
                          Numbers(size.columns, 0.5),
                          wholeNumbers(size.columns, 0, 255, 2)};
        expectExactBytes(dense, wholeNumbers(size.rows * size.depth, -600, 600, 3), zero,
                         zero % 2 == 1);
        zero += 51;
    }
}

TEST(NarrowProducts, NeverSaturateAtTheLongestSum) {
    const ProductSize size{7, 2, WeightPacking::mostInt8Terms};
    for (const double level : {0, 255}) {
        const Dense dense{size,
                          {WeightFormat::Int8, true},
                          Numbers(size.columns * size.depth, level),
                          {1, 1},
                          {255 - level, 255 - level}};
        expectExactBytes(dense, Numbers(size.rows * size.depth, 510), 0, false);
        expectExactBytes(dense, Numbers(size.rows * size.depth, -510), 255, false);
    }
}

/// Rows of whole numbers that span just 255 steps, each with its own zero, times its own power
/// of 2.
Numbers rowsOnGrids(std::int64_t rows, std::int64_t depth, unsigned seed) {
    Numbers values = wholeNumbers(rows * depth, 0, 255, seed);
    for (std::int64_t i = 0; i < rows * depth; ++i) {
        const std::int64_t row = i / depth;
        const double level = i % depth == 0 ? 0 : i % depth == depth - 1 ? 255 : values[i];
        values[i] =
            std::ldexp(level - static_cast<double>(row * 37 % 256), -8 - static_cast<int>(row % 9));
    }
    return values;
}

TEST(NarrowProducts, GiveEachRowAndEachOutputAGridOfItsOwn) {
    for (const ProductSize size : std::span{productSizes}.subspan(1)) {
        const Dense dense{size, {WeightFormat::Int8}, rowsOnGrids(size.columns, size.depth, 1)};
        const Numbers a = rowsOnGrids(size.rows, size.depth, 2);
        const Numbers bias = fractions(size.columns, 3);
        const Numbers expected = plainProduct(size, a, dense.weights, bias);
        inEachWay([&] {
            EXPECT_TRUE(agree(dense.run(a, bias), expected, toleranceOf(size))) << size.depth;
        });
    }
}

TEST(NarrowProducts, SpoilOnlyTheRowOfAnInputThatIsNotFinite) {
    const Dense dense{{4, 2, 20}, {WeightFormat::Int8}, Numbers(40, 1)};
    Numbers a(80);
    a[19] = infinity;
    a[23] = notANumber;
    a[60] = 3;
    onEachTarget([&] {
        EXPECT_TRUE(agree(dense.run(a, {0, 1}),
                          {notANumber, notANumber, notANumber, notANumber, 0, 1, 3, 4}, 1e-6));
    });
}

}  // namespace
}  // namespace nd::test
