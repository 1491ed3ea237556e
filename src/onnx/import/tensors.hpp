#pragma once

#include <map>
#include <optional>
#include <string>

#include <onnx.pb.h>

#include "onnx/import/dtypes.hpp"
#include "onnx/import/model_spec.hpp"

namespace nd::detail {

/// A tensor of one of nd's dtypes, whose raw data may have been left in the model's file.
struct TensorRecord {
    struct Place {
        std::uint64_t offset = 0;
        std::uint64_t bytes = 0;
    };

    const ::onnx::TensorProto& proto;
    std::optional<Place> raw{};
};

/// Each function throws `Error` for a damaged tensor, before it allocates more than the data can
/// fill.
class TensorReader {
public:
    explicit TensorReader(const ModelSource& source) : source_(source) {}

    /// In the current workspace.
    NDArray read(const TensorRecord& tensor);

    /// Null unless it is a large one of float32 with two axes or more, and lies in a file.
    std::shared_ptr<UnreadConstant> defer(const TensorRecord& tensor);

private:
    struct Location;
    std::optional<Location> locate(const TensorRecord& tensor);

    const ModelSource& source_;
    std::map<std::filesystem::path, std::shared_ptr<std::istream>> files_;
};

}  // namespace nd::detail
