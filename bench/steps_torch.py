"""Times PyTorch as most people call it, from Python, and prints results as timing.cpp does.

usage: steps_torch.py THREADS REGEX [cuda]
"""

import itertools
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor, nn

Body = Callable[[], object]

EXAMPLES = 60_000
BATCH = 64
LARGE = 16384, 4096


def mlp() -> nn.Module:
    hidden = [nn.Linear(784, 256), nn.RReLU(), nn.Linear(256, 128), nn.RReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10))


def cnn() -> nn.Module:
    layers = [nn.Conv2d(1, 32, 3, padding=1), nn.RReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(32, 64, 3, padding=1), nn.RReLU(), nn.MaxPool2d(2), nn.Flatten()]
    layers += [nn.Dropout(0.25), nn.Linear(3136, 128), nn.RReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*layers)


def captured(body: Body) -> Body:
    """As a CUDA graph, after the warm-up on a side stream that capturing needs."""
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            body()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        body()
    replay: Body = graph.replay
    return replay


def training(network: nn.Module, capture: bool = False) -> Body:
    images = torch.randint(256, (EXAMPLES, 1, 28, 28), dtype=torch.uint8)
    labels = torch.randint(10, (EXAMPLES,))
    batches = itertools.cycle(torch.randperm(EXAMPLES).split(BATCH)[:-1])
    batch, loss = next(batches).clone(), torch.zeros(())
    adam = torch.optim.Adam(network.parameters(), fused=True, capturable=capture)

    def learn() -> None:
        adam.zero_grad()
        logits = network(images.index_select(0, batch) / 255)
        mean = nn.functional.cross_entropy(logits, labels.index_select(0, batch))
        torch.autograd.backward(mean)
        adam.step()
        loss.copy_(mean.detach())

    run = captured(learn) if capture else learn

    def step() -> float:
        batch.copy_(next(batches))
        run()
        return float(loss.item())

    return step


def inference(network: nn.Module, x: Tensor) -> Body:
    network.eval().requires_grad_(False)
    return captured(lambda: network(x))


def small_mlp() -> Body:
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    return inference(nn.Sequential(*layers, nn.Softmax(-1)), torch.randn(1, 64))


def resnet() -> Body:
    import timm  # it takes seconds, and only this case needs it

    return inference(timm.create_model("resnet18"), torch.randn(1, 3, 224, 224))


def on_large(op: Callable[[Tensor], Tensor]) -> Body:
    x = torch.randn(LARGE)
    return lambda: op(x)


def cnn_channels_last() -> nn.Module:
    network = cnn()
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return network


# By the case's name and the setup. The table takes each case from its best setup.
CPU_CASES: dict[tuple[str, str], Callable[[], Body]] = {
    ("training/mlp_python", ""): lambda: training(mlp()),
    ("training/cnn_python", ""): lambda: training(cnn()),
    ("training/cnn_python", "channels last"): lambda: training(cnn_channels_last()),
}
GPU_CASES: dict[tuple[str, str], Callable[[], Body]] = {
    ("gpu/training_mlp_eager", ""): lambda: training(mlp()),
    ("gpu/training_mlp", ""): lambda: training(mlp(), capture=True),
    ("gpu/mlp", ""): small_mlp,
    ("gpu/resnet18", ""): resnet,
    ("gpu/tanh", ""): lambda: on_large(torch.tanh),
    ("gpu/softmax", ""): lambda: on_large(lambda x: x.softmax(-1)),
    ("gpu/rrelu", ""): lambda: on_large(nn.RReLU()),
}


def sample(body: Body, finish: Body, seconds: float) -> Counter[float]:
    times: Counter[float] = Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end or times.total() < 3:
        start = time.perf_counter_ns()
        body()
        finish()
        times[float(f"{time.perf_counter_ns() - start:.3g}")] += 1
    return times


def main(threads: int, pattern: str, on_gpu: bool) -> None:
    torch.set_num_threads(threads)
    if on_gpu:
        torch.set_default_device("cuda")
    finish: Body = torch.cuda.synchronize if on_gpu else lambda: None
    for (name, setup), prepare in (GPU_CASES if on_gpu else CPU_CASES).items():
        if re.search(pattern, name):
            body = prepare()
            sample(body, finish, 0.05)
            samples = sorted(sample(body, finish, 0.1).items())
            result = {"name": name, "threads": threads, "setup": setup, "samples": samples}
            print(json.dumps(result))


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[3:] not in ([], ["cuda"]):
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2], on_gpu=len(sys.argv) == 4)
