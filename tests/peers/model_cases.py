"""Makes cases with control flow, sequences and functions, which ONNX's own have few of.

usage: model_cases.py FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from cases import write_data_sets

random = np.random.default_rng(1)


def floats(*shape):
    return random.standard_normal(shape, np.float32)


def model(name, text, data_sets, **weights):
    parsed = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21, "own": 1]> {text}')
    parsed.graph.initializer.extend(numpy_helper.from_array(x, key) for key, x in weights.items())
    folder = Path(sys.argv[1]) / name
    folder.mkdir(parents=True)
    onnx.save(parsed, folder / "model.onnx")
    names = [port.name for port in parsed.graph.input]
    write_data_sets(folder, [dict(zip(names, map(np.asarray, s), strict=True)) for s in data_sets])


def branches():
    model(
        "nested_branches",
        """g (float[n, 128] x, bool a, bool b) => (float[n, 128] y, int64[k] lengths) {
            doubled = Add(x, x)
            y, lengths = If(a) <then_branch = yes () => (float[] p, int64[] q) {
                p = If(b) <then_branch = inner () => (float[] r) { r = MatMul(doubled, w) },
                           else_branch = other () => (float[] r) { r = Identity(doubled) }>
                q = Shape(p)
            }, else_branch = no () => (float[] p, int64[] q) {
                flipped = Transpose<perm = [1, 0]>(w)
                p = MatMul(x, flipped)
                q = Constant<value_ints = [7]>()
            }>
        }""",
        [
            (floats(n, 128), a, b)
            for n, a, b in ((5, True, True), (2, True, False), (3, False, True))
        ],
        w=floats(128, 128),
    )


def loops():
    model(
        "loop_until",
        """g (float[n, 128] x, int64 most) => (float[n, 128] y, float[t] norms, int64[t] turns) {
            yes = Constant<value = bool {1}>()
            y, norms, turns = Loop(most, yes, x) <body = turn (int64 i, bool c, float[] h)
                    => (bool on, float[] next, float norm, int64 number) {
                z = MatMul(h, w)
                next = Tanh(z)
                norm = ReduceL2<keepdims = 0>(next)
                limit = Constant<value = float {0.5}>()
                on = Greater(norm, limit)
                number = Identity(i)
            }>
        }""",
        [(floats(3, 128), most) for most in (100, 2, 0)],
        w=floats(128, 128) / 20,
    )
    model(
        "scan_backward",
        """g (float[3] start, float[3, t] a, float[t, 3] b) => (float[3] last, float[3, t] all) {
            last, all = Scan(start, a, b) <num_scan_inputs = 2, scan_input_axes = [-1, 0],
                scan_input_directions = [1, 0], scan_output_axes = [1],
                scan_output_directions = [1], body = turn (float[3] s, float[3] p, float[3] q)
                        => (float[3] next, float[3] shown) {
                    m = Mul(s, p)
                    next = Add(m, q)
                    shown = Sub(next, start)
                }>
        }""",
        [(floats(3), floats(3, t), floats(t, 3)) for t in (6, 1)],
    )


def sequences():
    model(
        "sequence_in_loop",
        """g (float[n, 4] x, int64 count)
                => (float[m, 4] joined, int64 length, float[k, 4] second) {
            none = SequenceEmpty()
            zero = Constant<value = int64 {0}>()
            all = Loop(count, , none) <body = turn (int64 i, bool c, seq(float[]) before)
                    => (bool on, seq(float[]) after) {
                on = Identity(c)
                axes = Constant<value_ints = [0]>()
                start = Unsqueeze(i, axes)
                stop = Constant<value_ints = [99]>()
                rest = Slice(x, start, stop)
                after = SequenceInsert(before, rest, zero)
            }>
            fewer = SequenceErase(all)
            mapped = SequenceMap(fewer, x) <body = each (float[] part, float[] whole)
                    => (float[] r) {
                top = ReduceMax(whole)
                r = Mul(part, top)
            }>
            joined = ConcatFromSequence<axis = 0>(mapped)
            length = SequenceLength(all)
            place = Constant<value = int64 {-2}>()
            second = SequenceAt(all, place)
        }""",
        [(floats(5, 4), 4), (floats(1, 4), 3)],
    )
    model(
        "split_and_stack",
        """g (float[2, n] x) => (float[2, n] stacked, float[n, 2] rows) {
            parts = SplitToSequence<axis = 1, keepdims = 0>(x)
            stacked = ConcatFromSequence<axis = -1, new_axis = 1>(parts)
            rows = ConcatFromSequence<axis = 0, new_axis = 1>(parts)
        }""",
        [(floats(2, 5),), (floats(2, 1),)],
    )
    model(
        "optional_from_branch",
        """g (float[3] x, bool c) => (float[3] y) {
            maybe = If(c) <then_branch = yes () => (optional(float[3]) o) { o = Optional(x) },
                else_branch = no () => (optional(float[3]) o) { o = Optional<type = float[3]>() }>
            has = OptionalHasElement(maybe)
            y = If(has) <then_branch = got () => (float[3] r) { r = OptionalGetElement(maybe) },
                         else_branch = lacks () => (float[3] r) { r = Neg(x) }>
        }""",
        [(floats(3), True), (floats(3), False)],
    )


def functions():
    model(
        "nested_functions",
        """g (float[n, 4] x) => (float[n, 4] y, float[n, 4] z) {
            y, z = own.Twice<slope = 0.25>(x)
        }
        <domain: "own", opset_import: ["": 21, "own": 1]>
        Twice <slope> (x) => (y, z) {
            y = own.Leak<alpha: float = @slope>(x)
            top = Constant<value = float {0.5}>()
            z = own.Leak(y, top)
        }
        <domain: "own", opset_import: ["": 21]>
        Leak <alpha: float = 3.0> (x, most) => (z) {
            y = LeakyRelu<alpha: float = @alpha>(x)
            z = Clip(y, , most)
        }""",
        [(floats(3, 4),), (floats(1, 4),)],
    )


if __name__ == "__main__":
    for family in branches, loops, sequences, functions:
        family()
