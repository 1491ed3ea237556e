"""Prints the rows of scripts/bench --peers that a user would choose by, as a Markdown table.

usage: headlines.py RESULTS
"""

from collections.abc import Iterator

from results import Results, load_from_arguments
from table import duration, memory_ratio

# Under each heading, labels by the case. A name that ends in "/" is the geometric mean of its rows.
HEADLINES = {
    "Inference, against ONNX Runtime": {
        "model/mlp": "Small MLP, one request",
        "realtime/lstm": "LSTM in real time, 128 samples",
        "model/dilated_conv1d": "Audio convolutions, 512 samples",
        "model/transformer": "Small transformer, 32 steps",
        "model/mobilenet_v2": "MobileNetV2, one image",
        "model/resnet18": "ResNet-18, one image",
        "model/minilm_16": "MiniLM, 16 tokens",
        "model/minilm_128": "MiniLM, 128 tokens",
    },
    "Training and ops, against libtorch or PyTorch": {
        "training/mlp": "MLP training step",
        "training/cnn": "CNN training step",
        "gpt/context_1024": "GPT training step",
        "routing/tsp20_step": "Routing training step",
        "add_16": "Adding 16 floats",
        "op/matmul_1024x1024x1024": "Matrix product, 1024 x 1024",
        "op/": "Ops, geometric mean",
    },
}


def speedups_of(results: Results, name: str) -> dict[int, float]:
    """By the number of threads."""
    if name.endswith("/"):
        means = {n: results.mean_speedup(name, n) for n in results.thread_counts}
        return {threads: mean[0] for threads, mean in means.items() if mean}
    return {row.threads: row.speedup for row in results.rows if row.name == name and row.speedup}


def lines(results: Results) -> Iterator[list[str]]:
    counts = results.thread_counts
    ratios = (f"Speed ratio, {n} thread{'s' * (n > 1)}" for n in counts)
    titles = ["Work", "nd, on one thread", "Peer", *ratios, "Memory ratio"]
    yield titles
    yield ["---"] * len(titles)
    for cases in HEADLINES.values():
        for name, label in cases.items():
            if not (speedups := speedups_of(results, name)):
                continue
            is_mean = name.endswith("/")
            row = next(r for r in results.rows if r.name == name or (is_mean and name in r.name))
            yield [
                label,
                "" if is_mean else duration(row.nd.time),
                row.engine,
                *(f"**{speedups[n]:.2f}**" if n in speedups else "" for n in counts),
                memory_ratio(row),
            ]


def main() -> None:
    for cells in lines(load_from_arguments(__doc__)):
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
