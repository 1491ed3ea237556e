"""Times PyTorch as most people call it, from Python, and prints results as timing.cpp does.

usage: steps_torch.py THREADS REGEX
"""

import itertools
import json
import re
import sys
import time
from collections import Counter
from collections.abc import Callable

import torch
from torch import nn

Body = Callable[[], object]
# By the case's name and the setup. The table takes each case from its best setup.
Cases = dict[tuple[str, str], Callable[[], Body]]

EXAMPLES = 60_000
BATCH = 64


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


def cnn_channels_last() -> nn.Module:
    network = cnn()
    for parameter in network.parameters():
        if parameter.ndim == 4:
            parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
    return network


CASES: Cases = {
    ("training/mlp_python", ""): lambda: training(mlp()),
    ("training/cnn_python", ""): lambda: training(cnn()),
    ("training/cnn_python", "channels last"): lambda: training(cnn_channels_last()),
}


def sample(body: Body, finish: Body, calls: int, seconds: float) -> Counter[float]:
    times: Counter[float] = Counter()
    end = time.monotonic() + seconds
    while time.monotonic() < end or times.total() < 3:
        start = time.perf_counter_ns()
        for _ in range(calls):
            body()
        finish()
        times[float(f"{(time.perf_counter_ns() - start) / calls:.3g}")] += 1
    return times


def measure(name: str, setup: str, body: Body, finish: Body = lambda: None, calls: int = 1) -> None:
    sample(body, finish, calls, 0.05)
    samples = sorted(sample(body, finish, calls, 0.1).items())
    result = {"name": name, "threads": torch.get_num_threads(), "setup": setup, "samples": samples}
    print(json.dumps(result), flush=True)


def main(threads: int, pattern: str) -> None:
    torch.set_num_threads(threads)
    for (name, setup), prepare in CASES.items():
        if re.search(pattern, name):
            measure(name, setup, prepare())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(int(sys.argv[1]), sys.argv[2])
