"""Serves a text encoder from two threads with nd and with ONNX Runtime, and compares the latencies.

usage: service.py ND_BENCH_SERVICE MODEL.onnx ROUNDS

Requests have 5 to 256 tokens and batches of 1 to 8, both uniformly. Each gets one thread. The
engines take turns at a few requests.
"""

import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from workers import answer_with, started

REQUESTS_PER_ROUND = 100
REQUESTS_PER_TURN = 10


def serve_with_runtime(model: str) -> None:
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
        answer_with(lambda *sizes: list(threads.map(serve, np.reshape(sizes, (-1, 2)))))


def main(program: str, model: str, rounds: int) -> None:
    turns = rounds * REQUESTS_PER_ROUND // REQUESTS_PER_TURN
    shapes = np.random.default_rng(1).integers((1, 5), (9, 257), (turns, REQUESTS_PER_TURN, 2))
    with (
        started([program, model]) as own,
        started([sys.executable, __file__, "--peer", model]) as peer,
    ):
        engines = {"nd": own, "ONNX Runtime": peer}
        times = np.array([[one.ask(*turn.flat) for one in engines.values()] for turn in shapes])
        print("| Engine | Mean, ms | 99th percentile, ms | Peak MiB |\n|---|---|---|---|")
        for i, (name, worker) in enumerate(engines.items()):
            figures = times[:, i].mean(), np.percentile(times[:, i], 99), worker.peak_mib()
            print(f"| {name} | {' | '.join(f'{figure:.0f}' for figure in figures)} |")


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        serve_with_runtime(sys.argv[2])
    else:
        main(sys.argv[1], sys.argv[2], int(sys.argv[3]))
