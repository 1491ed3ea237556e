#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include <nd/dtype.hpp>

namespace nd::test::simulator {

/// A convolution as cuDNN is told of it. The arrays are the input, the weights and the output.
struct Convolution {
    using Numbers = std::vector<std::int64_t>;

    struct Array {
        Numbers lengths;
        Numbers strides;
        void* data = nullptr;
        std::size_t alignment = 1;
    };

    std::array<Array, 3> arrays;
    std::size_t result = 0;        ///< which array is computed from the other two
    DType dtype = DType::Float32;  ///< of the arrays. Sums have at least 32 bits
    Numbers before;
    Numbers after;
    Numbers strides;
    Numbers dilations;

    /// Whether the sizes go together.
    bool isValid() const;

    /// Computes it now, by the definition.
    void run(bool onTensorCores) const;
};

}  // namespace nd::test::simulator
