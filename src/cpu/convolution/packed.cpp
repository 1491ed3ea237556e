#include "cpu/convolution/packed.hpp"

#include <algorithm>
#include <vector>

#include <boost/align/aligned_allocator.hpp>

#include "cpu/block.hpp"
#include "cpu/convolution/window.hpp"
#include "cpu/kernels.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// The rows of a group's matrix run through the inputs of one tap, and then of the next.
PackedMatrix matrixOf(const ConvolutionShape& shape, WeightPacking packing) {
    return {packing, shape.depth(), shape.outputs};
}

void packDirectly(const ConvolutionShape& shape, WeightPacking packing, const PlainWeights& weights,
                  std::byte* packed) {
    const PackedMatrix matrix = matrixOf(shape, packing);
    const std::int64_t width = gemmPanelWidth();
    const std::int64_t taps = shape.window.taps();
    const std::int64_t blocks =
        packing.format == WeightFormat::Int4 ? shape.depth() / packing.blockDepth : 1;
    std::vector<float, boost::alignment::aligned_allocator<float, 64>> room(
        static_cast<std::size_t>(shape.depth() * width));
    float* const panel = room.data();
    const Matrix<float> values = weights.hasOutputsLast
                                     ? Matrix<float>{weights.values, shape.outputs, 1}
                                     : Matrix<float>{weights.values, taps, shape.depth()};
    for (std::int64_t group = 0; group < shape.groups; ++group) {
        for (std::int64_t first = 0; first < shape.outputs; first += width) {
            const std::int64_t channel = group * shape.outputs + first;
            const std::int64_t count = std::min(width, shape.outputs - first);
            if (count < width) {
                std::ranges::fill(room, 0.0f);
            }
            for (std::int64_t tap = 0; tap < taps; ++tap) {
                Matrix<float> ofTap = values.from(0, channel);
                ofTap.data += tap;
                packPanels(ofTap, shape.inputs, count, panel + tap * shape.inputs * width);
            }
            const std::int64_t skipped = weights.scales != nullptr ? channel * blocks : 0;
            matrix.pack(first, {panel, weights.scales + skipped, weights.zeros + skipped},
                        packed + group * matrix.bytes());
        }
    }
}

/// The unit of a piece of work: whole panels on every target, and whole tiles for one row.
constexpr std::int64_t fewestOutputs = 128;

/// A thread's scratch.
struct BlockRoom {
    float* patches = nullptr;  ///< null if the input can be read in place
    std::byte* work = nullptr;
};

/// Computes some channels of each group for a block of pixels.
void convolveBlock(const PackedCall& call, Interval pixels, Interval outputs, BlockRoom room) {
    const ConvolutionShape& shape = call.shape;
    const std::int64_t depth = shape.depth();
    const std::int64_t channels = shape.groups * shape.outputs;
    const PackedMatrix matrix = matrixOf(shape, call.packing);
    const std::optional<Clamp> clamp = clampOf(call);
    for (std::int64_t group = 0; group < shape.groups; ++group) {
        Matrix<float> rows{room.patches, depth, 1};
        if (room.patches != nullptr) {
            gatherPatches(call, group, pixels, room.patches);
        } else {
            rows =
                Matrix<float>{call.in, shape.groups * depth, 1}.from(pixels.begin, group * depth);
        }
        const std::int64_t first = group * shape.outputs + outputs.begin;
        const std::int64_t place = pixels.begin * channels + first;
        matrix.multiply({.rows = pixels.size(),
                         .columns = outputs.size(),
                         .depth = depth,
                         .a = rows,
                         .out = call.out + place,
                         .outStride = channels,
                         .bias = call.bias + first},
                        call.packed + (group == 0 ? 0 : group * matrix.bytes()), outputs.begin,
                        room.work, call.grid,
                        {call.residual != nullptr ? call.residual + place : nullptr, clamp});
        if (call.packing.format != WeightFormat::Float32) {
            finishPacked(call, pixels, {first, first + outputs.size()});
        } else if (!clamp) {
            activatePacked(call, pixels, {first, first + outputs.size()});
        }
    }
}

void convolveDirectly(const PackedCall& call, Scratch& scratch) {
    const ConvolutionShape& shape = call.shape;
    const std::int64_t pixels = call.images * shape.window.outPixels();
    const std::int64_t depth = shape.depth();
    // A block and its results should stay in the level-2 cache, but each block reads all weights.
    // Where those are few, all should stay in the level-1 cache.
    const bool hasFewWeights = shape.groups * depth * shape.outputs <= elementsIn<float>(8 << 10);
    const std::int64_t fewestRows = (hasFewWeights ? 4 : 24) * gemmTileRows;
    const std::int64_t fitting =
        elementsIn<float>(hasFewWeights ? 20 << 10 : 128 << 10) / (depth + shape.outputs);
    const std::int64_t block =
        std::min(pixels, std::max(fitting / gemmTileRows * gemmTileRows, fewestRows));
    const std::int64_t repaid = threadsForProducts(shape.groups, pixels, shape.outputs, depth);
    const Team team{repaid};
    const std::int64_t workBytes = matrixOf(shape, call.packing).workBytes(block);
    const std::int64_t patchBytes = isPointwise(shape.window) ? 0 : partsOf(block * depth, 16) * 64;
    const std::int64_t each = workBytes + patchBytes;
    std::byte* const bytes =
        each > 0 ? takeElements<std::byte>(scratch, team.size() * each) : nullptr;
    if (bytes == nullptr && each > 0) {
        return;
    }
    const auto roomOf = [&](int member) {
        std::byte* const own = bytes + member * each;
        return BlockRoom{patchBytes > 0 ? reinterpret_cast<float*>(own) : nullptr,
                         own + patchBytes};
    };
    if (team.size() == 1 && pixels == block) {
        convolveBlock(call, {0, pixels}, {0, shape.outputs}, roomOf(0));
        return;
    }
    const Grid grid{pixels, gemmTileRows, shape.outputs, gemmPanelWidth(), team.size()};
    // A cell is cut into blocks, and if that gives too few pieces, a block into groups of outputs.
    // Those would each have to gather or narrow the block's rows again.
    const std::int64_t blocks = partsOf(grid.mostRows(), block);
    const bool readsInPlace = each == 0;
    const std::int64_t across =
        readsInPlace ? std::clamp<std::int64_t>(piecesForProducts(repaid, team.size()) / blocks, 1,
                                                partsOf(grid.mostColumns(), fewestOutputs))
                     : 1;
    const std::int64_t pieces = blocks * across;
    team.balance(team.size() * pieces, 1, [&](std::int64_t begin, std::int64_t end, int member) {
        for (std::int64_t i = begin; i < end; ++i) {
            const Grid::Cell cell = grid.cell(static_cast<int>(i / pieces));
            const Interval rows = partOf(cell.rows, gemmTileRows, i % pieces / across, blocks);
            const Interval outputs = partOf(cell.columns, fewestOutputs, i % across, across);
            if (rows.size() > 0 && outputs.size() > 0) {
                convolveBlock(call, rows, outputs, roomOf(member));
            }
        }
    });
}

}  // namespace

std::int64_t packedBytes(const ConvolutionShape& shape, WeightPacking packing) {
    if (shape.isDepthwise()) {
        return shape.window.taps() * shape.groups * bytesOf(DType::Float32);
    }
    if (winograd_line::suits(shape, packing)) {
        return winograd_line::packedBytes(shape);
    }
    return winograd::suits(shape, packing) ? winograd::packedBytes(shape, packing)
                                           : shape.groups * matrixOf(shape, packing).bytes();
}

void packWeights(const ConvolutionShape& shape, WeightPacking packing, const PlainWeights& weights,
                 std::byte* packed) {
    if (shape.isDepthwise()) {
        const std::int64_t taps = shape.window.taps();
        for (std::int64_t i = 0; i < shape.groups * taps; ++i) {
            reinterpret_cast<float*>(packed)[i % taps * shape.groups + i / taps] =
                weights.values[i];
        }
    } else if (winograd::suits(shape, packing)) {
        winograd::pack(shape, packing, weights.values, packed);
    } else if (winograd_line::suits(shape, packing)) {
        winograd_line::pack(shape, weights.values, packed);
    } else {
        packDirectly(shape, packing, weights, packed);
    }
}

void convolvePacked(const PackedCall& call, Scratch& scratch) {
    if (call.images == 0) {
        return;
    }
    if (call.shape.isDepthwise()) {
        convolveDepthwise(call);
    } else if (winograd::suits(call.shape, call.packing)) {
        winograd::convolvePacked(call, scratch);
    } else if (winograd_line::suits(call.shape, call.packing)) {
        winograd_line::convolvePacked(call, scratch);
    } else {
        convolveDirectly(call, scratch);
    }
}

}  // namespace nd::detail::cpu
