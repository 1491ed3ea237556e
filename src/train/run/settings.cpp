#include "train/run/settings.hpp"

#include <cmath>
#include <limits>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nd/creation.hpp>
#include <nd/train/ranks.hpp>

#include "io/atomic_file.hpp"
#include "io/error_context.hpp"
#include "io/input_file.hpp"
#include "io/json.hpp"
#include "train/data_access.hpp"
#include "train/run/checkpoint.hpp"

namespace nd {

namespace fs = std::filesystem;
using namespace detail;
using nlohmann::json;
using train::Settings;

namespace {

constexpr const char* versionKey = "format_version";
constexpr const char* dataKey = "data_checksum";
constexpr std::uint64_t version = 1;

json toJson(const Settings::mapped_type& setting) {
    return std::visit([](const auto& value) { return json(value); }, setting);
}

json objectOf(const Settings& settings) {
    json object;
    for (const auto& [name, value] : settings) {
        object[name] = toJson(value);
    }
    return object;
}

std::string textOf(const json& value, int indent = -1) {
    return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

std::string describe(const std::vector<train::ParameterGroup>& groups,
                     const train::OptimizerOptions& defaults) {
    std::string text;
    for (const auto& [pattern, rate, decay, norm] : groups) {
        text +=
            fmt::format("{}{}: lr {}, weight_decay {}", text.empty() ? "" : "; ", pattern,
                        rate.value_or(defaults.learningRate), decay.value_or(defaults.weightDecay));
        text += norm ? fmt::format(", max_gradient_norm {}", *norm) : "";
    }
    return text;
}

}  // namespace

Settings detail::settingsOf(const train::Task& task, const train::TrainerOptions& options,
                            const train::DataSource& data, int threads) {
    const auto count = [](std::int64_t value) { return static_cast<std::uint64_t>(value); };
    const train::OptimizerOptions& optimizer = options.optimizer;
    const train::Dataset validation =
        options.validation ? DataAccess::arraysOf(*options.validation) : train::Dataset{};
    const train::Dataset& training = DataAccess::arraysOf(data);
    Settings settings{{"batch_size", count(options.batchSize)},
                      {"seed", options.seed},
                      {"sampling", toString(options.sampling)},
                      {"examples_per_class", count(options.examplesPerClass)},
                      {"optimizer", toString(optimizer.method)},
                      {"lr", optimizer.learningRate},
                      {"lr_decay", options.learningRateDecay},
                      {"weight_decay", optimizer.weightDecay},
                      {"momentum", optimizer.momentum},
                      {"beta1", optimizer.beta1},
                      {"beta2", optimizer.beta2},
                      {"epsilon", optimizer.epsilon},
                      {"max_gradient_norm", optimizer.maxGradientNorm.value_or(0)},
                      {"groups", describe(optimizer.groups, optimizer)},
                      {"threads", count(threads)},
                      {"world_size", count(train::worldSize())},
                      {"examples", count(data.size())},
                      {"drop_last", count(options.dropLast ? 1 : 0)},
                      {"accumulation", count(options.accumulation)},
                      {"shared_statistics", options.sharedStatistics},
                      {"precision", toString(options.precision)},
                      {dataKey, count(checksumOf({{"features", training.features},
                                                  {"labels", training.labels},
                                                  {"validation features", validation.features},
                                                  {"validation labels", validation.labels}}))}};
    for (const auto& setting : task.settings) {
        if (setting.first == versionKey || !settings.insert(setting).second) {
            fail("Trainer: the task's setting \"{}\" has the name of one of the trainer's",
                 setting.first);
        }
    }
    return settings;
}

void detail::checkSameSettings(const fs::path& folder, const Settings& wanted) {
    Settings stored = train::readSettings(folder);
    // Version 1 of the file may lack these.
    stored.insert(
        {{"accumulation", std::uint64_t{1}}, {"shared_statistics", false}, {"precision", "f32"}});
    std::vector<std::string> differences;
    for (const auto& [name, value] : wanted) {
        const auto found = stored.find(name);
        const json had = found == stored.end() ? json{} : toJson(found->second);
        if (had != toJson(value)) {
            differences.push_back(name == dataKey
                                      ? "the training or validation data is not that of the run"
                                      : fmt::format("its setting {} is {}, and not {}", name,
                                                    textOf(had), textOf(toJson(value))));
        }
    }
    if (!differences.empty()) {
        fail("cannot resume {}: {}", folder.string(),
             fmt::format("{}", fmt::join(differences, "; ")));
    }
}

std::string detail::jsonOf(const Settings& settings) {
    return textOf(objectOf(settings));
}

std::string detail::firstDifferences(const std::string& one, const std::string& other) {
    constexpr int most = 6;  // two networks may differ in hundreds of parameters
    const json a = parseJson(one);
    const json b = parseJson(other);
    const auto valueIn = [](const json& object, const std::string& name) {
        return object.contains(name) ? textOf(object.at(name)) : "none";
    };
    json all = a;
    all.update(b);
    std::string text;
    int count = 0;
    for (const auto& [name, value] : all.items()) {
        if (valueIn(a, name) != valueIn(b, name) && ++count <= most) {
            text += text.empty() ? "" : "; ";
            text += name == dataKey
                        ? "the training or validation data differs"
                        : fmt::format("{} is {} and {}", name, valueIn(a, name), valueIn(b, name));
        }
    }
    return count > most ? fmt::format("{}; and {} more", text, count - most) : text;
}

NDArray detail::textArray(const Settings& settings) {
    const std::string text = jsonOf(settings);
    return array(std::vector<unsigned char>(text.begin(), text.end()));
}

void detail::checkWrittenWith(const Checkpoint& checkpoint, const Settings& settings) {
    const auto found = checkpoint.arrays.find(settingsName);
    if (found == checkpoint.arrays.end()) {
        return;
    }
    const std::vector text = found->second.toVector<unsigned char>();
    const json stored = onFile("Trainer", checkpoint.file,
                               [&] { return parseJson(std::string{text.begin(), text.end()}); });
    for (const auto& [name, value] : stored.items()) {
        if (!settings.contains(name)) {
            fail("cannot resume: {} was written with the setting {}, which this task lacks",
                 checkpoint.file.string(), inQuotes(name));
        }
        if (value != toJson(settings.at(name))) {
            fail("cannot resume: {} was written with {} {}, and {} has been changed since",
                 checkpoint.file.string(), name, textOf(value), settingsFile);
        }
    }
}

void detail::writeSettings(const fs::path& folder, Settings settings, const Settings& notes) {
    settings.emplace(versionKey, version);
    for (const auto& note : notes) {
        if (!settings.insert(note).second) {
            fail("Trainer: the note \"{}\" has the name of a setting", note.first);
        }
    }
    onFile("Trainer", folder / settingsFile, [&] {
        AtomicFile file{folder / settingsFile};
        file.write(textOf(objectOf(settings), 2) + '\n');
        file.commit();
    });
}

std::uint64_t train::wholeNumber(const Settings& settings, const std::string& name) {
    const auto found = settings.find(name);
    if (found == settings.end()) {
        fail("{}: {} is missing", settingsFile, name);
    }
    const json value = toJson(found->second);
    // Past 2^53, a double may not be the number that was written.
    const double number = value.is_number() ? value.get<double>() : -1;
    if (number < 0 ||
        (value.is_number_float() && (number > 0x1p53 || number != std::trunc(number)))) {
        fail("{}: {} must be a whole number, but is {}", settingsFile, name, textOf(value));
    }
    return value.get<std::uint64_t>();
}

Settings train::readSettings(const fs::path& folder) {
    if (std::error_code error; !fs::is_regular_file(folder / settingsFile, error)) {
        fail("{} holds no run that can go on: it has no {} to read", folder.string(), settingsFile);
    }
    const json object = onFile("readSettings", folder / settingsFile, [&] {
        InputFile file{folder / settingsFile};
        return parseJson(file.readString("the text", file.size()));
    });
    if (!object.is_object() || !object.contains(versionKey)) {
        fail("{} is not a run's settings: it has no {}", (folder / settingsFile).string(),
             versionKey);
    }
    if (object.at(versionKey) != version) {
        fail("{} has format version {}, and this nd needs a number up to {}",
             (folder / settingsFile).string(), textOf(object.at(versionKey)), version);
    }
    Settings settings;
    for (const auto& [name, value] : object.items()) {
        if (value.is_number_unsigned()) {
            settings[name] = value.get<std::uint64_t>();
        } else if (value.is_number_integer()) {
            settings[name] = value.get<std::int64_t>();
        } else if (value.is_boolean()) {
            settings[name] = value.get<bool>();
        } else if (value.is_number()) {
            settings[name] = value.get<double>();
        } else if (value.is_string()) {
            settings[name] = value.get<std::string>();
        } else if (value.is_null()) {
            settings[name] = std::numeric_limits<double>::quiet_NaN();  // which JSON writes so
        } else {
            fail("{}: {} must be a number or a text, but is an {}",
                 (folder / settingsFile).string(), inQuotes(name), value.type_name());
        }
    }
    return settings;
}

}  // namespace nd
