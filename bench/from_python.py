"""Times nd's Python package beside NumPy, PyTorch, onnxruntime and nd's own C++.

usage: from_python.py ND_BENCH_MLP_STEP MODEL.onnx ROUNDS
"""

import os
import resource
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib import import_module
from timeit import Timer
from typing import Any

import numpy as np

from workers import answer_with_times, speed_over, started, take_turns

CALLS = 1000  # in one timed run of a short case
Body = Callable[[], object]


def repeated(statement: str, **names: object) -> Body:
    timer = Timer(statement, globals=names)
    return lambda: timer.timeit(CALLS)


def adding(library: str, statement: str) -> Body:
    xp = import_module(library)
    a, b = (xp.ones(16, dtype=xp.float32) for _ in range(2))
    return repeated(statement, a=a, b=b, add=xp.add)


def running_model(library: str, file: str, form: str) -> Body:
    """From a NumPy array to another. onnxruntime has only the form with names."""
    xp = import_module(library)
    x = np.ones((1, 64), np.float32)
    if library == "nd":
        model = xp.onnx.load(file)
        by_name = f"run({{{model.input_names[0]!r}: x}})[{model.output_names[0]!r}]"
        statement = f"asarray({by_name if form == 'model.run' else 'model(x)'})"
    else:
        options = xp.SessionOptions()
        options.intra_op_num_threads = 1
        model = xp.InferenceSession(file, options)
        names = [model.get_outputs()[0].name]
        statement = f"run({names}, {{{model.get_inputs()[0].name!r}: x}})[0]"
    return repeated(statement, model=model, run=model.run, asarray=np.asarray, x=x)


def training() -> Body:
    """As mlp_step.cpp, but the network is a layer that is written in Python."""
    nd: Any = import_module("nd")
    random = nd.Generator(1)

    class Mlp(nd.Layer):
        def __init__(self) -> None:
            super().__init__()
            layers = [
                nd.Dense(784, 256),
                nd.RReLU(),
                nd.Dense(256, 128),
                nd.RReLU(),
                nd.Dense(128, 10),
            ]
            self.parts = [self.add_layer(str(i), layer) for i, layer in enumerate(layers)]

        def compute(self, x: object) -> object:
            for part in self.parts:
                x = part(x)
            return x

    network = Mlp()
    adam = nd.train.Optimizer(network.parameters())

    def step(x: object, labels: object) -> object:
        loss = nd.cross_entropy(network(x, training=True), labels)
        loss.backward()
        adam.step()
        return loss

    compiled = nd.compile(step)

    def body() -> float:
        with nd.workspace("batch"):
            return float(compiled(random.uniform((64, 784)), random.integers(64, 0, 10)))

    return body


def print_memory_under_stress() -> None:
    """Each round has a million ops and 10,000 scopes on four threads. One scope in ten raises."""
    nd: Any = import_module("nd")

    def work(seed: int) -> None:
        for i in range(2500):
            with suppress(nd.Error), nd.workspace("stress"):
                x = nd.asarray(np.full(16 if i % 50 else 20_000, seed, np.float32))
                cycle: list[object] = [x]
                cycle.append(cycle)
                for _ in range(50):
                    x = nd.tanh(x + 1)
                cycle.append(np.asarray(x) if i % 3 else x)
                if i % 10 == 0:
                    x + nd.ones(3)
        nd.assert_no_workspaces_open()

    peaks = []
    with ThreadPoolExecutor(4) as threads:
        for _ in range(5):
            for _ in range(4):
                list(threads.map(work, range(4)))
            peaks.append(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.1f}")
    print(f"Peak memory after 4, 8, 12, 16 and 20 million ops, in MiB: {', '.join(peaks)}")


def milliseconds_to_run(code: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code], check=True)
    return 1000 * (time.perf_counter() - start)


def compare(work: str, calls: int, rounds: int, commands: dict[str, list[str]]) -> None:
    with ExitStack() as stack:
        workers = [stack.enter_context(started(words)) for words in commands.values()]
        ours, *others = take_turns(workers, rounds)
    for peer, theirs in zip(list(commands)[1:], others, strict=True):
        times = (f"{1000 * statistics.median(each) / calls:,.2f}" for each in (ours, theirs))
        print(
            f"| {work} | {peer} | {' | '.join(times)} | {speed_over(ours, theirs):.2f} |",
            flush=True,
        )


def main(program: str, model: str, rounds: int) -> None:
    def worker(*words: str) -> list[str]:
        return [sys.executable, __file__, "--worker", *words]

    os.environ["OMP_NUM_THREADS"] = "1"
    print("| Work | Peer | nd, us | Peer, us | nd's speed |\n|---|---|---|---|---|")
    for statement in "a + b", "add(a, b)":
        commands = {name: worker("adding", name, statement) for name in ("nd", "numpy", "torch")}
        compare(f"`{statement}` on 16 floats", CALLS, rounds, commands)
    for form in "model(x)", "model.run":
        commands = {
            name: worker("running_model", name, model, form) for name in ("nd", "onnxruntime")
        }
        compare(f"`{form}` on `mlp`, NumPy in and out", CALLS, rounds, commands)
    for threads in "1", "2":
        os.environ["OMP_NUM_THREADS"] = threads
        commands = {"nd": worker("training"), "nd in C++": [program]}
        compare(f"a compiled training step, {threads} threads", 1, rounds, commands)
    pairs = [milliseconds_to_run("import nd") - milliseconds_to_run("pass") for _ in range(15)]
    print(f"\n`import nd` takes {statistics.median(pairs):.0f} ms.")
    print_memory_under_stress()


if __name__ == "__main__":
    if sys.argv[1] == "--worker":
        answer_with_times(globals()[sys.argv[2]](*sys.argv[3:]))
    else:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
