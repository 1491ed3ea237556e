"""Prints the name, the FLOPs and the file of inputs of each model to time, the smallest first.

usage: count_flops.py FOLDER, which export_models.py made

It counts a multiplication and an addition for each term of the matrix products, convolutions and
recurrent layers, as if they were computed directly. The shapes are those of a run on the inputs.
"""

import math
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

COUNTED = ("MatMul", "Gemm", "Conv", "ConvTranspose", "LSTM", "GRU", "RNN")


def terms(node: onnx.NodeProto, shapes: Mapping[str, Sequence[int]]) -> int:
    x, weight = shapes[node.input[0]], shapes[node.input[1]]
    if node.op_type in ("LSTM", "GRU", "RNN"):
        return x[0] * x[1] * (math.prod(weight) + math.prod(shapes[node.input[2]]))
    if node.op_type == "ConvTranspose":
        return math.prod(x) * math.prod(weight[1:])
    result = shapes[node.output[0]]
    if node.op_type == "Conv":
        return math.prod(result) * math.prod(weight[1:])
    if node.op_type == "Gemm":  # whose operands may be transposed
        return math.prod(x) * result[1]
    return math.prod(result) * x[-1]


def count(inputs: Path) -> int:
    model = onnx.load(inputs.with_name("model.onnx"))
    nodes = [node for node in model.graph.node if node.op_type in COUNTED]
    arrays = dict(np.load(inputs))
    shapes: dict[str, Sequence[int]] = {name: array.shape for name, array in arrays.items()}
    shapes |= {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    operands = {name for node in nodes for name in (*node.input[:3], node.output[0]) if name}
    unknown = sorted(operands - shapes.keys())
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in unknown)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(unknown, arrays)
    shapes |= {name: value.shape for name, value in zip(unknown, values, strict=True)}
    return 2 * sum(terms(node, shapes) for node in nodes)


def main(root: Path) -> None:
    for flops, inputs in sorted((count(inputs), inputs) for inputs in root.glob("*/*.npz")):
        print(f"model/{inputs.stem}", flops, inputs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
