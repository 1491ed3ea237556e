#include "core/cpu_quota.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <string>

namespace nd::detail {
namespace {

namespace fs = std::filesystem;

constexpr double unlimited = std::numeric_limits<int>::max();

/// Version 2 has both numbers in one file, with "max" for no limit. Version 1 has two, with -1.
double quotaIn(const fs::path& group) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream{group / "cpu.max"} >> quota >> period)) {
        std::ifstream{group / "cpu.cfs_quota_us"} >> quota;
        std::ifstream{group / "cpu.cfs_period_us"} >> period;
    }
    return quota > 0 && period > 0 ? quota / period : unlimited;
}

}  // namespace

std::optional<int> cpuQuota(const fs::path& root) {
    double least = unlimited;
    std::ifstream groups{root / "proc/self/cgroup"};
    // A line is number:controllers:path. Each group above this process's limits it too, and a
    // container may have only its own, at the top.
    for (std::string number, controllers, path;
         std::getline(std::getline(std::getline(groups, number, ':'), controllers, ':'), path);) {
        if (controllers.empty() || (',' + controllers + ',').find(",cpu,") != std::string::npos) {
            fs::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
            least = std::min(least, quotaIn(group));
            for (const fs::path& part : fs::path{path}.relative_path()) {
                least = std::min(least, quotaIn(group /= part));
            }
        }
    }
    return least < unlimited ? std::optional{static_cast<int>(std::ceil(least))} : std::nullopt;
}

}  // namespace nd::detail
