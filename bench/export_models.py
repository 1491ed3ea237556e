"""Exports models from PyTorch, and fetches two pretrained ones by name.

usage: export_models.py FOLDER

Each goes to FOLDER/NAME as a conformance case, with ONNX Runtime's outputs. Those for the benchmark
also get the inputs to time, as one or more NAME/*.npz. Those are the small models from the older of
PyTorch's exporters, which ONNX Runtime optimizes best, and the pretrained ones.
"""

import shutil
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from torch import nn

from cases import Arrays, write_data_sets
from networks import Recurrent, small_models, with_statistics


def noise(shape: Sequence[int]) -> Arrays:
    return {"x": torch.randn(tuple(shape)).numpy()}


def export(folder: Path, model: nn.Module, shape: Sequence[int], axis: int, dynamo: bool) -> None:
    folder.mkdir(parents=True)
    shapes = [
        [*shape[:axis], length, *shape[axis + 1 :]] for length in (shape[axis] + 2, shape[axis])
    ]
    # The newer exporter unrolls a recurrent layer, and so fixes its length.
    fixed = dynamo and isinstance(model, Recurrent)
    torch.onnx.export(
        model.eval(),
        (torch.zeros(shapes[0]),),
        folder / "model.onnx",
        input_names=["x"],
        dynamo=dynamo,
        dynamic_axes=None if dynamo else {"x": {axis: "n"}},
        dynamic_shapes=({axis: "n"},) if dynamo and not fixed else None,
        verbose=False,
    )
    write_data_sets(folder, [noise(shapes[0]), noise(shapes[0 if fixed else 1])])
    if not dynamo:
        np.savez(folder / f"{folder.name}.npz", x=noise(shape)["x"])


def fetch_minilm(folder: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copy(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), folder)
    random = np.random.default_rng(1)

    def sentences(count: int, length: int) -> Arrays:
        ids = random.integers(1000, 30000, (count, length))
        mask = np.ones_like(ids)
        mask[1:, length // 2 :] = 0
        return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}

    sizes = (2, 256), (1, 1), (1, 7), (2, 33), (1, 128)
    write_data_sets(folder, [sentences(*size) for size in sizes])
    for length in 16, 128:
        np.savez(folder / f"minilm_{length}.npz", allow_pickle=False, **sentences(1, length))


def main(root: Path) -> None:
    torch.manual_seed(1)
    models = small_models()
    resnet = timm.create_model("resnet18.a1_in1k", pretrained=True)
    image = (1, 3, 224, 224), 0
    models["resnet18"] = (resnet, *image)
    models["mobilenet_v2"] = (with_statistics(timm.create_model("mobilenetv2_100")), *image)
    exports_recurrent = not version("onnxscript").startswith("0.5.")  # which fails on them
    for name, (model, shape, axis) in models.items():
        export(root / name, model, shape, axis, dynamo=False)
        if exports_recurrent or not isinstance(model, Recurrent):
            export(root / f"{name}_dynamo", model, shape, axis, dynamo=True)
    fetch_minilm(root / "minilm")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
