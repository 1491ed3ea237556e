import gc
import html
import inspect
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nd

pytest_plugins = ["pytester"]


@pytest.fixture
def workspace(request):
    made = nd.workspace(request.node.name)
    yield made
    made.destroy()


def test_a_stale_array_names_the_line_that_opened_its_scope(workspace):
    line = inspect.currentframe().f_lineno + 1
    with workspace:
        x = nd.ones(2)
        kept = x.detach()
        with nd.scope_out_of_workspaces():
            outside = x + x
    with pytest.raises(nd.StaleArrayError, match=rf"opened at test_workspaces.py:{line}\)"):
        nd.sum(x)
    assert (kept.tolist(), outside.tolist()) == ([1, 1], [2, 2])
    assert "stale" in repr(x)


def test_scopes_nest_and_close_on_an_exception():
    outer = nd.workspace("outer")
    with pytest.raises(ZeroDivisionError), outer, nd.workspace("inner"), outer:
        assert nd.current_workspace().id == "outer"
        with pytest.raises(nd.WorkspaceError, match=r"here - .*\[outer, inner\]"):
            nd.assert_no_workspaces_open("here")
        _ = 1 / 0
    assert nd.current_workspace() is None


def test_generators_may_close_theirs_in_any_order_but_not_on_another_thread(workspace):
    def loop(scope):
        with scope:
            yield

    first, second = loop(workspace), loop(nd.workspace("second"))
    next(first), next(second)
    with ThreadPoolExecutor() as other, pytest.raises(nd.WorkspaceError, match="thread"):
        other.submit(workspace.__exit__).result()
    first.close()
    assert nd.current_workspace().id == "second"
    second.close()


@pytest.mark.parametrize(
    ("options", "capacity"),
    [
        ({}, 2048),
        ({"policy_learning": "first_loop", "policy_allocation": "strict"}, 4096),
        ({"policy_learning": "first_loop", "overallocation_limit": 0.5}, 6144),
        ({"policy_learning": "over_time", "cycles_before_initialization": 9}, 0),
        (
            {
                "policy_learning": "none",
                "initial_size": 8192,
                "policy_allocation": "strict",
                "policy_location": "mmap",
            },
            8192,
        ),
        ({"min_size": 1 << 16, "policy_mirroring": "host_only"}, 1 << 16),
        ({"max_size": 1024}, 1024),
        ({"alignment": 4096}, 8192),
    ],
)
def test_each_option_reaches_the_workspace(options, capacity):
    configured = nd.workspace("configured", **options)
    for _ in range(3):
        with configured:
            nd.exp(nd.exp(nd.exp(nd.ones(256))))
    assert configured.stats().capacity == capacity
    configured.destroy()


def test_some_policies_keep_arrays_and_others_refuse_them():
    ring = {
        "policy_reset": "end_of_buffer_reached",
        "policy_learning": "first_loop",
        "overallocation_limit": 2,
    }
    for name, options in ("ring", ring), ("escaping", {"policy_escape": "detach"}):
        with nd.workspace(name, **options):
            x = nd.ones(2)
        assert x.tolist() == [1, 1]
    fixed = {"policy_spill": "fail", "policy_learning": "none", "initial_size": 1024}
    for name, options in ("fixed", fixed), ("limited", {"memory_limit": 1024}):
        with nd.workspace(name, **options), pytest.raises(nd.WorkspaceFullError):
            nd.ones(1000)


def test_a_wrong_option_is_named():
    for options, cause in [
        ({"size": 1}, "no option 'size'"),
        ({"memory_limit": -1}, "memory_limit must be a number of bytes"),
        ({"policy_spill": "drop"}, 'policy_spill must be one of "external"'),
    ]:
        with pytest.raises(nd.Error, match=cause):
            nd.workspace("wrong", **options)


def test_variables_and_garbage_that_outlive_the_block_do_not_spoil_the_plan(workspace):
    class Cycle:
        def __init__(self, array):
            self.array, self.itself = array, self

    random = np.random.default_rng(1)
    for i in range(600):
        if i == 100:
            steady = workspace.stats()
        with workspace:
            x = nd.full(1000, float(i))
            for _ in range(5):
                x = Cycle(x + 1).array * 1
                if random.random() < 0.2:
                    gc.collect(0)
            assert x[0].item() == i + 5
    assert workspace.stats().system_allocations == steady.system_allocations
    assert workspace.stats().capacity == steady.capacity <= 12 * 4096
    assert workspace.stats().live_bytes == 0


def test_threads_share_a_name_but_not_its_workspace():
    shared, weights = nd.workspace("shared"), nd.ones((64, 300)).set_requires_grad()

    def work(number):
        for i in range(200):
            try:
                with shared:
                    x = nd.asarray(np.full((64, 64), number, np.float32))
                    y = nd.sum(x @ weights)
                    y.backward()
                    assert y.item() == number * 64 * 64 * 300
                    if i % 7 == 0:
                        x + weights
            except nd.Error:
                nd.assert_no_workspaces_open()
        return shared.stats().cycles

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(work, range(4))) == [200] * 4
    assert nd.all(weights.grad == 6 * 64 * 200)


def test_a_long_call_lets_other_threads_run():
    x, ticks, done = nd.ones((400, 400)), [], threading.Event()

    def tick():
        while not done.wait(1e-4):
            ticks.append(1)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a call can hand the lock over
    ticker = threading.Thread(target=tick)
    try:
        ticker.start()
        for call in lambda: x @ x, lambda: nd.linalg.qr(x), lambda: nd.ones((2000, 2000)):
            before = len(ticks)
            assert any(call() is not None and len(ticks) > before for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        done.set()
        ticker.join()


def test_the_process_ends_cleanly_with_scopes_and_threads_at_work():
    program = """
import threading, time, numpy, nd
assert "libcu" not in open("/proc/self/maps").read().replace("libcurl", "")
def work():
    with nd.workspace("daemon"):
        x = nd.asarray(numpy.ones((200, 200)))
        while True:
            x @ x
@nd.compile
def spin():
    while True:
        time.sleep(0.001)
for target in work, spin:
    threading.Thread(target=target, daemon=True).start()
time.sleep(0.05)
nd.workspace("left open").__enter__()
x = nd.asarray(numpy.ones(3)).set_requires_grad()
y, view = nd.sum(nd.recompute(nd.exp, x)), numpy.asarray(nd.ones(3))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_a_notebook_shows_the_memory_report(workspace):
    report = nd.MemoryReport(workspace)
    with workspace:
        nd.ones(100) * 2
    assert "multiply" in report.html()
    assert f'srcdoc="{html.escape(report.html())}"' in report._repr_html_()


def test_the_fixture_blames_only_the_test_that_leaves_a_workspace_open(pytester):
    pytester.makepyfile("""
        import nd
        from nd.testing import no_workspaces_open
        import pytest
        @pytest.fixture(scope="module", autouse=True)
        def unrecorded():
            with nd.no_grad():
                yield
        def test_leaks(no_workspaces_open): nd.workspace("leaked").__enter__()
        def test_next(no_workspaces_open): pass
    """)
    outcome = pytester.runpytest_inprocess()
    outcome.assert_outcomes(passed=2, errors=1)
    outcome.stdout.fnmatch_lines(["*after the test - Open/active workspaces: ?leaked?*"])
