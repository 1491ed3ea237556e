"""Compares ops with NumPy on seeded random arrays of many dtypes, layouts and shapes.

usage: check_numpy.py ND_NUMPY_OPS
"""

import re
import sys
from functools import partial
from itertools import product

import numpy as np

from numpy_driver import COMPLEX, FLOATS, INEXACT, INTEGERS, Driver, draw, random
from numpy_linalg import check_fourier, check_linalg

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 1e-20, np.inf, -np.inf, np.nan]
SHAPES = [(7,), (3, 1, 5), (4, 0), (2, 3, 2, 4)]
NAMES = {"stddev": "std", "bitwiseNot": "invert"}


def in_numpy(op):
    snake = re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), op)
    return getattr(np, NAMES.get(op, op.lower()), None) or getattr(np, snake)


def with_special(dtype):
    if dtype in COMPLEX:
        special = np.array([complex(a, b) for a in SPECIAL for b in SPECIAL], dtype)
    else:
        special = np.array(SPECIAL if dtype in FLOATS else [0, 1, 2, 7], dtype)
    return np.concatenate([special, draw(30, dtype)])


def check_elementwise(nd):
    def unary(ops, dtypes):
        for op, dtype in product(ops.split(), dtypes):
            x = with_special(dtype)
            nd.same(op, [x], [], lambda op=op, x=x: in_numpy(op)(x))

    def binary(ops, dtypes, values=with_special):
        for op, (first, second) in product(ops.split(), dtypes):
            pair = np.broadcast_arrays(values(first)[:, None], values(second))
            nd.same(op, pair, [], lambda op=op, pair=pair: in_numpy(op)(*pair), ulps=32)

    def ordinary(dtype):
        return draw(20, dtype)

    unary("negative abs square positive isNan isInf isFinite real imag conj", INEXACT + INTEGERS)
    unary("round sqrt exp log log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh", INEXACT)
    unary("arcsinh arccosh arctanh angle nanToNum", INEXACT)
    unary("expm1 log1p exp2 cbrt signbit sign", FLOATS)
    unary("sign bitwiseNot", INTEGERS)
    for op, dtype in product(["expm1", "log1p", "exp2", "sign"], COMPLEX):
        x = np.concatenate([draw(50, dtype), draw(50, dtype) / 8])
        nd.same(
            op, [x], [], lambda op=op, x=x: in_numpy(op)(x.astype(np.clongdouble)).astype(x.dtype)
        )
    alike = [(dtype, dtype) for dtype in FLOATS]
    binary("hypot copysign nextafter fmod isClose arctan2 maximum minimum", alike)
    binary("add subtract multiply divide floorDivide remainder power", alike)
    for dtype in FLOATS:  # its sum may cancel
        pair = np.broadcast_arrays(with_special(dtype)[:, None], with_special(dtype))
        nd.same("logaddexp", pair, [], lambda pair=pair: np.logaddexp(*pair), 2, True)
    binary("add subtract equal notEqual", product(INEXACT, COMPLEX))
    binary("multiply divide power isClose", product(INEXACT, COMPLEX), ordinary)
    binary("add multiply maximum equal notEqual less greaterEqual", product(INTEGERS, repeat=2))
    whole = [(dtype, dtype) for dtype in INTEGERS]
    binary("subtract floorDivide remainder fmod bitwiseXor leftShift rightShift", whole)
    near = [np.array([2**63 - 1, 2**63, 2**63 - 2], np.uint64), np.full(3, 2**63 - 1)]
    for op, pair in product(["equal", "less", "greaterEqual"], [near, near[::-1]]):
        nd.same(op, pair, [], lambda op=op, pair=pair: in_numpy(op)(*pair))


def sprinkled(shape, dtype):
    x = draw(shape, dtype)
    if dtype in INEXACT:
        x[random.random(shape) < 0.25] = np.nan
    return x


def check_reductions(nd):
    real = [*FLOATS, np.uint16, np.uint32, np.uint64, np.int32]
    families = [
        ("sum prod mean var stddev any all countNonzero", real + COMPLEX, draw),
        ("min max argmin argmax median nanmin nanmax nanargmin nanargmax", real, sprinkled),
        ("nanmedian", FLOATS, sprinkled),
        ("nansum nanprod nanmean nanvar nanstd", INEXACT, sprinkled),
    ]
    for ops, dtypes, values in families:
        for op, dtype, shape in product(ops.split(), dtypes, SHAPES):
            x = values(shape, dtype)
            count = 1 if "arg" in op else random.integers(1, x.ndim + 1)
            axes, keep = tuple(random.permutation(x.ndim)[:count]), random.integers(2)
            wide = np.int64 if op in ("sum", "prod") and dtype in (np.uint16, np.uint32) else dtype

            def reference(op=op, x=x, wide=wide, axes=axes, keep=bool(keep)):
                return in_numpy(op)(
                    x.astype(wide), axis=axes[0] if "arg" in op else axes, keepdims=keep
                )

            if x.size or "median" not in op:  # where NumPy fails to reshape
                nd.same(op, [x], [keep, *axes], reference, 32, True, dtype is not np.uint16)
    methods = enumerate(["linear", "lower", "higher", "nearest", "midpoint"])
    for op, (number, method), dtype in product(["quantile", "nanquantile"], methods, FLOATS):
        x = sprinkled((4, 3, 6), dtype) if op[0] == "n" else draw((4, 3, 6), dtype)
        q = np.array([0, 0.3, 0.5, 1]).reshape(-1 if op[0] == "n" else (2, 2))
        nd.same(
            op,
            [x, q],
            [number, 0, 2],
            lambda op=op, x=x, q=q, method=method: in_numpy(op)(x, q, (0, 2), method=method),
            scaled=True,
            dtype=False,
        )
    for dtype, shape, initial in product([*INEXACT, np.int32, np.uint64], SHAPES, [0, 1]):
        x, axis = draw(shape, dtype), random.integers(-len(shape), len(shape))
        for op, total in ("cumsum", np.cumulative_sum), ("cumprod", np.cumulative_prod):
            nd.same(
                op,
                [x],
                [axis, initial],
                lambda total=total, x=x, axis=axis, initial=initial: total(
                    x, axis=axis, include_initial=initial
                ),
                scaled=True,
            )
        nd.same(
            "diff",
            [x],
            [initial + 1, axis],
            lambda x=x, n=initial + 1, axis=axis: np.diff(x, n, axis),
        )


def check_movement(nd, dtype):
    x, rows, columns = draw((4, 5, 2), dtype), np.array([[0], [-1]]), np.array([1, 3, 0])
    values, mask = draw((3, 2), dtype), random.random((4, 5)) < 0.5

    def after(change):
        changed = x.copy()
        change(changed)
        return changed

    nd.same("take", [x, columns], [1], lambda: x[:, columns])
    nd.same("concatenate", [x, x[:1]], [0], lambda: np.concatenate([x, x[:1]]))
    nd.same(
        "assignAt",
        [x, rows, columns, values],
        [],
        lambda: after(lambda y: y.__setitem__((rows, columns), values)),
    )
    nd.same(
        "addAt",
        [x, rows, columns, values],
        [],
        lambda: after(lambda y: np.add.at(y, (rows, columns), values)),
    )
    for given in values[0], x[mask][::-1]:
        nd.same(
            "place",
            [x, mask, given],
            [],
            lambda given=given: after(lambda y: y.__setitem__(mask, given)),
        )
    nd.same("repeat", [values, columns], [0], lambda: np.repeat(values, columns, 0))
    nd.same("roll", [x], [-7], lambda: np.roll(x, -7))
    nd.same("diag", [x[0, :, 0]], [-2], lambda: np.diag(x[0, :, 0], -2))
    lines = [x[0, 0], x[0, :, 0], values[:, 0]]
    for number, order in enumerate(["xy", "ij"]):
        nd.same(
            "meshgrid",
            lines,
            [number],
            lambda order=order: tuple(np.meshgrid(*lines, indexing=order)),
        )
    for few in random.choice(x.ravel()[:6], (3, 7)), x[:0]:
        nd.same("unique", [few], [], lambda few=few: tuple(np.unique_all(few)))


def check_arguments(nd, dtype):
    x, line = draw((3, 4, 2), dtype), draw(9, dtype)
    nd.same("rollAxes", [x], [1, -7, 0, -2], lambda: np.roll(x, (1, -7), (0, -2)))
    nd.same("moveAxis", [x], [0, -1, 1, 0], lambda: np.moveaxis(x, (0, -1), (1, 0)))
    nd.same("flatRepeat", [x], [2], lambda: np.repeat(x, 2))
    ends = [np.asarray(line[0]), x[:, :2]]
    nd.same("joinedDiff", [x, *ends], [2, 1], lambda: np.diff(x, 2, 1, *ends))
    for op, parts in product(["hstack", "vstack"], [[x, x], [line, line], [ends[0], line]]):
        nd.same(op, parts, [], lambda op=op, parts=parts: in_numpy(op)(parts))
    nd.same("inner", [x, x[0]], [], lambda: np.inner(x, x[0]), 64, True)
    if dtype not in COMPLEX:
        keys, order = list(random.choice(line[:3], (3, 2, 20))), np.argsort(line)
        nd.same("lexsort", keys, [], lambda: np.lexsort(keys))
        nd.same("sorter", [line, x, order], [], lambda: np.searchsorted(line, x, sorter=order))


def check_signals(nd, dtype):
    modes = enumerate(["full", "same", "valid"])
    for op, (number, mode), *lengths in product(
        ["convolve", "correlate"], modes, [1, 4, 7, 300], [0, 1, 2, 3, 7, 40]
    ):
        pair = [draw(length, dtype) for length in lengths]
        nd.same(op, pair, [number], partial(in_numpy(op), *pair, mode), 32, True)
        if dtype in FLOATS and min(lengths) > 0:
            odd = [x.copy() for x in pair]
            for x in odd:
                x[random.integers(0, len(x), 2)] = random.choice(
                    [np.inf, -np.inf, np.inf, np.nan, 0, 1], 2
                )
            nd.same(op, odd, [number], partial(in_numpy(op), *odd, mode), 32, True)
    x = draw(6, dtype)
    for count in 0, 1, 5:
        terms = draw(count, dtype)
        nd.same("polyval", [terms, x], [], lambda terms=terms: np.polyval(terms, x), 32, True)
        nd.same("vander", [x], [count], lambda n=count: np.vander(x, n).astype(dtype), 32, True)
        for excluded in 0, 1:
            nd.same(
                "linspace",
                [],
                [count, excluded],
                lambda n=count, e=excluded: np.linspace(-1, 3, n, not e),
            )


def check_searching(nd, dtype):
    x = random.choice(with_special(dtype), (5, 9))
    nd.same("sort", [x], [1], lambda: np.sort(x))
    for length, (number, side) in product([0, 1, 8, 21], enumerate(["left", "right"])):
        line = np.sort(x.ravel()[:length])
        nd.same(
            "searchsorted",
            [line, x],
            [number],
            lambda line=line, side=side: np.searchsorted(line, x, side),
        )
        nd.same("isin", [x, line], [], lambda line=line: np.isin(x, line))
    if dtype in FLOATS:
        y, weights, bins = draw((3, 200), dtype), abs(draw(200, dtype)), random.integers(0, 9, 200)
        nd.same("histogram", [y], [13], lambda: np.histogram(y, 13), scaled=True)
        nd.same(
            "bincount", [bins, weights], [12], lambda: np.bincount(bins, weights, 12), dtype=False
        )
        nd.same("average", [y, weights], [1], lambda: np.average(y, 1, weights), scaled=True)
        down = weights[:3]
        nd.same(
            "average", [y[:, :3], down], [0], lambda: np.average(y[:, :3], 0, down), scaled=True
        )
        xs = np.sort(y[0, :9])
        nd.same(
            "interp",
            [x, xs, y[1, :9]],
            [],
            lambda: np.interp(x, xs, y[1, :9]),
            scaled=True,
            dtype=False,
        )


def random_equation():
    lengths = dict(zip("abcdEF", random.integers(1, 5, 6), strict=True))
    terms = [
        "".join(random.choice(list(lengths), random.integers(0, 4)))
        for _ in range(random.integers(1, 6))
    ]
    shapes = [[lengths[letter] for letter in term] for term in terms]
    dots = "..." if random.random() < 0.3 else ""
    if dots:
        terms = [term + dots for term in terms]
        shapes = [shape + [[], [3], [2, 1]][random.integers(3)] for shape in shapes]
    used = sorted(set("".join(terms)) - {"."})
    result = "".join(random.permutation(used)[: random.integers(len(used) + 1)])
    return ",".join(terms) + ("" if random.random() < 0.3 else "->" + dots + result), shapes


def check_products(nd, dtype):
    def same(op, shapes, numbers, reference):
        arrays = [draw(shape, dtype) for shape in shapes]
        nd.same(op, arrays, numbers, lambda: reference(*arrays), 64, True)

    same("matmul", [(2, 3, 4), (4, 5)], [], np.matmul)
    same("matmul", [(4,), (3, 4, 2)], [], np.matmul)
    same("kron", [(2, 3), (2, 1, 4)], [], np.kron)
    same("vecdot", [(3, 4, 1), (4, 5)], [-2], lambda a, b: np.vecdot(a, b, axis=-2))
    for count in 0, 1, 2, 3:
        same(
            "tensordot",
            [(2, 3, 3), (3, 3, 4)],
            [count],
            lambda a, b, n=count: np.tensordot(a, b, n),
        )
    if dtype in INEXACT:
        for op in "cov", "corrcoef":
            same(op, [(3, 20)], [], lambda x, op=op: in_numpy(op)(x).astype(x.dtype))
    fixed = [
        ("ij,jk", [(2, 0), (0, 3)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("ii", [(2, 3)]),
        ("i->j", [(2,)]),
    ]
    for equation, shapes in fixed + [random_equation() for _ in range(40)]:
        arrays = [draw(shape, dtype) for shape in shapes]
        text = np.frombuffer(equation.encode(), np.uint8)
        nd.same(
            "einsum",
            [*arrays, text],
            [],
            lambda e=equation, arrays=arrays: np.einsum(e, *arrays),
            256,
            True,
        )


if __name__ == "__main__":
    np.seterr(all="ignore")
    driver = Driver(sys.argv[1])
    for family in check_elementwise, check_reductions, check_linalg, check_fourier:
        family(driver)
    for kind in [*INEXACT, np.uint16, np.uint32, np.uint64, np.int32]:
        check_movement(driver, kind)
        check_arguments(driver, kind)
        if kind in INEXACT:
            check_signals(driver, kind)
        check_products(driver, kind)
        if kind not in COMPLEX:
            check_searching(driver, kind)
    print(*driver.failures, sep="\n")
    print(f"NumPy {np.__version__}: {driver.count} cases, with {len(driver.failures)} differences")
    sys.exit(bool(driver.failures))
