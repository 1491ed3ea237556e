#pragma once

#include <memory>
#include <string>
#include <vector>

#include "infer/model_spec.hpp"

#include "infer/call.hpp"

namespace nd::detail::infer {

struct Step {
    const char* op = nullptr;  ///< a literal, for the memory report
    std::string label;
    Kernel kernel;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    std::vector<ValueId> lastUses;
    bool followsShapes = false;  ///< whether its results depend on the inputs' shapes alone
};

/// A compiled model. It never changes, so all threads share it, weights and all.
///
/// Values are numbered: first the inputs, then the constants, then the results of the steps.
struct Program {
    /// An axis of an input that must equal an earlier one, since the two have one name.
    struct Tie {
        std::size_t input;
        std::size_t axis;
        std::size_t firstInput;
        std::size_t firstAxis;
    };

    std::vector<InputSpec> inputs;
    std::vector<Tie> ties;
    Device device;

    /// On the host, and on a GPU. A large one is only on the side that reads it.
    std::vector<NDArray> constants;
    std::vector<NDArray> deviceConstants;
    std::vector<Step> steps;
    std::vector<ValueId> outputs;
    std::vector<std::string> outputNames;
    std::size_t valueCount = 0;

    /// Empty if every shape follows from those of the inputs. Otherwise it says where one does not.
    std::string unbounded;
};

/// The newest version of ONNX's operators that nd knows.
inline constexpr std::int64_t newestOpset = 26;

/// Checks and optimizes a model. Throws `Error` if it is damaged or has anything unsupported.
std::shared_ptr<const Program> compile(ModelSpec model, Device device = {});

}  // namespace nd::detail::infer
