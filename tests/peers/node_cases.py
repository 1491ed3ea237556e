"""Writes ONNX's own node cases in the layout of its test data, and counts ONNX Runtime's passes.

usage: node_cases.py FOLDER

Only the cases whose inputs and outputs are all numeric tensors are written.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases


def is_numeric(case):
    ports = [*case.model.graph.input, *case.model.graph.output]
    return all(port.type.tensor_type.elem_type not in (0, TensorProto.STRING) for port in ports)


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def write(folder, case):
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    for number, (inputs, outputs) in enumerate(case.data_sets):
        target = folder / f"test_data_set_{number}"
        target.mkdir()
        for stem, values in ("input", inputs), ("output", outputs):
            for i, value in enumerate(values):
                tensor = numpy_helper.from_array(as_array(value))
                (target / f"{stem}_{i}.pb").write_bytes(tensor.SerializeToString())


def runtime_passes(case):
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString())
        for inputs, outputs in case.data_sets:
            names = [port.name for port in case.model.graph.input]
            results = session.run(None, dict(zip(names, map(as_array, inputs), strict=True)))
            for result, expected in zip(results, outputs, strict=True):
                np.testing.assert_allclose(result, as_array(expected), case.rtol, case.atol)
    except Exception:
        return False
    return True


def main(root):
    onnxruntime.set_default_logger_severity(4)
    cases = [case for case in collect_testcases(None) if is_numeric(case)]
    for case in cases:
        write(root / case.name, case)
    passes = sum(map(runtime_passes, cases))
    print(f"ONNX Runtime {onnxruntime.__version__} passes {passes} of {len(cases)} cases")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
