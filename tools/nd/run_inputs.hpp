#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nd/graph.hpp>

#include "flags.hpp"

namespace nd::tool {

/// Where `nd run` gets a model's inputs from.
class InputFlags {
public:
    void addTo(Command command);

    /// In the order of the graph's, and on its device.
    std::vector<NDArray> read(const Graph& graph, const std::filesystem::path& model) const;

private:
    std::vector<std::string> files_;     // each NAME=FILE.npy
    std::vector<std::string> archives_;  // each FILE.npz
    std::vector<std::pair<std::string, Shape>> shapes_;
};

}  // namespace nd::tool
