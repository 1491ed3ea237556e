#include "configuration.hpp"

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "bindings/scopes.hpp"
#include "conversion.hpp"

namespace nd::python {
namespace {

/// Takes options out, so that those that are left are unknown.
class Options {
public:
    explicit Options(const nb::kwargs& given) { left_.update(given); }

    template <class T>
    bool take(const char* name, const char* kind, T& field) {
        if (!left_.contains(name)) {
            return false;
        }
        const nb::object given = left_.attr("pop")(name);
        if (!nb::try_cast(given, field)) {
            throw bindings::ArgumentError{
                fmt::format("{} must be {}, but is {}", name, kind, nb::repr(given).c_str())};
        }
        return true;
    }

    template <class Policy>
    void takePolicy(const char* name, Policy& policy,
                    std::initializer_list<std::string_view> words) {
        if (std::string word; take(name, "a string", word)) {
            policy = bindings::choose<Policy>(name, word, words);
        }
    }

    void requireNoneLeft() const {
        if (!left_.empty()) {
            throw bindings::ArgumentError{
                fmt::format("a workspace has no option {}", nb::repr(left_.keys()[0]).c_str())};
        }
    }

private:
    nb::dict left_;
};

}  // namespace

WorkspaceConfiguration configurationFrom(const nb::kwargs& options) {
    constexpr const char* bytes = "a number of bytes";
    Options given{options};
    LearningPolicy learning = LearningPolicy::Planned;
    given.takePolicy("policy_learning", learning, {"first_loop", "over_time", "none", "planned"});
    WorkspaceConfiguration made = bindings::baseConfiguration(learning);
    given.take("initial_size", bytes, made.initialSize);
    given.take("min_size", bytes, made.minSize);
    given.take("max_size", bytes, made.maxSize);
    given.take("memory_limit", bytes, made.memoryLimit);
    given.take("alignment", bytes, made.alignment);
    given.take("overallocation_limit", "a number", made.overallocationLimit);
    given.take("cycles_before_initialization", "an integer", made.cyclesBeforeInitialization);
    if (std::filesystem::path file; given.take("temp_file_path", "a path", file)) {
        made.tempFilePath = file;
    }
    given.takePolicy("policy_allocation", made.policyAllocation, {"overallocate", "strict"});
    given.takePolicy("policy_spill", made.policySpill, {"external", "reallocate", "fail"});
    given.takePolicy("policy_reset", made.policyReset, {"block_left", "end_of_buffer_reached"});
    given.takePolicy("policy_mirroring", made.policyMirroring, {"full", "host_only"});
    given.takePolicy("policy_location", made.policyLocation, {"ram", "mmap"});
    given.takePolicy("policy_escape", made.policyEscape, {"throw", "detach"});
    given.requireNoneLeft();
    return made;
}

}  // namespace nd::python
