#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <nd/device.hpp>
#include <nd/dtype.hpp>
#include <nd/system_info.hpp>

#include "backend/chain_call.hpp"
#include "backend/channel_call.hpp"
#include "backend/map_op.hpp"
#include "backend/network_calls.hpp"
#include "backend/operands.hpp"
#include "backend/reducer.hpp"

namespace nd::detail {

enum class SortOrder : std::uint8_t { Ascending, Descending };
enum class ScatterMode : std::uint8_t { Assign, Add };

/// The side of a gather or scatter that is addressed through indices. The element for position p
/// is at `dot(p, array.strides) + index[p] * axisStride`. An index is int64, lies in
/// [-axisLength, axisLength), and counts from the end if it is negative.
struct Indexed {
    Strided array;
    Strided index;
    std::int64_t axisLength = 0;
    std::int64_t axisStride = 0;
};

/// An elementwise op of a product and of other float32 terms, each of which has one stride.
struct Combination {
    MapOp op = MapOp::Add;
    std::span<const Strided> terms{};  ///< the product is the one without data; empty for no op
};

/// The arguments of `Backend::reduce` for a plain sum of adjacent float32.
struct SideSums {
    Lanes lanes{};
    const void* in = nullptr;  ///< null for none
    void* out = nullptr;
};

/// out = a * b, plus the bias, plus what `out` held if `accumulate` is set.
///
/// All have one dtype: float32, float64 or int64. With float32, `a` and `b` may have 16 bits. They
/// have a stride for each batch extent, then one for rows and one for columns, all of any value.
/// Any extent may be zero.
struct MatmulCall {
    Extents batch;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
    std::int64_t depth = 0;
    Strided a;
    Strided b;
    Compact out;
    const void* bias = nullptr;  ///< null, or one value for each column
    bool accumulate = false;

    /// What float32 operands are rounded to. A GPU leaves them where it has no such kernel.
    DType operands = DType::Float32;

    /// For float32 on a GPU alone, and unless it accumulates or is narrow: the one and then the
    /// other is applied, with the bits that `map` would give.
    Combination combination{};
    std::optional<Pointwise> activation{};

    /// For float32 on a GPU alone: independent work, such as a bias's gradient, that may share the
    /// product's launch.
    SideSums sums{};

    bool isNarrow() const noexcept {
        return out.dtype == DType::Float32 &&
               (operands != DType::Float32 || a.dtype != out.dtype || b.dtype != out.dtype);
    }
};

/// Brings each row to mean 0 and variance 1, then scales and shifts it. Float32 or float64.
struct NormCall {
    std::int64_t rows = 0;
    std::int64_t length = 0;
    double epsilon = 0;
    Compact in;
    const void* scale = nullptr;  ///< null, or `length` values
    const void* shift = nullptr;  ///< null, or `length` values
    void* out = nullptr;

    /// Null, or the result's gradient. Then `out` gets the input's, and there is no shift.
    const void* gradient = nullptr;

    /// With a gradient and a scale, it gets rows whose sum is the scale's gradient.
    void* scaleTerms = nullptr;
};

/// Finds the gradient of a softmax's input, for compact rows of float32 or float64. Its products
/// are those of `MapOp::ChainProduct`.
struct SoftmaxGradientCall {
    SoftmaxKind kind = SoftmaxKind::Plain;
    std::int64_t rows = 0;
    std::int64_t length = 0;
    Compact result;
    const void* gradient = nullptr;  ///< the result's
    void* out = nullptr;

    /// For `SoftmaxKind::Log`, a position in each row. The result's gradient is then 0 elsewhere,
    /// and `gradient[row * pickStride]` has it for that position.
    const void* picks = nullptr;  // int64
    std::int64_t pickStride = 1;
};

enum class Distribution : std::uint8_t { Uniform, Normal, Integers };

/// Fills an array from Philox4x32-10. Block i has the counter (`counter` + i, 0) and gives four
/// words; elements take words in order, so a value depends on its position alone, and an array of
/// n elements uses at most n blocks.
struct RandomCall {
    Distribution distribution = Distribution::Uniform;
    std::uint64_t key = 0;
    std::uint64_t counter = 0;
    std::int64_t count = 0;
    Compact out;                ///< float32 or float64; int64 for Integers
    double low = 0;             ///< Uniform: values lie in [low, high), or all equal an equal pair
    double high = 1;            ///< (both are exact in the dtype, and their distance is finite)
    double mean = 0;            ///< Normal
    double deviation = 1;       ///< Normal
    std::int64_t first = 0;     ///< Integers: values lie in [first, first + choices)
    std::uint64_t choices = 1;  ///< Integers

    /// Null, or for Uniform, compact arrays like `out`. The values are then a rectifier's slopes:
    /// each becomes 1 where `x` is positive, and `y` is `x` times them.
    const void* x = nullptr;
    void* y = nullptr;

    /// Null on the host. Otherwise it may give two words, which are added to `key` and `counter`.
    const std::uint64_t* state = nullptr;
};

/// One parameter in a step of an optimizer. Its arrays are compact.
struct UpdatePart {
    std::int64_t count = 0;
    void* parameter = nullptr;
    const void* gradient = nullptr;
    void* mean = nullptr;
    void* variance = nullptr;
    std::int64_t* steps = nullptr;  ///< the call adds one, and that is t
    double rate = 0;
    double weightDecay = 0;
};

enum class UpdateRule : std::uint8_t { Adam, AdamW, Sgd };

/// For a GPU alone: scales the gradients down to a norm that the host has not seen.
struct Clipping {
    /// Null, or the sum of squares of each group's gradients. Unless all are finite, the update
    /// changes nothing.
    const double* squares = nullptr;
    std::int64_t groups = 0;

    /// The group of the call's parts, and its limit, which is for the gradients times their scale.
    std::int64_t group = 0;
    double limit = 0;

    /// What gradients of this norm are multiplied by.
    static constexpr double factorFor(double norm, double limit) {
        const double factor = limit / (norm + 1e-6);
        return factor < 1 ? factor : 1;
    }
};

/// Step t of an optimizer on some parameters of one dtype, float32 or float64. For AdamW,
/// `parameter *= 1 - rate * weightDecay`, and the others add `weightDecay * parameter` to the
/// gradient. Then Adam and AdamW set
///
///     mean = beta1 * mean + (1 - beta1) * gradient
///     variance = beta2 * variance + (1 - beta2) * gradient^2
///     parameter -= rate * mean / (1 - beta1^t) / (sqrt(variance / (1 - beta2^t)) + epsilon)
///
/// and SGD, which has no variance,
///
///     mean = beta1 * mean + gradient
///     parameter -= rate * mean
struct UpdateCall {
    UpdateRule rule = UpdateRule::Adam;
    DType dtype = DType::Float32;
    std::span<const UpdatePart> parts;   ///< no two overlap
    double factor = 1;                   ///< what each rate is multiplied by
    const double* rateFactor = nullptr;  ///< null, or the factor that takes its place
    double beta1 = 0;
    double beta2 = 0;
    double epsilon = 0;
    double gradientScale = 1;               ///< what each gradient is multiplied by first
    const double* scaleOnDevice = nullptr;  ///< null, or the scale that takes its place
    Clipping clipping{};

    /// As many as fit the arguments of one launch on a GPU.
    static constexpr std::size_t mostParts = 32;
};

/// The kernel families that a device implements.
///
/// Callers have checked all arguments, so a kernel of the host throws only what `Scratch::take`
/// throws. Any extent may be zero unless noted. An output overlaps no input, except that `map` may
/// write exactly over an input of the same dtype and strides.
class Backend {
public:
    /// Copies between any two layouts and dtypes. A float becomes an integer by truncation, clamped
    /// to the integer's range, and NaN becomes 0. Integers wrap. Whatever is not 0 becomes true.
    /// A complex number becomes only another, or a bool.
    virtual void copy(Extents shape, Strided in, Strided out) const = 0;

    /// Converts the inputs to `compute`, which is no 16-bit float, applies the op, and converts the
    /// result to the dtype of `out`, all as `copy` would.
    virtual void map(MapOp op, DType compute, Extents shape, std::span<const Strided> in,
                     const Strided& out) const = 0;

    virtual void chain(const ChainCall& call, Scratch& scratch) const = 0;

    /// Converts `in` to `compute` (float32, float64, int64, or bool for Min and Max) and reduces it
    /// to (outer, inner). `out` has the compute type, or int64 for positions. The error of a sum
    /// grows with the logarithm of the length. A floating total whose result fits its type does not
    /// overflow or underflow on the way. Only totals take a length of zero.
    virtual void reduce(Reducer reducer, DType compute, Lanes lanes, const Sequence& in, void* out,
                        Scratch& scratch) const = 0;

    /// Running sums, of float32 (accumulated in float64), float64 or int64.
    virtual void scan(Lanes lanes, Compact in, void* out, Scratch& scratch) const = 0;

    /// Writes (outer, count, inner) positions: the first `count` of each lane in sorted order. The
    /// sort is stable, and NaN is the largest value. A lane is one axis of `in`.
    virtual void argsort(SortOrder order, Lanes lanes, std::int64_t count, const Sequence& in,
                         std::int64_t* out, Scratch& scratch) const = 0;

    /// out[p] = source[p], in any one dtype.
    virtual void gather(Extents shape, const Indexed& source, Strided out) const = 0;

    /// target[p] = in[p] or target[p] += in[p], where the last of equal indices in row-major order
    /// of p wins. Assign takes any dtype; Add takes an `accumulatorType`. Positions that
    /// differ along a nonzero stride of the target must be different elements.
    virtual void scatter(ScatterMode mode, Extents shape, Strided in, const Indexed& target,
                         Scratch& scratch) const = 0;

    virtual void matmul(const MatmulCall& call, Scratch& scratch) const = 0;

    /// Float32 or float64. A lane with NaN or +infinity, or only -infinity, becomes NaN.
    virtual void softmax(SoftmaxKind kind, Lanes lanes, Compact in, void* out) const = 0;

    virtual void softmaxGradient(const SoftmaxGradientCall& call) const = 0;
    virtual void normalize(const NormCall& call) const = 0;
    virtual void convolve(const ConvolutionCall& call, Scratch& scratch) const = 0;
    virtual void pool(const PoolCall& call) const = 0;

    /// What `packWeights` writes.
    virtual std::int64_t packedBytes(const ConvolutionShape& shape,
                                     WeightPacking packing) const = 0;

    /// Turns weights into what `convolvePacked` reads. `packed` is in the host's memory, and
    /// aligned to 64. The result is good for this process only.
    virtual void packWeights(const ConvolutionShape& shape, WeightPacking packing,
                             const PlainWeights& weights, std::byte* packed) const = 0;

    virtual void convolvePacked(const PackedCall& call, Scratch& scratch) const = 0;
    virtual void recur(Directions directions, Scratch& scratch) const = 0;
    virtual void recurBackward(const RecurrentGradientCall& call, Scratch& scratch) const = 0;
    virtual void attend(const AttentionCall& call, Scratch& scratch) const = 0;

    /// Writes (2, sets): the sums of the gradient, and of its products with the distances. Without
    /// a gradient, those of the distances and of their squares.
    virtual void sumChannels(const ChannelCall& call, double* sums, Scratch& scratch) const = 0;
    virtual void mapChannels(const ChannelCall& call, const ChannelMap& map) const = 0;

    virtual void random(const RandomCall& call) const = 0;
    virtual void update(const UpdateCall& call) const = 0;

protected:
    ~Backend() = default;
};

/// The back end for the host. src/cpu defines it.
extern const Backend& cpuBackend;

/// `cpuBackend.map` for a few elements, of one or two compact arrays of float32 or float64 and a
/// result like them. src/cpu defines it.
void mapFewOnHost(MapOp op, DType dtype, std::int64_t count, std::byte* first, std::byte* last,
                  std::byte* out);
inline constexpr std::int64_t fewElements = 1024;

/// The host packs a dense layer of float32 as (panels, inputs, this many outputs). In any format,
/// its panels are independent of each other. src/cpu defines it.
std::int64_t hostPanelWidth();

/// Fills in the fields about the host's kernels. src/cpu defines it.
void describeCpu(SystemInfo& info);

/// The calling thread's stream on any other device. Throws `Error` with the reason if it cannot be
/// used.
const Backend& loadBackend(Device device);

/// The one that runs kernels at once.
inline const Backend& directBackendFor(Device device) {
    return device == Device::cpu() ? cpuBackend : loadBackend(device);
}

}  // namespace nd::detail
