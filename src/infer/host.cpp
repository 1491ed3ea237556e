#include "infer/host.hpp"

fmt::format_context::iterator fmt::formatter<nd::detail::infer::ShapeText>::format(
    nd::detail::infer::ShapeText shape, fmt::format_context& context) const {
    auto out = fmt::format_to(context.out(), "(");
    for (std::size_t axis = 0; axis < shape.lengths.size(); ++axis) {
        out = fmt::format_to(out, "{}{}", axis == 0 ? "" : ", ", shape.lengths[axis]);
    }
    return fmt::format_to(out, "{})", shape.lengths.size() == 1 ? "," : "");
}

namespace nd::detail::infer {

void writeMessage(Message& message, std::string_view label, fmt::string_view format,
                  fmt::format_args arguments) noexcept {
    char* out = message.data();
    if (!label.empty()) {
        out = fmt::format_to_n(out, message.size() / 2, "{}: ", label).out;
    }
    const auto room = static_cast<std::size_t>(&message.back() - out);
    *fmt::vformat_to_n(out, room, format, arguments).out = '\0';
}

}  // namespace nd::detail::infer
