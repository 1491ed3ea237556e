#include <unistd.h>

#include <cerrno>
#include <system_error>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <nd/creation.hpp>
#include <nd/error.hpp>
#include <nd/threads.hpp>

#include "commands.hpp"

namespace nd::tool {

namespace fs = std::filesystem;

void checkWritable(const char* flag, const fs::path& file) {
    const fs::path folder = file.has_parent_path() ? file.parent_path() : ".";
    if (access((folder / ".").c_str(), W_OK) != 0) {
        throw Error{fmt::format("{}: cannot write to the folder {}: {}", flag, folder.string(),
                                std::generic_category().message(errno))};
    }
    if (fs::is_directory(file)) {
        throw Error{fmt::format("{}: {} is a folder", flag, file.string())};
    }
    // As when the file is saved, its mode counts for root too.
    using enum fs::perms;
    if (fs::exists(file) &&
        (access(file.c_str(), W_OK) != 0 ||
         (fs::status(file).permissions() & (owner_write | group_write | others_write)) == none)) {
        throw Error{fmt::format("{}: {} is write-protected", flag, file.string())};
    }
}

void checkArraysExtension(const char* flag, const fs::path& file) {
    if (file.extension() != ".npz" && file.extension() != ".safetensors") {
        throw WrongCall{fmt::format("{}: the extension must be .npz or .safetensors", flag)};
    }
}

void CommonArguments::addFlags(Command command) {
    command.number("--threads", threads, 1, 1024, "Compute threads (one for each CPU)");
    const auto storeDevice = [this](const std::string& name) {
        device = name == "cuda" ? Device::cuda() : Device::cpu();
    };
    command.value("--device", storeDevice, "Where to compute")
        .among({"cpu", "cuda"})
        .defaultsTo("cpu");
    command.text("--memory-report", memoryReport, "Draw one cycle's arrays as a web page")
        .shownAs("FILE.html");
    command.toggle("--json", json, "Print one JSON object, and no progress");
}

void CommonArguments::apply() const {
    static_cast<void>(empty({0}, device));  // says why, if the device is absent
    if (threads) {
        setNumThreads(*threads);
    }
}

void printJson(const nlohmann::ordered_json& object) {
    fmt::print("{}\n", object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace nd::tool
