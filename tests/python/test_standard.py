"""The namespace beside array-api-strict, the standard's reference, on the same arguments."""

import inspect
import itertools
import types

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn

import nd

strict.set_array_api_strict_flags(api_version="2024.12")
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
REALS = ["float32", "float64"]
INEXACT = [*REALS, "complex64", "complex128"]
ALL = ["bool", *INTEGERS, *INEXACT]
SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, -3.0, 2.5, 1e-20, np.inf, -np.inf, np.nan]
LATER = {"isin", "broadcast_shapes", "eig", "eigvals"}  # than 2024.12

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")


def functions_of(module):
    found = ((name, getattr(module, name)) for name in module.__all__ if name not in LATER)
    return {
        name: function
        for name, function in found
        if isinstance(function, types.FunctionType) and "strict" not in name and name[0] != "_"
    }


def convert(xp, value):
    if isinstance(value, np.ndarray):
        return xp.asarray(value.copy())
    if isinstance(value, np.dtype):
        return getattr(xp, value.name)
    return type(value)(convert(xp, v) for v in value) if isinstance(value, list) else value


def assert_alike(actual, expected, rounds):
    if isinstance(expected, tuple | list):
        assert isinstance(actual, list) == isinstance(expected, list)
        assert getattr(actual, "_fields", None) == getattr(expected, "_fields", None)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair, rounds)
        return
    actual, expected = np.asarray(actual), np.from_dlpack(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected)
        return
    scale = rounds * np.finfo(expected.dtype).eps
    floor = scale * np.abs(expected[np.isfinite(expected)]).max(initial=1) if rounds > 32 else 1e-37
    for part in np.real, np.imag:
        bound = floor + scale * np.nan_to_num(np.abs(expected), posinf=0)
        a, b = part(actual), part(expected)
        agree = (a == b) | (np.isnan(a) & np.isnan(b)) | (abs(a - b) <= bound)
        assert agree.all(), (a[~agree], b[~agree], np.argwhere(~agree))


def compare(name, *args, rounds=256, **kwargs):
    """Returns whether the standard has the call. If it does, nd must give the same."""

    def run(xp):
        owner, _, function = name.rpartition(".")
        named = {key: convert(xp, value) for key, value in kwargs.items()}
        return getattr(getattr(xp, owner) if owner else xp, function)(
            *convert(xp, list(args)), **named
        )

    try:
        expected = run(strict)
    except (TypeError, ValueError, IndexError, OverflowError):
        return False
    assert_alike(run(nd), expected, rounds)
    return True


@pytest.mark.parametrize("extension", ["", "linalg", "fft"])
def test_each_function_has_the_standards_parameters(extension):
    own, reference = (getattr(xp, extension) if extension else xp for xp in (nd, strict))
    for name, function in functions_of(reference).items():
        mine = getattr(own, name)
        parameters = list(inspect.signature(mine).parameters.values())
        for at, wanted in enumerate(inspect.signature(function).parameters.values()):
            if wanted.kind == wanted.KEYWORD_ONLY:
                found = next((p for p in parameters if p.name == wanted.name), None)
                assert found, (name, wanted)
            else:
                found = parameters[at]
                assert found.kind == wanted.kind, (name, wanted)
                assert found.name == wanted.name or wanted.kind == wanted.POSITIONAL_ONLY, name
            if isinstance(wanted.default, bool | int | float | str):
                assert found.default == wanted.default, (name, wanted)


def test_every_function_and_method_tells_its_parameters():
    for owner in nd, nd.linalg, nd.onnx, nd.Array, nd.Layer, nd.Conv, nd.Graph, nd.train.Optimizer:
        for function in vars(owner).values():
            if hasattr(function, "__nb_signature__"):
                assert isinstance(inspect.signature(function), inspect.Signature)
    assert list(inspect.signature(nd.ones(1).to_device).parameters) == ["device", "stream"]
    assert inspect.signature(nd.Dense.__init__).parameters["dtype"].default == nd.float32


def test_special_cases_in_which_the_standard_is_not_numpy():
    assert nd.isnan(nd.var(nd.asarray([1.0, 2.0]), correction=2))
    assert nd.asarray(-np.inf) ** 0.5 == np.inf
    assert not nd.signbit(nd.real(nd.expm1(nd.asarray(complex(-0.0, 0)))))
    assert not nd.signbit(nd.imag(nd.tanh(nd.asarray(complex(np.inf, 2)))))


def values_of(dtype):
    if dtype in REALS:
        return np.array(SPECIAL, dtype)
    if dtype in INEXACT:
        return np.array([0.5 + 2j, -1.5 - 0.25j, 3j, -2 + 0.5j], dtype)
    if dtype == "bool":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array([0, 1, 2, 7, limits.max, max(limits.min, -3), limits.min // 2], dtype)


ELEMENTWISE = {
    name: len(inspect.signature(function).parameters)
    for name, function in functions_of(strict).items()
    if function.__module__.endswith("elementwise_functions") and name != "clip"
}


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_functions_over_dtypes_and_special_values(name):
    compared = 0
    for dtypes in itertools.product(ALL, repeat=ELEMENTWISE[name]):
        first, *others = map(values_of, dtypes)
        if others and any(dtype[0] == "c" for dtype in dtypes):  # which have no special cases
            first, *others = (x[np.isfinite(x) & (abs(x) > 0.1)] for x in (first, *others))
        if name in ("pow", "bitwise_left_shift", "bitwise_right_shift") and dtypes[1] in INTEGERS:
            others = [others[0][:4]]
        compared += compare(name, first[:, None], *others, rounds=16)
        if others and dtypes[0] == dtypes[1]:
            for number in True, 2, 1.5:
                compared += compare(name, first, number, rounds=16)
                compared += compare(name, number, others[0], rounds=16)
    if name in ("add", "multiply", "divide", "pow", "equal"):
        assert compare(name, np.float32([0.5, -2]), 2j, rounds=16)
    assert compared > 0


def arrays(dtypes=ALL, **sizes):
    def of(dtype):
        exact = st.integers(0 if dtype[0] in "ub" else -4, 4)
        elements = exact.map(lambda n: n * (1 - 0.5j) if dtype[0] == "c" else n)
        shapes = drawn.array_shapes(**{"min_dims": 0, "min_side": 0, "max_side": 4} | sizes)
        return drawn.arrays(dtype, shapes, elements=elements.map(np.dtype(dtype).type))

    return st.sampled_from(dtypes).flatmap(of)


def axis_of(x):
    return st.integers(-x.ndim, x.ndim - 1) if x.ndim else st.none()


def axes_of(x):
    return st.none() | axis_of(x) | drawn.valid_tuple_axes(x.ndim)


DTYPES = st.sampled_from(ALL).map(np.dtype)
REDUCTIONS = "sum prod mean std var min max any all count_nonzero argmin argmax linalg.vector_norm"


@pytest.mark.parametrize("name", REDUCTIONS.split())
@given(x=arrays(), data=st.data())
def test_reductions(name, x, data):
    compare(name, x, axis=data.draw(axes_of(x)), keepdims=data.draw(st.booleans()))


@given(x=arrays(), data=st.data())
def test_functions_along_an_axis(x, data):
    axis, flag = data.draw(axis_of(x)), data.draw(st.booleans())
    if x.ndim == 0:
        return
    for name in "cumulative_sum", "cumulative_prod":
        compare(name, x, axis=axis, include_initial=flag)
        compare(name, x, axis=axis, dtype=np.dtype("complex128"))
    compare("sum", x, axis=axis, dtype=np.dtype("complex64"))
    if x.shape[axis] > 1:
        compare("var", x, axis=axis, correction=0.5)
    for name in "sort", "argsort":
        compare(name, x, axis=axis, descending=flag)
    compare("diff", x, axis=axis, n=2, prepend=x, append=x)
    compare("vecdot", x, x, axis=axis % x.ndim - x.ndim)
    assert compare("unstack", x, axis=axis)
    assert compare("concat", [x, x], axis=axis)
    assert compare("repeat", x, np.arange(x.shape[axis]), axis=axis)
    assert compare("moveaxis", x, axis, 0)
    assert compare("take", x, np.arange(x.shape[axis])[::-1], axis=axis)
    assert compare("take_along_axis", x, np.zeros(x.shape, np.int64), axis=axis)
    assert compare("nonzero", x)


@given(x=arrays(), dtype=DTYPES, data=st.data())
def test_functions_of_any_array(x, dtype, data):
    axes = data.draw(axes_of(x))
    assert compare("flip", x, axis=axes)
    compare("roll", x, -5, axis=axes)
    assert compare("reshape", x, (-1,) if x.size else (0, 2), copy=True)
    assert compare("permute_dims", x, tuple(data.draw(st.permutations(range(x.ndim)))))
    assert compare("squeeze", x[None], 0)
    assert compare("expand_dims", x, axis=-1)
    assert compare("stack", [x, x], axis=-1)
    assert compare("concat", [x, x], axis=None)
    assert compare("repeat", x, 2)
    assert compare("tile", x, (2, 1))
    assert compare("broadcast_to", x, (2, *x.shape))
    assert compare("where", x.astype(bool), x, np.zeros((), x.dtype))
    compare("where", x.astype(bool), 1, x)
    compare("clip", x, 1)
    compare("clip", x, max=2)
    compare("clip", x, np.ones((), x.dtype), 3)
    compare("astype", x * x if x.dtype.kind != "c" else x, dtype)
    for name in "zeros_like", "ones_like":
        assert compare(name, x, dtype=dtype)
    assert compare("full_like", x, True)
    for name in "tril", "triu":
        compare(name, x, k=1)
    compare("tensordot", x, x, axes=([*range(x.ndim)], [*range(x.ndim)]))
    compare("tensordot", x, x, axes=0)
    assert_alike(nd.unique_all(nd.asarray(x)), strict.unique_all(strict.asarray(x)), 1)
    assert compare("unique_counts", x)
    assert compare("unique_inverse", x)
    compare("searchsorted", np.sort(x.ravel()), x, side="right")


@pytest.mark.parametrize("dtype", [*map(np.dtype, ALL)], ids=str)
def test_creation(dtype):
    assert compare("zeros", (2, 0), dtype=dtype)
    assert compare("ones", 3, dtype=dtype)
    assert compare("full", (), True, dtype=dtype)
    assert compare("eye", 3, 4, k=-1, dtype=dtype)
    assert compare("asarray", [[True], [False]], dtype=dtype)
    if dtype.kind != "b":
        assert compare("arange", 1, 9, 3, dtype=dtype)
        assert compare("arange", 0, dtype=dtype)
    if dtype.kind in "fc":
        stop = 2 + 1j if dtype.kind == "c" else 2
        assert compare("linspace", -1, stop, 5, dtype=dtype, endpoint=False)


def test_default_dtypes_are_those_that_the_namespace_reports():
    defaults = nd.__array_namespace_info__().default_dtypes()
    for kind, number in ("integral", 1), ("real floating", 1.0), ("complex floating", 1j):
        assert nd.asarray(number).dtype == nd.full(2, number).dtype == defaults[kind]
    for made in nd.zeros(1), nd.arange(2.0), nd.linspace(0, 1, 2), nd.eye(1), nd.fft.fftfreq(2):
        assert made.dtype == defaults["real floating"]
    assert nd.argmax(nd.ones(2)).dtype == defaults["indexing"]
    assert nd.asarray(0).__array_namespace__(api_version="2024.12") is nd


def test_questions_of_dtypes():
    kinds = ["bool", "signed integer", "integral", "real floating", "numeric", ("bool", "numeric")]
    for kind in kinds:
        assert set(nd.__array_namespace_info__().dtypes(kind=kind)) == set(
            strict.__array_namespace_info__().dtypes(kind=kind)
        )
    for pair in itertools.product(ALL, repeat=2):
        own, reference = ([getattr(xp, name) for name in pair] for xp in (nd, strict))
        try:
            expected = strict.result_type(*reference)
        except TypeError:
            continue
        assert getattr(strict, nd.result_type(*own).name) == expected
        assert nd.can_cast(*own) == strict.can_cast(*reference)
    assert nd.result_type(nd.float32, 1j, 2) == nd.complex64
    for name in ALL[1:]:
        query, fields = ("iinfo", "") if name in INTEGERS else ("finfo", "eps smallest_normal")
        own, reference = (getattr(xp, query)(getattr(xp, name)) for xp in (nd, strict))
        for field in f"bits min max {fields}".split():
            assert getattr(own, field) == getattr(reference, field)


def noise(shape, dtype):
    random = np.random.default_rng(1)
    x = random.standard_normal(shape)
    return (x + 1j * random.standard_normal(shape) if dtype[0] == "c" else x).astype(dtype)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("batch", [(), (2, 1), (0,)])
def test_linalg(dtype, batch):
    a, tall = noise((*batch, 3, 3), dtype), noise((*batch, 4, 3), dtype)
    definite = a @ a.conj().mT + np.eye(3, dtype=dtype)
    for name in "det", "slogdet", "inv", "eigvalsh", "cholesky", "trace":
        assert compare(f"linalg.{name}", definite)
    for name in "svdvals", "qr", "pinv", "matrix_rank", "matrix_transpose", "diagonal":
        assert compare(f"linalg.{name}", tall)
    assert compare("linalg.cholesky", definite, upper=True)
    assert compare("linalg.qr", tall, mode="complete")
    assert compare("linalg.pinv", tall, rtol=np.full(batch, 0.6, np.float32))
    assert compare("linalg.matrix_rank", tall, rtol=0.6)
    assert compare("linalg.solve", definite, a)
    assert compare("linalg.solve", definite, noise(3, dtype))
    assert compare("linalg.matrix_power", definite, -2)
    assert compare("linalg.cross", a, noise(3, dtype))
    assert compare("linalg.outer", noise(2, dtype), noise(3, dtype))
    assert compare("matmul", tall, a)
    for order in "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf:
        assert compare("linalg.matrix_norm", tall, ord=order, keepdims=True)
    for order in 0, 1, 2.5, -np.inf:
        assert compare("linalg.vector_norm", tall, ord=order, axis=-1)
    parts = nd.linalg.svd(tall, full_matrices=False)
    np.testing.assert_allclose(parts.U * parts.S[..., None, :] @ parts.Vh, tall, atol=1e-5)
    found = nd.linalg.eigh(definite)
    scaled = found.eigenvectors * found.eigenvalues[..., None, :]
    np.testing.assert_allclose(definite @ found.eigenvectors, scaled, atol=1e-4)


@pytest.mark.parametrize("dtype", INEXACT)
@pytest.mark.parametrize("norm", ["backward", "ortho", "forward"])
def test_fft(dtype, norm):
    x = noise((3, 4, 5), dtype)
    for name in ["rfft", "ihfft"] if dtype in REALS else ["fft", "ifft", "irfft", "hfft"]:
        assert compare(f"fft.{name}", x, norm=norm)
        assert compare(f"fft.{name}", x, n=7, axis=0, norm=norm)
    for name in ["rfftn"] if dtype in REALS else ["fftn", "ifftn", "irfftn"]:
        assert compare(f"fft.{name}", x, norm=norm)
        assert compare(f"fft.{name}", x, s=(2, 6), axes=(2, 0), norm=norm)
    for name in "fftshift", "ifftshift":
        assert compare(f"fft.{name}", x, axes=-1)
    for name in "fftfreq", "rfftfreq":
        assert compare(f"fft.{name}", 5, d=0.5, dtype=np.dtype("float64"))
