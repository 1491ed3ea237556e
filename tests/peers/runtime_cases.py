"""Makes cases for ONNX Runtime's own operators, which its optimizers write into models.

usage: runtime_cases.py FOLDER
"""

import itertools

import numpy as np

from operator_cases import case, floats, ints, random


def own(op, inputs, outputs=1, **attributes):
    case(op, 21, inputs, outputs, domain="com.microsoft", **attributes)


def int32(*values):
    return np.array(values, np.int32)


def functions():
    x, row = floats(2, 5, 16), floats(16)
    own("Gelu", [x])
    own("BiasGelu", [x, row])
    own("FastGelu", [x])
    own("FastGelu", [x, row])
    own("QuickGelu", [x])
    own(
        "QuickGelu",
        [
            x,
        ],
        alpha=1.0,
    )
    own("FusedMatMul", [x, floats(2, 7, 16)], transB=1, alpha=0.25)
    own("FusedMatMul", [x, floats(5, 3)], transA=1)


def norms():
    x = floats(2, 5, 16)
    own("SkipLayerNormalization", [x, floats(2, 5, 16), floats(16)])
    own("SkipLayerNormalization", [x, floats(5, 16), *floats(3, 16)], [0, 3], epsilon=0.1)
    own("SkipSimplifiedLayerNormalization", [x, floats(2, 5, 16), *floats(2, 16)], [0, 3])
    case("SimplifiedLayerNormalization", 21, [x, floats(16)], epsilon=0.1)
    ids, kinds = random.integers(0, 9, (2, 5), np.int32), random.integers(0, 2, (2, 5), np.int32)
    tables = [floats(9, 16), floats(12, 16), floats(2, 16), floats(16), floats(16)]
    mask = int32([1, 1, 1, 0, 0], [1] * 5)
    own("EmbedLayerNormalization", [ids, kinds, *tables, mask], 3)
    own("EmbedLayerNormalization", [ids, None, *tables[:2], None, *tables[3:], mask, ids], 2)


def attention():
    x, flags = floats(2, 5, 16), int32([1, 1, 0, 1, 0], [1] * 5)
    weights = [floats(16, 48) / 4, floats(48)]
    masks = (
        None,
        int32(3, 5),
        flags,
        random.integers(0, 2, (2, 5, 5), np.int32) | np.eye(5, dtype=np.int32),
    )
    for mask, causal in itertools.product(masks, (0, 1)):
        own("Attention", [x, *weights, mask], num_heads=4, unidirectional=causal)
        parts = [*floats(3, 2, 5, 16), floats(48), mask]
        own("MultiHeadAttention", parts, num_heads=2, unidirectional=causal, scale=0.3)
    own("Attention", [x, *weights, None, floats(2, 2, 4, 3, 4)], 2, num_heads=4, unidirectional=1)
    uneven = [x, floats(16, 24) / 4, floats(24), None, None, floats(1, 2, 5, 5)]
    own("Attention", uneven, num_heads=2, qkv_hidden_sizes=[4, 4, 16])
    own("MultiHeadAttention", [x, *floats(2, 2, 4, 7, 4)], num_heads=4)
    own("MultiHeadAttention", [x, *floats(2, 2, 3, 16)], num_heads=4, unidirectional=1)
    cached = [*floats(3, 2, 5, 16), None, None, floats(2, 4, 5, 8), *floats(2, 2, 4, 3, 4)]
    own("MultiHeadAttention", cached, 3, num_heads=4, unidirectional=1)


def grouped_attention():
    tables = [*floats(2, 20, 8)]
    heads = {"num_heads": 4, "kv_num_heads": 2}
    for (batch, past, new), options in itertools.product(
        ((2, 0, 5), (2, 6, 1), (1, 4, 3)),
        (
            {},
            {"local_window_size": 2, "softcap": 3.0, "scale": 0.5},
            {"do_rotary": 1},
            {"do_rotary": 1, "rotary_interleaved": 1},
        ),
    ):
        rest = [
            *floats(2, batch, 2, past, 16),
            int32(*[past + new - 1] * batch),
            np.int32(past + new),
        ]
        rest += tables if "do_rotary" in options else []
        apart = [floats(batch, new, 64), *floats(2, batch, new, 32)]
        for parts in apart, [floats(batch, new, 128), None, None]:
            own("GroupQueryAttention", parts + rest, 3, **heads, **options)


def rotations():
    for x, positions, interleaved in itertools.product(
        (floats(2, 5, 32), floats(2, 4, 5, 8)), (ints(3), random.integers(0, 12, (2, 5))), (0, 1)
    ):
        own("RotaryEmbedding", [x, positions, *floats(2, 12, 4)], interleaved=interleaved)
        partly = {"num_heads": 4, "rotary_embedding_dim": 4, "interleaved": interleaved}
        own("RotaryEmbedding", [x, positions, *floats(2, 12, 2)], **partly)


def quantized():
    def grid(scale):
        return [np.float32(scale), np.uint8(random.integers(100, 150))]

    a, b = random.integers(0, 256, (2, 2, 6, 3, 3), np.uint8)
    for op in "QLinearAdd", "QLinearMul":
        own(op, [a, *grid(0.013), b[:, :, :1], *grid(0.021), *grid(0.0317)])
    own("QLinearSigmoid", [a, *grid(0.03), *grid(0.0071)])
    own("QLinearGlobalAveragePool", [a, *grid(0.03), *grid(0.0171)])
    rows, weights = (random.integers(0, 256, (n, 40), np.uint8) for n in (3, 7))
    bias = random.integers(-9999, 9999, 7, np.int32)
    inputs = [rows, *grid(0.01), weights, abs(floats(7)) / 50, np.full(7, 128, np.uint8), bias]
    own("QGemm", inputs, transB=1, alpha=0.5)
    own("QGemm", inputs + grid(0.0913), transB=1)
    eight = {"K": 64, "N": 11, "block_size": 32, "bits": 8, "accuracy_level": 0}
    levels = random.integers(0, 256, (11, 2, 32), np.uint8)
    own("MatMulNBits", [floats(5, 64), levels, floats(22)], **eight)


if __name__ == "__main__":
    for family in functions, norms, attention, grouped_attention, rotations, quantized:
        family()
