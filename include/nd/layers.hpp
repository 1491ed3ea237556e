#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include <nd/cloner.hpp>
#include <nd/convolution.hpp>
#include <nd/layer.hpp>
#include <nd/random.hpp>

// A constructor throws `Error` for a size below 1 or a dtype that is not floating. Weights and
// biases start as in PyTorch: uniform within ±1/sqrt(n), where n is the number of inputs to a unit,
// or the width of a recurrent layer.

namespace nd {

namespace detail {

class ND_API BuiltInLayer : public Layer {
protected:
    using Layer::Layer;
};

}  // namespace detail

/// A layer's own random numbers: a stream that is split from a generator. Without one, it is the
/// next of a fixed sequence, so a program that builds its layers in a fixed order is repeatable.
class ND_API LayerStream {
public:
    LayerStream();
    LayerStream(Generator& parent) : generator_(parent.split()) {}

    Generator& generator() noexcept { return generator_; }

private:
    Generator generator_;
};

/// Whether a layer adds a bias. `Bias{}` is `Yes`.
enum class Bias : std::uint8_t { Yes, No };

/// `linear(x, weight, bias)` on the last axis. The parameters are "weight", of shape (inputs,
/// outputs), and "bias".
class ND_API Dense final : public detail::BuiltInLayer {
public:
    Dense(Index inputs, Index outputs, LayerStream stream = {}, DType dtype = DType::Float32)
        : Dense(inputs, outputs, Bias::Yes, std::move(stream), dtype) {}
    Dense(Index inputs, Index outputs, Bias bias, LayerStream stream = {},
          DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    NDArray weight_;
    NDArray bias_;
};

/// Looks up integers in "weight", of shape (count, width), which starts standard normal.
class ND_API Embedding final : public detail::BuiltInLayer {
public:
    Embedding(Index count, Index width, LayerStream stream = {}, DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    NDArray weight_;
};

/// Gives each example, along the first axis, another shape. `Reshape{{-1}}` flattens it.
class ND_API Reshape final : public detail::BuiltInLayer {
public:
    explicit Reshape(const Shape& example);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    Shape shape_{0};  // the first length is the batch's
};

/// The sum of two inputs, for a residual connection.
class ND_API Add final : public detail::BuiltInLayer {
public:
    Add() noexcept : BuiltInLayer(2) {}

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;
};

// Activations ---------------------------------------------------------------------------------

/// The op of the same name. Softmax runs along the last axis.
class ND_API Activation final : public detail::BuiltInLayer {
public:
    enum Kind : std::uint8_t { Relu, Sigmoid, Tanh, Gelu, Silu, Softmax };

    explicit Activation(Kind kind);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    Kind kind_;
};

/// The randomized leaky rectifier of Xu et al. (2015): `x` where it is positive, else `x * slope`.
///
/// In training, each element of each call gets a slope of its own, uniform in [lower, upper). At
/// inference the slope is the mean of the two.
class ND_API RReLU final : public detail::BuiltInLayer {
public:
    /// Throws `Error` unless the bounds are finite and `lower <= upper`.
    explicit RReLU(double lower = 1.0 / 8, double upper = 1.0 / 3, LayerStream stream = {});
    explicit RReLU(LayerStream stream) : RReLU(1.0 / 8, 1.0 / 3, std::move(stream)) {}

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;
    Generator* generator() noexcept override { return &stream_; }

    double lower_;
    double upper_;
    Generator stream_;
};

/// In training, zeroes each element at this rate, which lies in [0, 1), and scales the others up.
class ND_API Dropout final : public detail::BuiltInLayer {
public:
    explicit Dropout(double rate, LayerStream stream = {});

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;
    Generator* generator() noexcept override { return &stream_; }

    double rate_;
    Generator stream_;
};

// Images, of the shape (batch, channels, pixels...) -------------------------------------------

/// `conv`, in as many dimensions as the window has. The parameters are "weight" and "bias".
class ND_API Conv final : public detail::BuiltInLayer {
public:
    Conv(Index inputs, Index outputs, const Shape& window, const ConvOptions& options = {},
         LayerStream stream = {}, DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    ConvOptions options_;
    NDArray weight_;
    NDArray bias_;
};

/// `maxPool` or `averagePool`, in as many dimensions as the size has: `{.size = {2, 2}}` for
/// images.
class ND_API Pool final : public detail::BuiltInLayer {
public:
    enum Kind : std::uint8_t { Max, Average };

    Pool(Kind kind, const PoolOptions& options) noexcept : kind_(kind), options_(options) {}

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    Kind kind_;
    PoolOptions options_;
};

// Normalization -------------------------------------------------------------------------------

/// Where the channels are. `ChannelAxis{-1}` suits (batch, steps, features).
struct ChannelAxis {
    explicit constexpr ChannelAxis(Index axis) noexcept : value(axis) {}

    std::int64_t value;
};

/// `batchNorm` with the parameters "scale" and "shift", and the running statistics "mean" and
/// "variance", which collect no gradient. By default the channels are on axis 1.
class ND_API BatchNorm final : public detail::BuiltInLayer {
public:
    explicit BatchNorm(Index channels, double momentum = 0.1, double epsilon = 1e-5,
                       DType dtype = DType::Float32)
        : BatchNorm(channels, ChannelAxis{1}, momentum, epsilon, dtype) {}
    BatchNorm(Index channels, ChannelAxis axis, double momentum = 0.1, double epsilon = 1e-5,
              DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    std::int64_t axis_;
    double momentum_;
    double epsilon_;
    NDArray scale_;
    NDArray shift_;
    NDArray mean_;
    NDArray variance_;
};

/// `instanceNorm` with the parameters "scale" and "shift". It keeps no statistics.
class ND_API InstanceNorm final : public detail::BuiltInLayer {
public:
    explicit InstanceNorm(Index channels, ChannelAxis axis = ChannelAxis{1}, double epsilon = 1e-5,
                          DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    std::int64_t axis_;
    double epsilon_;
    NDArray scale_;
    NDArray shift_;
};

/// `layerNorm` with the parameters "scale" and "shift".
class ND_API LayerNorm final : public detail::BuiltInLayer {
public:
    explicit LayerNorm(Index width, double epsilon = 1e-5, DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    double epsilon_;
    NDArray scale_;
    NDArray shift_;
};

// Sequences, of the shape (batch, steps, features) --------------------------------------------

/// What a recurrent layer gives. With both directions, each width is doubled.
enum class Steps : std::uint8_t {
    All,    ///< (batch, steps, width)
    Last,   ///< (batch, width): the output of the step that each direction takes last
    State,  ///< the state after that step
};

/// With `Both`, the forward direction's features come first, in outputs and in states.
enum class Direction : std::uint8_t { Forward, Reverse, Both };

struct RecurrentOptions {
    Steps steps = Steps::All;
    Direction direction = Direction::Forward;
    bool takesState = false;  ///< whether a second input is the first state, instead of zeros
};

/// What `LSTM` and `GRU` have in common. A state is one array: (2, batch, width) for an LSTM, whose
/// `state[0]` is the hidden state and `state[1]` the cell, and (1, batch, width) for a GRU.
class ND_API RecurrentLayer : public detail::BuiltInLayer {
public:
    struct Result {
        NDArray outputs;  ///< (batch, steps, width)
        NDArray state;    ///< after the last step
    };

    /// Runs from `state`, or from zeros. Gradients pass through both results, and reach the state.
    Result run(const NDArray& x, const NDArray& state = {}) const;

    /// The state after one step on (batch, features); its `[0]` is the output. Throws `Error` for a
    /// layer of both directions.
    NDArray step(const NDArray& x, const NDArray& state = {}) const;

protected:
    enum class Kind : std::uint8_t { Lstm, Gru };

    RecurrentLayer(Kind kind, Index inputs, Index width, const RecurrentOptions& options,
                   LayerStream& stream, DType dtype);

    void rebindWeights(Cloner& cloner);

private:
    struct Weights {
        NDArray input;
        NDArray hidden;
        NDArray bias;
        NDArray candidateBias;
    };

    NDArray compute(const LayerCall& call) override;

    const char* name() const noexcept;
    void checkState(const NDArray& x, const NDArray& state) const;

    Kind kind_;
    RecurrentOptions options_;
    std::vector<Weights> directions_;
};

/// The parameters are "input_weight" (inputs, 4 * width), "hidden_weight" (width, 4 * width) and
/// "bias", with the gates in ONNX's order: input, output, forget, cell. With both directions, the
/// names of the second end in "_reverse".
class ND_API LSTM final : public RecurrentLayer {
public:
    LSTM(Index inputs, Index width, Steps steps = Steps::All, LayerStream stream = {},
         DType dtype = DType::Float32)
        : RecurrentLayer(Kind::Lstm, inputs, width, {steps}, stream, dtype) {}
    LSTM(Index inputs, Index width, const RecurrentOptions& options, LayerStream stream = {},
         DType dtype = DType::Float32)
        : RecurrentLayer(Kind::Lstm, inputs, width, options, stream, dtype) {}

private:
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;
};

/// As `LSTM`, with the gates update, reset and candidate. The reset comes after the product with
/// the state and its own "candidate_bias", as in PyTorch.
class ND_API GRU final : public RecurrentLayer {
public:
    GRU(Index inputs, Index width, Steps steps = Steps::All, LayerStream stream = {},
        DType dtype = DType::Float32)
        : RecurrentLayer(Kind::Gru, inputs, width, {steps}, stream, dtype) {}
    GRU(Index inputs, Index width, const RecurrentOptions& options, LayerStream stream = {},
        DType dtype = DType::Float32)
        : RecurrentLayer(Kind::Gru, inputs, width, options, stream, dtype) {}

private:
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;
};

struct AttentionOptions {
    bool causal = false;  ///< whether a step sees no later one
    bool masked = false;  ///< whether a second input (batch, steps) is 0 at steps that none may see
};

/// The self-attention of Vaswani et al. (2017). "in_weight" (width, 3 * width) and "in_bias" give
/// the queries, keys and values; "out_weight" and "out_bias" mix the heads.
class ND_API MultiHeadAttention final : public detail::BuiltInLayer {
public:
    /// The number of heads must divide the width.
    MultiHeadAttention(Index width, Index heads, AttentionOptions options = {},
                       LayerStream stream = {}, DType dtype = DType::Float32);

private:
    NDArray compute(const LayerCall& call) override;
    std::shared_ptr<Layer> cloneWith(Cloner& cloner) const override;

    std::int64_t heads_;
    AttentionOptions options_;
    NDArray inWeight_;
    NDArray inBias_;
    NDArray outWeight_;
    NDArray outBias_;
};

}  // namespace nd
