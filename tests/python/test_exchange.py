import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nd

DTYPES = [dtype for dtype in nd.DType if dtype != nd.bfloat16]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("take", [nd.asarray, nd.from_dlpack])
@pytest.mark.parametrize("give", [np.asarray, np.from_dlpack])
def test_both_ways_share_the_memory(dtype, take, give):
    memory = np.arange(12).astype(dtype.name).reshape(3, 4)[:, ::2].T
    x = take(memory)
    back = give(x)
    assert x.dtype == dtype
    assert_array_equal(back, memory, strict=True)
    assert np.shares_memory(back, memory)


def test_a_negative_stride_is_shared_with_numpy_but_copied_for_dlpack():
    x = nd.flip(nd.asarray(memory := np.arange(3.0)))
    assert np.shares_memory(np.asarray(x), memory)
    assert np.from_dlpack(x).strides == (8,)
    assert_array_equal(np.from_dlpack(x), [2, 1, 0])
    with pytest.raises(BufferError):
        x.__dlpack__(copy=False)


def test_what_is_read_only_stays_so():
    frozen = np.ones(2)
    frozen.flags.writeable = False
    for x in nd.asarray(frozen), nd.asarray(b"ab"), nd.broadcast_to(nd.ones(1), (2,)):
        assert not np.asarray(x).flags.writeable
        with pytest.raises(nd.Error):
            x[...] = 0


def test_looking_at_a_result_does_not_spoil_its_gradient():
    x = nd.zeros(2).set_requires_grad()
    y = nd.exp(x)
    assert not np.asarray(y).flags.writeable
    nd.sum(y).backward()
    assert x.grad.tolist() == [1, 1]


def test_a_view_outlives_its_array_its_cycle_and_its_workspace():
    views = []
    for i in range(6):
        with nd.workspace("lender") as workspace:
            views.append((np.asarray if i % 2 else np.from_dlpack)(nd.full(5000, i)))
    workspace.destroy()
    gc.collect()
    for i, view in enumerate(views):
        assert_array_equal(view, i)


def test_an_array_keeps_its_owner_alive_and_no_longer():
    memory = np.ones(100_000)
    owner = weakref.ref(memory)
    x = nd.asarray(memory)[1:]
    del memory
    assert owner() is not None
    assert nd.sum(x).item() == 99_999
    del x
    assert owner() is None


def test_a_copy_is_made_only_if_it_is_allowed():
    memory = np.ones(2, np.float32)
    assert not np.shares_memory(np.asarray(nd.asarray(memory, copy=True)), memory)
    assert not np.shares_memory(np.from_dlpack(nd.asarray(memory), copy=True), memory)
    for given, dtype in (memory, nd.float64), ([1], None):
        with pytest.raises(ValueError, match="copy is False"):
            nd.asarray(given, dtype=dtype, copy=False)


def test_numpy_hears_why_it_cannot_have_an_array():
    with nd.workspace("ended"):
        x = nd.ones(2)
    for give in np.asarray, np.from_dlpack:
        with pytest.raises(nd.StaleArrayError):
            give(x)
    with pytest.raises(BufferError):
        np.asarray(nd.ones(2, dtype=nd.bfloat16))


def test_a_refusal_to_share_is_heard():
    class Refusing:
        def __dlpack__(self, **options):
            raise BufferError("it is conjugated")

    with pytest.raises(BufferError, match="conjugated"):
        nd.asarray(Refusing())


def test_a_negated_view_of_pytorchs_is_refused():
    class Tensor:
        __dlpack__ = np.ones(2).__dlpack__

        def is_neg(self):
            return True

    with pytest.raises(BufferError, match="resolve_neg"):
        nd.asarray(Tensor())


def test_a_foreign_array_of_one_element_is_no_position():
    class Tensor:
        __dlpack__ = np.array([False]).__dlpack__

        def __index__(self):
            return 0

    assert nd.ones(1)[Tensor()].shape == (0,)


def test_numpys_ufuncs_read_and_write_views():
    x = nd.asarray([1.0, 2.0])
    weights = nd.ones(2).set_requires_grad()
    loss = nd.sum(np.ones(2, np.float32) - x * weights)
    total = before = np.zeros(2)
    total += x
    assert total is before
    assert_array_equal(total, np.sqrt(np.square(x)))
    loss.backward()
    assert weights.grad.tolist() == [-1, -2]
    np.negative(total, out=x)
    assert x.tolist() == [-1, -2]


def test_a_long_chain_of_round_trips_is_freed():
    memory = np.ones(1)
    owner, x = weakref.ref(memory), nd.asarray(memory)
    for _ in range(30_000):
        x = nd.asarray(np.asarray(x))
    del memory, x
    assert owner() is None


def test_pickles_keep_all_of_an_array_and_old_ones_open():
    for dtype in nd.DType:
        x = nd.astype(nd.reshape(nd.arange(6), (2, 3)), dtype).T
        back = pickle.loads(pickle.dumps(x))
        assert (back.dtype, back.tolist()) == (dtype, x.tolist())
    old = pickle.loads((Path(__file__).parent / "fixtures/array_1.pickle").read_bytes())
    assert (old.dtype, old.tolist(), old.requires_grad) == (nd.float32, [[1.5, -2]], True)
