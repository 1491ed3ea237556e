#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>

#include "backend/map_op.hpp"
#include "backend/operands.hpp"

// The arguments of the kernels for convolution, pooling, recurrence and attention. A pixel is a
// position in one, two or three spatial dimensions.

namespace nd::detail {

/// Tap t of output o reads input `o * stride + t * dilation - before`, if there is one.
struct WindowAxis {
    std::int64_t in = 1;
    std::int64_t out = 1;
    std::int64_t size = 1;
    std::int64_t stride = 1;
    std::int64_t dilation = 1;
    std::int64_t before = 0;
    std::int64_t after = 0;

    /// The largest size, stride, dilation or padding, which keeps their products from overflowing.
    static constexpr std::int64_t limit = 1 << 20;

    constexpr std::int64_t span() const { return (size - 1) * dilation + 1; }

    constexpr bool isValid() const {
        const auto within = [](std::int64_t value, std::int64_t least) {
            return value >= least && value <= limit;
        };
        return within(size, 1) && within(stride, 1) && within(dilation, 1) && within(before, 0) &&
               within(after, 0);
    }

    /// The number of windows that lie wholly in the padded input.
    constexpr std::int64_t wholeWindows() const {
        const std::int64_t room = in + before + after - span();
        return room < 0 ? 0 : room / stride + 1;
    }

    friend auto operator<=>(const WindowAxis&, const WindowAxis&) = default;
};

/// A window that slides over an image. An image of fewer dimensions uses the last axes. There is at
/// least one output pixel.
struct Window {
    static constexpr std::size_t rank = 3;
    std::array<WindowAxis, rank> axes{};

    constexpr std::int64_t inPixels() const { return axes[0].in * axes[1].in * axes[2].in; }
    constexpr std::int64_t outPixels() const { return axes[0].out * axes[1].out * axes[2].out; }
    constexpr std::int64_t taps() const { return axes[0].size * axes[1].size * axes[2].size; }

    friend auto operator<=>(const Window&, const Window&) = default;
};

/// The sizes of a convolution. `inputs` and `outputs` are the channels of one group, at least 1.
struct ConvolutionShape {
    std::int64_t groups = 1;
    std::int64_t inputs = 1;
    std::int64_t outputs = 1;
    Window window;

    constexpr bool isDepthwise() const { return groups > 1 && inputs == 1 && outputs == 1; }

    /// The number of products in one output.
    constexpr std::int64_t depth() const { return inputs * window.taps(); }

    friend auto operator<=>(const ConvolutionShape&, const ConvolutionShape&) = default;
};

/// The shape (images, channels, pixels...) on one side of a window, with as many axes as `images`.
inline Shape imageShape(const Shape& images, std::int64_t channels, const Window& window,
                        std::int64_t WindowAxis::* side = &WindowAxis::out) {
    Shape shape{images[0], channels};
    for (std::size_t axis = Window::rank + 2 - images.size(); axis < Window::rank; ++axis) {
        shape.append(window.axes[axis].*side);
    }
    return shape;
}

/// A convolution relates three arrays. This names the one to compute from the other two.
enum class ConvolutionPass : std::uint8_t { Output, InputGradient, WeightGradient };

/// All are compact, and float32 or float64. The array that the pass computes is `result`, and is
/// not read under its own name.
struct ConvolutionCall {
    ConvolutionPass pass = ConvolutionPass::Output;
    DType dtype = DType::Float32;
    std::int64_t images = 0;
    ConvolutionShape shape;
    const void* in = nullptr;       ///< (images, groups, inputs, pixels)
    const void* weights = nullptr;  ///< (groups, outputs, inputs, taps)
    const void* out = nullptr;      ///< (images, groups, outputs, pixels)
    void* result = nullptr;
    const void* bias = nullptr;  ///< null, or (groups, outputs) for the pass `Output`

    /// What float32 arrays are rounded to before they are multiplied. A GPU may round the sums too,
    /// or nothing where it has no such kernel.
    DType operands = DType::Float32;

    /// `in`, `weights` and `out`, with the result in its place.
    constexpr std::array<const void*, 3> arrays() const {
        return {pass == ConvolutionPass::InputGradient ? result : in,
                pass == ConvolutionPass::WeightGradient ? result : weights,
                pass == ConvolutionPass::Output ? result : out};
    }
};

/// A floating elementwise op whose second and third inputs, if it has them, are these numbers.
struct Pointwise {
    MapOp op = MapOp::Relu;
    float second = 0;
    float third = 0;

    bool operator==(const Pointwise&) const = default;
};

/// Only the host has the two of integers.
enum class WeightFormat : std::uint8_t { Float32, BFloat16, Float16, Int8, Int4 };

/// How weights are kept once they are packed. Those of a depthwise convolution must be float32.
struct WeightPacking {
    WeightFormat format = WeightFormat::Float32;

    /// For the host: whether the weights came in this format. Then they keep their values, and the
    /// input is rounded only to a given `InputGrid`. Int4 is always exact, and only for dense
    /// layers.
    bool isExact = false;

    /// For Int4, how many inputs share a scale. It is a multiple of 8, and divides their number.
    std::uint16_t blockDepth = 0;

    /// A sum of more products of bytes could pass the range of int32.
    static constexpr std::int64_t mostInt8Terms = 1 << 15;

    friend auto operator<=>(const WeightPacking&, const WeightPacking&) = default;
};

/// Compact weights in the host's memory. For a narrow format they are finite and fit it.
struct PlainWeights {
    const float* values = nullptr;  ///< (groups, outputs, inputs, taps)

    /// For exact integers, both are (groups, outputs, blocks), with one block for Int8. The values
    /// are then levels from 0 up, and a weight is `(level - zero) * scale`.
    const float* scales = nullptr;
    const float* zeros = nullptr;

    /// For a dense layer of floats on the host: whether the values are (inputs, outputs) instead.
    bool hasOutputsLast = false;
};

/// The 256 levels to which an input is rounded, as by ONNX's QuantizeLinear.
struct InputGrid {
    const float* scale = nullptr;  ///< one number, or null if there is no such grid
    const std::uint8_t* zero = nullptr;
    bool isSigned = false;  ///< whether the zero is an int8

    /// That of the zero, counted from the lowest.
    std::int32_t level() const { return isSigned ? *zero ^ 0x80 : *zero; }
};

/// out = activation(convolution + bias + residual), in float32, with weights that were packed once.
/// With the default window it is a dense layer on `images` rows.
struct PackedCall {
    std::int64_t images = 0;
    ConvolutionShape shape;
    const float* in = nullptr;  ///< (images, pixels, groups, inputs)
    const std::byte* packed = nullptr;
    const float* bias = nullptr;      ///< (groups, outputs)
    const float* residual = nullptr;  ///< null, or as `out`
    std::optional<Pointwise> activation;
    float* out = nullptr;  ///< (images, pixels, groups, outputs)
    WeightPacking packing{};
    InputGrid grid{};  ///< for exact Int8
};

enum class Pooling : std::uint8_t {
    Max,             ///< NaN if there is one, and -infinity for a window of padding alone
    Mean,            ///< of the inputs in the window
    MeanWithPadding  ///< the padding counts as zeros
};

/// Pools compact arrays of float32 or float64, each (outer, pixels, inner).
struct PoolCall {
    Pooling kind = Pooling::Max;
    DType dtype = DType::Float32;
    std::int64_t outer = 1;
    std::int64_t inner = 1;
    Window window;
    const void* in = nullptr;
    void* out = nullptr;
    /// Null, or as `out`: the pixel of the first maximum, or -1. It needs `hasPositions(window)`.
    std::int64_t* positions = nullptr;

    /// Then `in` is the gradient of the pooled array, and `out` gets that of the images. It needs
    /// an `inner` of 1, windows that all meet the input, and for Max the positions that were found.
    bool backward = false;
    const std::int64_t* found = nullptr;

    static constexpr bool hasPositions(const Window& window) {
        return window.inPixels() <= INT32_MAX;
    }
};

/// The gates are in ONNX's order: input, output, forget and cell; or update, reset and candidate.
enum class Cell : std::uint8_t {
    Lstm,
    Gru,            ///< resets the state after its product with the weights, as PyTorch does
    GruResetFirst,  ///< resets it before
};

constexpr std::int64_t gateCount(Cell cell) {
    return cell == Cell::Lstm ? 4 : 3;
}

/// One direction of a recurrent layer, in float32 or float64. No size is zero, `steps` aside.
struct RecurrentCall {
    Cell cell = Cell::Lstm;
    std::int64_t steps = 0;
    std::int64_t batch = 0;
    std::int64_t width = 0;
    /// (steps, batch, gates * width): the inputs' terms and the biases. Left as the gates' values.
    void* gates = nullptr;
    Strided weights;                        ///< (width, gates * width)
    const void* candidateBias = nullptr;    ///< for `Gru`: null, or added before the reset
    void* hidden = nullptr;                 ///< (batch, width): the first state, left as the last
    void* cells = nullptr;                  ///< likewise, for `Lstm`
    Strided out;                            ///< (steps, batch, width), with rows that are compact
    void* cellHistory = nullptr;            ///< null, or compact (steps, batch, width)
    const std::int64_t* lengths = nullptr;  ///< null, or for each row; later outputs are 0
    bool reverse = false;

    /// For the gates, the candidate, and an LSTM's output.
    std::array<Pointwise, 3> activations{{{MapOp::Sigmoid}, {MapOp::Tanh}, {MapOp::Tanh}}};
    std::optional<float> clip;        ///< bounds what goes into the first two activations
    const void* peepholes = nullptr;  ///< null, or (3, width)
    bool coupled = false;             ///< the forget gate is 1 minus the input gate

    bool keepsGates = true;  ///< if not, `gates` may be left with anything

    /// For the host alone, and unless `keepsGates`: with a depth, `gates` holds nothing at first,
    /// and the kernel finds the inputs' terms itself.
    struct Inputs {
        std::int64_t depth = 0;
        Strided x;                     ///< (steps, batch, depth)
        Strided weights;               ///< (depth, gates * width), with rows that are compact
        const void* biases = nullptr;  ///< null, or ONNX's two. `candidateBias` is not added here
    } inputs{};
};

/// The one or two directions of a layer. They have the same cell and sizes, and share no output.
using Directions = std::span<const RecurrentCall>;

/// The loop through time in the gradient of one direction of an LSTM, or of a GRU that resets
/// after its product. All arrays are compact, of float32 or float64, and no size is zero. For each
/// step from the last to the first:
///
///     ofStates[step] += ofHidden
///     ofCell += ofStates[step] * toCell[step]                  for an LSTM
///     gates[step] *= ofStates[step]                            or ofCell, for an LSTM's gates
///                                                              other than the output gate
///     ofCell *= forget[step]                                   for an LSTM
///     ofHidden = ofStates[step] * kept[step] + gates[step] x weights
struct RecurrentGradientCall {
    Cell cell = Cell::Lstm;
    DType dtype = DType::Float32;
    std::int64_t steps = 0;
    std::int64_t batch = 0;
    std::int64_t width = 0;
    const void* weights = nullptr;  ///< (gates * width, width)
    void* gates = nullptr;          ///< (steps, batch, gates * width)
    void* ofStates = nullptr;       ///< (steps, batch, width), as are the next three
    const void* kept = nullptr;     ///< null for zeros
    const void* toCell = nullptr;
    const void* forget = nullptr;
    void* ofHidden = nullptr;  ///< (batch, width), as is the next
    void* ofCell = nullptr;

    static constexpr int outputGate = 1;
};

/// How a mask of bool acts: it replaces the scores where it has one of its two values.
struct Hiding {
    bool where = false;
    float score = 0;

    bool operator==(const Hiding&) const = default;
};

/// out = softmax(scale * queries x keys + mask) x values. Each operand has a stride for each batch
/// extent, and then two more. The rows of an output are compact. No size is zero.
///
/// By default it does what those ops would do one after another, in float32, with a compact `out`.
struct AttentionCall {
    Extents batch;
    std::int64_t rows = 0;
    std::int64_t depth = 0;
    std::int64_t length = 0;
    std::int64_t columns = 0;
    Strided queries;  ///< (rows, depth)
    Strided keys;     ///< (depth, length)
    Strided mask;     ///< null, or (rows, length)
    Strided values;   ///< (length, columns)
    double scale = 1;
    bool nanToZero = false;  ///< whether a row of weights that is NaN counts as zeros
    Strided out;             ///< (rows, columns)
    Hiding hiding;           ///< for a mask of bool, which is not added

    /// Keys of weight 0 add nothing, even if their values are not finite, and a row that has no
    /// others gives zeros. A mask is then bool, and hides with -infinity where it is false. This
    /// allows float64, any `out`, and all that follows.
    bool ignoresHidden = false;

    /// Row i sees no key after `i + length - rows`.
    bool causal = false;

    /// Null, or two numbers for each row of the batch, which the backward call gets unchanged.
    void* normalizers = nullptr;

    /// With a gradient of `out`, the call reads `out`, and writes the other three.
    struct Gradients {
        Strided out;
        Strided queries;  ///< (rows, depth)
        Strided keys;     ///< (length, depth)
        Strided values;   ///< (length, columns)
    } gradients{};

    /// What the float32 operands of the products may be rounded to, where that is faster.
    DType operands = DType::Float32;

    constexpr bool isBackward() const { return gradients.out.data != nullptr; }

    /// The number of leading keys that `causal` lets the row see.
    constexpr std::int64_t reachOf(std::int64_t row) const {
        const std::int64_t reach = row + 1 + length - rows;
        return !causal ? length : reach > 0 ? reach : 0;
    }

    /// The three inputs of the `MapOp::Where` that applies a mask of bool.
    std::array<Strided, 3> selection(const Strided& flags, const Strided& scores) const {
        const Strided hidden{const_cast<float*>(&hiding.score), DType::Float32, nullptr, true};
        return {flags, hiding.where ? hidden : scores, hiding.where ? scores : hidden};
    }
};

}  // namespace nd::detail
