#pragma once

#include <vector>

#include "support/onnx_model.hpp"

namespace nd::test {

/// A model with one input "x", one of whose lengths varies.
struct SampleModel {
    const char* name;
    OnnxModel model;
    Shape (*shapeFor)(std::int64_t length);
};

/// Dense, convolutional, recurrent and attention models, spelled as exporters spell them.
std::vector<SampleModel> sampleModels();

/// An LSTM of width 8 on (steps, 1, 1), with the inputs "x", "h" and "c", and the outputs "y", "hn"
/// and "cn".
OnnxModel streamingLstm();

}  // namespace nd::test
