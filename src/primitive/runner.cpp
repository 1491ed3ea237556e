#include "primitive/runner.hpp"

#include <algorithm>
#include <string>

#include "array/copy.hpp"
#include "core/fail.hpp"
#include "primitive/tensor.hpp"

fmt::format_context::iterator fmt::formatter<nd::detail::ShapeText>::format(
    nd::detail::ShapeText shape, fmt::format_context& context) const {
    auto out = fmt::format_to(context.out(), "(");
    for (std::size_t axis = 0; axis < shape.lengths.size(); ++axis) {
        out = fmt::format_to(out, "{}{}", axis == 0 ? "" : ", ", shape.lengths[axis]);
    }
    return fmt::format_to(out, "{})", shape.lengths.size() == 1 ? "," : "");
}

namespace nd::detail {

void writeMessage(Message& message, std::string_view label, fmt::string_view format,
                  fmt::format_args arguments) noexcept {
    char* out = message.data();
    if (!label.empty()) {
        out = fmt::format_to_n(out, message.size() / 2, "{}: ", label).out;
    }
    const auto room = static_cast<std::size_t>(&message.back() - out);
    *fmt::vformat_to_n(out, room, format, arguments).out = '\0';
}

NDArray Runner::constantOf(const Tensor& tensor) const {
    return constantOn(op_, tensor.shape, tensor.dtype, device_, [&](std::byte* data) {
        cpuBackend.copy(tensor.shape, tensor.strided(),
                        Tensor::compact(data, tensor.dtype, tensor.shape).strided());
    });
}

void Runner::download(const Tensor& from, const Tensor& to) const {
    const NDArray copy = allocate(op_, to.shape, to.dtype, device_);
    backend().copy(to.shape, from.strided(),
                   {writeData(op_, copy), to.dtype, copy.strides().data()});
    std::copy_n(hostData(op_, copy, Access::Read), to.bytes(), to.data);
}

void Runner::upload(const Tensor& from, const Tensor& to) const {
    const NDArray copy = constantOf(from);
    backend().copy(to.shape, Tensor::of(copy).strided(), to.strided());
}

}  // namespace nd::detail
