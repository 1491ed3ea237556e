"""Runs ops in numpy_ops.cpp, and keeps count of those that disagree with NumPy."""

import itertools
import subprocess
import tempfile
from pathlib import Path

import numpy as np

random = np.random.default_rng(1)
FLOATS = [np.float32, np.float64]
COMPLEX = [np.complex64, np.complex128]
INEXACT = FLOATS + COMPLEX
INTEGERS = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.uint64, np.int64]


def draw(shape, dtype):
    """Integers are from all of their range."""
    if dtype in INTEGERS:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    x = random.standard_normal(shape)
    return np.asarray(x + 1j * random.standard_normal(shape) if dtype in COMPLEX else x, dtype)


class Driver:
    def __init__(self, program):
        self.folder = tempfile.TemporaryDirectory()
        self.file = Path(self.folder.name) / "arrays.npz"
        pipe = subprocess.PIPE
        self.process = subprocess.Popen([program], stdin=pipe, stdout=pipe, text=True)
        self.layouts = itertools.cycle([0, 1, 2, 0, 2])
        self.count, self.failures, self.case = 0, [], ""

    def run(self, op, arrays, numbers=()):
        """The results, or the message of an error."""
        self.count += 1
        self.case = f"{op} {[(str(x.dtype), x.shape) for x in arrays]} {list(numbers)}"
        np.savez(self.file, **{str(i): x for i, x in enumerate(arrays)})
        print(op, next(self.layouts), self.file, *numbers, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, f"{self.case}: the program has ended"
        return answer.strip() or list(np.load(self.file).values())

    def require(self, holds, why):
        if not holds:
            self.failures.append(f"{self.case}: {why}")
        return holds

    def same(self, op, arrays, numbers, reference, ulps=8, scaled=False, dtype=True):
        """Both fail, or agree to so many roundings of each element, or if scaled of the largest."""
        got = self.run(op, arrays, numbers)
        try:
            expected = reference()
        except (ValueError, TypeError, IndexError) as error:
            self.require(isinstance(got, str), f"NumPy says {error}")
            return
        if not self.require(not isinstance(got, str), got):
            return
        expected = expected if isinstance(expected, tuple) else (expected,)
        for x, y in zip(got, map(np.asarray, expected), strict=True):
            self.require(not dtype or x.dtype == y.dtype, f"{x.dtype}, not {y.dtype}")
            if self.require(x.shape == y.shape, f"the shape {x.shape}, not {y.shape}"):
                wrong = ~agree(x, y, ulps, scaled)
                operands = [a[wrong][:3] for a in arrays if a.shape == x.shape]
                self.require(not wrong.any(), f"{x[wrong][:3]}, not {y[wrong][:3]}, of {operands}")


def agree(x, y, ulps, scaled):
    if x.dtype.kind not in "fc":
        return np.asarray(x == y)
    eps = max(np.finfo(z.dtype).eps for z in (x, y) if z.dtype.kind in "fc")
    size = np.where(np.isfinite(y), np.abs(y), 0)
    bound = ulps * eps * (size.max(initial=1) if scaled else size) + np.finfo(x.dtype).tiny
    parts = ((x.real, y.real), (x.imag, y.imag))
    return np.all(
        [(a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= bound) for a, b in parts], 0
    )
