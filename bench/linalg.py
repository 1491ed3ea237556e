"""Times decompositions and Fourier transforms beside NumPy's.

usage: linalg.py ND_BENCH_LINALG ROUNDS FILTER
"""

import os
import re
import statistics
import sys
import tempfile

import numpy as np

from workers import KEEP_MEMORY, answer_with_times, speed_over, started, take_turns

FACTORS = "cholesky", "slogdet", "solve", "inv", "qr", "svd", "eigh", "eig"
CASES = [
    *((op, (512, 512), "float64") for op in FACTORS),
    *((op, (6, 6), "float64") for op in FACTORS),
    *(("fft", (n,), dtype) for n in (65536, 65537) for dtype in ("complex128", "complex64")),
    ("fft", (10007,), "complex128"),
    ("rfft", (48000,), "float32"),
    ("rfft", (256, 1024), "float32"),
    ("fftn", (512, 512), "complex64"),
]


def work_for_numpy(op: str, file: str) -> None:
    x = np.load(file)
    function = getattr(np.fft if "fft" in op else np.linalg, op)
    answer_with_times(lambda: function(x, x) if op == "solve" else function(x))


def main(program: str, rounds: int, pattern: str) -> None:
    os.environ["GLIBC_TUNABLES"] = KEEP_MEMORY
    print(f"| Op | Shape | Dtype | nd, us | Over NumPy {np.__version__} |\n|---|---|---|---|---|")
    for op, shape, dtype in (case for case in CASES if re.search(pattern, str(case))):
        x = np.random.default_rng(1).standard_normal(shape).astype(dtype)
        times, ratios = [], []
        with tempfile.NamedTemporaryFile(suffix=".npy") as file:
            np.save(file.name, x @ x.T + np.eye(len(x)) if op in ("cholesky", "eigh") else x)
            for threads in "1", "2":
                os.environ["OPENBLAS_NUM_THREADS"] = threads
                with (
                    started([program, op, file.name, threads]) as own,
                    started([sys.executable, __file__, "--peer", op, file.name]) as peer,
                ):
                    ours, theirs = take_turns([own, peer], rounds)
                times.append(f"{1000 * statistics.median(ours):,.1f}")
                ratios.append(f"{speed_over(ours, theirs):.2f}")
        size = " x ".join(map(str, shape))
        print(
            f"| {op} | {size} | {dtype} | {' / '.join(times)} | {' / '.join(ratios)} |", flush=True
        )


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        work_for_numpy(*sys.argv[2:4])
    else:
        main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
