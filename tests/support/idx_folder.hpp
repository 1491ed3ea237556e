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

/// A data set that is easy to learn: 2x2 images of four classes, each with one bright pixel.
class IdxFolder : public TempFolder {
public:
    IdxFolder() {
        write("train", 200);
        write("t10k", 40);
    }

private:
    void write(const std::string& prefix, std::uint32_t count) const {
        std::string images(std::size_t{4} * count, '\x10');
        std::string labels;
        for (std::size_t i = 0; i < count; ++i) {
            images[4 * i + i % 4] = '\xf0';
            labels += static_cast<char>(i % 4);
        }
        writeFile(*this / (prefix + "-images-idx3-ubyte"), idxFile({count, 2, 2}, images));
        writeFile(*this / (prefix + "-labels-idx1-ubyte"), idxFile({count}, labels));
    }
};

}  // namespace nd::test
