"""Makes cases for forms of operators that ONNX's own cases lack.

usage: operator_cases.py FOLDER
"""

import itertools
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper

from cases import write_data_sets

random = np.random.default_rng(1)
numbers = itertools.count()
onnxruntime.set_default_logger_severity(3)


def floats(*shape, dtype=np.float32):
    return random.standard_normal(shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def case(op, opset, inputs, outputs=1, by_reference=False, **attributes):
    """None leaves an input out, and `outputs` may list the positions of those that are wanted.

    by_reference is for forms in which ONNX Runtime departs from ONNX's reference.
    """
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    given = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    results = [f"y{i}" if i in wanted else "" for i in range(max(wanted) + 1)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in given.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
    )
    opsets = [helper.make_opsetid("", opset)]
    if "domain" in attributes:
        opsets.append(helper.make_opsetid(attributes["domain"], 1))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    folder = Path(sys.argv[1]) / f"{op}_{opset}_{next(numbers)}"
    folder.mkdir(parents=True)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for port, found in zip(model.graph.output, session.get_outputs(), strict=True):
        port.type.tensor_type.elem_type = TensorProto.DataType.Value(found.type[7:-1].upper())
    onnx.save(model, folder / "model.onnx")
    write_data_sets(folder, [given], by_reference)


def elementwise():
    x = floats(3, 50) * 3
    case("Mish", 18, [x])
    case("Gelu", 20, [x])
    case("Gelu", 20, [x], approximate="tanh")
    case("Gelu", 20, [x.astype(np.float16)], approximate="tanh")
    case("IsInf", 20, [np.array([np.inf, -np.inf, 1], np.float16)], detect_negative=0)
    case("Cast", 19, [x], to=TensorProto.INT32, saturate=1)
    case("CastLike", 21, [x, np.zeros(0, np.float16)])
    case("Clip", 6, [x], min=-1.0, max=2.0)
    a, b = ints(7, -7, 7, -7, 0), ints(2, 2, -2, -2, 3)
    case("Div", 14, [a, b])
    case("Mod", 13, [a, b])
    case("Mod", 13, [a, b], fmod=1)
    case("Clip", 13, [a * 2**55, np.int64(1 - 2**56)])
    case("PRelu", 16, [a * 2**55 + 1, b], by_reference=True)
    for exponent in 2, 3, 4:
        case("Pow", 15, [x, np.float32(exponent)])


def reductions():
    x = floats(3, 4, 5, 2)
    for name in "Mean", "Max", "Min", "Prod", "L2", "Sum":
        op = f"Reduce{name}"
        case(op, 11, [x], axes=[0, -2], keepdims=0)
        case(op, 18, [x, ints(3, 1)])
        case(op, 18, [x[0]], keepdims=0)
        case(op, 18, [np.abs(x), ints()], noop_with_empty_axes=1)
        case(op, 18, [(x * 3).astype(np.int32), ints(1)])
    case("ReduceMax", 20, [floats(2, 0, 3), ints(1)])
    case("TopK", 24, [x, ints(2)], 2, axis=1, largest=0)
    for axis in 0, 1, -1:
        case("Softmax", 11, [x], axis=axis)
        case("LogSoftmax", 11, [x], axis=axis)


def movement():
    x = floats(3, 4, 7)
    for mode in "constant", "reflect", "edge", "wrap":
        case("Pad", 19, [x, ints(2, 1, 3, 0), np.float32(5), ints(-1, 0)], mode=mode)
    case("Pad", 21, [x, ints(0, -1, 2, 1, 1, -3)])
    case("Pad", 19, [x, ints(0, 0, 9, 0, 0, 16)], by_reference=True, mode="wrap")
    case("Pad", 21, [floats(2, 1), ints(0, 2, 0, -2)])
    case("Split", 18, [x], 3, axis=2, num_outputs=3)
    case("Split", 11, [x], 2, axis=-2, split=[1, 3])
    case("Slice", 9, [x], starts=[1, -3], ends=[9, -1], axes=[0, 2])
    case("Slice", 13, [x, ints(-1, 9), ints(-(2**63), -9), ints(2, 1), ints(-3, -1)])
    case("Squeeze", 11, [floats(1, 3, 1)], axes=[-1])
    case("Squeeze", 25, [floats(1, 3, 1)])
    case("Unsqueeze", 11, [x], axes=[-1, 1])
    case("Shape", 25, [x], start=2, end=1)
    case("Tile", 13, [x, ints(3, 1, 5)])
    case("GatherND", 13, [x, random.integers(-4, 4, (3, 2, 1))], batch_dims=1)
    for reduction in "add", "mul", "max", "min":
        picks = random.integers(-4, 4, (2, 6, 7))
        case("ScatterElements", 18, [x, picks, floats(2, 6, 7)], axis=1, reduction=reduction)
        case("ScatterND", 18, [x, ints([0, 1], [2, -1], [0, 1]), floats(3, 7)], reduction=reduction)


def normalization():
    x = floats(2, 6, 3, 5)
    case("GroupNormalization", 21, [x, floats(6), floats(6)], num_groups=2)
    case("InstanceNormalization", 22, [x, floats(6), floats(6)])
    case("LayerNormalization", 17, [x, floats(3, 5)], 3, axis=2)
    case("BatchNormalization", 15, [floats(4), *(floats(1) ** 2 for _ in range(4))])
    case("BatchNormalization", 15, [floats(4, 6), *(floats(6) for _ in range(3)), floats(6) ** 2])


def windows():
    for rank, pad in itertools.product((1, 2, 3), ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID")):
        x = floats(2, 4, *(7, 8, 6)[:rank])
        size = [3, 2, 3][:rank]
        common = {"auto_pad": pad, "strides": [2, 1, 2][:rank]}
        if pad == "NOTSET":
            common |= {"pads": [1, 0, 2][:rank] + [0, 1, 1][:rank], "dilations": [2] * rank}
        case("Conv", 22, [x, floats(6, 2, *size), floats(6)], group=2, **common)
        case("Conv", 11, [x, floats(4, 1, *size)], group=4, **common)
        case("ConvTranspose", 22, [x, floats(4, 3, *size), floats(6)], group=2, **common)
        for ceil in (0, 1) if pad == "NOTSET" else (0,):
            pooling = common | {"kernel_shape": size, "ceil_mode": ceil}
            case("MaxPool", 22, [x], 2, storage_order=ceil, **pooling)
            case("AveragePool", 19, [x], **pooling)
            case("AveragePool", 22, [x], count_include_pad=1, **pooling)
    case("Conv", 22, [floats(1, 2, 0), floats(2, 2, 3), floats(2)], pads=[2, 2])
    case("Conv", 22, [floats(1, 16, 9, 6), floats(32, 16, 3, 3)], pads=[0, 1, 2, 1])


def recurrent():
    for (op, gates), direction in itertools.product(
        (("LSTM", 4), ("GRU", 3)), ("forward", "reverse", "bidirectional")
    ):
        d, lstm = 2 if direction == "bidirectional" else 1, op == "LSTM"
        inputs = [floats(5, 3, 2), floats(d, gates * 9, 2), floats(d, gates * 9, 9) / 3]
        inputs += [floats(d, gates * 18), np.array([5, 2, 2], np.int32), floats(d, 3, 9)]
        common = {"outputs": 3 if lstm else 2, "direction": direction, "hidden_size": 9}
        functions = ["HardSigmoid", "ScaledTanh", "Softsign"][: gates - 1] * d
        constants = {"activation_alpha": [0.3, 1.5] * d, "activation_beta": [0.4, 0.7] * d}
        case(op, 22, inputs, **common)
        case(op, 14, inputs, activations=functions, **constants, **common)
        case(op, 14, inputs, clip=0.5, **common)
        if lstm:
            case(op, 14, [*inputs, floats(d, 3, 9), floats(d, 27)], **common)
            case(op, 14, inputs, input_forget=1, **common)
        else:
            case(op, 14, inputs, linear_before_reset=1, **common)


def quantized():
    def levels(*shape, dtype=np.uint8):
        return random.integers(0, 256, shape, np.uint8).view(dtype)

    def scales(*shape):
        return np.exp2(random.integers(-7, -4, shape)).astype(np.float32)  # no sum is rounded

    for dtype in np.uint8, np.int8:
        x, q = floats(3, 7, 4), levels(3, 7, 4, dtype=dtype)
        for shape, form in (
            ((), {}),
            ((7,), {}),
            ((4,), {"axis": -1}),
            ((3, 3, 4), {"block_size": 3}),
        ):
            grid = [scales(*shape), levels(*shape, dtype=dtype)]
            case("QuantizeLinear", 21, [x, *grid], **form)
            case("DequantizeLinear", 21, [q, *grid], **form)
        case("DynamicQuantizeLinear", 11, [x + 9 * (dtype == np.int8)], 3)

        # Without VNNI, ONNX Runtime saturates sums of uint8 times int8, so both have one dtype.
        a, b, zero = levels(2, 9, 40, dtype=dtype), levels(40, 19, dtype=dtype), dtype(100)
        of_b = [b, scales(19), levels(19, dtype=dtype)]
        case("MatMulInteger", 10, [a, b, zero, of_b[2]], by_reference=True)
        out = [np.float32(0.5), zero]
        case("QLinearMatMul", 21, [a, scales(), zero, *of_b, *out])
        image, w = levels(2, 8, 6, 7, dtype=dtype), levels(6, 4, 3, 3, dtype=dtype)
        window = {"group": 2, "pads": [1, 0, 2, 1], "strides": [1, 2]}
        bias = random.integers(-9999, 9999, 6, np.int32)
        of_w = [w, scales(6), np.zeros(6, dtype)]
        case("QLinearConv", 10, [image, scales(), zero, *of_w, *out, bias], **window)
        if dtype == np.uint8:
            case("ConvInteger", 10, [image, w, zero, dtype(31)], **window)

    for depth, block in (64, 16), (80, 32):
        blocks = -(-depth // block)
        inputs = [floats(2, 5, depth), levels(11, blocks, block // 2), floats(11 * blocks)]
        sizes = {"K": depth, "N": 11, "block_size": block, "bits": 4, "domain": "com.microsoft"}
        for zeros in [], [levels(11 * -(-blocks // 2))], [floats(11 * blocks)]:
            case("MatMulNBits", 21, inputs + zeros, **sizes)


def resizing():
    x = floats(2, 3, 7, 9)
    grids = (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    )
    for mode, grid in itertools.product(("nearest", "linear", "cubic"), grids):
        form = {"mode": mode, "coordinate_transformation_mode": grid}
        case("Resize", 19, [x, None, np.array([1, 1, 2.3, 0.6], np.float32)], **form)
        case("Resize", 19, [x, None, None, ints(2, 3, 4, 20)], **form)
    case("Resize", 19, [floats(1, 2, 10), None, np.array([1, 1, 0.7], np.float32)], mode="linear")
    case(
        "Resize",
        19,
        [random.integers(0, 256, (1, 5, 4, 3), np.uint8), None, None, ints(1, 10, 12, 3)],
    )
    for mode, padding, corners in itertools.product(
        ("linear", "nearest", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        form = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        case("GridSample", 20, [x, 1.5 * floats(2, 4, 5, 2)], **form)


def equations():
    lengths = {"a": 2, "b": 3, "c": 4, "d": 5, "A": 6}
    for equation in (
        "ab,bc,cd->da",
        "abc,adc->bda",
        "aA,Ab",
        "aab,bc->ca",
        "abab->",
        "a,b->ab",
        "ab,ab->",
        ",a->a",
        "abc,cd->a",
    ):
        terms = equation.split("->")[0].split(",")
        case("Einsum", 12, [floats(*map(lengths.get, term)) for term in terms], equation=equation)
    case("Einsum", 12, [floats(2, 1), floats(3, 4)], equation="ab,bc->ac")
    case("Einsum", 12, [floats(2, 3), floats(3, 4)], equation="a b, bc - > ac")
    case("Einsum", 12, [*floats(2, *[2] * 7)], equation="abcdefg,gfedcba->abcdefg")
    case("Einsum", 12, [floats(2, 1, 3, 4), floats(1, 5, 4, 6)], equation="...ab,...bc")
    case("Einsum", 12, [floats(3, 2, 5, 4), floats(4, 6)], equation="a...b,bc->c...a")


def detection():
    x = floats(2, 3, 12, 15)
    corners = np.sort(random.uniform(-3, 30, (6, 2, 2)), axis=1).reshape(6, 4).astype(np.float32)
    images = random.integers(0, 2, 6)
    for opset, mode, ratio in itertools.product((10, 16), ("avg", "max"), (0, 2)):
        form = {"mode": mode, "sampling_ratio": ratio, "output_height": 3, "output_width": 2}
        case("RoiAlign", opset, [x, corners, images], spatial_scale=0.5, **form)
    case("RoiAlign", 16, [x, corners * 4, images], output_height=2, output_width=2)
    regions = np.column_stack([images, corners]).astype(np.float32)
    case("MaxRoiPool", 21, [x, regions], pooled_shape=[3, 2], spatial_scale=0.5)
    for centred in 0, 1:
        limits = [ints(7), np.float32([0.2]), np.float32([-0.5])]
        case(
            "NonMaxSuppression",
            11,
            [abs(floats(2, 40, 4)), floats(2, 3, 40), *limits],
            center_point_box=centred,
        )
    case("NonZero", 13, [random.integers(0, 2, (3, 1, 4))])
    case("NonZero", 13, [np.zeros((3, 2), np.float32)])
    case("Unique", 11, [random.integers(0, 2, (2, 9, 1))], 4, axis=1, sorted=0)


def attention():
    for keys, past in (3, 0), (8, 0), (5, 4):
        inputs = [floats(2, 4, 5, 8), *floats(2, 2, 2, keys, 8)]
        for mask in None, random.random((5, keys + past)) < 0.8:
            cache = [*floats(2, 2, 2, past, 8)] if past else []
            case("Attention", 23, [*inputs, mask, *cache], 3 if past else 1, True, is_causal=1)


def signals():
    for length in 1, 8, 12, 31:
        case("DFT", 20, [floats(2, length, 3, 2), None, np.int64(1)], inverse=length % 2)
        case("DFT", 17, [floats(2, 10, 1), np.int64(length)], onesided=1)
    case("STFT", 17, [floats(2, 100, 1), np.int64(7), floats(20)])
    case("Det", 22, [floats(3, 5, 5)])
    for direction in "forward", "bidirectional":
        d = 1 + (direction != "forward")
        inputs = [floats(5, 3, 2), floats(d, 9, 2), floats(d, 9, 9) / 3, floats(d, 18)]
        inputs += [np.array([5, 2, 2], np.int32), floats(d, 3, 9)]
        case(
            "RNN",
            14,
            inputs,
            2,
            direction=direction,
            hidden_size=9,
            activations=["Relu"] * d,
            clip=2.0,
        )


def ngrams():
    pool = {
        "pool_int64s": [0, 2, 1, 1, 2, 0, 0, 1, 2, 2, 2, 2],
        "ngram_counts": [0, 2, 6],
        "ngram_indexes": [4, 0, 5, 1, 3, 2],
        "weights": [0.5, 2.0, 3.0, 0.25, 7.0, 1.5],
    }
    for mode, (least, most), skips in itertools.product(
        ("TF", "IDF", "TFIDF"), ((1, 3), (2, 2)), (0, 3)
    ):
        tokens = random.integers(0, 3, (2, 30) if skips else 40, np.int32)
        lengths = {"min_gram_length": least, "max_gram_length": most, "max_skip_count": skips}
        case("TfIdfVectorizer", 9, [tokens], mode=mode, **pool, **lengths)


if __name__ == "__main__":
    for family in (
        *(elementwise, reductions, movement, normalization, windows, recurrent, quantized),
        *(resizing, equations, detection, attention, signals, ngrams),
    ):
        family()
