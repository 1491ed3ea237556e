"""Fetches models that people download, and exports those that come without an ONNX file.

usage: export_hub_models.py FOLDER [NAME]...

Each goes to FOLDER/NAME as a conformance case, from each of PyTorch's exporters, with real inputs
at two sizes and ONNX Runtime's outputs. The case of the older exporter also gets the inputs to
time, as NAME/*.npz. A decoder has its cache as the inputs past_I and the outputs present_I.
"""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import skimage
import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from scipy.signal import resample_poly
from torch import Tensor, nn
from transformers import AutoTokenizer, DynamicCache, EncoderDecoderCache

from cases import Arrays, write_data_sets
from networks import with_statistics

TEXT = (
    "The harbour was quiet before sunrise, and the first boats left while the town still slept. "
    "By noon the market had sold all of the fish, so the cooks made do with beans and bread. "
    "Nobody complained, because the soup was hot and the rain had finally stopped. "
)
PHONEMES = "ðə hˈɑːɹbɚ wʌz kwˈaɪət bᵻfˌoːɹ sˈʌnɹaɪz, ænd ðə fˈɜːst bˈoʊts lˈɛft."  # noqa: RUF001
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"

Tensors = dict[str, Tensor]


class Call(nn.Module):
    """A function of a model and of tensors, as a module."""

    def __init__(self, model: nn.Module, function: Callable[..., Any]) -> None:
        super().__init__()
        self.model, self.function = model.eval(), function

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(self.model, *inputs)


@dataclass
class Export:
    name: str
    module: nn.Module
    sizes: dict[str, Tensors]  # the inputs by a label, with the largest first
    axes: dict[str, dict[int, str]]
    outputs: list[str] = field(default_factory=lambda: ["y"])


def write_case(folder: Path, sizes: dict[str, Arrays], timed: bool) -> None:
    write_data_sets(folder, list(sizes.values()))
    for label, inputs in sizes.items() if timed else ():
        np.savez(folder / f"{folder.name}_{label}.npz", allow_pickle=False, **inputs)


def export(root: Path, what: Export, dynamo: bool) -> None:
    folder = root / (what.name + "_dynamo" * dynamo)
    folder.mkdir(parents=True)
    example = next(iter(what.sizes.values()))
    shapes = tuple(
        dict.fromkeys(what.axes.get(name, {}), torch.export.Dim.AUTO) for name in example
    )
    torch.onnx.export(
        what.module.eval(),
        tuple(example.values()),
        folder / "model.onnx",
        input_names=list(example),
        output_names=what.outputs,
        dynamo=dynamo,
        dynamic_axes=None if dynamo else what.axes,
        dynamic_shapes=(shapes,) if dynamo else None,
        # The optimizer of onnxscript 0.5 gives this model's convolutions each other's biases.
        optimize=what.name != "resnet50",
        verbose=False,
    )
    sizes: dict[str, Arrays] = {
        label: {name: x.numpy() for name, x in inputs.items()}
        for label, inputs in what.sizes.items()
    }
    write_case(folder, sizes, timed=not dynamo)
    results = what.module(*example.values())
    expected = (results if isinstance(results, Tensor) else results[0]).numpy()
    exported = onnx.numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0/output_0.pb"))
    if abs(exported - expected).max() > 1e-3 * abs(expected).max():
        raise RuntimeError(f"{folder.name} does not compute what it was exported from")


def tokens(name: str, count: int, length: int) -> Tensors:
    texts = [TEXT[20 * i :] * 8 for i in range(count)]
    batch = AutoTokenizer.from_pretrained(name)(
        texts, max_length=length, truncation=True, return_tensors="pt"
    )
    return {key: batch[key] for key in ("input_ids", "attention_mask")}


def photos(count: int, height: int, width: int) -> Tensors:
    sources = skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()
    scaled = [skimage.transform.resize(sources[i % 3], (height, width)) for i in range(count)]
    pixels = torch.tensor(np.stack(scaled), dtype=torch.float32).permute(0, 3, 1, 2)
    return {"x": ((pixels - 0.45) / 0.225).contiguous()}


def speech_inputs(phonemes: str) -> Arrays:
    ids = json.loads(Path(hf_hub_download("rhasspy/piper-voices", VOICE + ".json")).read_text())
    symbols = "^_" + "".join(phoneme + "_" for phoneme in phonemes) + "$"
    row = [ids["phoneme_id_map"][symbol][0] for symbol in symbols]
    return {
        "input": np.array([row]),
        "input_lengths": np.array([len(row)]),
        "scales": np.array([0, 1, 0], np.float32),  # noise, length, noise of the durations
    }


def speech(phonemes: str) -> NDArray[np.float32]:
    """At 16 kHz."""
    voice = onnxruntime.InferenceSession(hf_hub_download("rhasspy/piper-voices", VOICE))
    samples = voice.run(None, dict(speech_inputs(phonemes)))[0].ravel()
    return np.asarray(resample_poly(samples, 320, 441), np.float32)


def fetch_piper(folder: Path) -> None:
    folder.mkdir(parents=True)
    shutil.copy(hf_hub_download("rhasspy/piper-voices", VOICE), folder / "model.onnx")
    write_case(
        folder, {"long": speech_inputs(PHONEMES), "short": speech_inputs(PHONEMES[:23])}, True
    )


def cache_of(flat: Sequence[Tensor]) -> DynamicCache:
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(flat[::2], flat[1::2], strict=True)):
        cache.update(keys, values, layer)
        cache.layers[layer].keys, cache.layers[layer].values = keys, values  # and not copies
    return cache


def flattened(cache: DynamicCache) -> list[Tensor]:
    return [x for layer in cache.layers for x in (layer.keys, layer.values)]


def positions_and_mask(ids: Tensor, past: Tensor) -> tuple[Tensor, Tensor]:
    positions = torch.arange(ids.shape[1]) + past.shape[2]
    hidden = torch.arange(past.shape[2] + ids.shape[1]) > positions[:, None]
    return positions[None], hidden[None, None].float() * torch.finfo(torch.float32).min


def decoder(
    name: str, step: Call, ids: Tensor, empty: list[Tensor], context: Tensors, prompts: list[int]
) -> Export:
    """`step(ids, *context, *past)` gives the logits and the present cache."""
    pasts = [f"past_{i}" for i in range(len(empty))]

    def after(known: int, new: int) -> Tensors:
        past = step(ids[:, :known], *context.values(), *empty)[1:] if known else empty
        cache = {key: x.contiguous() for key, x in zip(pasts, past, strict=True)}
        return {"input_ids": ids[:, known : known + new], **context, **cache}

    sizes = {
        f"{known}+{new}": after(known, new) for known, new in zip(prompts, (8, 1), strict=True)
    }
    axes = {"input_ids": {1: "new"}} | {past: {2: "past"} for past in pasts}
    outputs = ["logits", *(f"present_{i}" for i in range(len(empty)))]
    return Export(name, step, sizes, axes, outputs)


def distilbert() -> Iterator[Export]:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    sizes = {"2x128": tokens(name, 2, 128), "16": tokens(name, 1, 16)}
    axes = {key: {0: "batch", 1: "tokens"} for key in sizes["16"]}
    yield Export("distilbert", Call(model, lambda m, ids, mask: m(ids, mask).logits), sizes, axes)


def distilgpt2() -> Iterator[Export]:
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager")

    def step(m: nn.Module, ids: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        positions, mask = positions_and_mask(ids, past[0])
        out = m(ids, cache_of(past), attention_mask=mask, position_ids=positions)
        return out.logits, *flattened(out.past_key_values)

    ids = tokens(name, 1, 160)["input_ids"]
    empty = [torch.zeros(1, 12, 0, 64)] * 12
    yield decoder("distilgpt2", Call(model, step), ids, empty, {}, [128, 64])


def decode_with_encoding(m: Any, ids: Tensor, encoded: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
    out = m(
        encoder_outputs=(encoded,),
        decoder_input_ids=ids,
        decoder_attention_mask=positions_and_mask(ids, past[0])[1],
        past_key_values=EncoderDecoderCache(cache_of(past), DynamicCache()),
        use_cache=True,
    )
    return out.logits, *flattened(out.past_key_values.self_attention_cache)


def t5() -> Iterator[Export]:
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    encoder = Call(model.encoder, lambda m, ids, mask: m(ids, mask).last_hidden_state)
    sizes = {"2x128": tokens(name, 2, 128), "32": tokens(name, 1, 32)}
    yield Export("t5_encoder", encoder, sizes, {k: {0: "batch", 1: "tokens"} for k in sizes["32"]})
    ids = torch.cat([torch.zeros(1, 1, dtype=torch.int64), tokens(name, 1, 48)["input_ids"]], 1)
    context = {"encoded": encoder(*sizes["32"].values())}
    empty = [torch.zeros(1, 8, 0, 64)] * 12
    yield decoder("t5_decoder", Call(model, decode_with_encoding), ids, empty, context, [32, 16])


def whisper() -> Iterator[Export]:
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    processor = transformers.AutoProcessor.from_pretrained(name)
    clips = [speech(PHONEMES), speech(PHONEMES[:23])]
    features = processor(clips, sampling_rate=16000, return_tensors="pt").input_features
    encoder = Call(model.model.encoder, lambda m, x: m(x).last_hidden_state)
    sizes = {"2": {"x": features}, "1": {"x": features[:1]}}
    yield Export("whisper_encoder", encoder, sizes, {"x": {0: "batch"}})
    ids = processor.tokenizer(TEXT, return_tensors="pt").input_ids
    context = {"encoded": encoder(features[:1])}
    empty = [torch.zeros(1, 6, 0, 64)] * 8
    yield decoder(
        "whisper_decoder", Call(model, decode_with_encoding), ids, empty, context, [24, 8]
    )


def image_model(name: str, model: nn.Module, function: Callable[..., Any]) -> Export:
    sizes = {"4": photos(4, 224, 224), "1": photos(1, 224, 224)}
    return Export(name, Call(model, function), sizes, {"x": {0: "batch"}})


def resnet50() -> Iterator[Export]:
    model = transformers.AutoModelForImageClassification.from_pretrained("microsoft/resnet-50")
    yield image_model("resnet50", model, lambda m, x: m(x).logits)


def dinov2() -> Iterator[Export]:
    model = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    yield image_model("dinov2", model, lambda m, x: m(x).last_hidden_state)


def detr() -> Iterator[Export]:
    model = transformers.AutoModelForObjectDetection.from_pretrained("facebook/detr-resnet-50")
    sizes = {"480x640": photos(1, 480, 640), "256x320": photos(1, 256, 320)}
    module = Call(model, lambda m, x: m(x, return_dict=False)[:2])
    yield Export("detr", module, sizes, {"x": {2: "height", 3: "width"}}, ["logits", "boxes"])


def timm_models() -> Iterator[Export]:
    for name in "mobilenetv3_large_100", "efficientnet_b0", "convnext_tiny":
        model = with_statistics(timm.create_model(name))
        yield image_model(name.split("_")[0], model, lambda m, x: m(x))


def main(root: Path, names: Sequence[str]) -> None:
    torch.manual_seed(1)
    torch.set_grad_enabled(False)
    if not names or "piper" in names:
        fetch_piper(root / "piper")
    for family in distilbert, distilgpt2, t5, whisper, resnet50, dinov2, detr, timm_models:
        for what in family() if not names or family.__name__ in names else ():
            for dynamo in False, True:
                export(root, what, dynamo)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
