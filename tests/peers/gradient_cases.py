"""Exports models from PyTorch, each with the gradients that PyTorch finds in float64.

usage: gradient_cases.py FOLDER

An exporter that folds constants renames and changes some parameters. Those are left out of its
case, and compared in the case that is not folded.
"""

import copy
import itertools
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import timm
import torch
from torch import Tensor, nn

from networks import Recurrent, separable, small_models, with_statistics


def models() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    """Each with the shape of its input."""
    cnn = [nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    cnn += [separable(16, 32, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)]
    encoder = nn.TransformerEncoderLayer(32, 4, 64, activation="gelu", batch_first=True)
    return {
        "cnn": (with_statistics(nn.Sequential(*cnn)), (4, 3, 32, 32)),
        "resnet18": (timm.create_model("resnet18.a1_in1k", pretrained=True), (2, 3, 64, 64)),
        "lstm": (Recurrent(nn.LSTM(8, 24, 2, batch_first=True, bidirectional=True), 5), (3, 12, 8)),
        "gru": (Recurrent(nn.GRU(8, 24, 2), 5), (12, 3, 8)),
        "gpt": (small_models()["transformer"][0], (3, 16, 64)),
        "encoder": (nn.TransformerEncoder(encoder, 2, enable_nested_tensor=False), (3, 10, 32)),
    }


def write_case(folder: Path, model: nn.Module, x: Tensor, dynamo: bool, folds: bool) -> None:
    folder.mkdir(parents=True)
    torch.onnx.export(
        model,
        (x,),
        folder / "model.onnx",
        dynamo=dynamo,
        optimize=folds,
        do_constant_folding=folds,
        verbose=False,
    )
    initializers = onnx.load(folder / "model.onnx").graph.initializer
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in initializers}

    wide = copy.deepcopy(model).double()
    arrays = {"x": x.double().requires_grad_()}
    for name, parameter in wide.named_parameters():
        if not folds or np.array_equal(stored.get(name, []), parameter.detach().numpy()):
            arrays[name] = parameter
    y = wide(arrays["x"])
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    (exported,) = session.run(None, {session.get_inputs()[0].name: x.numpy()})
    if not np.allclose(exported, y.detach().numpy(), atol=1e-3):
        # onnxscript 0.5 folds ResNet-18 wrongly.
        print(f"{folder.name} is left out: by ONNX Runtime, the file is not the model")
        shutil.rmtree(folder)
        return
    weights = torch.randn(y.shape)
    gradients = torch.autograd.grad(y, list(arrays.values()), weights.double())
    np.save(folder / "x.npy", x.numpy())
    np.save(folder / "weights.npy", weights.numpy())
    named = {name: gradient.numpy() for name, gradient in zip(arrays, gradients, strict=True)}
    np.savez(folder / "gradients.npz", allow_pickle=False, **named)


def main(root: Path) -> None:
    torch.manual_seed(1)
    exports_recurrent = not version("onnxscript").startswith("0.5.")  # which fails on them
    for name, (model, shape) in models().items():
        # The older exporter merges parameters that are equal, as new ones may be.
        for parameter in model.parameters():
            parameter.data += 0.01 * torch.randn(parameter.shape)
        for dynamo, folds in itertools.product((False, True), repeat=2):
            if dynamo and isinstance(model, Recurrent) and not exports_recurrent:
                continue
            folder = root / (name + "_dynamo" * dynamo + "_folded" * folds)
            write_case(folder, model.eval(), torch.randn(shape), dynamo, folds)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
