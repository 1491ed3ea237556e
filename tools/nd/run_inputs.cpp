#include "run_inputs.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nd/nd.hpp>
#include <nd/onnx.hpp>

namespace nd::tool {
namespace {

std::string quoted(const std::vector<std::string>& names) {
    return names.empty() ? "none" : fmt::format("\"{}\"", fmt::join(names, "\", \""));
}

/// A name may hold the sign too, as may a path, so the longest name that fits is taken.
std::size_t signAfterName(const std::vector<std::string>& names, const std::string& text) {
    std::size_t sign = text.rfind('=');
    while (std::ranges::count(names, text.substr(0, sign)) == 0 && sign != text.find('=')) {
        sign = text.rfind('=', sign - 1);
    }
    return sign;
}

/// From "2x128" or "2,128". Nothing stands for one number.
Shape shapeFrom(const std::string& text) {
    Shape shape;
    for (std::size_t start = 0; !text.empty() && start <= text.size();) {
        const std::size_t stop = std::min(text.find_first_of("x,", start), text.size());
        std::int64_t length = -1;
        if (std::from_chars(text.data() + start, text.data() + stop, length).ptr !=
                text.data() + stop ||
            length < 0 || shape.size() == maxRank) {
            throw WrongCall{fmt::format("\"{}\" is not a shape such as 1x3x224x224", text)};
        }
        shape.append(length);
        start = stop + 1;
    }
    return shape;
}

/// Integers are 0 or 1, which suits both a mask and the number of a token.
NDArray randomInput(Generator& generator, const Shape& shape, DType dtype) {
    return isFloating(dtype) ? generator.normal(shape, 0, 1, dtype)
                             : astype(generator.integers(shape, 0, 2), dtype);
}

}  // namespace

void InputFlags::addTo(Command command) {
    const auto addFile = [this](const std::string& text) {
        if (!text.ends_with(".npz") &&
            (text.find('=') == std::string::npos || text.back() == '=')) {
            throw WrongCall{fmt::format("\"{}\" is not NAME=FILE.npy or FILE.npz", text)};
        }
        (text.ends_with(".npz") ? archives_ : files_).push_back(text);
    };
    const auto addShape = [this](const std::string& text) {
        const std::size_t sign = text.rfind('=');
        if (sign == std::string::npos) {
            throw WrongCall{fmt::format("\"{}\" is not NAME=SHAPE", text)};
        }
        shapes_.emplace_back(text.substr(0, sign), shapeFrom(text.substr(sign + 1)));
    };
    command.repeated("--input", addFile, "One input, or with FILE.npz, several by name")
        .shownAs("NAME=FILE.npy");
    command.repeated("--shape", addShape, "A random input, such as x=1x3x224x224")
        .shownAs("NAME=SHAPE");
}

std::vector<NDArray> InputFlags::read(const Graph& graph,
                                      const std::filesystem::path& model) const {
    const std::vector<std::string> names = graph.inputNames();
    std::vector<NDArray> inputs(names.size());
    const auto claim = [&](const char* flag, const std::string& name) {
        const auto number =
            static_cast<std::size_t>(std::ranges::find(names, name) - names.begin());
        if (number == names.size()) {
            throw Error{fmt::format("{}: the model has no input \"{}\". It has {}", flag, name,
                                    quoted(names))};
        }
        if (inputs[number].defined()) {
            throw WrongCall{fmt::format("{}: \"{}\" is given twice", flag, name)};
        }
        return number;
    };
    for (const std::string& archive : archives_) {
        for (const auto& [name, array] : loadAll(archive)) {
            inputs[claim("--input", name)] = array;
        }
    }
    for (const std::string& text : files_) {
        const std::size_t sign = signAfterName(names, text);
        const std::size_t number = claim("--input", text.substr(0, sign));
        inputs[number] = load(text.substr(sign + 1));
    }
    const std::vector<onnx::Port> ports =
        shapes_.empty() ? std::vector<onnx::Port>{} : onnx::describe(model).inputs;
    Generator generator{0};
    for (const auto& [name, shape] : shapes_) {
        const std::size_t number = claim("--shape", name);
        inputs[number] = randomInput(generator, shape, ports.at(number).dtype);
    }
    for (std::size_t i = 0; i < names.size(); ++i) {
        if (!inputs[i].defined()) {
            throw Error{
                fmt::format("--input {}=FILE.npy is missing. The model's inputs are {}. For a "
                            "random one, give --shape",
                            names[i], quoted(names))};
        }
        inputs[i] = asContiguous(inputs[i]).to(graph.device());
    }
    return inputs;
}

}  // namespace nd::tool
