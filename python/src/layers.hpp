#pragma once

#include <memory>

#include <nd/layer.hpp>

#include "module.hpp"

namespace nd::python {

/// The layer in a Python object, which it keeps alive. Throws `ArgumentError` for another object.
std::shared_ptr<Layer> sharedLayer(nb::handle object);

}  // namespace nd::python
