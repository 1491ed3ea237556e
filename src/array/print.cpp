#include <algorithm>
#include <cmath>
#include <cstring>
#include <ostream>

#include "array/access.hpp"
#include "core/complex_types.hpp"
#include "core/format.hpp"

namespace nd {

using namespace detail;

namespace {

constexpr std::int64_t mostShownInFull = 1000;
constexpr std::int64_t shownAtEachEdge = 3;

std::string floatText(double number) {
    return std::isnan(number) ? "nan" : fmt::format("{:.6g}", number);
}

std::string elementText(const std::byte* address, DType dtype) {
    return visitAnyType(dtype, [&]<class T>(std::type_identity<T>) {
        T value{};
        std::memcpy(static_cast<void*>(&value), address, sizeof value);
        if constexpr (std::is_same_v<T, bool>) {
            return std::string{value ? "true" : "false"};
        } else if constexpr (std::is_integral_v<T>) {
            return std::to_string(value);
        } else if constexpr (ComplexNumber<T>) {
            const std::string imag = floatText(value.imag());
            return floatText(value.real()) + (imag.starts_with('-') ? "" : "+") + imag + 'j';
        } else {
            return floatText(static_cast<double>(value));
        }
    });
}

/// Lays an array out in two passes: the first finds the width of the columns.
class Printer {
public:
    explicit Printer(const NDArray& array)
        : array_(array), first_(hostData("print", array, Access::Read)) {}

    std::string print() {
        printFrom(0, 0);
        text_.clear();
        printFrom(0, 0);
        return std::move(text_);
    }

private:
    void printFrom(std::size_t axis, std::int64_t offset) {
        if (axis == array_.ndim()) {
            const auto item = static_cast<std::int64_t>(itemSize(array_.dtype()));
            const std::string element = elementText(first_ + offset * item, array_.dtype());
            width_ = std::max(width_, element.size());
            text_ += std::string(array_.ndim() > 1 ? width_ - element.size() : 0, ' ') + element;
            return;
        }
        const std::size_t axesInside = array_.ndim() - axis - 1;
        const std::string separator =
            axesInside == 0 ? ", "
                            : ',' + std::string(axesInside, '\n') + std::string(axis + 1, ' ');
        const std::int64_t length = array_.shape()[axis];
        const bool abridged = array_.size() > mostShownInFull && length > 2 * shownAtEachEdge;
        text_ += '[';
        for (std::int64_t i = 0; i < length; ++i) {
            text_ += i > 0 ? separator : "";
            if (abridged && i == shownAtEachEdge) {
                text_ += "..." + separator;
                i = length - shownAtEachEdge;
            }
            printFrom(axis + 1, offset + i * array_.strides()[axis]);
        }
        text_ += ']';
    }

    const NDArray& array_;
    const std::byte* first_;
    std::size_t width_ = 0;
    std::string text_;
};

}  // namespace

std::string toString(const NDArray& array) {
    Printer printer{array};
    return array.size() == 0 ? "[]" : printer.print();
}

std::ostream& operator<<(std::ostream& out, const NDArray& array) {
    return out << toString(array);
}

}  // namespace nd
