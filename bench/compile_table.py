"""Runs the cases of compile.cpp and compile_peers.py in turns, and prints them as a table.

usage: compile_table.py ND_BENCH_COMPILE ROUNDS REGEX [TORCH_PYTHON JAX_PYTHON]
"""

import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from compile_peers import SHAPES
from results import Record, quantile
from workers import KEEP_MEMORY

PEERS = Path(__file__).with_name("compile_peers.py")
ENGINES = ("torch", "torch.compile", "jax.jit")


def output_of(command: list[str], **variables: str) -> list[str]:
    environment = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
    run = subprocess.run(command, env=environment | variables, stdout=subprocess.PIPE, check=True)
    return run.stdout.decode().splitlines()


def time_text(nanoseconds: float) -> str:
    unit, size = next(
        u for u in (("s", 1e9), ("ms", 1e6), ("us", 1e3), ("ns", 0)) if nanoseconds >= u[1]
    )
    return f"{nanoseconds / max(size, 1):.3g} {unit}"


def measure(name: str, threads: int, arguments: list[str], cache: str) -> dict[str, list[Record]]:
    program, rounds, _, *pythons = arguments
    records = defaultdict(list)
    for _ in range(int(rounds)):
        lines = output_of([program, name, str(threads)])
        for engine, python in zip(ENGINES, pythons[:1] + pythons, strict=False):
            if name in SHAPES or (name == "transformer_step" and engine != "jax.jit"):
                lines += output_of(
                    [python, "-W", "ignore", str(PEERS), engine, name, str(threads)],
                    GLIBC_TUNABLES=KEEP_MEMORY,
                    TORCHINDUCTOR_CACHE_DIR=cache,
                )
        for record in map(json.loads, lines):
            records[record["name"]].append(record)
    return records


def row_of(name: str, threads: int, records: dict[str, list[Record]]) -> list[str]:
    times = {
        side: statistics.median(quantile(record["samples"], 0.5) for record in rounds)
        for side, rounds in records.items()
    }
    ours = times["compiled"]
    ratios = [f"{times[side] / ours:.2f}" if side in times else "" for side in ("eager", *ENGINES)]
    firsts = [
        time_text(records[side][0]["first_call"])
        for side in ("compiled", *ENGINES[1:])
        if side in records
    ]
    peaks = [records[side][0].get("peak_live_bytes", 0) / 2**20 for side in ("compiled", "eager")]
    return [
        name,
        str(threads),
        time_text(ours),
        *ratios,
        " / ".join(firsts),
        time_text(min(record["recording"] for record in records["compiled"])),
        " / ".join(f"{peak:.1f}" for peak in peaks),
    ]


def main(arguments: list[str]) -> None:
    heading = ["Case", "Threads", "Compiled", "nd eager", "PyTorch", "torch.compile", "jax.jit"]
    heading += ["First call", "Recording", "Peak MiB"]
    print("|", " | ".join(heading), "|\n" + "|---" * len(heading) + "|")
    names = [name for name in output_of(arguments[:1]) if re.search(arguments[2], name)]
    # A cache of its own, so that torch.compile's first call in the first round compiles.
    with tempfile.TemporaryDirectory() as cache:
        for threads, name in itertools.product((1, 2), names):
            row = row_of(name, threads, measure(name, threads, arguments, cache))
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (4, 6):
        sys.exit(__doc__)
    main(sys.argv[1:])
