"""Writes models with ONNX Runtime's outputs, in the layout of ONNX's test data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

Arrays = Mapping[str, NDArray[Any]]


def write_data_sets(folder: Path, data_sets: Sequence[Arrays], by_reference: bool = False) -> None:
    """Runs folder/model.onnx on each set of inputs. The first must be the largest.

    With by_reference, the outputs are those of ONNX's reference evaluator.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    runner = ReferenceEvaluator(str(folder / "model.onnx")) if by_reference else session
    for number, inputs in enumerate(data_sets):
        target = folder / f"test_data_set_{number}"
        target.mkdir(exist_ok=True)
        ordered = [inputs[port.name] for port in session.get_inputs()]
        for stem, arrays in ("input", ordered), ("output", runner.run(None, dict(inputs))):
            for i, array in enumerate(arrays):
                tensor = numpy_helper.from_array(np.asarray(array))
                (target / f"{stem}_{i}.pb").write_bytes(tensor.SerializeToString())
