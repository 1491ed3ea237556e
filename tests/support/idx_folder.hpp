#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "support/temp_folder.hpp"

namespace nd::test {

/// An IDX file of unsigned bytes.
inline std::string idxFile(const std::vector<std::uint32_t>& shape, const std::string& elements) {
    std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
    for (const std::uint32_t length : shape) {
        for (const int shift : {24, 16, 8, 0}) {
            bytes += static_cast<char>(length >> shift);
        }
    }
    return bytes + elements;
}

/// A data set that is easy to learn: square images of four classes, each with one bright pixel.
class IdxFolder : public TempFolder {
public:
    explicit IdxFolder(std::uint32_t side = 2) : side_(side) {
        write("train", 200);
        write("t10k", 40);
    }

private:
    void write(const std::string& prefix, std::uint32_t count) const {
        const std::size_t pixels = std::size_t{side_} * side_;
        std::string images(pixels * count, '\x10');
        std::string labels;
        for (std::size_t i = 0; i < count; ++i) {
            images[pixels * i + i % 4 * (pixels - 1) / 3] = '\xf0';
            labels += static_cast<char>(i % 4);
        }
        writeFile(*this / (prefix + "-images-idx3-ubyte"), idxFile({count, side_, side_}, images));
        writeFile(*this / (prefix + "-labels-idx1-ubyte"), idxFile({count}, labels));
    }

    std::uint32_t side_;
};

}  // namespace nd::test
