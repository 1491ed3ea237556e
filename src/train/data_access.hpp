#pragma once

#include <nd/train/data.hpp>

namespace nd::detail {

struct DataAccess {
    /// What is known of the examples without loading them. Either array may be undefined.
    static const train::Dataset& arraysOf(const train::DataSource& data) { return data.arrays_; }
};

}  // namespace nd::detail
