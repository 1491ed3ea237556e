// Workspaces, and the other things that a `with` statement opens.

#include <algorithm>
#include <functional>
#include <thread>

#include <fmt/format.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <nd/error.hpp>
#include <nd/memory_report.hpp>
#include <nd/workspace_manager.hpp>

#include "bindings/scopes.hpp"
#include "configuration.hpp"

namespace nd::python {
namespace {

using namespace nb::literals;
using bindings::ScopeNumber;

/// The scopes that one context manager has open. Threads may share it, and it may nest in itself.
class OpenedScopes {
public:
    template <class Open>
    void enter(const Open& open) {
        opened_.reserve(opened_.size() + 1);
        opened_.emplace_back(std::this_thread::get_id(), open());
    }

    /// Generators may leave their blocks in any order.
    void exit() {
        const auto found = std::ranges::find(opened_.rbegin(), opened_.rend(),
                                             std::this_thread::get_id(), &Entry::first);
        if (found == opened_.rend()) {
            throw WorkspaceError{"a scope must close on the thread that opened it"};
        }
        const ScopeNumber number = found->second;
        opened_.erase(std::next(found).base());
        bindings::closeScope(number, bindings::Closing::InAnyOrder);
    }

private:
    using Entry = std::pair<std::thread::id, ScopeNumber>;
    std::vector<Entry> opened_;
};

struct Guard {
    std::function<ScopeNumber()> open;
    OpenedScopes scopes{};
};

/// A name, so that it cannot dangle. Each thread has a workspace of its own under it.
struct NamedWorkspace {
    std::string id;
    std::optional<WorkspaceConfiguration> configuration;
    OpenedScopes scopes{};

    Workspace& get() const {
        return configuration
                   ? getWorkspaceManager().getWorkspaceForCurrentThread(*configuration, id)
                   : getWorkspaceManager().getWorkspaceForCurrentThread(id);
    }
};

SourceLine runningLine() {
    PyFrameObject* const frame = PyEval_GetFrame();
    if (frame == nullptr) {
        return {"?", 0};
    }
    const nb::object code = nb::steal(reinterpret_cast<PyObject*>(PyFrame_GetCode(frame)));
    const auto file = nb::steal<nb::bytes>(
        PyUnicode_EncodeFSDefault(reinterpret_cast<PyCodeObject*>(code.ptr())->co_filename));
    if (!file.is_valid()) {
        throw nb::python_error{};
    }
    return bindings::foreignLine({file.c_str(), file.size()},
                                 static_cast<std::uint32_t>(PyFrame_GetLineNumber(frame)));
}

nb::object enterWorkspace(nb::pointer_and_handle<NamedWorkspace> self) {
    self.p->scopes.enter(
        [&] { return bindings::keepOpen(self.p->get().notifyScopeEntered(runningLine())); });
    return nb::borrow(self.h);
}

template <class T>
void exitScope(T& self, const nb::args& /*exception*/) {
    self.scopes.exit();
}

void bindWorkspace(nb::module_& module) {
    using Stats = WorkspaceStats;
    nb::class_<Stats>(module, "WorkspaceStats", "A snapshot of a workspace's memory, in bytes.")
        .def_ro("capacity", &Stats::capacity, "The size of the block.")
        .def_ro("offset", &Stats::offset, "The end of the latest request in the block.")
        .def_ro("spilled_bytes", &Stats::spilledBytes,
                "Taken from the heap in this cycle, or in the last.")
        .def_ro("live_bytes", &Stats::liveBytes)
        .def_ro("peak_live_bytes", &Stats::peakLiveBytes)
        .def_ro("cycles", &Stats::cycles, "How many have ended.")
        .def_ro("system_allocations", &Stats::systemAllocations,
                "Blocks and spills taken from the system so far.")
        .def("__repr__", [](const Stats& of) {
            return fmt::format(
                "WorkspaceStats(capacity={}, offset={}, spilled_bytes={}, live_bytes={}, "
                "peak_live_bytes={}, cycles={}, system_allocations={})",
                of.capacity, of.offset, of.spilledBytes, of.liveBytes, of.peakLiveBytes, of.cycles,
                of.systemAllocations);
        });
    using Named = NamedWorkspace;
    nb::class_<Named>(
        module, "Workspace",
        "A named block of memory for a loop's body. Each thread has its own under the name.")
        .def("__enter__", enterWorkspace, nb::sig("def __enter__(self) -> Workspace"))
        .def("__exit__", exitScope<Named>,
             nb::sig("def __exit__(self, *exception: object) -> None"))
        .def("__repr__",
             [](const Named& self) { return nb::str("nd.workspace({!r})").format(self.id); })
        .def_ro("id", &Named::id)
        .def_prop_ro(
            "is_scope_active",
            [](const Named& self) {
                return getWorkspaceManager().checkIfWorkspaceExistsAndActive(self.id);
            },
            "Whether a cycle is open on this thread.")
        .def("stats", [](const Named& self) { return self.get().stats(); })
        .def(
            "initialize", [](const Named& self) { self.get().initializeWorkspace(); },
            "Ends learning now, and sizes the block.")
        .def(
            "trim", [](const Named& self) { self.get().trim(); },
            "Gives the memory back, and forgets what was learned.")
        .def(
            "destroy", [](const Named& self) { getWorkspaceManager().destroyWorkspace(self.id); },
            "Frees this thread's, after which the name may get another configuration.");
    module.def(
        "workspace",
        [](std::string id, const nb::kwargs& options) {
            return Named{std::move(id), options.empty()
                                            ? std::nullopt
                                            : std::optional{configurationFrom(options)}};
        },
        "id"_a = defaultWorkspaceId, "options"_a,
        nb::sig("def workspace(id: str = 'DefaultWorkspace', **options: "
                "typing.Unpack[nd._typing.WorkspaceOptions]) -> Workspace"),
        "For a with statement: the arrays that are made in the block come from this workspace, and "
        "end with the block. "
        "Without options, a new one is planned and an existing one stays as it is.");
    module.def(
        "current_workspace",
        []() -> std::optional<Named> {
            const Workspace* const current = getWorkspaceManager().getCurrentWorkspace();
            return current != nullptr ? std::optional{Named{current->id(), {}}} : std::nullopt;
        },
        "Where new arrays go, or None for the heap.");
    module.def(
        "reserved_bytes", [] { return getWorkspaceManager().reservedBytes(); },
        "The bytes of all blocks and spills of all threads' workspaces.");
    module.def("assert_no_workspaces_open", assertNoWorkspacesOpen,
               "message"_a = "assert_no_workspaces_open", "allow_scoped_out"_a = false,
               "Raises WorkspaceError, which lists them, if this thread has any open.");
    module.def("_innermost_scope", bindings::innermostScope);
    module.def("_close_scopes_after", bindings::closeScopesAfter);

    nb::class_<MemoryReport>(module, "MemoryReport",
                             "Watches a workspace's cycles, and draws the one with the highest "
                             "peak. A notebook shows it.")
        .def(
            "__init__",
            [](MemoryReport* self, const Named& workspace) {
                new (self) MemoryReport{workspace.get()};
            },
            "workspace"_a)
        .def("save", &MemoryReport::save, "path"_a, "Writes one self-contained HTML file.")
        .def("html", &MemoryReport::html, "The text of that file.")
        .def("_repr_html_", [](const MemoryReport& self) {
            return nb::
                str(R"(<iframe sandbox="allow-scripts" style="width: 100%; height: 48em; border: 0" srcdoc="{}"></iframe>)")
                    .format(nb::module_::import_("html").attr("escape")(self.html()));
        });
}

}  // namespace

void bindScopes(nb::module_& module) {
    bindWorkspace(module);
    nb::class_<Guard>(module, "Guard",
                      "A setting of the thread, for a with statement, or as a decorator, for each "
                      "call of a function.")
        .def(
            "__call__",
            [](nb::handle self, nb::handle function) {
                return nb::module_::import_("nd._decorating").attr("guarded")(self, function);
            },
            nb::sig("def __call__(self, function: nd._typing.SomeFunction, /) -> "
                    "nd._typing.SomeFunction"))
        .def("__enter__", [](Guard& self) { self.scopes.enter(self.open); })
        .def("__exit__", exitScope<Guard>,
             nb::sig("def __exit__(self, *exception: object) -> None"));
    module.def(
        "no_grad", [] { return Guard{bindings::openNoGrad}; },
        "Ops in the block record no gradients.");
    module.def(
        "scope_out_of_workspaces",
        [] {
            return Guard{
                [] { return bindings::keepOpen(getWorkspaceManager().scopeOutOfWorkspaces()); }};
        },
        "Arrays that are made in the block go to the heap. Open workspaces stay open.");
    module.def(
        "autocast",
        [](DType dtype) { return Guard{[dtype] { return bindings::openAutocast(dtype); }}; },
        "dtype"_a,
        "Products and convolutions in the block round their operands to bfloat16 or float16.");
}

}  // namespace nd::python
