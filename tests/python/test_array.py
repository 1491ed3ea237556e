"""Operators, subscripts and conversions, beside NumPy."""

import copy
import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as drawn
from numpy.testing import assert_allclose, assert_array_equal

import nd

BINARY = "add sub mul truediv floordiv mod pow and or xor lshift rshift matmul"


@pytest.mark.parametrize("name", [*BINARY.split(), "eq", "ne", "lt", "le", "gt", "ge"])
def test_operators_take_arrays_and_numbers_on_either_side(name):
    op = getattr(operator, f"__{name}__")
    a, b = np.array([[1, 2], [3, 4]]), np.array([[4, 2], [1, 3]])
    pairs = [(nd.asarray(a), nd.asarray(b)), (a, nd.asarray(b)), (nd.asarray(a), b.tolist())]
    if name != "matmul":
        pairs += [(nd.asarray(a), 3), (3, nd.asarray(b)), (np.int64(3), nd.asarray(b))]
    for pair in pairs:
        assert isinstance(op(*pair), nd.Array)
        assert_array_equal(op(*pair), op(*map(np.asarray, pair)), strict=True)
    if name in BINARY.split():
        memory = a.astype(float if name == "truediv" else int)
        x = nd.asarray(memory)
        assert getattr(operator, f"i{name}")(x, nd.asarray(b)) is x
        assert_array_equal(memory, op(a, b))


def test_an_operator_leaves_other_objects_to_python():
    x = nd.ones(2)
    with pytest.raises(TypeError, match="unsupported operand"):
        x + "1"
    assert (x == None) is False  # noqa: E711
    with pytest.raises(TypeError, match="unhashable"):
        hash(x)


@st.composite
def keys(draw, shape):
    def entry(length):
        positions = st.integers(-length, length - 1)
        return st.one_of(
            positions,
            st.slices(length),
            drawn.arrays(np.int64, st.sampled_from([(2,), (3, 1), ()]), elements=positions),
            st.lists(positions, max_size=2),
            drawn.arrays(bool, length),
        )

    entries = [draw(entry(length)) for length in shape]
    start = draw(st.integers(0, len(shape)))
    entries[start : draw(st.integers(start, len(shape)))] = draw(st.sampled_from([[], [...]]))
    for extra in draw(st.lists(st.sampled_from([None, None, True, False]), max_size=2)):
        entries.insert(draw(st.integers(0, len(entries))), extra)
    return tuple(entries)


@settings(max_examples=400)
@given(shape=drawn.array_shapes(min_dims=0, max_dims=4, max_side=3), data=st.data())
def test_any_key_reads_and_writes_as_in_numpy(shape, data):
    expected = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    x = nd.asarray(expected, copy=True)
    key = data.draw(keys(shape) | drawn.arrays(bool, shape[: data.draw(st.integers(0, 4))]))
    try:
        part = expected[key]
    except IndexError:
        with pytest.raises(IndexError):
            x[key]
        return
    if np.size(part) == 0:
        return  # NumPy checks no positions then
    assert_array_equal(x[key], part, strict=True)
    x[key] = expected[key] = -1 - part
    assert_array_equal(x, expected)
    x[key] = expected[key] = 7
    assert_array_equal(x, expected)


@pytest.mark.parametrize("key", [3, (0, 0, 0), [5], 0.5, "a", (..., ...), [True], nd.ones(1)])
def test_a_wrong_key_is_an_index_error(key):
    with pytest.raises(IndexError):
        nd.zeros((3, 2))[key]


def test_converts_to_pythons_numbers():
    assert (bool(nd.asarray(2.0)), int(nd.asarray(-2.7)), float(nd.asarray([3]))) == (True, -2, 3)
    assert complex(nd.asarray(1 + 2j)) == 1 + 2j
    assert [10, 20][nd.asarray(1)] == 20
    assert f"{nd.asarray(0.5):.2f}" == "0.50"
    assert nd.asarray([[2**64 - 1, 0]]).tolist() == [[2**64 - 1, 0]]
    assert [row.tolist() for row in nd.asarray([[1], [2]])] == [[1], [2]]
    assert repr(nd.zeros((0, 2), dtype=nd.int8)).endswith("shape=(0, 2), dtype=int8)")
    with pytest.raises(nd.Error, match="one element"):
        bool(nd.ones(2))
    for refused in len, iter, operator.index:
        with pytest.raises(TypeError):
            refused(nd.asarray(1.0))


def test_asarray_takes_nested_items_of_any_kind():
    assert_array_equal(
        nd.asarray([[1, 2.5], (True, 4)]), np.float32([[1, 2.5], [1, 4]]), strict=True
    )
    assert nd.asarray([0.1], dtype=nd.float64).item() == 0.1
    assert nd.asarray(np.float64(0.1)).dtype == nd.float64
    assert nd.asarray([nd.ones(2), np.zeros(2, np.float32), [2, 3]]).tolist() == [
        [1, 1],
        [0, 0],
        [2, 3],
    ]
    assert nd.asarray([np.float64(0.1), 1]).tolist() == [0.1, 1]
    assert nd.asarray(range(1, 3)).tolist() == [1, 2]
    nd.asarray(np.float32(1))[...] = 2
    assert nd.asarray([[], []]).shape == (2, 0)
    endless = []
    endless.append(endless)
    for items, cause in [
        ([[1], [2, 3]], "differ in length"),
        ([1, [2]], "differ in length"),
        (endless, "8"),
        ([None], "NoneType"),
        ("12", "str"),
        (np.array(["a"]), "DLPack|numbers"),
    ]:
        with pytest.raises((nd.Error, BufferError), match=cause):
            nd.asarray(items)
    for number in 256, -1, float("nan"), 2**70:
        with pytest.raises(nd.Error, match="outside the range of uint8"):
            nd.asarray([number], dtype=nd.uint8)


def test_a_copy_shares_nothing():
    x = nd.ones(2).set_requires_grad()
    for made in copy.deepcopy(x), copy.copy(nd.stop_gradient(x)), nd.asarray(x, copy=True):
        with nd.no_grad():
            made += 1
    assert x.tolist() == [1, 1]
    with pytest.raises(ValueError, match="no view"):
        nd.reshape(nd.ones((2, 3)).T, (6,), copy=False)


def test_an_op_does_not_round_pythons_floats_unseen():
    x = nd.ones(1, dtype=nd.float64)
    assert (x * 0.1).item() == 0.1
    for call in lambda: x * [0.1], lambda: nd.matmul(x, [0.1]), lambda: nd.concat([x, [0.1]]):
        with pytest.raises(TypeError, match="Call asarray"):
            call()


def test_an_error_names_the_parameter():
    with pytest.raises(
        TypeError, match="sum: axis must be an integer or a list of them, but is str"
    ):
        nd.sum(nd.ones(2), axis="0")
    with pytest.raises(TypeError, match="dtype must be one of nd's dtypes"):
        nd.zeros(2, dtype=np.float32)
    with pytest.raises(nd.Error, match='side must be one of "left", "right"'):
        nd.searchsorted([1], [1], side="middle")
    with pytest.raises(nd.Error, match="a device is"):
        nd.zeros(2, device="cuda:x")


def test_ops_beyond_the_standard_get_their_arguments():
    x = np.random.default_rng(1).standard_normal((4, 6))
    holes = np.where(x > 1, np.nan, x)
    for actual, expected in [
        (nd.quantile(x, 0.3, axis=1, method="lower"), np.quantile(x, 0.3, 1, method="lower")),
        (nd.nanstd(holes, axis=1, correction=1), np.nanstd(holes, 1, ddof=1)),
        (nd.histogram(x, 3, low=-1, high=2).counts, np.histogram(x, 3, (-1, 2))[0]),
        (nd.pad(x, (0, 1), 2, mode="wrap"), np.pad(x, [(0, 2), (1, 2)], "wrap")),
        (nd.convolve(x[0], x[1, :3], "same"), np.convolve(x[0], x[1, :3], "same")),
        (nd.einsum("ij,kj", x, x), x @ x.T),
        (nd.topk(x, 2).values, np.sort(x)[:, :-3:-1]),
        (nd.slice_along(x, 4, None, -2, axis=1), x[:, 4::-2]),
        (nd.max_pool(x[None, None], (2, 3)), x.reshape(1, 1, 2, 2, 2, 3).max((3, 5))),
        (nd.conv(x[None], x[None, :, :1], stride=2), (x[:, :1] * x[:, ::2]).sum(0)[None, None]),
        (nd.softmax(x, axis=0), np.exp(x) / np.exp(x).sum(0)),
        (
            nd.linalg.solve_triangular(x[:, :4], x, upper=True),
            np.linalg.solve(np.triu(x[:, :4]), x),
        ),
        (nd.batch_norm(x, x[0], x[1] ** 2, shift=x[2], epsilon=0), (x - x[0]) / abs(x[1]) + x[2]),
    ]:
        assert_allclose(actual, expected, rtol=1e-12)


def test_a_generator_goes_on_from_its_position():
    random = nd.Generator(5)
    draws = random.normal(4000, 3, 2, dtype=nd.float64)
    assert_allclose([nd.mean(draws), nd.std(draws)], [3, 2], atol=0.1)
    again = nd.Generator(random.seed, random.position)
    assert_array_equal(random.integers((2, 3), 0, 100), again.integers((2, 3), 0, 100))
