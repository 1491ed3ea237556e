#pragma once

#include <string>

#include "io/report/summary.hpp"

namespace nd::detail {

/// An `<svg>` element with the block, the spills if there are any, and the live bytes. The page's
/// style sheet colours it.
std::string drawChart(const CycleTrace& trace, const CycleSummary& summary);

}  // namespace nd::detail
