#include "io/report/summary.hpp"

#include <algorithm>
#include <tuple>

namespace nd::detail {

CycleSummary::CycleSummary(const CycleTrace& trace) {
    std::map<std::string_view, Tally> byOp;
    for (const TracedRequest& request : trace.requests) {
        all_.add(request);
        byOp[request.op].add(request);
        if (!request.offset) {
            spills_.add(request);
        }
    }
    for (const auto& [name, tally] : byOp) {
        ops_.push_back({name, tally});
    }
    std::ranges::sort(ops_, [](const Op& a, const Op& b) {
        return std::tie(b.tally.bytes, a.name) < std::tie(a.tally.bytes, b.name);
    });
    for (std::size_t rank = 0; rank < ops_.size(); ++rank) {
        colours_[ops_[rank].name] = std::min(rank, colouredOps);
    }
}

}  // namespace nd::detail
