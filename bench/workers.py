"""Processes that take turns, so that a busy machine slows all of them alike."""

import re
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

TURN_MS = 100
TURNS_PER_ROUND = 3

# With these, glibc keeps large blocks and gives them huge pages: the peers then have no faults.
KEEP_MEMORY = (
    "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"
)


class Worker:
    """Answers a line of numbers with another. It is then stopped, or its threads would spin."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process

    def ask(self, *numbers: int) -> list[float]:
        assert self.process.stdout is not None
        self.process.send_signal(signal.SIGCONT)
        print(*numbers, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise subprocess.CalledProcessError(self.process.wait(), self.process.args)
        self.process.send_signal(signal.SIGSTOP)
        return [float(word) for word in answer.split()]

    def peak_mib(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def reset_peak(self) -> float:
        """Lowers the peak to what is resident now, and returns that."""
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")
        return self.peak_mib()


@contextmanager
def started(words: Sequence[str]) -> Iterator[Worker]:
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield Worker(child)
        finally:
            child.kill()


def take_turns(workers: Sequence[Worker], rounds: int) -> list[list[float]]:
    """For each worker, the milliseconds of the median run of each turn."""
    warm_ms = min(min(worker.ask(2)) for worker in workers)
    runs = min(max(round(TURN_MS / warm_ms), 1), 500)
    turns = [
        [statistics.median(worker.ask(runs)) for worker in workers]
        for _ in range(rounds * TURNS_PER_ROUND)
    ]
    return [list(own) for own in zip(*turns, strict=True)]


def speed_over(own: Sequence[float], peer: Sequence[float]) -> float:
    return statistics.median(theirs / ours for ours, theirs in zip(own, peer, strict=True))


def answer_with(function: Callable[..., Sequence[float]]) -> None:
    """The worker's side, for one that is written in Python."""
    for line in sys.stdin:
        print(*function(*map(int, line.split())), flush=True)


def answer_with_times(body: Callable[[], object]) -> None:
    """As bench/worker.hpp."""

    def timed() -> float:
        start = time.perf_counter()
        body()
        return 1000 * (time.perf_counter() - start)

    answer_with(lambda runs: [timed() for _ in range(runs)])
