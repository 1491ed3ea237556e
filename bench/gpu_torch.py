"""PyTorch's side of the GPU benchmarks, whose other side is gpu.cpp.

usage: gpu_torch.py export FOLDER   writes each model, with an input and PyTorch's output on the CPU
       gpu_torch.py time REGEX      times the cases whose names match

A case whose name ends in _tf32 allows TF32. The others compute in float32, on both sides.
"""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from learning_torch import VOCABULARY, Gpt
from networks import Block, small_models, with_statistics
from routing_torch import AttentionModel, tour_lengths
from steps_torch import Body, Cases, captured, cnn, cnn_channels_last, measure, mlp, training

LARGE = 16384, 4096
STEPS_IN_A_SAMPLE = 10


def models() -> dict[str, tuple[nn.Module, tuple[int, ...]]]:
    """Each with the shape of its input."""
    resnet = with_statistics(timm.create_model("resnet18"))
    mobilenet = with_statistics(timm.create_model("mobilenetv2_100"))
    encoder = nn.Sequential(*(Block(384, 12) for _ in range(6)))
    return {name: (model, shape) for name, (model, shape, _) in small_models().items()} | {
        "resnet18": (resnet, (1, 3, 224, 224)),
        "resnet18_tf32": (resnet, (1, 3, 224, 224)),
        "resnet18_batch32_tf32": (resnet, (32, 3, 224, 224)),
        "mobilenet_v2_tf32": (mobilenet, (1, 3, 224, 224)),
        "encoder_batch8_tf32": (encoder, (8, 256, 384)),
    }


def export(root: Path) -> None:
    for name, (model, shape) in models().items():
        (root / name).mkdir(parents=True, exist_ok=True)
        x = torch.randn(shape)
        torch.onnx.export(model.eval(), (x,), root / name / "model.onnx", dynamo=False)
        np.savez(root / name / "case.npz", x=x.numpy(), y=model(x).detach().numpy())


def inference(model: nn.Module, shape: tuple[int, ...], channels_last: bool) -> Body:
    x = torch.randn(shape)
    layout = torch.channels_last if channels_last else torch.contiguous_format
    x = x.contiguous(memory_format=layout)
    model.cuda().eval().requires_grad_(False)
    for parameter in model.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=layout)
    return captured(lambda: model(x))


def clipped_step(
    network: nn.Module, adam: torch.optim.Optimizer, loss: Callable[[], Tensor]
) -> Body:
    """One graph for the whole step, whose loss the host then reads."""
    last = torch.zeros(())

    def learn() -> None:
        adam.zero_grad()
        value = loss()
        torch.autograd.backward(value)
        nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
        adam.step()
        last.copy_(value.detach())

    run = captured(learn)

    def step() -> float:
        run()
        return float(last.item())

    return step


def routing() -> Body:
    model, baseline = AttentionModel(), torch.zeros(())

    def loss() -> Tensor:
        points = torch.rand(512, 20, 2)
        tours, log_likelihood = model.rollout(points)
        costs = tour_lengths(points, tours)
        return ((costs - baseline.lerp_(costs.mean(), 0.2)) * log_likelihood).mean()

    adam = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True, capturable=True)
    return clipped_step(model, adam, loss)


def gpt() -> Body:
    context, batch = 256, 32
    model, data = Gpt(context), torch.randint(VOCABULARY, (64 * batch, 2, context))

    def loss() -> Tensor:
        tokens, labels = data[torch.randint(len(data), (batch,))].unbind(1)
        return nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())

    adam = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True, capturable=True)
    return clipped_step(model, adam, loss)


def on(op: Callable[..., object], *shapes: tuple[int, ...]) -> Callable[[], Body]:
    return lambda: partial(op, *map(torch.randn, shapes))


def half_add() -> Body:
    return partial(torch.add, torch.randn(LARGE).half(), torch.randn(LARGE).half())


def with_gradient(op: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Callable[[], Body]:
    def prepare() -> Body:
        leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
        slope = torch.randn_like(op(*leaves))
        return lambda: torch.autograd.grad(op(*leaves), leaves, slope)

    return prepare


def embedding() -> Body:
    ids = torch.randint(30_000, (16_384,))
    return with_gradient(lambda table: nn.functional.embedding(ids, table), (30_000, 512))()


def layer_norm(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    result: Tensor = nn.functional.layer_norm(x, scale.shape, scale, shift)
    return result


OPS: dict[str, Callable[[], Body]] = {
    "add_16": on(torch.add, (16,), (16,)),
    "add": on(torch.add, LARGE, LARGE),
    "add_float16": half_add,
    "add_row": on(torch.add, LARGE, LARGE[1:]),
    "greater": on(torch.gt, LARGE, LARGE),
    "tanh": on(torch.tanh, LARGE),
    "gelu": on(nn.functional.gelu, LARGE),
    "rrelu": on(nn.RReLU(), LARGE),
    "softmax": on(lambda x: x.softmax(-1), LARGE),
    "softmax_100": on(lambda x: x.softmax(-1), (600_000, 100)),
    "softmax_50257": on(lambda x: x.softmax(-1), (1024, 50_257)),
    "softmax_axis0": on(lambda x: x.softmax(0), LARGE),
    "softmax_backward": with_gradient(lambda x: x.softmax(-1), LARGE),
    "layer_norm": on(layer_norm, (65_536, 768), (768,), (768,)),
    "layer_norm_backward": with_gradient(layer_norm, (65_536, 768), (768,), (768,)),
    "sum": on(torch.sum, LARGE),
    "sum_axis0": on(lambda x: x.sum(0), LARGE),
    "sum_axis1": on(lambda x: x.sum(1), LARGE),
    "argmax": on(lambda x: x.argmax(1), LARGE),
    "cumsum": on(lambda x: x.cumsum(1), LARGE),
    "argsort": on(lambda x: x.argsort(stable=True), (4_000_000,)),
    "argsort_rows": on(lambda x: x.argsort(stable=True), (4096, 1000)),
    "transposed_copy": on(lambda x: x.t().contiguous(), LARGE),
    "embedding_backward": embedding,
    "linear": on(lambda x, w, b: torch.addmm(b, x, w), (4096, 1024), (1024, 4096), (4096,)),
}


def cases() -> Cases:
    found: Cases = {
        ("training/mlp", "captured"): lambda: training(mlp(), capture=True),
        ("training/cnn", "captured"): lambda: training(cnn(), capture=True),
        ("training/cnn", "channels last"): lambda: training(cnn_channels_last(), capture=True),
        ("training/routing", "captured"): routing,
        ("training/gpt", "captured"): gpt,
    }
    for name, (model, shape) in models().items():
        found[f"model/{name}", "captured"] = partial(inference, model, shape, False)
        if len(shape) == 4:
            found[f"model/{name}", "channels last"] = partial(inference, model, shape, True)
    return found | {(f"op/{name}", ""): prepare for name, prepare in OPS.items()}


def time_all(pattern: str) -> None:
    wanted = {key: prepare for key, prepare in cases().items() if re.search(pattern, key[0])}
    torch.set_num_threads(1)
    torch.set_default_device("cuda")
    torch.backends.cudnn.benchmark = True
    for (name, setup), prepare in wanted.items():
        tf32 = name.endswith("_tf32")
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = tf32
        calls = STEPS_IN_A_SAMPLE if name.startswith("training/") else 1
        measure(name, setup, prepare(), torch.cuda.synchronize, calls)


if __name__ == "__main__":
    torch.manual_seed(1)
    match sys.argv[1:]:
        case ["export", folder]:
            export(Path(folder))
        case ["time", regex]:
            time_all(regex)
        case _:
            sys.exit(__doc__)
