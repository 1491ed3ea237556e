// Between the flags of a command that trains and the settings of a run.

#include "train_settings.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nd/error.hpp>
#include <nd/threads.hpp>

#include "terminal.hpp"

namespace nd::tool {
namespace {

using train::Settings;

std::string flagOf(std::string name) {
    std::ranges::replace(name, '_', '-');
    return "--" + name;
}

std::string textIn(const Settings& settings, const std::string& name) {
    return settings.contains(name) ? textOf(settings.at(name)) : "none";
}

/// A setting that has no flag is the trainer's.
Role roleOf(const TrainArguments& arguments, const std::string& name) {
    const auto found = arguments.declared.find(name);
    return found == arguments.declared.end() ? Role::Checked : found->second.role;
}

bool isKnown(const TrainArguments& arguments, const std::string& name) {
    static const std::set<std::string> ofTrainer{
        "accumulation",      "beta1",   "beta2",     "data_checksum",
        "drop_last",         "epsilon", "examples",  "examples_per_class",
        "format_version",    "groups",  "momentum",  "sampling",
        "shared_statistics", "threads", "world_size"};
    return ofTrainer.contains(name) || arguments.declared.contains(name) ||
           arguments.defaults.contains(name);
}

void checkStoredValue(const TrainArguments& arguments, const std::string& name,
                      const Settings::mapped_type& value) {
    if (const auto* const number = std::get_if<double>(&value);
        number != nullptr && std::isnan(*number)) {
        throw Error{fmt::format("args.json: {} is null. Give it a value, or remove it", name)};
    }
    const auto flag = arguments.declared.find(name);
    if (flag != arguments.declared.end() && !flag->second.choices.empty() &&
        std::ranges::count(flag->second.choices, textOf(value)) == 0) {
        throw Error{fmt::format("args.json: there is no {} \"{}\". It must be one of {}", name,
                                textOf(value), fmt::join(flag->second.choices, ", "))};
    }
}

/// A run that another program made may have notes of its own. Any other key was typed wrongly.
void checkUnknownName(const TrainArguments& arguments, const std::string& name) {
    std::string usual = name;
    std::erase(usual, ' ');
    std::ranges::transform(usual, usual.begin(), [](unsigned char letter) {
        return static_cast<char>(letter == '-' ? '_' : std::tolower(letter));
    });
    if (isKnown(arguments, usual)) {
        throw Error{fmt::format(R"(args.json: there is no setting "{}". Write "{}")", name, usual)};
    }
    remark(fmt::format("args.json: \"{}\" is no setting of {}, and has no effect", name,
                       arguments.command));
}

Settings storedSettings(const TrainArguments& arguments, const std::filesystem::path& folder) {
    Settings settings = train::readSettings(folder);
    settings.emplace("precision", "f32");  // which version 1 of the file may lack
    const auto routes = [](const Settings& of) { return textIn(of, "task") == "routing"; };
    if (routes(settings) != routes(arguments.defaults)) {
        throw WrongCall{fmt::format("{} holds no run of {}. Try {} --resume", folder.string(),
                                    arguments.command,
                                    routes(settings) ? "nd route train" : "nd train")};
    }
    for (const auto& [name, value] : settings) {
        isKnown(arguments, name) ? checkStoredValue(arguments, name, value)
                                 : checkUnknownName(arguments, name);
    }
    return settings;
}

void applyFlags(const TrainArguments& arguments, const std::filesystem::path& folder,
                Settings& stored) {
    const auto contradict = [&](const std::string& name, const std::string& value) {
        if (textIn(stored, name) != value) {
            throw WrongCall{fmt::format("{} {} contradicts the run in {}, which has {}",
                                        flagOf(name), value, folder.string(),
                                        textIn(stored, name))};
        }
    };
    if (arguments.given.contains("epochs") || arguments.given.contains("steps")) {
        stored.erase("epochs");
        stored.erase("steps");
    }
    for (const auto& [name, value] : arguments.given) {
        const bool onlyTests = arguments.evalOnly && (name == "batch_size" || name == "val_size");
        if (roleOf(arguments, name) < Role::Free && !onlyTests) {
            contradict(name, textOf(value));
        }
        stored[name] = value;
    }
    if (arguments.common.threads && !arguments.evalOnly) {
        contradict("threads", std::to_string(*arguments.common.threads));
    }
}

}  // namespace

TrainSettings::TrainSettings(const TrainArguments& arguments, void (*implied)(Settings& stored))
    : arguments_(arguments), values_(arguments.given) {
    if (arguments.resume) {
        values_ = storedSettings(arguments, *arguments.resume);
        if (implied != nullptr) {
            implied(values_);
        }
        applyFlags(arguments, *arguments.resume, values_);
    }
    Settings defaults = arguments.defaults;
    if (has("steps")) {
        defaults.erase("epochs");
    }
    values_.merge(defaults);
    // On a few cores, a thread does more good computing.
    values_.emplace("workers", std::uint64_t{numThreads() >= 4 ? 1U : 0U});
}

std::string TrainSettings::text(const std::string& name) const {
    return textOf(values_.at(name));
}

std::uint64_t TrainSettings::whole(const std::string& name) const {
    return train::wholeNumber(values_, name);
}

double TrainSettings::number(const std::string& name) const {
    const auto* const value = std::get_if<double>(&values_.at(name));
    return value != nullptr ? *value : static_cast<double>(whole(name));
}

void TrainSettings::checkNeeds(const std::string& name, const std::string& other,
                               const std::vector<std::string>& values) const {
    if (arguments_.given.contains(name) && std::ranges::count(values, text(other)) == 0) {
        throw WrongCall{
            fmt::format("{} needs {} {}", flagOf(name), flagOf(other), fmt::join(values, " or "))};
    }
}

std::int64_t TrainSettings::totalSteps(std::int64_t stepsPerEpoch) const {
    const auto limit = [&](const char* name, std::int64_t each) {
        const auto most = static_cast<std::uint64_t>(INT64_MAX / each);
        return has(name) ? static_cast<std::int64_t>(std::min(whole(name), most)) * each
                         : INT64_MAX;
    };
    return std::min(limit("epochs", stepsPerEpoch), limit("steps", 1));
}

train::Settings TrainSettings::sharedFlags() const {
    Settings flags;
    for (const auto& [name, value] : values_) {
        if (roleOf(arguments_, name) != Role::Local) {
            flags.emplace(flagOf(name), value);
        }
    }
    return flags;
}

train::TrainerOptions TrainSettings::trainerOptions() const {
    const double norm = number("max_gradient_norm");
    const auto& folder = arguments_.resume ? arguments_.resume : arguments_.out;
    return {.batchSize = Index{whole("batch_size")},
            .seed = whole("seed"),
            .optimizer = {.method = train::methodNamed(text("optimizer")),
                          .learningRate = number("lr"),
                          .weightDecay = number("weight_decay"),
                          .maxGradientNorm = norm > 0 ? std::optional{norm} : std::nullopt},
            .learningRateDecay = number("lr_decay"),
            .workers = static_cast<int>(std::min<std::uint64_t>(whole("workers"), INT32_MAX)),
            .threads = arguments_.common.threads,
            .run = folder ? std::optional{runOptions(*folder)} : std::nullopt,
            .precision = precisionNamed(text("precision"))};
}

train::RunOptions TrainSettings::runOptions(const std::filesystem::path& folder) const {
    train::RunOptions run{folder, arguments_.resume.has_value()};
    if (has("checkpoint_every")) {
        run.checkpointEvery.emplace(number("checkpoint_every"));
    }
    for (const auto& [name, value] : values_) {
        if (roleOf(arguments_, name) != Role::Checked) {
            run.notes.emplace(name, value);
        }
    }
    return run;
}

}  // namespace nd::tool
