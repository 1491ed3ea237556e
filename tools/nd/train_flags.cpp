#include "train_flags.hpp"

#include <algorithm>

namespace nd::tool {

std::string textOf(const train::Settings::mapped_type& setting) {
    return std::visit([](const auto& value) { return fmt::format("{}", value); }, setting);
}

TrainArguments::Declared& TrainFlags::declare(const std::string& flag, Role role) {
    std::string name = flag.substr(2);
    std::ranges::replace(name, '-', '_');
    return arguments_.declared.try_emplace(name, &arguments_.given, name, role).first->second;
}

Flag TrainFlags::withDefault(Flag flag, const std::string& name) const {
    const auto found = arguments_.defaults.find(name);
    return found == arguments_.defaults.end() ? flag : flag.defaultsTo(textOf(found->second));
}

Flag TrainFlags::count(const std::string& flag, std::uint64_t lowest, std::uint64_t highest,
                       const std::string& help, Role role) {
    TrainArguments::Declared& setting = declare(flag, role);
    return withDefault(command_.number(flag, setting, lowest, highest, help), setting.name);
}

Flag TrainFlags::number(const std::string& flag, double lowest, double highest,
                        const std::string& help, Role role) {
    TrainArguments::Declared& setting = declare(flag, role);
    return withDefault(command_.number(flag, setting, lowest, highest, help), setting.name);
}

Flag TrainFlags::choice(const std::string& flag, const std::vector<std::string>& choices,
                        const std::string& help, Role role) {
    TrainArguments::Declared& setting = declare(flag, role);
    setting.choices = choices;
    return withDefault(command_.text(flag, setting, help).among(choices), setting.name);
}

Flag TrainFlags::path(const std::string& flag, const std::string& help, Role role) {
    TrainArguments::Declared& setting = declare(flag, role);
    const auto store = [&setting](const std::string& text) {
        setting = std::filesystem::absolute(text).string();
    };
    return withDefault(command_.value(flag, store, help).shownAs("PATH"), setting.name);
}

Flag TrainFlags::toggle(const std::string& flag, const std::string& help) {
    return command_.toggle(
        flag, [&setting = declare(flag, Role::Checked)] { setting = true; }, help);
}

void TrainFlags::addShared() {
    TrainArguments& a = arguments_;
    a.defaults.insert({{"optimizer", "adam"},
                       {"weight_decay", 0.0},
                       {"seed", std::uint64_t{0}},
                       {"precision", "f32"}});
    count("--epochs", 0, many, "Passes over the data; the default holds without --steps",
          Role::Free);
    count("--steps", 0, many * many, "Stop when the run has made this many in all", Role::Free);
    count("--batch-size", 1, many, "Examples a step, for each rank");
    choice("--optimizer", {"adam", "adamw", "sgd"}, "The method");
    number("--lr", 0, 1e30, "The learning rate");
    number("--lr-decay", 1e-6, 1, "Its factor from one epoch to the next");
    number("--weight-decay", 0, 1e30, "Of all parameters");
    number("--max-gradient-norm", 0, 1e30, "Clip gradients to this norm, unless it is 0");
    choice("--precision", {"f32", "bf16", "f16"}, "Of products and convolutions in a step");
    count("--seed", 0, UINT64_MAX, "Of the weights, and of all that training draws");
    count("--workers", 0, 1024, "Threads that prefetch (1 if there are four CPUs, else 0)",
          Role::Local);
    command_.text("--out", a.out, "Keep checkpoints, metrics and the model there").shownAs("DIR");
    command_.text("--resume", a.resume, "Go on with that run, with its settings").shownAs("DIR");
    command_.toggle("--eval-only", a.evalOnly, "Only test the stored model, and train nothing");
    number("--checkpoint-every", 0, 1e9, "Also write one this often", Role::Free)
        .shownAs("SECONDS");
    a.common.addFlags(command_);
}

}  // namespace nd::tool
