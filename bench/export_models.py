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
from torch import Tensor, nn

from cases import Arrays, write_data_sets


class Recurrent(nn.Module):
    """A recurrent layer with a linear one on top, as in a model of an amplifier."""

    def __init__(self, cell: nn.RNNBase, outputs: int) -> None:
        super().__init__()
        self.cell = cell
        self.head = nn.Linear(cell.hidden_size * (2 if cell.bidirectional else 1), outputs)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.head(self.cell(x)[0])
        return result


class Block(nn.Module):
    """A causal transformer block."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.mix = nn.Linear(width, width)
        self.feed = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).chunk(3, -1)
        q, k, v = (p.reshape(x.shape[0], x.shape[1], self.heads, -1).transpose(1, 2) for p in parts)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(mixed.transpose(1, 2).reshape(x.shape))
        result: Tensor = x + self.feed(x)
        return result


def separable(inputs: int, outputs: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, stride, 1, groups=inputs),
        nn.BatchNorm2d(inputs),
        nn.ReLU6(),
        nn.Conv2d(inputs, outputs, 1),
        nn.Hardswish(),
    )


def small_models() -> dict[str, tuple[nn.Module, tuple[int, ...], int]]:
    """Each with the shape of its input, and the axis of that which may vary."""
    mlp = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    cnn = [nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    cnn += [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    cnn += [nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10)]
    mobile = [nn.Conv2d(3, 16, 3, 2, 1), separable(16, 32, 1), separable(32, 64, 2)]
    mobile += [separable(64, 128, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, 10)]
    dilated: list[nn.Module] = [nn.Conv1d(1, 16, 1)]
    for level in range(6):
        dilated += [nn.Conv1d(16, 16, 3, padding=2**level, dilation=2**level), nn.Tanh()]
    generator: list[nn.Module] = [nn.ConvTranspose2d(100, 128, 4)]
    for inputs, outputs in (128, 64), (64, 32), (32, 3):
        generator += [
            nn.BatchNorm2d(inputs),
            nn.ReLU(),
            nn.ConvTranspose2d(inputs, outputs, 4, 2, 1),
        ]
    return {
        "mlp": (nn.Sequential(*mlp, nn.Softmax(-1)), (1, 64), 0),
        "lstm": (Recurrent(nn.LSTM(1, 32, batch_first=True), 1), (1, 128, 1), 1),
        "lstm_batched": (Recurrent(nn.LSTM(64, 256), 10), (32, 16, 64), 0),
        "gru": (Recurrent(nn.GRU(40, 96, 2, bidirectional=True), 12), (50, 1, 40), 0),
        "cnn": (nn.Sequential(*cnn), (1, 1, 28, 28), 0),
        "separable_cnn": (nn.Sequential(*mobile), (1, 3, 96, 96), 0),
        "dilated_conv1d": (nn.Sequential(*dilated, nn.Conv1d(16, 1, 1)), (1, 1, 512), 2),
        "generator": (nn.Sequential(*generator, nn.Tanh()), (1, 100, 1, 1), 0),
        "transformer": (nn.Sequential(Block(64, 4), Block(64, 4)), (1, 32, 64), 1),
    }


def with_statistics(model: nn.Module) -> nn.Module:
    """Fits an untrained image model's batch normalizations to noise, or its values would vanish."""
    with torch.no_grad():
        for _ in range(30):
            model.train()(torch.randn(2, 3, 96, 96))
    return model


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
