"""Times in PyTorch or JAX what compile.cpp does in nd, and prints the result in the same way.

usage: compile_peers.py torch|torch.compile|jax.jit CASE THREADS

It prints nothing for a case that the engine does not have.
"""

import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

Array = Any  # of either library
Body = Callable[[], object]

HEADS = (1, 16, 512, 64)
SHAPES: dict[str, list[tuple[int, ...]]] = {
    "relu_multiply_add_16M": [(1 << 24,)] * 2,
    "squared_distance_16M": [(1 << 24,)] * 2,
    "gelu_1M": [(1 << 20,)],
    "layer_norm_1M": [(1024, 1024), (1024,), (1024,)],
    "adam_1M": [(1 << 20,)] * 4,
    "attention_16x512": [HEADS, HEADS, HEADS, (512, 512)],
}


def functions_of(library: Any, relu: Any, softmax: Any) -> dict[str, Callable[..., Any]]:
    def layer_norm(x: Array, scale: Array, shift: Array) -> Array:
        centred = x - x.mean(-1)[:, None]
        variance = (centred * centred).mean(-1)[:, None]
        return centred / library.sqrt(variance + 1e-5) * scale + shift

    return {
        "relu_multiply_add_16M": lambda x, y: relu(x * y + x),
        "squared_distance_16M": lambda x, y: library.square(x - y).sum(),
        "gelu_1M": lambda x: (
            0.5 * x * (1 + library.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
        ),
        "layer_norm_1M": layer_norm,
        "attention_16x512": lambda q, k, v, mask: softmax(q @ k.mT * 0.125 + mask, -1) @ v,
    }


def torch_body(name: str, threads: int, compiles: bool) -> Body | None:
    import torch

    from learning_torch import VOCABULARY, Gpt, vectorizing_compile

    torch.set_num_threads(threads)
    prepare: Any = vectorizing_compile if compiles else lambda function: function
    if name == "transformer_step":
        model = Gpt(256, layers=6)
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        tokens, labels = torch.randint(VOCABULARY, (2, 8, 256))
        loss_of = prepare(
            lambda: torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), labels.flatten())
        )

        def step() -> None:
            loss_of().backward()
            optimizer.step()
            optimizer.zero_grad()

        return step
    if name not in SHAPES:
        return None

    def adam(parameter: Array, gradient: Array, mean: Array, variance: Array) -> None:
        mean.mul_(0.9).add_(gradient, alpha=0.1)
        variance.mul_(0.999).addcmul_(gradient, gradient, value=0.001)
        parameter.sub_(mean * 1e-3 / (torch.sqrt(variance * 1.1) + 1e-8))

    function = prepare({**functions_of(torch, torch.relu, torch.softmax), "adam_1M": adam}[name])
    arrays = [torch.rand(shape) for shape in SHAPES[name]]
    return lambda: function(*arrays)


def jax_body(name: str) -> Body | None:
    import jax

    if name not in SHAPES:
        return None
    arrays = [jax.random.uniform(jax.random.key(i), shape) for i, shape in enumerate(SHAPES[name])]
    jax.block_until_ready(arrays)
    if name != "adam_1M":
        function = jax.jit(functions_of(jax.numpy, jax.nn.relu, jax.nn.softmax)[name])
        return lambda: function(*arrays).block_until_ready()

    def adam(gradient: Array, parameter: Array, mean: Array, variance: Array) -> list[Array]:
        mean = mean * 0.9 + gradient * 0.1
        variance = variance * 0.999 + gradient * gradient * 0.001
        return [parameter - mean * 1e-3 / (jax.numpy.sqrt(variance * 1.1) + 1e-8), mean, variance]

    update = jax.jit(adam, donate_argnums=(1, 2, 3))  # which lets it write in place

    def step() -> None:
        arrays[1:] = jax.block_until_ready(update(*arrays))

    return step


def nanoseconds_of(body: Body) -> int:
    start = time.perf_counter_ns()
    body()
    return time.perf_counter_ns() - start


def measure(engine: str, name: str, threads: int) -> None:
    # XLA has a thread for each CPU that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    body = jax_body(name) if engine == "jax.jit" else torch_body(name, threads, engine != "torch")
    if body is None:
        return
    first = nanoseconds_of(body)
    times: list[int] = []
    while len(times) < 6 or sum(times) < 3e8:
        times.append(nanoseconds_of(body))
    samples = [[statistics.median(times[len(times) // 2 :]), 1]]
    print(json.dumps({"name": engine, "samples": samples, "first_call": first}))


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["torch" | "torch.compile" | "jax.jit" as engine, name, threads]:
            measure(engine, name, int(threads))
        case _:
            sys.exit(__doc__)
