// A chain runs its links over one tile after another. A tile is so small that what one link writes
// is still in the first-level cache when the next reads it. The links are the ordinary kernels,
// or runs of their vector functions.

#include <algorithm>
#include <array>

#include "cpu/arithmetic.hpp"
#include "cpu/chain/vector_run.hpp"
#include "cpu/copy/copy.hpp"
#include "cpu/elementwise/map.hpp"
#include "cpu/kernels.hpp"
#include "cpu/reduction/reduce_input.hpp"
#include "cpu/threads/team.hpp"

namespace nd::detail::cpu {
namespace {

/// The size of one value of a tile. Links for whole rows cost more to start, so they get more.
constexpr std::int64_t tileBytes = 4096;
constexpr std::int64_t rowsTileBytes = 8192;

static_assert(ChainCall::mostRegisters * tileBytes <= ChainCall::registerBytesOnStack);

struct alignas(64) StackRegisters {
    std::array<std::byte, ChainCall::registerBytesOnStack> bytes;
};

/// How a chain is cut into tiles, and which function runs each link.
class TiledChain final : public TermSource {
public:
    explicit TiledChain(const ChainCall& call)
        : call_(call), rank_(call.shape.size()), whole_{call.shape[rank_ - 2], call.shape.back()} {
        const auto item = static_cast<std::int64_t>(call.widestItem());
        const bool takesRows = call.takesWholeRows();
        const auto onStack = static_cast<std::int64_t>(
            ChainCall::registerBytesOnStack / std::max<std::size_t>(call.registers, 1) / 64 * 64);
        const std::int64_t elements =
            (takesRows ? std::min(rowsTileBytes, onStack) : tileBytes) / item;
        tile_.columns = takesRows ? whole_.columns : std::min(whole_.columns, elements);
        tile_.rows = std::clamp<std::int64_t>(elements / tile_.columns, 1, whole_.rows);
        unit_ = takesRows || tile_.rows > 1 ? whole_.columns : elements;
        registerBytes_ = partsOf(tile_.rows * tile_.columns * item, 64) * 64;
        for (const std::int64_t length : call.shape) {
            count_ *= length;
        }
        for (std::size_t i = 0; i < call.values.size(); ++i) {
            const Plane& plane = planes_[i] = planeOf(call.values[i]);
            if (plane.data != nullptr && !call.values[i].array.isNumber) {
                arrays_.at(arrayCount_++) = static_cast<std::uint8_t>(i);
            }
        }
        for (std::size_t i = 0; i < call.links.size(); ++i) {
            kernels_[i] = kernelOf(call.links[i]);
        }
        if (tile_.rows * tile_.columns >= VectorRun::columnUnit) {
            findRuns();
        }
    }

    std::int64_t count() const { return count_; }

    /// The positions that threads do not share.
    std::int64_t unit() const { return unit_; }
    std::int64_t threads() const {
        return static_cast<std::int64_t>(static_cast<double>(count_) * cost_);
    }

    /// Any terms of the total go to `terms`.
    void run(std::int64_t begin, std::int64_t end, std::byte* registers, std::byte* terms) const {
        Planes planes;
        for (std::size_t i = 0; i < call_.values.size(); ++i) {
            planes[i] = planes_[i];
            if (call_.values[i].array.data == nullptr) {
                planes[i].data = registers + call_.values[i].reg * registerBytes_;
            }
        }
        for (std::int64_t next = begin; next < end;) {
            const std::int64_t band = next / whole_.columns;
            const std::int64_t column = next % whole_.columns;
            const std::int64_t row = band % whole_.rows;
            moveTo(band / whole_.rows, row, column, planes);
            const std::int64_t rows =
                column == 0 && tile_.columns == whole_.columns
                    ? std::min((end - next) / whole_.columns, whole_.rows - row)
                    : 0;
            const BlockSize stretch =
                rows > 0 ? BlockSize{rows, whole_.columns}
                         : BlockSize{1, std::min(whole_.columns - column, end - next)};
            runStretch(stretch, planes, terms);
            next += stretch.rows * stretch.columns;
        }
    }

    void fill(std::int64_t offset, std::int64_t count, std::byte* to) const override {
        StackRegisters registers;
        run(offset, offset + count, registers.bytes.data(), to);
    }

private:
    using Planes = std::array<Plane, ChainCall::mostValues>;

    struct LinkKernel {
        void (*map)(const Block& block);  ///< null if an operand has to be converted first
        CopyKernel copy;
        bool isPerRow;
        bool isOneRow;  ///< whether each row of its operands begins where the last one ends

        // For the first link of a `VectorRun`.
        std::uint8_t links;
        bool isRunOneRow;
        std::uint8_t firstStep;
        std::uint8_t steps;
    };

    /// Whole rows of one matrix, or a part of one row.
    void runStretch(BlockSize left, Planes& planes, std::byte*& terms) const {
        const bool goesDown = left.rows > 1;
        for (std::int64_t& length = goesDown ? left.rows : left.columns; length > 0;) {
            const BlockSize size{std::min(tile_.rows, left.rows),
                                 std::min(tile_.columns, left.columns)};
            if (terms != nullptr) {
                planes[call_.total.value].data = terms;
                terms += size.rows * size.columns * planes[call_.total.value].columnStride;
            }
            for (std::size_t i = 0; i < call_.links.size();
                 i += std::max<std::size_t>(kernels_[i].links, 1)) {
                kernels_[i].links > 0 ? runTogether(i, size, planes)
                                      : runLink(call_.links[i], kernels_[i], size, planes);
            }
            const std::int64_t step = goesDown ? size.rows : size.columns;
            for (const std::uint8_t i : std::span{arrays_}.first(arrayCount_)) {
                planes[i].data += step * (goesDown ? planes[i].rowStride : planes[i].columnStride);
            }
            length -= step;
        }
    }

    Plane planeOf(const ChainValue& value) const {
        const Strided& array = value.array;
        const std::int64_t item = bytesOf(array.dtype);
        auto* const data = static_cast<std::byte*>(array.data);
        if (array.isNumber) {
            return {data, 0, 0};
        }
        if (data == nullptr) {
            return value.isPerRow ? Plane{data, item, 0} : Plane{data, tile_.columns * item, item};
        }

        return {data, array.strides[rank_ - 2] * item, array.strides[rank_ - 1] * item};
    }

    /// A link that has one element for each row sees them side by side.
    static Plane seenBy(const LinkKernel& kernel, const Plane& plane) {
        return kernel.isPerRow ? Plane{plane.data, 0, plane.rowStride} : plane;
    }

    LinkKernel kernelOf(const ChainLink& link) {
        const ChainValue& result = call_.values[link.result];
        const auto runsOn = [&](std::uint8_t value) {
            return planes_[value].rowStride == tile_.columns * planes_[value].columnStride;
        };
        const std::span inputs = std::span{link.inputs}.first(link.inputCount);
        LinkKernel kernel{nullptr,
                          nullptr,
                          result.isPerRow && !link.takesWholeRows(),
                          tile_.columns == whole_.columns && runsOn(link.result) &&
                              std::ranges::all_of(inputs, runsOn),
                          0,
                          false,
                          0,
                          0};
        const auto plane = [&](std::uint8_t value) { return seenBy(kernel, planes_[value]); };
        const auto dtype = [&](std::uint8_t value) { return call_.values[value].array.dtype; };
        std::int64_t grain = link.kind == ChainLink::Kind::Softmax ? polynomialGrain : memoryGrain;
        if (link.kind == ChainLink::Kind::Copy) {
            kernel.copy = findCopy(dtype(inputs[0]), dtype(link.result), plane(inputs[0]),
                                   plane(link.result));
        } else if (link.kind == ChainLink::Kind::Map) {
            const MapKernel& map = findMap(link.op, link.compute);
            bool isDirect = map.writes(dtype(link.result), plane(link.result));
            for (std::size_t k = 0; k < inputs.size(); ++k) {
                isDirect =
                    isDirect && map.reads(k, link.compute, dtype(inputs[k]), plane(inputs[k]));
            }
            kernel.map = isDirect ? map.run : nullptr;
            grain = map.grain;
        }
        cost_ += kernel.isPerRow ? 0 : 1 / static_cast<double>(grain);
        return kernel;
    }

    void findRuns() {
        const auto isSimple = [&](std::size_t i) {
            const ChainLink& link = call_.links[i];
            const auto runsAlong = [&](std::uint8_t value) {
                return planes_[value].columnStride == 0 ||
                       planes_[value].columnStride == sizeof(float);
            };
            return VectorRun::takes(call_, link) &&
                   planes_[link.result].columnStride == sizeof(float) &&
                   std::ranges::all_of(std::span{link.inputs}.first(link.inputCount), runsAlong) &&
                   (kernels_[i].isOneRow || tile_.columns >= VectorRun::columnUnit);
        };
        VectorRun::Step* next = steps_.data();
        for (std::size_t begin = 0, end = 0; begin < call_.links.size();
             begin = std::max(end, begin + 1)) {
            LinkKernel& first = kernels_[begin];
            first.isRunOneRow = true;
            for (end = begin; end < call_.links.size() && isSimple(end); ++end) {
                first.isRunOneRow = first.isRunOneRow && kernels_[end].isOneRow;
            }
            first.links = static_cast<std::uint8_t>(end - begin);
            if (end > begin) {
                first.firstStep = static_cast<std::uint8_t>(next - steps_.data());
                first.steps = static_cast<std::uint8_t>(
                    VectorRun::translate(call_, begin, end, planes_, next) - next);
                next += first.steps;
            }
        }
    }

    /// The columns that the run leaves over go link by link.
    void runTogether(std::size_t first, BlockSize size, const Planes& planes) const {
        const LinkKernel& kernel = kernels_[first];
        size = kernel.isRunOneRow ? BlockSize{1, size.rows * size.columns} : size;
        const std::int64_t done = size.columns / VectorRun::columnUnit * VectorRun::columnUnit;
        if (done > 0) {
            VectorRun::run(std::span{steps_}.subspan(kernel.firstStep, kernel.steps),
                           {size.rows, done}, planes.data());
        }
        for (std::size_t i = first; i < first + kernel.links && done < size.columns; ++i) {
            const ChainLink& link = call_.links[i];
            const auto rest = [&](std::uint8_t value) {
                return Plane{planes[value].at(0, done), planes[value].rowStride,
                             planes[value].columnStride};
            };
            runBlock(link, kernels_[i],
                     {{size.rows, size.columns - done},
                      rest(link.result),
                      {rest(link.inputs[0]), rest(link.inputs[1]), rest(link.inputs[2])}});
        }
    }

    void moveTo(std::int64_t slab, std::int64_t row, std::int64_t column, Planes& planes) const {
        const std::span arrays = std::span{arrays_}.first(arrayCount_);
        for (const std::uint8_t i : arrays) {
            planes[i].data = planes_[i].at(row, column);
        }
        for (std::size_t axis = rank_ - 2; axis-- > 0; slab /= call_.shape[axis]) {
            const std::int64_t position = slab % call_.shape[axis];
            for (const std::uint8_t i : arrays) {
                const Strided& array = call_.values[i].array;
                planes[i].data += position * array.strides[axis] * bytesOf(array.dtype);
            }
        }
    }

    void runLink(const ChainLink& link, const LinkKernel& kernel, BlockSize size,
                 const Planes& planes) const {
        if (link.takesWholeRows()) {
            runOnRows(link, size, planes);
            return;
        }
        const auto plane = [&](std::uint8_t value) { return seenBy(kernel, planes[value]); };
        runBlock(link, kernel,
                 {kernel.isPerRow   ? BlockSize{1, size.rows}
                  : kernel.isOneRow ? BlockSize{1, size.rows * size.columns}
                                    : size,
                  plane(link.result),
                  {plane(link.inputs[0]), plane(link.inputs[1]), plane(link.inputs[2])}});
    }

    void runBlock(const ChainLink& link, const LinkKernel& kernel, const Block& block) const {
        if (kernel.map != nullptr) [[likely]] {
            kernel.map(block);
        } else if (kernel.copy != nullptr) {
            kernel.copy(block.size, block.in[0], block.out);
        } else {
            mapInGeneral(link, block);
        }
    }

    [[gnu::noinline]] void runOnRows(const ChainLink& link, BlockSize size,
                                     const Planes& planes) const {
        const Lanes lanes{size.rows, size.columns};
        const Compact in{planes[link.inputs[0]].data, call_.values[link.inputs[0]].array.dtype};
        if (link.kind == ChainLink::Kind::Softmax) {
            softmaxOfPart(link.softmax, lanes, count_ / whole_.columns, in,
                          planes[link.result].data);
        } else {
            reduce(link.reducer, link.compute, lanes, in, planes[link.result].data, noScratch);
        }
    }

    [[gnu::noinline]] void mapInGeneral(const ChainLink& link, const Block& block) const {
        std::array<std::array<std::int64_t, 2>, maxInputs + 1> strides{};
        const auto operand = [&](std::size_t k, std::uint8_t value, const Plane& plane) {
            const DType dtype = call_.values[value].array.dtype;
            strides[k] = {plane.rowStride / bytesOf(dtype), plane.columnStride / bytesOf(dtype)};
            return Strided{plane.data, dtype, strides[k].data()};
        };
        std::array<Strided, maxInputs> in;
        for (std::size_t k = 0; k < std::min<std::size_t>(link.inputCount, maxInputs); ++k) {
            in[k] = operand(k, link.inputs[k], block.in[k]);
        }
        map(link.op, link.compute, std::array{block.size.rows, block.size.columns},
            std::span{in}.first(link.inputCount), operand(maxInputs, link.result, block.out));
    }

    const ChainCall& call_;
    std::size_t rank_;
    BlockSize whole_;
    BlockSize tile_{};
    std::int64_t count_ = 1;
    std::int64_t unit_ = 1;
    std::int64_t registerBytes_ = 0;
    double cost_ = 0;  // the threads that one element repays
    Planes planes_;
    std::array<LinkKernel, ChainCall::mostLinks> kernels_;
    std::array<std::uint8_t, ChainCall::mostValues> arrays_;
    std::size_t arrayCount_ = 0;
    std::array<VectorRun::Step, VectorRun::mostSteps> steps_;
};

}  // namespace

void chain(const ChainCall& call, Scratch& scratch) {
    const TiledChain tiled{call};
    if (const ChainTotal& total = call.total; total.out != nullptr) {
        reduceFrom(total.reducer, call.values[total.value].array.dtype, total.lanes, tiled,
                   total.out, scratch);
        return;
    }
    const std::int64_t units = partsOf(tiled.count(), tiled.unit());
    const Team team{std::min(tiled.threads(), units)};
    const std::size_t bytes = call.scratchBytes();
    const bool fitsStack = bytes == 0;
    std::byte* const shared =
        fitsStack ? nullptr : scratch.take(bytes * static_cast<std::size_t>(team.size()));
    if (!fitsStack && shared == nullptr) {
        return;
    }
    team.share(units, [&](std::int64_t begin, std::int64_t end, int member) {
        StackRegisters own;
        tiled.run(begin * tiled.unit(), std::min(end * tiled.unit(), tiled.count()),
                  fitsStack ? own.bytes.data() : shared + bytes * static_cast<std::size_t>(member),
                  nullptr);
        VectorRun::finishStores();
    });
}

}  // namespace nd::detail::cpu
