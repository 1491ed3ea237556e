"""Serves a text encoder from two threads with nd and with ONNX Runtime, and compares the latencies.

usage: service.py ND_BENCH_SERVICE MODEL.onnx ROUNDS

Requests have 5 to 256 tokens and batches of 1 to 8, both uniformly. Each gets one thread.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

REQUESTS = 150


def serve_with_runtime(model: str, shapes: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)

    def serve(shape: Sequence[int]) -> float:
        inputs = {port.name: np.ones(shape, np.int64) for port in session.get_inputs()}
        start = time.perf_counter()
        session.run(None, inputs)
        return 1000 * (time.perf_counter() - start)

    with ThreadPoolExecutor(2) as threads:
        print(*threads.map(serve, np.load(shapes)))


def measure(words: Sequence[str]) -> tuple[float, float, float]:
    """The mean and the 99th percentile in milliseconds, and the peak of resident MiB."""
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        times = [float(word) for word in process.stdout.read().split()]
        peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
    return float(np.mean(times)), float(np.percentile(times, 99)), peak


def main(program: str, model: str, rounds: int) -> None:
    engines = {"nd": [program], "ONNX Runtime": [sys.executable, __file__, "--peer"]}
    with tempfile.NamedTemporaryFile(suffix=".npy") as shapes:
        np.save(shapes.name, np.random.default_rng(1).integers((1, 5), (9, 257), (REQUESTS, 2)))
        turns = [
            [measure([*words, model, shapes.name]) for words in engines.values()]
            for _ in range(rounds)
        ]
    print("| Engine | Mean, ms | 99th percentile, ms | Peak MiB |\n|---|---|---|---|")
    for name, best in zip(engines, np.min(turns, axis=0), strict=True):
        print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in best)} |")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        serve_with_runtime(*sys.argv[2:4])
    else:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
