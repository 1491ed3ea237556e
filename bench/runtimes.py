"""Times `nd run` beside ONNX Runtime and OpenVINO, in float32, and compares memory and start-up.

usage: runtimes.py ND_BENCH_RUNTIME ROUNDS FILTER FOLDER...

Each .npz under a FOLDER is a row, whose model is the model.onnx beside it. Each engine has a
process of its own, and they take short turns. Memory and start-up count from when a process has its
libraries and inputs. OpenVINO is told the shapes beforehand.
"""

import functools
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from workers import Worker, answer_with_times, speed_over, started, take_turns

PEERS = "onnxruntime", "openvino"


@dataclass
class Measurement:
    first_ms: float  # from the start to the first result
    peak_mib: float
    turns_ms: list[float] = field(default_factory=list)  # the median run of each turn

    def speed_over(self, peer: "Measurement") -> float:
        return speed_over(self.turns_ms, peer.turns_ms)


def loader(peer: str) -> Callable[[Path, dict[str, Any], int], Callable[[], object]]:
    """Imports the peer, and gives the function that loads a model in it."""
    if peer == "onnxruntime":
        import onnxruntime

        def load_session(model: Path, inputs: dict[str, Any], threads: int) -> Callable[[], object]:
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = threads
            session = onnxruntime.InferenceSession(model, options)
            return lambda: session.run(None, inputs)

        return load_session

    import openvino

    core = openvino.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")  # which loads the plug-in

    def load_request(model: Path, inputs: dict[str, Any], threads: int) -> Callable[[], object]:
        network = core.read_model(model)
        used = {port.any_name: inputs[port.any_name] for port in network.inputs}
        network.reshape({name: list(x.shape) for name, x in used.items()})
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",
            "KV_CACHE_PRECISION": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(network, "CPU", settings).create_infer_request()
        return lambda: request.infer(used, share_inputs=True, share_outputs=True)

    return load_request


def work_for(peer: str, file: Path, threads: int) -> None:
    """As bench/runtime.cpp."""
    load = loader(peer)
    inputs = dict(np.load(file))
    loaded = functools.cache(lambda: load(file.parent / "model.onnx", inputs, threads))
    answer_with_times(lambda: loaded()())


def start_up(worker: Worker) -> Measurement:
    worker.ask(0)
    before, start = worker.reset_peak(), time.perf_counter()
    worker.ask(1)
    return Measurement(1000 * (time.perf_counter() - start), -before)


def compare(program: str, file: Path, threads: int, rounds: int) -> list[Measurement]:
    """Of nd, and then of each peer."""
    commands = [[program, str(file.parent / "model.onnx")]]
    commands += [[sys.executable, __file__, "--peer", peer] for peer in PEERS]
    with ExitStack() as stack:
        workers, results = [], []
        for words in commands:
            workers.append(stack.enter_context(started([*words, str(file), str(threads)])))
            results.append(start_up(workers[-1]))
        turns = take_turns(workers, rounds)
        for worker, result, own in zip(workers, results, turns, strict=True):
            result.turns_ms = own
            result.peak_mib += worker.peak_mib()
    return results


def main(program: str, rounds: int, pattern: str, folders: Sequence[str]) -> None:
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.npz"))]
    print("| Case | nd, ms | Over ONNX Runtime | Over OpenVINO | Peak MiB | First result, ms |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for file in (file for file in files if re.search(pattern, file.stem)):
        both = [compare(program, file, threads, rounds) for threads in (1, 2)]
        cells = [" / ".join(f"{statistics.median(nd.turns_ms):.4g}" for nd, *_ in both)]
        cells += [" / ".join(f"{m[0].speed_over(m[i]):.2f}" for m in both) for i in (1, 2)]
        cells += [", ".join(f"{m.peak_mib:.0f}" for m in both[1])]
        cells += [", ".join(f"{m.first_ms:.0f}" for m in both[1])]
        print(f"| {file.stem} | {' | '.join(cells)} |", flush=True)
        ratios.append([min(map(nd.speed_over, peers)) for nd, *peers in both])
    if ratios:
        means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print("\nGeometric mean over the faster peer:", " / ".join(f"{m:.2f}" for m in means))


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        work_for(sys.argv[2], Path(sys.argv[3]), int(sys.argv[4]))
    else:
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4:])
