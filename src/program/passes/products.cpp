#include <algorithm>
#include <map>
#include <tuple>

#include <nd/creation.hpp>
#include <nd/elementwise.hpp>
#include <nd/reduction.hpp>
#include <nd/views.hpp>

#include "program/ir/quantization.hpp"
#include "program/passes/packing.hpp"
#include "program/passes/passes.hpp"

namespace nd::detail {
namespace {

bool isFloats(const Value* value) {
    return value != nullptr && value->constant.size() > 0 &&
           value->constant.dtype() == DType::Float32;
}

/// What a node does to its first input, if a kernel can do that to its own output.
std::optional<Pointwise> asPointwise(const Node& node) {
    using enum MapOp;
    constexpr std::array fusable{Relu,     LeakyRelu,   Elu,       Sigmoid, Tanh, Silu,
                                 Softplus, HardSigmoid, HardSwish, Gelu,    Clip};
    const auto* const op =
        std::ranges::find_if(fusable, [&](MapOp candidate) { return node.is(candidate); });
    std::array<float, 2> numbers{};
    for (std::size_t i = 1; op != fusable.end() && i < node.inputs.size(); ++i) {
        const std::optional<double> number = node.inputs[i]->scalar();
        if (!number) {
            return std::nullopt;
        }
        numbers[i - 1] = static_cast<float>(*number);
    }
    return op == fusable.end() ? std::nullopt
                               : std::optional{Pointwise{*op, numbers[0], numbers[1]}};
}

bool isSameNumber(const Value* a, const Value* b) {
    return a == b || (a->dtype == b->dtype && a->constant.defined() && b->constant.defined() &&
                      arrayEqual(a->constant, b->constant));
}

/// If a value lies on one grid, gives that, and floats that round to the value there.
Quantization gridOf(Value* x) {
    const std::optional<Quantization> levels = asDequantize(x);
    if (!levels || !isSingle(levels->scale) || !isSingle(levels->zero)) {
        return {};
    }
    const std::optional<Quantization> floats = asQuantize(levels->x);
    const bool isPair = floats && isSameNumber(floats->scale, levels->scale) &&
                        isSameNumber(floats->zero, levels->zero);
    return {isPair ? floats->x : x, levels->scale, levels->zero};
}

/// A convolution or product, and the nodes after it that it has taken in so far.
class Chain {
public:
    Chain(Node& first, Weights weights, Device device)
        : first_(first), last_(&first), weights_(std::move(weights)), device_(device) {}

    /// Whether the first node is one to pack. Anything wrong with it is left for it to report.
    bool start() {
        if (!(isTransposed_  ? startTransposed()
              : convolution_ ? startConvolution()
                             : startProduct())) {
            return false;
        }
        product_.weightsShape = weights_.shape();
        bias_ = zeros({channels()});
        if (const Value* const given = first_.input(2)) {
            if (!isFloats(given) || given->constant.shape() != Shape{channels()}) {
                return false;
            }
            bias_ += given->constant;
        }
        input_ = isTransposed_ ? Quantization{} : gridOf(first_.inputs[0]);
        exact_ = exactPacking(weights_, product_.shape, precision(), device_, input_.x != nullptr);
        if (!exact_ || exact_->format != WeightFormat::Int8) {
            input_ = {first_.inputs[0]};
        }
        return true;
    }

    /// The host's packed kernels put the outputs across a vector, of which this would use one lane.
    /// A convolution of several inputs is likely to follow a packed one, and so to want that
    /// layout.
    bool isTooThinForHost() const {
        return channels() == 1 && !isTransposed_ &&
               (convolution_ == nullptr || product_.shape.inputs == 1);
    }

    /// A product that is not packed can still add a bias that follows it.
    void fuseBiasAlone(Draft& draft) {
        Node* const sum = convolution_ == nullptr ? readerOf(&first_, MapOp::Add) : nullptr;
        const NDArray added = perChannel(sum ? sum->otherThan(first_.output()) : nullptr);
        if (added.defined()) {
            sum->origin.name = std::string{first_.origin.name};
            Draft::replace(*sum, "MatMul, with bias",
                           {first_.inputs[0], first_.inputs[1], draft.addConstant(bias_ + added)},
                           matmul_);
        }
    }

    void extend() {
        while (takeAffine()) {
        }
        if (Node* const sum = readerOf(last_, MapOp::Add); sum != nullptr && !isTransposed_) {
            residual_ = sum->otherThan(last_->output());
            last_ = sum;
        }
        Node* const next = last_->output()->onlyReader();
        if (next != nullptr && next->inputs[0] == last_->output()) {
            product_.activation = asPointwise(*next);
            last_ = product_.activation ? next : last_;
        }
    }

    struct Constants {
        Value* packed = nullptr;
        Value* bias = nullptr;
        Value* noBias = nullptr;
        WeightPacking packing{};
    };

    /// An unrolled loop uses one array of weights many times. This holds its packed form, by the
    /// array, by whether it is transposed, and by what else a back end's packing may depend on.
    using Shared = std::map<
        std::tuple<const Value*, bool, ConvolutionShape, Precision, std::optional<WeightPacking>>,
        Constants>;

    void fuse(Draft& draft, Shared& shared) {
        const bool isFlipped = isTransposed_ || (!product_.window && !matmul_.transposesB);
        Constants own;
        auto& [packed, bias, noBias, packing] =
            scale_.defined()
                ? own
                : shared[{first_.inputs[1], isFlipped, product_.shape, precision(), exact_}];
        if (packed == nullptr) {
            const PackedWeights made = packOnce();
            packed = draft.addConstant(made.bytes);
            packing = made.packing;
        }
        product_.packing = packing;
        if (bias == nullptr || !arrayEqual(bias->constant, bias_)) {
            bias = draft.addConstant(bias_);
        }
        last_->origin.name = std::string{first_.origin.name};
        if (isTransposed_) {
            noBias =
                noBias != nullptr ? noBias : draft.addConstant(zeros({product_.shape.outputs}));
            Draft::replace(
                *last_, "ConvTranspose, packed", {first_.inputs[0], packed, bias, noBias},
                prim::PackedTranspose{product_.shape, product_.weightsShape, convolution_->window,
                                      product_.activation, packing});
        } else {
            Draft::replace(*last_, product_.window ? "Conv, packed" : "MatMul, packed",
                           {input_.x, packed, bias, residual_, input_.scale, input_.zero},
                           product_);
        }
    }

private:
    std::int64_t channels() const { return weights_.shape()[0]; }

    Precision precision() const {
        return convolution_ != nullptr ? convolution_->precision : matmul_.precision;
    }

    bool startConvolution() {
        const std::int64_t groups = convolution_->groups;
        if (weights_.shape().size() < 3 || channels() % groups != 0) {
            return false;
        }
        const std::optional<Window> window = product_.window.emplace(convolution_->window)
                                                 .forSizes(Extents{weights_.shape()}.subspan(2));
        product_.shape = {groups, weights_.shape()[1], channels() / groups,
                          window.value_or(Window{})};
        return window.has_value();
    }

    bool startTransposed() {
        if (weights_.shape().size() < 3 || convolution_->groups != 1) {
            return false;
        }
        weights_.swap();
        product_.shape = {1, weights_.shape()[1],
                          elementCount(weights_.shape()) / weights_.shape()[1]};
        return product_.window.emplace(convolution_->window)
            .forSizes(Extents{weights_.shape()}.subspan(2))
            .has_value();
    }

    bool startProduct() {
        if (weights_.shape().size() != 2) {
            return false;
        }
        if (!matmul_.transposesB) {
            weights_.swap();
        }
        product_.shape = {1, weights_.shape()[1], channels()};
        product_.needsMatrix = matmul_.needsMatrices || matmul_.transposesB;
        return true;
    }

    /// The rank of the result, or the least that it can have.
    std::size_t rank() const {
        return convolution_ || product_.needsMatrix ? weights_.shape().size() : 1;
    }

    /// A constant that varies along the channels alone, as a vector. Otherwise it is undefined.
    NDArray perChannel(const Value* value) const {
        if (!isFloats(value) || value->constant.ndim() > rank()) {
            return {};
        }
        const NDArray& x = value->constant;
        const std::size_t fromEnd = std::max<std::size_t>(rank() - 1, 1);
        const bool alongChannels = x.size() == channels() && x.ndim() >= fromEnd &&
                                   x.shape()[x.ndim() - fromEnd] == channels();
        return x.size() == 1 || alongChannels ? broadcastTo(ravel(x), {channels()}) : NDArray{};
    }

    /// A huge factor, such as that of a mask, would make infinities of the weights, and 0 times one
    /// of those is NaN. A tiny one would make zeros, which an infinite input turns into NaN. And
    /// each use of scaled weights needs its own copy of them.
    bool scaleBy(const NDArray& factors) {
        constexpr std::size_t mostCopies = 4;
        const NDArray scale = scale_.defined() ? scale_ * factors : factors;
        if (exact_ || (weights_.hasOtherUses() && convolution_ == nullptr) ||
            first_.inputs[1]->readers.size() > mostCopies ||
            !all((abs(scale) < 0x1p40) & ((abs(scale) > 0x1p-40) | (factors == 0))).item<bool>()) {
            return false;
        }
        scale_ = scale;
        bias_ *= factors;
        return true;
    }

    bool takeBatchNorm(const Node& node) {
        const auto* const norm = node.as<prim::BatchNorm>();
        const auto isVector = [&](const Value* value) {
            return isFloats(value) && value->constant.shape() == Shape{channels()};
        };
        if (norm == nullptr || norm->axis != 1 || rank() < 2 ||
            !std::all_of(node.inputs.begin() + 1, node.inputs.end(), isVector)) {
            return false;
        }
        const auto input = [&](std::size_t i) -> const NDArray& {
            return node.inputs[i]->constant;
        };
        const NDArray factors = input(1) / sqrt(input(4) + norm->epsilon);
        const NDArray centred = bias_ - input(3);
        if (!scaleBy(factors)) {
            return false;
        }
        bias_ = centred * factors + input(2);
        return true;
    }

    bool takeAffine() {
        Node* const next = last_->output()->onlyReader();
        if (next == nullptr) {
            return false;
        }
        if (next->is(MapOp::Add) || next->is(MapOp::Multiply)) {
            const NDArray values = perChannel(next->otherThan(last_->output()));
            if (!values.defined() || (next->is(MapOp::Multiply) && !scaleBy(values))) {
                return false;
            }
            if (next->is(MapOp::Add)) {
                bias_ += values;
            }
        } else if (!takeBatchNorm(*next)) {
            return false;
        }
        last_ = next;
        return true;
    }

    /// Unread weights may also be used through another node, or in another branch of the model.
    PackedWeights packOnce() const {
        if (weights_.unread() == nullptr || scale_.defined() || isTransposed_) {
            return pack();
        }
        PackedWeights& kept =
            weights_.unread()->packed[{weights_.isSwapped(), product_.shape, precision()}];
        return kept = kept.bytes.defined() ? kept : pack();
    }

    PackedWeights pack() const {
        if (exact_ && exact_->format >= WeightFormat::Int8) {
            return packLevels(weights_.levels(), product_.shape, *exact_);
        }
        const bool inPieces = weights_.comeInPieces() && !isTransposed_;
        const auto get = [&](std::int64_t first, std::int64_t count) {
            count = inPieces ? count : channels();
            NDArray rows =
                reshape(inPieces ? weights_.floats(first, count) : weights_.floats(), {count, -1});
            if (scale_.defined()) {
                rows = std::move(rows) * expandDims(scale_[Slice{first, first + count}], {1});
            }
            if (isTransposed_) {  // to (taps, channels, inputs)
                rows = transpose(reshape(rows, {channels() * product_.shape.inputs, -1}));
                return reshape(rows, {product_.shape.outputs, -1});
            }
            return rows;
        };
        // Columns lie apart in the file, so a read should fetch a page, if the piece stays within 8
        // MiB.
        const std::int64_t columns =
            std::min<std::int64_t>((2 << 20) / product_.shape.depth(), 1024);
        const std::int64_t fewest = !inPieces ? INT64_MAX : weights_.isSwapped() ? columns : 1;
        return packFloats({get, fewest}, product_.shape, exact_.value_or(packingFor(precision())),
                          device_);
    }

    Node& first_;
    Node* last_;
    Weights weights_;
    Device device_;
    const prim::Convolution* convolution_ = first_.as<prim::Convolution>();
    bool isTransposed_ = convolution_ != nullptr && convolution_->isTransposed;
    prim::Matmul matmul_ = convolution_ != nullptr ? prim::Matmul{} : *first_.as<prim::Matmul>();
    prim::PackedProduct product_;
    std::optional<WeightPacking> exact_;
    Quantization input_;  // with a grid only for exact levels
    NDArray scale_;
    NDArray bias_;
    Value* residual_ = nullptr;
};

}  // namespace

void fuseProducts(Draft& draft, Device device) {
    Chain::Shared shared;
    draft.forEachNode([&](Node& node) {
        std::optional<Weights> weights =
            isProduct(node) ? Weights::of(node.input(1)) : std::nullopt;
        if (!weights) {
            return;
        }
        Chain chain{node, *std::move(weights), device};
        if (!chain.start()) {
            return;
        }
        if (device == Device::cpu() && chain.isTooThinForHost()) {
            chain.fuseBiasAlone(draft);
        } else {
            chain.extend();
            chain.fuse(draft, shared);
        }
    });
}

}  // namespace nd::detail
