"""Checks that examples/generate.cpp picks the tokens that ONNX Runtime does.

usage: check_generation.py GENERATE [FOLDER]...

Each FOLDER is a decoder from bench/export_hub_models.py. Without any, it makes a small one.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

SMALL = """
<ir_version: 10, opset_import: ["": 23]>
small (int64[1, n] input_ids, float[1, 2, p, 16] past_0, float[1, 2, p, 16] past_1)
    => (float[1, n, 600] logits, float[1, 2, t, 16] present_0, float[1, 2, t, 16] present_1) {
    x = Gather(table, input_ids)
    k = MatMul(x, of_keys)
    v = MatMul(x, of_values)
    y, present_0, present_1 = Attention<is_causal=1, q_num_heads=4, kv_num_heads=2, scale=0.05>(
        x, k, v, , past_0, past_1)
    z = MatMul(y, back)
    tied = Transpose<perm=[1, 0]>(table)
    logits = MatMul(z, tied)
}"""


def write_small(folder):
    random = np.random.default_rng(1)
    model = onnx.parser.parse_model(SMALL)
    shapes = {"table": (600, 64), "of_keys": (64, 32), "of_values": (64, 32), "back": (64, 64)}
    for name, shape in shapes.items():
        weights = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, folder / "model.onnx")
    empty = np.zeros((1, 2, 0, 16), np.float32)
    return {"input_ids": np.array([[5, 17, 400]]), "past_0": empty, "past_1": empty}


def starting_inputs(folder):
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    inputs = {}
    for i, port in enumerate(model.graph.input):
        x = numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/input_{i}.pb"))
        inputs[port.name] = x[:, :, :0] if port.name.startswith("past_") else x
    return inputs


def check(program, folder, inputs, scratch, count=80):
    others = {k: x for k, x in inputs.items() if k != "input_ids" and not k.startswith("past_")}
    np.savez(scratch / "others.npz", **others)
    words = [program, folder / "model.onnx", str(count), scratch / "others.npz"]
    printed = subprocess.check_output(words + [str(token) for token in inputs["input_ids"][0]])

    session = onnxruntime.InferenceSession(folder / "model.onnx")
    expected = []
    for _ in range(count):
        logits, *cache = session.run(None, inputs)
        expected.append(int(logits[0, -1].argmax()))
        inputs = inputs | {f"past_{i}": x for i, x in enumerate(cache)}
        inputs["input_ids"] = np.array([expected[-1:]])
    assert [int(token) for token in printed.split()] == expected, (folder, printed, expected)
    print(f"{folder.name}: the same {count} tokens, {len(set(expected))} of them distinct")


def main(program, folders):
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for folder in map(Path, folders):
            check(program, folder, starting_inputs(folder), scratch)
        if not folders:
            check(program, scratch, write_small(scratch), scratch)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
