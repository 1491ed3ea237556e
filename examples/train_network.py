"""Trains a small network on a sine wave, saves it as ONNX, and runs that on NumPy's arrays."""

import tempfile
from pathlib import Path

import numpy as np

import nd


class Wave(nd.Layer):
    def __init__(self, random: nd.Generator) -> None:
        super().__init__()
        self.hidden = self.add_layer("hidden", nd.Dense(1, 32, generator=random))
        self.out = self.add_layer("out", nd.Dense(32, 1, generator=random))

    def compute(self, x: nd.Array) -> nd.Array:
        return self.out(nd.tanh(self.hidden(x)))


random = nd.Generator(1)
network = nd.Graph().add_input("x").add_layer("y", Wave(random))
adam = nd.train.Optimizer(network.parameters(), learning_rate=0.02)


@nd.compile
def step(x: nd.Array, y: nd.Array, rate: float) -> nd.Array:
    loss = nd.mean(nd.square(network(x, training=True) - y))
    loss.backward()
    adam.step(rate)
    return loss


for i in range(1000):
    with nd.workspace("batch"):  # the arrays of the block live in this workspace
        x = random.uniform((64, 1), -3, 3)
        loss = float(step(x, nd.sin(x), 1 - i / 1000))
nd.assert_no_workspaces_open()

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "wave.onnx"
    nd.onnx.save(path, network, [nd.zeros((2, 1))])
    angles = np.linspace(-3, 3, 7, dtype=np.float32).reshape(-1, 1)
    model = nd.onnx.load(path)
    sines = np.asarray(model.run({"x": angles})["y"])

print(f"the last loss is {loss:.5f}")
assert np.allclose(sines, np.sin(angles), atol=0.1)
