"""Times in PyTorch what learning.cpp does in nd, and prints the result in the same way.

usage: learning_torch.py [CASE THREADS]

Without arguments, it lists the cases.
"""

import ctypes
import json
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from routing_torch import AttentionModel, Decoder, tour_lengths
from steps_torch import Body, sample

VOCABULARY, WIDTH, HEADS, LAYERS = 96, 128, 4, 4  # of the GPT


def update(network: nn.Module, adam: torch.optim.Optimizer, loss: Tensor) -> float:
    torch.autograd.backward(loss)
    nn.utils.clip_grad_norm_(network.parameters(), 1, foreach=True)
    adam.step()
    adam.zero_grad()
    return float(loss.item())


def routing_step(stepwise: bool) -> Body:
    model = AttentionModel()
    rollout = model.rollout_stepwise if stepwise else model.rollout
    adam = torch.optim.Adam(model.parameters(), lr=1e-4, fused=True)
    baseline: float | None = None

    def step() -> float:
        nonlocal baseline
        points = torch.rand(512, 20, 2)
        tours, log_likelihood = rollout(points)
        costs = tour_lengths(points, tours)
        cost = float(costs.mean())
        baseline = cost if baseline is None else 0.8 * baseline + 0.2 * cost
        return update(model, adam, ((costs - baseline) * log_likelihood).mean())

    return step


def greedy_solve() -> Body:
    return partial(AttentionModel().eval().solve, torch.rand(1024, 20, 2))


def vectorizing_compile(function: Callable[..., Any]) -> Any:
    """conda-forge's torch.compile falls back to scalar code unless it finds SLEEF loaded."""
    sleef = str(Path(sys.prefix) / "lib" / "libsleef.so")
    ctypes.CDLL(sleef, ctypes.RTLD_GLOBAL)
    os.environ["LD_PRELOAD"] = sleef  # for the process in which it tries the instructions out
    return torch.compile(function)


def compiled(prepare: Callable[[], Body]) -> Body:
    """With torch.compile on the encoder and on each part of the decoder."""
    for owner, name in (AttentionModel, "encode"), (Decoder, "tours"), (Decoder, "log_likelihood"):
        setattr(owner, name, vectorizing_compile(getattr(owner, name)))
    return prepare()


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH))
        self.mix = nn.Linear(WIDTH, WIDTH)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: Tensor) -> Tensor:
        queries, keys, values = self.project(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
        x = x + self.mix(heads.transpose(1, 2).flatten(2))
        y: Tensor = x + self.feed_forward(x)
        return y


class Gpt(nn.Module):
    """That of examples/gpt.hpp."""

    def __init__(self, context: int, layers: int = LAYERS) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.randn(context, WIDTH))
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        blocks = [Block() for _ in range(layers)]
        self.rest = nn.Sequential(*blocks, nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY))

    def forward(self, tokens: Tensor) -> Tensor:
        logits: Tensor = self.rest(self.tokens(tokens) + self.positions)
        return logits


def gpt_step(context: int) -> Body:
    model = Gpt(context)
    adam = torch.optim.AdamW(model.parameters(), weight_decay=0.1, fused=True)
    data = torch.randint(VOCABULARY, (64, 2, context))

    def step() -> float:
        tokens, labels = data[torch.randint(len(data), ())]
        return update(model, adam, functional.cross_entropy(model(tokens[None])[0], labels))

    return step


CASES: dict[str, Callable[[], Body]] = {
    "routing/tsp20_step": partial(routing_step, stepwise=False),
    "routing/tsp20_step+stepwise_peer": partial(routing_step, stepwise=True),
    "routing/tsp20_step+compiled_peer": partial(compiled, partial(routing_step, stepwise=False)),
    "routing/tsp20_greedy": greedy_solve,
    "routing/tsp20_greedy+compiled_peer": partial(compiled, greedy_solve),
    **{f"gpt/context_{context}": partial(gpt_step, context) for context in (1024, 2048, 4096)},
}


def status_bytes(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def measure(name: str, threads: int) -> None:
    torch.set_num_threads(threads)
    torch.manual_seed(1)
    # The first optimizer imports much Python, which is no memory of the model's.
    torch.optim.Adam([torch.zeros(1)], fused=True).step()
    Path("/proc/self/clear_refs").write_text("5")
    before = status_bytes("VmRSS:")
    body = CASES[name]()
    for _ in range(3):
        body()
    samples = sorted(sample(body, lambda: None, 1, 0.08).items())
    memory = status_bytes("VmHWM:") - before
    result = {"name": name, "threads": threads, "memory": memory, "samples": samples}
    print(json.dumps(result))


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            print(*CASES, sep="\n")
        case [name, threads] if name in CASES:
            measure(name, int(threads))
        case _:
            sys.exit(__doc__)
