#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nd/system_info.hpp>
#include <nd/threads.hpp>

#include "commands.hpp"
#include "model_info.hpp"

namespace nd::tool {

namespace {

struct InfoArguments {
    std::optional<std::filesystem::path> model;
    bool json = false;
};

void printMachineInfo(bool json) {
    const SystemInfo info = systemInfo();
    if (json) {
        nlohmann::ordered_json object{{"version", info.version},
                                      {"simd_target", info.simdTarget},
                                      {"blas_kernel", info.blasKernel},
                                      {"large_matmul", info.largeMatmul},
                                      {"threads", numThreads()}};
        for (const DeviceStatus& status : info.devices) {
            object["devices"].push_back({{"name", toString(status.device)},
                                         {"available", status.available},
                                         {"reason", status.reason},
                                         {"model", status.name}});
        }
        for (const PrecisionStatus& status : info.precisions) {
            object["precisions"].push_back({{"name", toString(status.precision)},
                                            {"faster", status.isFaster},
                                            {"kernel", status.kernel}});
        }
        fmt::print("{}\n", object.dump());
        return;
    }
    const auto printRow = [](const std::string& name, const auto& value) {
        fmt::print("{:<14} {}\n", name, value);
    };
    printRow("version", info.version);
    printRow("SIMD target", info.simdTarget);
    printRow("BLAS kernel", info.blasKernel);
    printRow("large matmul", info.largeMatmul);
    for (const PrecisionStatus& status : info.precisions) {
        printRow("precision " + toString(status.precision),
                 fmt::format("{}: {}", status.isFaster ? "faster" : "faster for few rows",
                             status.kernel));
    }
    printRow("threads", numThreads());
    for (const DeviceStatus& status : info.devices) {
        printRow("device " + toString(status.device),
                 status.available ? "available" + (status.name.empty() ? "" : ": " + status.name)
                                  : "not available: " + status.reason);
    }
}

void runInfo(const InfoArguments& arguments) {
    arguments.model ? printModelInfo(*arguments.model, arguments.json)
                    : printMachineInfo(arguments.json);
}

}  // namespace

void addInfoCommand(Command parent) {
    Command command =
        parent.subcommand("info", "Show the version, the kernels and the devices, or a model");
    InfoArguments& a = command.runs(runInfo);
    command.text("model", a.model, "An ONNX file to describe").shownAs("MODEL.onnx");
    command.toggle("--json", a.json, "Print one JSON object");
}

}  // namespace nd::tool
