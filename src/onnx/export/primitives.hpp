#pragma once

// The ONNX form of each primitive. The caller casts a result to the dtype that the program has for
// it, so a form may stay in the wider one in which it computes.

#include "backend/network_calls.hpp"
#include "onnx/export/expressions.hpp"
#include "primitive/primitives.hpp"

namespace nd::detail::exporter {

using Values = std::vector<Value>;

/// A step of the program, with what the examples gave for it.
struct Site {
    Builder& builder;
    Values inputs;
    std::vector<NDArray> constants;             ///< the elements of each input that is one
    std::vector<std::optional<Shape>> results;  ///< nothing for one that is left out

    /// The plain forms of packed weights, by the name of the packed ones.
    std::map<std::string, Value>& unpacked;
    std::string layer;
    Device device;  ///< for whose kernels weights are packed

    Value operator[](std::size_t input) const {
        return input < inputs.size() ? inputs[input] : Value{};
    }

    bool wants(std::size_t result) const { return result < results.size() && results[result]; }
};

/// The position of an axis that may count from the end.
inline std::int64_t fromStart(std::int64_t axis, std::int64_t rank) {
    return axis < 0 ? axis + rank : axis;
}

// elements.cpp
Value write(const prim::Map& map, const Site& in);
Value write(const prim::Cast& conversion, const Site& in);
Value activated(const Value& x, const std::optional<Pointwise>& function);

// views.cpp
Value write(const prim::Reshape& reshape, const Site& in);
Value write(const prim::Flatten& flatten, const Site& in);
Value write(const prim::Squeeze& squeeze, const Site& in);
Value write(const prim::Unsqueeze& unsqueeze, const Site& in);
Value write(const prim::Transpose& transpose, const Site& in);
Value write(const prim::Broadcast& broadcast, const Site& in);
Value write(const prim::Slice& slice, const Site& in);
Values write(const prim::Split& split, const Site& in);
Value write(const prim::Diagonal& diagonal, const Site& in);
Value write(const prim::Require& require, const Site& in);
Value write(const prim::ShapeOf& shape, const Site& in);

// copies.cpp
Value write(const prim::Concat& concat, const Site& in);
Value write(const prim::Tile& tile, const Site& in);
Value write(const prim::Pad& pad, const Site& in);
Value write(const prim::Range& range, const Site& in);
Value write(const prim::Take& take, const Site& in);
Value write(const prim::Gather& gather, const Site& in);
Value write(const prim::Scatter& scatter, const Site& in);
Value write(const prim::GatherSlabs& gather, const Site& in);
Value write(const prim::ScatterSlabs& scatter, const Site& in);

// reductions.cpp
Value write(const prim::Reduce& reduce, const Site& in);
Value write(const prim::Scan& scan, const Site& in);
Value write(const prim::Sort& sort, const Site& in);

// normalization.cpp
Value write(const prim::Softmax& softmax, const Site& in);
Value write(const prim::LayerNorm& norm, const Site& in);
Value write(const prim::BatchNorm& norm, const Site& in);
Value softmaxOf(const prim::Softmax& softmax, const Value& x);

// products.cpp
Value write(const prim::Matmul& matmul, const Site& in);
Value write(const prim::Convolution& convolution, const Site& in);
Values write(const prim::Pool& pool, const Site& in);
Attributes attributesOf(const WindowSpec& window);

// resize.cpp
Value write(const prim::Resize& resize, const Site& in);

// recurrence.cpp
Values write(const prim::Recurrence& recurrence, const Site& in);

// attention.cpp
Value write(const prim::Attention& attention, const Site& in);
Value write(const prim::SoftmaxProducts& products, const Site& in);

// packed.cpp
Value write(const prim::PackedProduct& product, const Site& in);
Value write(const prim::PackedTranspose& transpose, const Site& in);

inline Value write(const prim::Decompose& /*decompose*/, const Site& /*in*/) {
    throw Inexpressible{"a decomposition of matrices, which ONNX lacks"};
}

inline Value write(const prim::Fourier& /*fourier*/, const Site& /*in*/) {
    throw Inexpressible{"a transform of complex numbers, which ONNX Runtime lacks"};
}

inline Value write(const prim::None& /*routine*/, const Site& /*in*/) {
    throw Inexpressible{"an operator that nd runs but cannot save"};
}

}  // namespace nd::detail::exporter
