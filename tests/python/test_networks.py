"""Gradients, layers, compiled functions, models and files."""

import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nd


def variable(values):
    return nd.asarray(values, dtype=nd.float64).set_requires_grad()


def test_gradients_pass_through_operators_and_subscripts():
    x = variable([1, 2, 3])
    nd.sum(x[[0, 0, 2]] ** 2 + x[x > 2]).backward()
    assert x.grad.tolist() == [4, 0, 9]
    x.zero_grad()
    assert nd.gradient_of(nd.sum(nd.gradient_of(nd.sum(x**3), x)), x).tolist() == [6, 12, 18]
    with nd.no_grad():
        assert not (x * 2).requires_grad
    assert not nd.no_grad()(nd.exp)(x).requires_grad
    assert x.grad.tolist() == [0, 0, 0]


def test_a_function_of_pythons_gives_a_gradient_or_is_run_again():
    x, calls = variable([0.5, 2]), []
    rounded = nd.with_gradient(
        nd.round(nd.stop_gradient(x)), [x], [x], lambda g, saved: nd.where(saved < 1, g, 0)
    )
    nd.sum(rounded + nd.recompute(lambda t: calls.append(1) or t * t, x)).backward()
    assert (x.grad.tolist(), len(calls)) == ([2, 4], 2)
    with pytest.raises(ZeroDivisionError):
        nd.with_gradient(nd.ones(()), [x], [], lambda g: 1 / 0).backward()


class Block(nd.Layer):
    def __init__(self):
        super().__init__()
        self.dense = self.add_layer("dense", nd.Dense(3, 50))
        self.drop = self.add_layer("drop", nd.Dropout(0.5))
        self.scale = self.add_parameter("scale", [2.0])

    def compute(self, x):
        self.trained = self.training
        return self.drop(self.dense(x)) * self.scale


def test_a_layer_of_pythons_has_its_parts_and_hands_training_on():
    block, x = Block(), nd.ones((4, 3))
    values = {name: np.asarray(p) for name, p in block.parameters().items()}
    assert list(values) == ["dense.bias", "dense.weight", "scale"]
    expected = (np.ones((4, 3)) @ values["dense.weight"] + values["dense.bias"]) * 2
    assert_allclose(block(x), expected, atol=1e-6)
    assert (block.trained, bool(nd.any(block(x, training=True) == 0)), block.trained) == (
        False,
        True,
        True,
    )
    graph = nd.Graph().add_input("x").add_layer("block", block)
    del block
    gc.collect()
    for _ in range(3):
        assert_allclose(graph(x), expected, atol=1e-6)
    with pytest.raises(nd.Error, match="inner dimensions"):
        graph(nd.ones((4, 2)))


def test_a_part_that_is_not_registered_is_an_error():
    class Forgetful(nd.Layer):
        def __init__(self):
            super().__init__()
            self.dense = nd.Dense(1, 1)

        def compute(self, x):
            return self.dense(x)

    for training in True, False:
        with pytest.raises(nd.Error, match=r"not among the network's.*add_layer"):
            nd.sum(Forgetful()(nd.ones((1, 1)), training=training)).backward()


def test_a_graph_and_a_recomputed_part_train_with_their_layer():
    class Outer(nd.Layer):
        def __init__(self):
            super().__init__()
            self.graph = self.add_layer(
                "graph", nd.Graph().add_input("x").add_layer("y", nd.Dense(3, 3))
            )
            self.block = self.add_layer("block", Block())
            self.block.parent = self

        def compute(self, x):
            return nd.recompute(self.block, self.graph(x))

    outer = Outer()
    nd.sum(outer(nd.ones((4, 3)), training=True)).backward()
    assert len(outer.parameters()) == 5
    assert all(nd.any(p.grad != 0) for p in outer.parameters().values())
    outer.whole = nd.Graph().add_input("x").add_layer("outer", outer)
    alive = weakref.ref(outer)
    del outer
    gc.collect()
    assert alive() is None


def test_threads_that_share_a_dropout_draw_different_masks():
    drop, x = nd.Dropout(0.5), nd.ones(200)
    with ThreadPoolExecutor(4) as threads:
        masks = threads.map(lambda _: np.asarray(drop(x, training=True)).tobytes(), range(3000))
        assert len(set(masks)) == 3000


@pytest.mark.parametrize(
    ("layer", "given", "shape"),
    [
        (lambda: nd.Dense(4, 3, bias=False), (2, 4), (2, 3)),
        (
            lambda: nd.Conv(2, 6, (3, 3), stride=2, padding=(1, 0), groups=2),
            (1, 2, 7, 7),
            (1, 6, 4, 3),
        ),
        (lambda: nd.Pool("average", (2,), stride=1), (1, 2, 5), (1, 2, 4)),
        (lambda: nd.Reshape(-1), (2, 3, 4), (2, 12)),
        (lambda: nd.LSTM(4, 3, steps="last", direction="both"), (2, 5, 4), (2, 6)),
        (lambda: nd.GRU(4, 3, steps="state"), (2, 5, 4), (1, 2, 3)),
        (lambda: nd.MultiHeadAttention(4, 2, causal=True), (2, 5, 4), (2, 5, 4)),
        (lambda: nd.BatchNorm(4, axis=-1), (2, 5, 4), (2, 5, 4)),
        (lambda: nd.InstanceNorm(5), (2, 5, 4), (2, 5, 4)),
        (lambda: nd.LayerNorm(4), (2, 4), (2, 4)),
        (lambda: nd.RReLU(generator=nd.Generator(1)), (2,), (2,)),
        (lambda: nd.Activation("gelu"), (2,), (2,)),
    ],
)
def test_each_layer_gets_its_options(layer, given, shape):
    assert layer()(nd.ones(given), training=True).shape == shape


def test_an_optimizer_follows_its_formula_and_its_groups():
    a, b = variable([1.0]), variable([1.0])
    groups = [nd.train.ParameterGroup("b", learning_rate=0.5)]
    sgd = nd.train.Optimizer(
        {"a": a, "b": b}, method="sgd", learning_rate=0.1, momentum=0, groups=groups
    )
    nd.sum(3 * a + 4 * b).backward()
    assert sgd.gradient_norm() == 5
    sgd.step(0.5)
    assert_allclose([a.item(), b.item(), a.grad.item()], [0.85, 0, 0])


def test_a_compiled_function_is_the_function_itself():
    def function(x, *, factor):
        y = nd.relu(x * factor + x) if factor > 0 else -x
        return {"y": y, "more": [nd.linalg.slogdet(y), None, "text"]}

    compiled = nd.compile(function)
    for factor in 2.0, 3.0, -1.0, 4.0:
        x = nd.Generator(1).normal((50, 50))
        actual, expected = compiled(x, factor=factor), function(x, factor=factor)
        assert_array_equal(actual["y"], expected["y"])
        assert actual["more"][0].sign == expected["more"][0].sign
        assert actual["more"][1:] == [None, "text"]
    assert compiled.stats().hits >= 2
    assert compiled.stats().kernels_run < compiled.stats().kernels_recorded
    assert compiled.__name__ == "function"


def test_a_compiled_method_passes_errors_on_and_is_collected():
    class Model:
        def __init__(self):
            self.own = nd.compile(self.method)

        @nd.compile(memory_limit=1 << 20)
        def method(self, n):
            return nd.sort(nd.ones(n)) * (1 // n)

    model = Model()
    with pytest.raises(ZeroDivisionError):
        model.method(0)
    with pytest.raises(nd.WorkspaceFullError):
        model.method(1 << 20)
    assert model.own(1).tolist() == [1]
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert alive() is None


def test_autocast_rounds_products():
    x = nd.full((8, 8), 1.001)
    with nd.autocast(nd.bfloat16):
        assert nd.all(x @ x == 8)
    assert nd.all(x @ x > 8.01)

    def within(dtype):
        with nd.autocast(dtype):
            yield

    first, second = within(nd.bfloat16), within(nd.float16)
    next(first), next(second), first.close()
    assert nd.all(x @ x == 8 * (1 + 2**-10) ** 2)
    second.close()
    assert nd.all(x @ x > 8.016)


def test_a_saved_model_loads_and_trains(tmp_path):
    graph = nd.Graph().add_input("a").add_input("b").add_layer("sum", nd.Add(), ["a", "b"])
    graph.add_layer("y", nd.Dense(2, 3)).set_outputs(["y", "sum"])
    path, a = tmp_path / "model.onnx", np.ones((4, 2), np.float32)
    nd.onnx.save(path, graph, [a, a])
    weight, bias = (np.asarray(graph.parameters()[f"y.{name}"]) for name in ("weight", "bias"))
    for source in path, str(path), path.read_bytes():
        outputs = nd.onnx.load(source).run({"a": a, "b": a * 2})
        assert_allclose(outputs["y"], a * 3 @ weight + bias, atol=1e-6)
        assert_array_equal(outputs["sum"], a * 3)
    tuned = nd.onnx.load(path, trainable=True)
    nd.sum(tuned.run({"a": a, "b": a}, training=True)["y"]).backward()
    assert tuned.parameters()["y.bias"].grad.tolist() == [4, 4, 4]
    with pytest.raises(nd.Error, match='"b"'):
        tuned.run({"a": a})


def test_files_are_numpys(tmp_path):
    nd.save(tmp_path / "a.npy", [[1, 2]])
    nd.save_all(tmp_path / "b.npz", {"x": nd.load(tmp_path / "a.npy")})
    assert np.load(tmp_path / "b.npz")["x"].tolist() == [[1, 2]]
    assert nd.load_all(tmp_path / "b.npz")["x"].tolist() == [[1, 2]]


def test_the_command_comes_with_the_package():
    said = subprocess.run([sys.executable, "-m", "nd", "info"], capture_output=True, check=True)
    assert nd.__version__.encode() in said.stdout
