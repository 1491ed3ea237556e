// The dtypes of ONNX's operators. Those of the operands are what ONNX Runtime's CPU provider has.

#include <algorithm>
#include <array>

#include "core/fail.hpp"
#include "onnx/export/expressions.hpp"

namespace nd::detail::exporter {
namespace {

using enum DType;

template <DType... Types>
constexpr unsigned setOf = ((1U << static_cast<unsigned>(Types)) | ...);

constexpr unsigned floats = setOf<Float32, Float64>;
constexpr unsigned numbers = floats | setOf<Int32, Int64>;

struct Support {
    std::string_view types;  ///< each between spaces
    unsigned operands;
};

/// An operator that is not here takes any dtype.
constexpr auto supports = std::to_array<Support>({
    {" Acos Acosh Asin Asinh Atan Atanh AveragePool Conv ConvTranspose Cos Cosh Elu Erf GRU "
     "HardSigmoid HardSwish "
     "LeakyRelu LSTM Sinh Softplus Softsign Tan ",
     setOf<Float32>},
    {" BatchNormalization Ceil Exp Floor Gemm IsInf IsNaN LayerNormalization Log LogSoftmax "
     "MaxPool Reciprocal Relu Round Sigmoid Sin Softmax Sqrt Tanh ",
     floats},
    {" Abs Add ArgMax ArgMin Clip CumSum Div Less LessOrEqual MatMul Max Min Mod Mul Neg Pow Range "
     "ReduceL2 ReduceMean ReduceProd ReduceSum Sign Sub TopK ",
     numbers},
    {" Equal Expand Pad Tile ", numbers | setOf<Bool>},
    {" Where ", numbers | setOf<UInt8>},
    {" ReduceMax ReduceMin ", numbers | setOf<UInt8, Int8>},
});

bool isAmong(std::string_view type, std::string_view types) {
    return types.find(fmt::format(" {} ", type)) != std::string_view::npos;
}

DType runnableType(std::string_view type, DType given) {
    const auto* const row = std::ranges::find_if(
        supports, [&](const Support& each) { return isAmong(type, each.types); });
    const DType wide = isFloating(given) ? Float32 : given == UInt32 ? Int64 : Int32;
    for (const DType dtype : {given, given == Bool ? UInt8 : given, wide}) {
        if (row == supports.end() || (((row->operands >> static_cast<unsigned>(dtype)) & 1U) != 0 &&
                                      itemSize(dtype) >= itemSize(given))) {
            return dtype;
        }
    }
    fail<Inexpressible>("{} in {}, which ONNX Runtime lacks", type, given);
}

/// Nothing for an output that has the dtype of the operands.
std::optional<DType> ownType(std::string_view type, std::size_t output) {
    if (isAmong(type, " Equal IsInf IsNaN Less LessOrEqual ")) {
        return Bool;
    }
    if (isAmong(type, output == 0 ? " ArgMax ArgMin Shape Size " : " MaxPool TopK ")) {
        return Int64;
    }
    return {};
}

}  // namespace

std::vector<Value> nodeWithOutputs(std::size_t count, std::string_view type,
                                   std::vector<Value> inputs, Attributes attributes) {
    const std::span operands = std::span{inputs}.subspan(type == "Where" ? 1 : 0);
    const DType given = operands[0].dtype;
    const DType runnable = runnableType(type, given);
    for (Value& operand : operands) {
        operand = operand.dtype == given ? cast(operand, runnable) : operand;
    }
    std::vector<DType> results(count);
    for (std::size_t i = 0; i < count; ++i) {
        results[i] = ownType(type, i).value_or(runnable);
    }
    std::vector<Value> outputs =
        inputs[0].builder->add(type, inputs, std::move(attributes), results);
    for (std::size_t i = 0; i < count; ++i) {
        outputs[i] = cast(outputs[i], ownType(type, i).value_or(given));
    }
    return outputs;
}

}  // namespace nd::detail::exporter
