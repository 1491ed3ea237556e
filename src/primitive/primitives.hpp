#pragma once

// The primitives, of which all ops, layers and ONNX operators are composed.
//
// Each is a struct of parameters. Its inputs are listed in brackets, and those with a `?` may be
// left out. Lengths are inputs and never parameters, so that a program holds for any of them. A
// negative axis counts from the end.
//
//   run         checks the inputs, and computes the results on bare tensors
//   record      gives the results of an `apply` their gradient
//   sizeInputs  the inputs whose elements decide a result's shape, as bits
//   kept        further results that `record` needs, as bits
//   isCostly    is there if the work is far more than writing the results
//   takesComplex is there if an input may be complex, as that of a view always may
//   isView       is there if `run` reads no element of input 0, unless it calls `Context::fetch`

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include <nd/assembly.hpp>
#include <nd/precision.hpp>

#include "backend/backend.hpp"
#include "backend/host_calls.hpp"
#include "core/shapes.hpp"
#include "primitive/window_spec.hpp"

namespace nd::detail {

class Application;
class Context;

template <std::size_t... Positions>
inline constexpr unsigned bitsAt = ((1U << Positions) | ...);

namespace prim {

// Elements ----------------------------------------------------------------------------------------

/// [one to three operands] A row of `MapOp`, on operands of any dtypes that broadcast.
struct Map {
    MapOp op = MapOp::Add;
    DType compute = DType::Float32;
    DType result = DType::Float32;

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Map&) const = default;
};

/// [x]
struct Cast {
    DType to = DType::Float32;

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Cast&) const = default;
};

// Views. Their results share the elements of `x` where they can -----------------------------------

/// [x, shape] One length may be -1.
struct Reshape {
    bool zeroKeepsLength = false;  ///< whether a 0 stands for the length that `x` has there

    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Reshape&) const = default;
};

/// [x] A matrix, whose columns begin at the axis.
struct Flatten {
    std::int64_t axis = 1;

    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Flatten&) const = default;
};

/// [x, axes?] Without axes, it drops all of length 1.
struct Squeeze {
    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Squeeze&) const = default;
};

/// [x, axes of the result]
struct Unsqueeze {
    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Unsqueeze&) const = default;
};

/// [x] Axis i of the result is axis `order[i]`. An empty order reverses the axes.
struct Transpose {
    Axes order{};

    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Transpose&) const = default;
};

/// [x, shape]
struct Broadcast {
    bool isMutual = false;  ///< whether the shape may also broadcast to that of `x`

    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Broadcast&) const = default;
};

/// [x, starts, stops, axes?, steps?] Bounds count from the end if negative, and are clamped.
struct Slice {
    AxisSet dropped = 0;  ///< axes of `x` of which the start alone is taken, which must be in range
    AxisSet added = 0;    ///< axes of the result that are new, and of length 1
    bool startsInside = false;  ///< going backward, a start before the first element is the first

    static constexpr unsigned sizeInputs = bitsAt<1, 2, 3, 4>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Slice&) const = default;
};

/// [x, lengths?] A result for each part. Without lengths the parts are equal.
struct Split {
    std::int64_t axis = 0;
    bool mayBeUneven = false;  ///< whether the last of equal parts may be shorter
    std::int64_t parts = 1;

    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Split&) const = default;
};

/// [x] Of the last two axes.
struct Diagonal {
    std::int64_t offset = 0;

    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Diagonal&) const = default;
};

/// [x, condition] It is `x`, and fails with the message, a literal, unless the condition holds.
struct Require {
    const char* message = "";

    static constexpr bool isView = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Require&) const = default;
};

// Copies ------------------------------------------------------------------------------------------

/// [parts...] They are converted to the result's dtype.
struct Concat {
    std::int64_t axis = 0;
    DType result = DType::Float32;
    bool stacks = false;  ///< whether the axis is a new one

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Concat&) const = default;
};

/// [x, repeats of each axis]
struct Tile {
    static constexpr unsigned sizeInputs = bitsAt<1>;
    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Tile&) const = default;
};

/// [x, the widths before each axis and then those after, value?, axes?] A negative width cuts.
struct Pad {
    PadMode mode = PadMode::Constant;

    static constexpr unsigned sizeInputs = bitsAt<1, 3>;
    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Pad&) const = default;
};

// Indexing. Indices are integers of any dtype -----------------------------------------------------

enum class IndexRule : std::uint8_t {
    FromEitherEnd,  ///< a negative index counts from the end
    FromStart,      ///< a negative index is refused
    Trusted,        ///< as the first, and known to be in range
};

/// [x, indices] The axes of the indices take the place of one of `x`.
struct Take {
    std::int64_t axis = 0;
    IndexRule rule = IndexRule::FromEitherEnd;

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Take&) const = default;
};

/// [x, indices of its rank] `out[p] = x[p]`, with `indices[p]` in place of p's position on the
/// axis.
struct Gather {
    std::int64_t axis = 0;
    IndexRule rule = IndexRule::FromEitherEnd;
    /// Whether the two broadcast along the other axes. Otherwise the indices may be shorter there.
    bool broadcasts = true;

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Gather&) const = default;
};

/// [x, indices, values] A copy of `x`, with the values at the places that `Gather` would read.
struct Scatter {
    std::int64_t axis = 0;
    IndexRule rule = IndexRule::FromEitherEnd;
    bool broadcasts = true;  ///< as in `Gather`, and whether the values do
    /// How a value meets what is there: Add, Multiply, Maximum or Minimum. With none, the last
    /// wins.
    std::optional<MapOp> combine{};

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Scatter&) const = default;
};

/// [x, indices] The last axis of the indices holds positions in the axes of `x` that follow the
/// batch's. Each picks a slab of the axes after those.
struct GatherSlabs {
    std::int64_t batchAxes = 0;

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const GatherSlabs&) const = default;
};

/// [x, indices, values] As `Scatter`, at the places that `GatherSlabs` would read.
struct ScatterSlabs {
    std::optional<MapOp> combine{};

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const ScatterSlabs&) const = default;
};

// Along axes --------------------------------------------------------------------------------------

/// A total is divided by `max(count - ddof, 0) * share`. That of integers is truncated.
struct Average {
    double ddof = 0;
    double share = 1;

    bool operator==(const Average&) const = default;
};

/// [x, axes?] Without axes, over all.
struct Reduce {
    ReduceOp op = ReduceOp::Sum;
    DType compute = DType::Float32;  ///< as `Backend::reduce` takes it
    DType result = DType::Float32;
    bool keepsAxes = false;
    std::optional<Average> average{};
    bool emptyMeansAll = false;  ///< for the list of axes
    bool refusesEmpty = true;    ///< otherwise Min and Max of nothing are the extremes of the dtype

    static constexpr unsigned sizeInputs = bitsAt<1>;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Reduce&) const = default;
};

/// [x, axis] Running sums.
struct Scan {
    DType result = DType::Float32;
    bool isExclusive = false;
    bool isReverse = false;

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Scan&) const = default;
};

/// [x, count?] The positions of the first `count` elements in sorted order, or of all, as int64.
struct Sort {
    std::int64_t axis = -1;
    SortOrder order = SortOrder::Ascending;

    static constexpr unsigned sizeInputs = bitsAt<1>;
    void run(const Context& context) const;
    bool operator==(const Sort&) const = default;
};

// Networks. The inputs of each have one dtype, and 16 bits are rounded once, at the end
// ------------

/// [a, b, bias?] NumPy's matmul, plus a value for each column. With float32, `b` may have 16 bits.
struct Matmul {
    bool transposesB = false;  ///< it needs matrices
    bool needsMatrices = false;
    bool accumulates = false;                  ///< onto what a `Invocation::target` holds
    Precision precision = Precision::Float32;  ///< for float32, unless both are vectors

    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Matmul&) const = default;
};

/// [images, weights, bias?] Weights are (outputs, inputs / groups, window...), or if it is
/// transposed, (inputs, outputs / groups, window...).
struct Convolution {
    WindowSpec window{};
    std::int64_t groups = 1;
    bool isTransposed = false;
    Precision precision = Precision::Float32;  ///< for float32

    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Convolution&) const = default;
};

/// [images] For Max, result 1 has each maximum's position among all elements, and result 2 its
/// pixel.
struct Pool {
    Pooling kind = Pooling::Max;
    WindowSpec window{};
    bool countsColumnsFirst = false;  ///< in result 1

    static constexpr unsigned kept = bitsAt<2>;
    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Pool&) const = default;
};

/// [x]
struct Softmax {
    SoftmaxKind kind = SoftmaxKind::Plain;
    std::int64_t axis = -1;
    bool joinsLaterAxes = false;

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Softmax&) const = default;
};

/// [x, scale?, shift?] Over all axes from this one on. The scale and the shift broadcast.
struct LayerNorm {
    std::int64_t axis = -1;
    double epsilon = 1e-5;

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const LayerNorm&) const = default;
};

/// [x, scale?, shift?, mean, variance] With given statistics. The four have a value for each
/// position on the axis, and any floating dtypes.
struct BatchNorm {
    std::int64_t axis = 1;
    double epsilon = 1e-5;

    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const BatchNorm&) const = default;
};

/// An LSTM or a GRU. Its inputs and first three results are those of ONNX's operators: the hidden
/// state after each step, the last one, and the last cell.
struct Recurrence {
    enum Input : std::uint8_t { X, W, R, Bias, Lengths, Hidden, Cells, Peepholes };
    enum Result : std::uint8_t { Outputs, LastHidden, LastCells, Gates, CellHistory };
    enum class Direction : std::uint8_t { Forward, Reverse, Both };
    using Activations = std::array<Pointwise, 3>;

    Cell cell = Cell::Lstm;
    Direction direction = Direction::Forward;
    bool isBatchFirst = false;
    std::array<Activations, 2> activations{RecurrentCall{}.activations,
                                           RecurrentCall{}.activations};
    std::optional<float> clip{};
    bool isCoupled = false;
    std::optional<std::int64_t> width{};  ///< what R is to have, if that was stated

    static constexpr unsigned kept = bitsAt<Outputs, Gates, CellHistory>;
    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Recurrence&) const = default;
};

/// [queries, keys, values, mask?] As `nd::attention`, in float32 or float64.
struct Attention {
    std::int64_t heads = 1;
    bool isCausal = false;
    double scale = 1;
    Precision precision = Precision::Float32;  ///< for float32

    static constexpr unsigned kept = bitsAt<1>;  ///< the kernel's normalizers
    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Attention&) const = default;
};

/// [x, region?, scales?, sizes?] ONNX's operator. An input without elements counts as left out.
struct Resize {
    enum Input : std::uint8_t { X, Region, Scales, Sizes };
    enum class Filter : std::uint8_t { Nearest, Linear, Cubic };
    enum class Rounding : std::uint8_t { HalfDown, HalfUp, Down, Up };
    enum class Aspect : std::uint8_t { Free, NotLarger, NotSmaller };

    /// Where an output lies among the inputs.
    enum class Grid : std::uint8_t {
        HalfPixel,
        HalfPixelSymmetric,
        PyTorchHalfPixel,
        AlignCorners,
        Asymmetric,
        Crop,
        TensorFlowHalfPixel
    };

    Filter filter = Filter::Nearest;
    Rounding rounding = Rounding::HalfDown;
    Aspect aspect = Aspect::Free;
    Grid grid = Grid::HalfPixel;
    bool antialiases = false;
    bool excludesOutside = false;
    float cubicSlope = -0.75f;
    float outside = 0;  ///< what a crop has beyond the input
    Axes axes{};        ///< empty for all

    static constexpr unsigned sizeInputs = bitsAt<Scales, Sizes>;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Resize&) const = default;
};

// For the host alone ------------------------------------------------------------------------------

/// [matrices, right sides?] They have one dtype, of at least 32 bits, and one batch.
/// `Decomposition` lists the results.
struct Decompose {
    Decomposition kind = Decomposition::Cholesky;
    DecompositionForm form{};

    static constexpr unsigned kept = bitsAt<0, 1, 2>;
    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Decompose&) const = default;
};

/// [x, table] `x` is complex, unless its kind is from a real signal, and has at least 32 bits. The
/// table holds for one length, and so that is a parameter.
struct Fourier {
    FourierKind kind = FourierKind::Forward;
    std::int64_t length = 1;
    std::int64_t axis = -1;
    double scale = 1;

    static constexpr bool takesComplex = true;
    void run(const Context& context) const;
    void record(Application& applied) const;
    bool operator==(const Fourier&) const = default;
};

// Sources -----------------------------------------------------------------------------------------

/// [x] The lengths of its axes from `start` up to `stop`, which are clamped, as int64.
struct ShapeOf {
    std::int64_t start = 0;
    std::int64_t stop = maxRank;

    static constexpr bool isView = true;
    void run(const Context& context) const;
    bool operator==(const ShapeOf&) const = default;
};

/// [start, stop, step] Single numbers of the result's dtype.
struct Range {
    static constexpr unsigned sizeInputs = bitsAt<0, 1, 2>;
    void run(const Context& context) const;
    bool operator==(const Range&) const = default;
};

// What passes put in the place of others. These have no gradient
// -----------------------------------

/// [x, packed weights, bias, residual?, scale?, zero?] `activation(product + bias + residual)` in
/// float32, for a convolution or a product with a matrix. A convolution's result has its channels
/// last in memory, which is how the next one wants them. The last two inputs are an `InputGrid`.
struct PackedProduct {
    enum Input : std::uint8_t { X, Packed, Bias, Residual, Scale, Zero };

    ConvolutionShape shape{};
    Shape weightsShape{};                ///< (outputs, inputs of a group, window...)
    std::optional<WindowSpec> window{};  ///< none for a matrix
    bool needsMatrix = false;
    std::optional<Pointwise> activation{};
    WeightPacking packing{};

    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    bool operator==(const PackedProduct&) const = default;
};

/// [images, packed weights, bias, zeros] A transposed convolution of one group. A dense layer gives
/// what each input pixel adds under each tap, and those parts are summed where they overlap. The
/// result has its channels last in memory.
struct PackedTranspose {
    /// `Zeros` is the bias of the dense layer.
    enum Input : std::uint8_t { X, Packed, Bias, Zeros };

    ConvolutionShape dense{};  ///< whose outputs are (taps, channels)
    Shape weightsShape{};      ///< (channels, inputs, window...)
    WindowSpec window{};
    std::optional<Pointwise> activation{};
    WeightPacking packing{};

    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    bool operator==(const PackedTranspose&) const = default;
};

/// [a, b, values, mask?] `matmul(softmax(matmul(a, b) * scale + mask), values)`
struct SoftmaxProducts {
    enum Input : std::uint8_t { Queries, Keys, Values, Mask };

    Softmax softmax{};
    double scale = 1;
    bool nanToZero = false;          ///< in the result of the softmax
    std::optional<Hiding> hiding{};  ///< for a mask of bool, which is not added
    Precision precision = Precision::Float32;

    static constexpr bool isCostly = true;
    void run(const Context& context) const;
    bool operator==(const SoftmaxProducts&) const = default;
};

/// Stands in a step that is a `Routine` instead. It only fails.
struct None {
    void run(const Context& context) const;
    bool operator==(const None&) const = default;
};

}  // namespace prim

struct Primitive
    : std::variant<prim::Map, prim::Cast, prim::Reshape, prim::Flatten, prim::Squeeze,
                   prim::Unsqueeze, prim::Transpose, prim::Broadcast, prim::Slice, prim::Split,
                   prim::Diagonal, prim::Require, prim::Concat, prim::Tile, prim::Pad, prim::Take,
                   prim::Gather, prim::Scatter, prim::GatherSlabs, prim::ScatterSlabs, prim::Reduce,
                   prim::Scan, prim::Sort, prim::Matmul, prim::Convolution, prim::Pool,
                   prim::Softmax, prim::LayerNorm, prim::BatchNorm, prim::Recurrence,
                   prim::Attention, prim::Resize, prim::Decompose, prim::Fourier, prim::ShapeOf,
                   prim::Range, prim::PackedProduct, prim::PackedTranspose, prim::SoftmaxProducts,
                   prim::None> {
    using variant::variant;

    /// Null if it is another.
    template <class P>
    const P* as() const noexcept {
        return std::get_if<P>(this);
    }

    template <class Visitor>
    decltype(auto) visit(const Visitor& visitor) const {
        return std::visit(visitor, static_cast<const variant&>(*this));
    }

    unsigned sizeInputs() const {
        return visit([]<class P>(const P& /*primitive*/) {
            if constexpr (requires { P::sizeInputs; }) {
                return P::sizeInputs;
            } else {
                return 0U;
            }
        });
    }
};

}  // namespace nd::detail
