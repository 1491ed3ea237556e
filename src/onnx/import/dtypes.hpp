#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <nd/dtype.hpp>

namespace nd::detail {

/// The dtype for a number of ONNX's `TensorProto.DataType`, if nd has it, and the reverse.
std::optional<DType> dtypeOfOnnx(std::int64_t number) noexcept;
int onnxTypeOf(DType dtype) noexcept;

/// The name of one of ONNX's element types, for messages.
std::string onnxTypeName(int number);

}  // namespace nd::detail
