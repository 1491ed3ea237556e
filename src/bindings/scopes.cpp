#include "bindings/scopes.hpp"

#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <ranges>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include <fmt/format.h>

#include <nd/autograd.hpp>
#include <nd/error.hpp>
#include <nd/precision.hpp>
#include <nd/workspace_manager.hpp>

namespace nd::bindings {
namespace {

struct Cast {
    explicit Cast(DType to) : dtype(to), guard(std::in_place, to) {}

    DType dtype;
    std::optional<Autocast> guard;
};

class OpenScopes {
public:
    OpenScopes() = default;
    OpenScopes(const OpenScopes&) = delete;
    OpenScopes& operator=(const OpenScopes&) = delete;
    ~OpenScopes() { closeAfter(0); }

    /// A handler at the program's exit may come after the thread's have been closed, and then finds
    /// none.
    static OpenScopes& ofThisThread() {
        static constinit thread_local OpenScopes* scopes = nullptr;
        struct Ending {
            ~Ending() { delete std::exchange(scopes, nullptr); }
        };
        if (scopes == nullptr) {
            static thread_local const Ending ending;
            scopes = new OpenScopes;
        }
        return *scopes;
    }

    template <class Guard, class... Arguments>
    ScopeNumber open(Arguments&&... arguments) {
        if (spare_.empty()) {
            spare_.emplace_back();
        }
        spare_.front().guard.template emplace<Guard>(std::forward<Arguments>(arguments)...);
        open_.splice(open_.begin(), spare_, spare_.begin());
        return open_.front().number = ++lastNumber;
    }

    void close(ScopeNumber number, Closing rule) {
        const auto found = std::ranges::find(open_, number, &Entry::number);
        if (found == open_.end()) {
            throw WorkspaceError{
                "the scope is not open on this thread: it has been closed, or another thread "
                "opened it"};
        }
        if (rule == Closing::InnermostOnly && found != open_.begin()) {
            throw WorkspaceError{
                fmt::format("scopes close innermost first, but {} within this one are still open",
                            std::distance(open_.begin(), found))};
        }
        // An autocast restores what it found, so those within this one end first, and begin anew.
        const bool isCast = std::holds_alternative<Cast>(found->guard);
        const std::ranges::subrange within{open_.begin(), isCast ? found : open_.begin()};
        std::vector<Cast*> casts;
        for (Entry& entry : within) {
            if (Cast* const cast = std::get_if<Cast>(&entry.guard)) {
                casts.push_back(cast);
            }
        }
        std::ranges::for_each(casts, [](Cast* cast) { cast->guard.reset(); });
        end(found);
        std::for_each(casts.rbegin(), casts.rend(),
                      [](Cast* cast) { cast->guard.emplace(cast->dtype); });
    }

    void closeAfter(ScopeNumber number) noexcept {
        while (!open_.empty() && open_.front().number > number) {
            end(open_.begin());
        }
    }

    ScopeNumber innermost() const noexcept { return open_.empty() ? 0 : open_.front().number; }

private:
    struct Entry {
        ScopeNumber number = 0;
        std::variant<std::monostate, WorkspaceScope, NoGrad, Cast> guard;
    };

    // NOLINTNEXTLINE(bugprone-exception-escape): making the empty alternative cannot fail
    void end(std::list<Entry>::iterator entry) noexcept {
        spare_.splice(spare_.begin(), open_, entry);
        entry->guard.emplace<std::monostate>();
    }

    static inline std::atomic<ScopeNumber> lastNumber = 0;

    std::list<Entry> open_;  // the innermost is first
    std::list<Entry> spare_;
};

}  // namespace

SourceLine foreignLine(std::string_view file, std::uint32_t line) {
    static constinit thread_local const std::string* latest = nullptr;
    if (latest == nullptr || file != *latest) {
        static std::mutex mutex;
        static auto* const names = new std::set<std::string, std::less<>>;  // arrays refer to them
        const std::scoped_lock lock{mutex};
        const auto found = names->find(file);
        latest = found != names->end() ? &*found : &*names->emplace(file).first;
    }
    return {latest->c_str(), line};
}

ScopeNumber keepOpen(WorkspaceScope&& scope) {
    return OpenScopes::ofThisThread().open<WorkspaceScope>(std::move(scope));
}

ScopeNumber openNoGrad() {
    return OpenScopes::ofThisThread().open<NoGrad>();
}

ScopeNumber openAutocast(DType dtype) {
    return OpenScopes::ofThisThread().open<Cast>(dtype);
}

void closeScope(ScopeNumber number, Closing rule) {
    OpenScopes::ofThisThread().close(number, rule);
}

ScopeNumber innermostScope() {
    return OpenScopes::ofThisThread().innermost();
}

void closeScopesAfter(ScopeNumber number) {
    OpenScopes::ofThisThread().closeAfter(number);
}

Workspace& existingWorkspace(std::string_view id) {
    if (!getWorkspaceManager().checkIfWorkspaceExists(id)) {
        throw NoSuchWorkspaceError{fmt::format(R"(this thread has no workspace "{}")", id)};
    }
    return getWorkspaceManager().getWorkspaceForCurrentThread(id);
}

WorkspaceConfiguration baseConfiguration(std::optional<LearningPolicy> learning) {
    return learning && learning != LearningPolicy::Planned
               ? WorkspaceConfiguration{.policyLearning = *learning}
               : WorkspaceConfiguration::planned();
}

}  // namespace nd::bindings
