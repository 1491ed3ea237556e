"""The cases of check_numpy.py for linear algebra and Fourier transforms."""

from itertools import product

import numpy as np
from numpy import linalg

from numpy_driver import COMPLEX, INEXACT, draw, random

SQUARE = [(0, 0), (1, 1), (2, 3, 5, 5), (0, 4, 4), (16, 16), (2, 17, 17), (70, 70)]
OBLONG = [(3, 0), (0, 3), (2, 6, 3), (3, 6), (40, 25), (2, 19, 33)]


def adjoint(a):
    return a.mT.conj()


def wide(*arrays):
    return [x.astype(np.clongdouble) for x in arrays]


def conditioned(shape, dtype, condition):
    """Its singular values fall evenly in their logarithm, from 1."""
    u, s, vh = linalg.svd(draw(shape, dtype), full_matrices=False)
    return ((u * np.geomspace(1, 1 / condition, s.shape[-1])) @ vh).astype(dtype)


def largest(x):
    return float(abs(x).max(initial=0))


def off_unitary(q):
    return largest(adjoint(q) @ q - np.eye(q.shape[-1]))


def check_residual(nd, op, arrays, numbers, reference, residual):
    """It may be 4 times that of NumPy, which computes in float64, or a rounding for each row."""
    got, theirs = nd.run(op, arrays, numbers), reference()
    theirs = theirs if isinstance(theirs, tuple) else (theirs,)
    if not nd.require(not isinstance(got, str), got):
        return
    forms = [
        [(x.shape, x.dtype.kind != "i" and np.finfo(x.dtype).bits) for x in one]
        for one in (got, theirs)
    ]
    if nd.require(forms[0] == forms[1], f"{forms}"):
        own, bound = residual(*wide(*got)), 4 * residual(*wide(*theirs))
        floor = (4 + max(arrays[0].shape[-2:])) * np.finfo(arrays[0].dtype).eps
        nd.require(own <= max(bound, floor), f"a residual of {own}, beside {bound / 4}")


def check_any_matrix(nd, a, is_ordinary):
    k = min(a.shape[-2:])
    for complete in 0, 1:
        check_residual(
            nd,
            "qr",
            [a],
            [complete],
            lambda c=complete: tuple(linalg.qr(a, "complete" if c else "reduced")),
            lambda q, r: largest(q @ np.triu(r) - a) + off_unitary(q) + largest(np.tril(r, -1)),
        )
        check_residual(
            nd,
            "svd",
            [a],
            [complete],
            lambda c=complete: tuple(linalg.svd(a, bool(c))),
            lambda u, s, vh: max(
                largest(u[..., :k] * s[..., None, :] @ vh[..., :k, :] - a),
                off_unitary(u),
                off_unitary(adjoint(vh)),
            ),
        )
    nd.same("svdvals", [a], [], lambda: linalg.svdvals(a), 32, True)
    order, lower, upper = nd.run("lu", [a])
    error = largest(lower @ upper - np.take_along_axis(a, order[..., None], -2))
    nd.require(
        error <= 8 * np.finfo(a.dtype).eps and largest(lower) < 1.5, f"a residual of {error}"
    )
    nd.same("trace", [a], [1], lambda: linalg.trace(a, offset=1), scaled=True)
    if is_ordinary and a.size:
        b = draw((a.shape[-2], 2), a.dtype.type)
        nd.same("pinv", [a], [], lambda: linalg.pinv(a), 200, True)
        nd.same("lstsq", [a, b], [], lambda: linalg.pinv(a) @ b, 200, True)
        nd.same("cond", [a], [], lambda: linalg.cond(a), 200, dtype=False)
        for number, order in enumerate(["fro", "nuc", 2, -2, 1, -1, np.inf, -np.inf]):
            nd.same(
                "matrixNorm", [a], [number], lambda o=order: linalg.matrix_norm(a, ord=o), 32, True
            )


def check_square_matrix(nd, a, is_ordinary):
    n = a.shape[-1]
    for b in draw(n, a.dtype.type), draw((2, 1, 1, n, 3), a.dtype.type):

        def off(x, b=b, a=a):
            return largest((a @ x[..., None])[..., 0] - b if b.ndim == 1 else a @ x - b) / max(
                largest(x), 1
            )

        check_residual(nd, "solve", [a, b], [], lambda b=b: linalg.solve(a, b), off)
        for upper, unit in product([0, 1], [0, 1]):
            given = (a + 2 * np.eye(n)).astype(a.dtype)
            part = np.triu(given, unit) if upper else np.tril(given, -unit)
            part = (part + unit * np.eye(n)).astype(a.dtype)
            check_residual(
                nd,
                "solveTriangular",
                [given, b],
                [upper, unit],
                lambda p=part, b=b: linalg.solve(p, b),
                lambda x, p=part, off=off: off(x, a=p),
            )
    check_residual(
        nd,
        "inv",
        [a],
        [],
        lambda: linalg.inv(a),
        lambda x: largest(a @ x - np.eye(n)) / max(largest(x), 1),
    )
    check_residual(
        nd,
        "eig",
        [a],
        [],
        lambda: tuple(linalg.eig(a)),
        lambda w, v: largest(a @ v - v * w[..., None, :]),
    )
    nd.same("matrixPower", [a], [5], lambda: linalg.matrix_power(a, 5), 32, True)
    u, s, _ = linalg.svd(a)
    definite = u * s[..., None, :] @ adjoint(u)
    for upper in 0, 1:
        given = (np.triu(definite) if upper else np.tril(definite)).astype(a.dtype)
        check_residual(
            nd,
            "cholesky",
            [given],
            [upper],
            lambda g=given, up=upper: linalg.cholesky(g, upper=bool(up)),
            lambda f, up=upper: largest((adjoint(f) @ f if up else f @ adjoint(f)) - definite),
        )
        check_residual(
            nd,
            "eigh",
            [given],
            [upper],
            lambda g=given, up=upper: tuple(linalg.eigh(g, "LU"[up])),
            lambda w, v: max(largest(definite @ v - v * w[..., None, :]), off_unitary(v)),
        )
    nd.same("eigvalsh", [definite], [], lambda: linalg.eigvalsh(definite), 32, True)
    if is_ordinary:
        nd.same("det", [2 * a], [], lambda: linalg.det(2 * a), 400)
        nd.same("slogdet", [a], [], lambda: tuple(linalg.slogdet(a)), 400, True)
        nd.same("matrixPower", [a], [-2], lambda: linalg.matrix_power(a, -2), 400, True)


def check_linalg(nd):
    for dtype, shape, is_ordinary in product(INEXACT, SQUARE + OBLONG, [True, False]):
        a = conditioned(shape, dtype, 10 if is_ordinary else 0.01 / np.finfo(dtype).eps)
        check_any_matrix(nd, a, is_ordinary)
        if shape in SQUARE:
            check_square_matrix(nd, a, is_ordinary)
    for dtype in INEXACT:
        low, b = draw((9, 3), dtype) @ draw((3, 7), dtype), draw(9, dtype)
        nd.same("matrixRank", [low], [], lambda low=low: linalg.matrix_rank(low))
        nd.same(
            "lstsq", [low, b], [], lambda low=low, b=b: linalg.lstsq(low, b, 1e-5)[0], 200, True
        )
        pair = [draw((4, 1, 3), dtype), draw((2, 3), dtype)]
        nd.same("cross", pair, [], lambda pair=pair: linalg.cross(*pair), scaled=True)
        for order in 0, 1, 2, 3.5, -1, np.inf, -np.inf:
            nd.same(
                "vectorNorm",
                [low, np.array(order)],
                [0],
                lambda low=low, o=order: linalg.vector_norm(low, axis=0, ord=o),
            )


def check_fourier(nd):
    norms = ["backward", "ortho", "forward"]
    lengths = [*range(1, 41), 62, 64, 74, 97, 128, 210, 256, 360, 899, 1009, 1024, 2018, 5000, 8192]
    for n, op in product(lengths, ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]):
        kinds = INEXACT[:2] if op in ("rfft", "ihfft") else INEXACT
        dtype, norm = kinds[random.integers(len(kinds))], random.integers(3)
        shape, axis = [((n,), 0), ((3, n), -1), ((2, n, 19), 1), ((n, 2), 0), ((0, n), 1)][
            random.integers(5)
        ]
        x, length = draw(shape, dtype), random.choice([0, 0, n, n + 3, n // 2])
        nd.same(
            op,
            [x],
            [length, axis, norm],
            lambda op=op, x=x, n=length, axis=axis, norm=norm: getattr(np.fft, op)(
                x, n or None, axis, norms[norm]
            ),
            16,
            True,
        )
    for n, dtype in product([65536, 65537, 100003], COMPLEX):
        x = draw(n, dtype)
        nd.same("fft", [x], [0, 0, 0], lambda x=x: np.fft.fft(x), 16, True)
    for op, axes, dtype in product(
        ["fftn", "ifftn", "rfftn", "irfftn"], [(0, 1, 2), (2, 0), (1,)], INEXACT
    ):
        x = draw((6, 17, 10), dtype)
        nd.same(
            op,
            [x],
            [1, *axes],
            lambda op=op, x=x, axes=axes: getattr(np.fft, op)(x, axes=axes, norm="ortho"),
            16,
            True,
        )
    for n in 1, 4, 7:
        x = draw((n, 3), np.complex64)
        nd.same("fftshift", [x], [], lambda x=x: (np.fft.fftshift(x), np.fft.ifftshift(x)))
        nd.same(
            "fftfreq", [x], [n], lambda n=n: (np.fft.fftfreq(n, 0.25), np.fft.rfftfreq(n, 0.25))
        )
