"""Times `nd run` in each precision, beside ONNX Runtime and PyTorch, and compares its outputs.

usage: precision.py ND MODELS ROUNDS FILTER

MODELS is a folder from export_models.py. It needs the peers' Python, and fetches the quantized
MiniLM and its tokenizer.
"""

import gzip
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic
from tokenizers import Tokenizer

from cases import Arrays

PRECISIONS = "f32", "bf16", "f16", "int8"
MINILM = "Xenova/all-MiniLM-L6-v2"
IMAGES = Path("/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz")

Floats = NDArray[np.float32]


@dataclass
class Case:
    name: str
    model: Path
    inputs: Arrays
    quantized: Path
    examples: Arrays  # a batch, for the cosines
    in_torch: dict[str, Callable[[], object]] = field(default_factory=dict)  # by precision


@dataclass
class Nd:
    program: str
    folder: Path

    def command(self, model: Path, precision: str, inputs: Arrays) -> list[str]:
        words = [self.program, "run", str(model), "--precision", precision, "--json"]
        for name, array in inputs.items():
            np.save(self.folder / f"{name}.npy", array)
            words += ["--input", f"{name}={self.folder / name}.npy"]
        return words

    def output(self, model: Path, precision: str, inputs: Arrays) -> Floats:
        file = self.folder / "output.npz"
        words = [*self.command(model, precision, inputs), "--output", str(file)]
        subprocess.run(words, check=True, capture_output=True)
        return np.asarray(next(iter(np.load(file).values())), np.float32)

    def measure(
        self, model: Path, precision: str, inputs: Arrays, threads: int, repeat: int
    ) -> tuple[float, float]:
        """The median milliseconds, and the MiB that are resident near the end."""
        words = self.command(model, precision, inputs)
        words += ["--threads", str(threads), "--repeat", str(repeat)]
        resident = []
        with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
            status = Path(f"/proc/{process.pid}/status")
            while process.poll() is None:
                resident += [
                    int(kib) for kib in re.findall(r"RssAnon:\s*(\d+)", status.read_text())
                ]
                time.sleep(0.05)
            result = json.loads(process.communicate()[0])
        return result["run_us"] / 1000, resident[-2:][0] / 1024


def median_ms(call: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def runtime(model: Path, inputs: Arrays, threads: int) -> Callable[[], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return partial(onnxruntime.InferenceSession(model, options).run, None, dict(inputs))


def quantize(model: Path, folder: Path, weights: QuantType) -> Path:
    file = folder / f"quantized_{model.name}"
    quantize_dynamic(model, file, weight_type=weights)
    return file


def product(folder: Path, rows: int, side: int) -> Case:
    x, weights = (torch.randn(count, side) for count in (rows, side))
    name = f"product_{rows}x{side}x{side}"
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        name,
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, x.shape)],
        [numpy_helper.from_array(weights.numpy(), "w")],
    )
    file = folder / f"{name}.onnx"
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), file
    )
    inputs = {"x": x.numpy()}
    dense = torch.nn.Sequential(torch.nn.Linear(side, side, bias=False))
    in_torch: dict[str, Callable[[], object]] = {
        "bf16": partial(torch.nn.functional.linear, x.bfloat16(), weights.bfloat16()),
        "int8": partial(torch.ao.quantization.quantize_dynamic(dense), x),
    }
    return Case(name, file, inputs, quantize(file, folder, QuantType.QInt8), inputs, in_torch)


def minilm(models: Path) -> Case:
    """The examples are 100 sentences of Python's reference manual."""
    prose = " ".join(" ".join(topics.values()).split())
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{40,160}\.", prose)))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(found[:: len(found) // 100][:100])
    ids = np.array([sentence.ids for sentence in encoded])
    examples = {
        "input_ids": ids,
        "attention_mask": np.array([sentence.attention_mask for sentence in encoded]),
        "token_type_ids": np.zeros_like(ids),
    }
    quantized = Path(hf_hub_download(MINILM, "onnx/model_quantized.onnx"))
    inputs = dict(np.load(models / "minilm/minilm_128.npz"))
    return Case("minilm_128", models / "minilm/model.onnx", inputs, quantized, examples)


def resnet(models: Path, folder: Path) -> Case:
    """The examples are 32 images of Fashion-MNIST, enlarged."""
    pixels = np.frombuffer(gzip.decompress(IMAGES.read_bytes()), np.uint8, 32 * 784, 16)
    small = torch.tensor(pixels.reshape(32, 1, 28, 28) / 255).float().expand(-1, 3, -1, -1)
    images = ((torch.nn.functional.interpolate(small, 224, mode="bilinear") - 0.45) / 0.225).numpy()
    file = models / "resnet18/model.onnx"
    quantized = quantize(file, folder, QuantType.QUInt8)
    return Case("resnet18", file, {"x": images[:1]}, quantized, {"x": images})


def least_cosine(case: Case, a: Floats, b: Floats) -> float:
    """Over the examples. That of a sentence is of the means of its tokens."""
    if "attention_mask" in case.examples:
        a, b = ((y * case.examples["attention_mask"][..., None]).sum(1) for y in (a, b))
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    return float(((a * b).sum(1) / lengths).min())


def rows_of(nd: Nd, case: Case, rounds: int) -> Iterator[list[str]]:
    ways = {precision: (case.model, precision) for precision in PRECISIONS}
    ways["quantized file"] = case.quantized, "f32"
    plain = nd.output(case.model, "f32", case.examples)
    cosines = {
        name: least_cosine(case, nd.output(*way, case.examples), plain)
        for name, way in ways.items()
    }
    for threads in 1, 2:
        torch.set_num_threads(threads)
        quantized = runtime(case.quantized, case.inputs, threads)
        runtimes = {"f32": runtime(case.model, case.inputs, threads)}
        runtimes |= {"int8": quantized, "quantized file": quantized}
        peers = runtimes, case.in_torch
        repeat = int(600 / median_ms(quantized, 3)) + 5
        ours: dict[str, list[tuple[float, float]]] = {name: [] for name in ways}
        theirs: list[dict[str, float]] = [{} for _ in peers]  # the least milliseconds
        for _ in range(rounds):
            for name, way in ways.items():
                ours[name].append(nd.measure(*way, case.inputs, threads, repeat))
                for calls, least in zip(peers, theirs, strict=True):
                    if (call := calls.get(name)) is not None:
                        ms = median_ms(call, int(300 / median_ms(call, 1)) + 3)
                        least[name] = min(ms, least.get(name, ms))
                        time.sleep(0.3)  # until its threads stop spinning
        for name in ways:
            ms, mib = min(ours[name])
            ratios = [f"{least[name] / ms:.2f}" if name in least else "" for least in theirs]
            gain = min(ours["f32"])[0] / ms
            figures = [f"{ms:.3g}", f"{gain:.2f}", *ratios, f"{mib:.0f}", f"{cosines[name]:.5f}"]
            yield [case.name, name, str(threads), *figures]


def main(program: str, models: Path, rounds: int, pattern: str) -> None:
    torch.manual_seed(1)
    ratios = "Over f32 | Over ONNX Runtime | Over PyTorch"
    print(f"| Case | Precision | Threads | ms | {ratios} | MiB | Least cosine |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cases = {
            "product_1024x1024x1024": partial(product, folder, 1024, 1024),
            "product_1x4096x4096": partial(product, folder, 1, 4096),
            "minilm_128": partial(minilm, models),
            "resnet18": partial(resnet, models, folder),
        }
        for case, make in cases.items():
            if re.search(pattern, case):
                for row in rows_of(Nd(program, folder), make(), rounds):
                    print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
