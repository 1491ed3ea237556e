"""Times `nd run` beside ONNX Runtime and OpenVINO, in float32, and compares memory and start-up.

usage: runtimes.py ND ROUNDS FILTER FOLDER...

Each .npz under a FOLDER is a row, whose model is the model.onnx beside it. Every measurement has a
process of its own. For nd, memory and start-up are those of the whole process. For a peer they
count from after its imports, and OpenVINO is told the shapes beforehand.
"""

import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

PEERS = "onnxruntime", "openvino"
SECONDS = 0.7  # of runs in one measurement


@dataclass
class Measurement:
    run_ms: float
    first_ms: float  # from the start to the first result
    peak_mib: float


def resident_mib(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def runs_for(run_ms: float) -> int:
    return min(max(round(1000 * SECONDS / run_ms), 3), 500)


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


def measure_here(peer: str, file: Path, threads: int) -> Measurement:
    load = loader(peer)
    inputs = dict(np.load(file))
    Path("/proc/self/clear_refs").write_text("5")
    before, start = resident_mib("VmRSS"), time.perf_counter()
    run = load(file.parent / "model.onnx", inputs, threads)
    run()
    first_ms = 1000 * (time.perf_counter() - start)
    times: list[float] = []
    while not times or len(times) < runs_for(min(times)):
        start = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - start))
    return Measurement(statistics.median(times), first_ms, resident_mib("VmHWM") - before)


def measure_peer(peer: str, file: Path, threads: int) -> Measurement:
    words = [sys.executable, __file__, "--peer", peer, str(file), str(threads)]
    return Measurement(**json.loads(subprocess.check_output(words)))


def measure_nd(program: str, file: Path, threads: int) -> Measurement:
    words = [program, "run", str(file.parent / "model.onnx"), "--input", str(file), "--json"]
    words += ["--threads", str(threads)]
    start = time.perf_counter()
    once = json.loads(subprocess.check_output(words))
    first_ms = 1000 * (time.perf_counter() - start)
    words += ["--repeat", str(runs_for(once["run_us"] / 1000) + 2)]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        run_ms = json.load(process.stdout)["run_us"] / 1000
        return Measurement(run_ms, first_ms, os.wait4(process.pid, 0)[2].ru_maxrss / 1024)


def compare(program: str, file: Path, threads: int, rounds: int) -> list[Measurement]:
    """Of nd and each peer: the best of the rounds, in which they take turns."""
    turns = [
        [measure_nd(program, file, threads), *(measure_peer(p, file, threads) for p in PEERS)]
        for _ in range(rounds)
    ]
    return [
        Measurement(*map(min, zip(*(asdict(one).values() for one in own), strict=True)))
        for own in zip(*turns, strict=True)
    ]


def main(program: str, rounds: int, pattern: str, folders: Sequence[str]) -> None:
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*.npz"))]
    print("| Case | nd, ms | Over ONNX Runtime | Over OpenVINO | Peak MiB | First result, ms |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for file in (file for file in files if re.search(pattern, file.stem)):
        both = [compare(program, file, threads, rounds) for threads in (1, 2)]
        cells = [" / ".join(f"{nd.run_ms:.4g}" for nd, *_ in both)]
        cells += [" / ".join(f"{m[i].run_ms / m[0].run_ms:.2f}" for m in both) for i in (1, 2)]
        cells += [", ".join(f"{m.peak_mib:.0f}" for m in both[1])]
        cells += [", ".join(f"{m.first_ms:.0f}" for m in both[1])]
        print(f"| {file.stem} | {' | '.join(cells)} |", flush=True)
        ratios.append([min(peer.run_ms for peer in peers) / nd.run_ms for nd, *peers in both])
    if ratios:
        means = (statistics.geometric_mean(column) for column in zip(*ratios, strict=True))
        print("\nGeometric mean over the faster peer:", " / ".join(f"{m:.2f}" for m in means))


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        print(json.dumps(asdict(measure_here(sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])))))
    else:
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3], sys.argv[4:])
