#include "cpu/elementwise/map.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "cpu/copy/copy.hpp"
#include "cpu/kernels.hpp"
#include "cpu/strided_loop.hpp"

namespace nd::detail::cpu {
namespace {

// One for each operand takes half of the smallest first-level cache.
constexpr std::int64_t chunkBytes = 4096;

// Shorter rows than this spend much of their time on their last, partial vector.
constexpr std::int64_t shortRow = 64;

// A result of this size would not stay in any cache, so it goes past them. That saves reading it.
constexpr std::int64_t uncachedBytes = 32 << 20;

// A kernel with the operands of one call.
struct Call {
    const MapKernel& kernel;
    DType compute;
    std::span<const Strided> in;
    const Strided& out;

    DType inputType(std::size_t k) const { return kernel.inputType(k, compute); }

    bool readsDirectly(std::size_t k, const Plane& plane) const {
        return kernel.reads(k, compute, in[k].dtype, plane);
    }

    bool writesDirectly(const Plane& plane) const { return kernel.writes(out.dtype, plane); }

    bool isDirect(const Block& block) const {
        for (std::size_t k = 0; k < in.size(); ++k) {
            if (!readsDirectly(k, block.in[k])) {
                return false;
            }
        }
        return writesDirectly(block.out);
    }
};

// Whether the kernel gets a block's rows one by one, or as one long row.
enum class Rows : std::uint8_t { Apart, Joined };

bool runsOn(const Plane& plane, std::int64_t columns) {
    return plane.rowStride == columns * plane.columnStride;
}

// Short rows are joined if all that parts them is a broadcast row, since one chunk of its copies
// serves every block. There must be several blocks to repay that.
Rows rowsFor(const Block& layout, std::int64_t chunkElements) {
    const auto isJoinable = [&](const Plane& in) {
        return in.rowStride == 0 || runsOn(in, layout.size.columns);
    };
    const auto [rows, columns] = layout.size;
    const bool joins = columns < shortRow && rows * columns > 2 * chunkElements &&
                       runsOn(layout.out, columns) && std::ranges::all_of(layout.in, isJoinable);
    return joins ? Rows::Joined : Rows::Apart;
}

// Holds a block of an operand whose dtype or layout the kernel cannot take.
class Chunk {
public:
    bool isUsed() const { return copy_ != nullptr; }
    const Plane& plane() const { return plane_; }

    // What the input repeats is held once, where the kernel allows that.
    void useForInput(const Call& call, std::size_t k, const Plane& source, std::int64_t columns,
                     Rows rows) {
        const std::int64_t item = bytesOf(call.inputType(k));
        const bool holdsOneColumn = source.columnStride == 0 && call.kernel.broadcasts;
        const bool holdsOneRow = source.rowStride == 0 && (rows == Rows::Apart || holdsOneColumn);
        plane_ = {bytes_.data(), holdsOneRow ? 0 : columns * item, item};
        copy_ = findCopy(call.in[k].dtype, call.inputType(k), source, plane_);
        plane_.columnStride = holdsOneColumn ? 0 : item;
    }

    void useForOutput(const Call& call, const Plane& target, std::int64_t columns) {
        const std::int64_t item = bytesOf(call.kernel.result);
        plane_ = {bytes_.data(), columns * item, item};
        copy_ = findCopy(call.kernel.result, call.out.dtype, plane_, target);
    }

    // A broadcast input comes round again at the same address, and is then here already.
    void fill(BlockSize size, const Plane& source) {
        size = {plane_.rowStride == 0 ? 1 : size.rows, plane_.columnStride == 0 ? 1 : size.columns};
        if (source.data != heldFrom_ || size.rows > held_.rows || size.columns > held_.columns) {
            copy_(size, source, plane_);
            heldFrom_ = source.data;
            held_ = size;
        }
    }

    void drain(BlockSize size, const Plane& target) const { copy_(size, plane_, target); }

private:
    alignas(64) std::array<std::byte, chunkBytes> bytes_;
    Plane plane_;
    CopyKernel copy_ = nullptr;
    const std::byte* heldFrom_ = nullptr;
    BlockSize held_{};
};

void runThroughChunks(const Call& call, const Block& layout, Rows rows,
                      StridedLoop::Cursor& cursor) {
    std::array<Chunk, maxInputs> inputs;
    Chunk output;
    const std::int64_t columns = cursor.fullSize().columns;
    for (std::size_t k = 0; k < call.in.size(); ++k) {
        const Plane& source = layout.in[k];
        if (!call.readsDirectly(k, source) || (rows == Rows::Joined && !runsOn(source, columns))) {
            inputs[k].useForInput(call, k, source, columns, rows);
        }
    }
    if (!call.writesDirectly(layout.out)) {
        output.useForOutput(call, layout.out, columns);
    }

    while (const Block* block = cursor.next()) {
        Block staged = *block;
        for (std::size_t k = 0; k < call.in.size(); ++k) {
            if (inputs[k].isUsed()) {
                inputs[k].fill(block->size, block->in[k]);
                staged.in[k] = inputs[k].plane();
            }
        }
        if (output.isUsed()) {
            staged.out = output.plane();
        }
        if (rows == Rows::Joined) {
            staged.size = {1, block->size.rows * block->size.columns};
        }
        call.kernel.run(staged);
        if (output.isUsed()) {
            output.drain(block->size, block->out);
        }
    }
}

// Kept out of line, so that a short row does not pay for its stack frame.
[[gnu::noinline]] void runLoop(const Call& call, Extents shape) {
    StridedLoop loop{shape, call.in, call.out};
    const std::int64_t grain = call.kernel.grain;
    const std::int64_t chunkElements =
        chunkBytes / std::max(bytesOf(call.compute), bytesOf(call.kernel.result));
    const Rows rows = rowsFor(loop.inner(), chunkElements);
    const auto isOutput = [&](const Strided& in) { return in.data == call.out.data; };
    if (rows == Rows::Joined || !call.isDirect(loop.inner())) {
        loop.share(chunkElements, grain, [&](StridedLoop::Cursor& cursor) {
            runThroughChunks(call, loop.inner(), rows, cursor);
        });
    } else if (call.kernel.runPastCaches != nullptr &&
               loop.elements() >= uncachedBytes / bytesOf(call.out.dtype) &&
               loop.inner().size.columns >= shortRow && std::ranges::none_of(call.in, isOutput)) {
        loop.forEachBlock(directBlockElements, grain, call.kernel.runPastCaches);
    } else {
        loop.forEachBlock(std::min(directBlockElements, grain), grain, call.kernel.run);
    }
}

// Runs one short row, for which setting up a loop would take longer than the work.
bool runAsRow(const Call& call, Extents shape) {
    if (shape.size() != 1 || shape[0] == 0 || shape[0] > call.kernel.grain) {
        return false;
    }
    const auto rowOf = [](const Strided& operand) {
        return Plane{static_cast<std::byte*>(operand.data), 0,
                     operand.strides[0] * bytesOf(operand.dtype)};
    };
    Block block;
    block.size = {1, shape[0]};
    block.out = rowOf(call.out);
    for (std::size_t k = 0; k < call.in.size(); ++k) {
        block.in[k] = rowOf(call.in[k]);
        if (!call.readsDirectly(k, block.in[k])) {
            return false;
        }
    }
    if (!call.writesDirectly(block.out)) {
        return false;
    }
    call.kernel.run(block);
    return true;
}

}  // namespace

void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in, const Strided& out) {
    const Call call{findMap(op, compute), compute, in, out};
    if (!runAsRow(call, shape)) {
        runLoop(call, shape);
    }
}

}  // namespace nd::detail::cpu

void nd::detail::mapFewOnHost(MapOp op, DType dtype, std::int64_t count, std::byte* first,
                              std::byte* last, std::byte* out) {
    const std::int64_t item = dtype == DType::Float32 ? 4 : 8;
    cpu::Block block;
    block.size = {1, count};
    block.out = {out, 0, item};
    block.in[0] = {first, 0, item};
    block.in[1] = {last, 0, item};
    cpu::findMap(op, dtype).run(block);
}
