"""Which axis of an ONNX graph counts rows, and whether they are independent."""

import numpy as np
import pytest
from onnx_support import as_rows, assert_close, dagmill, normal, refusal, require, run, writer

write = pytest.fixture(writer, name="write")


def softmax(x, axis):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


@pytest.mark.parametrize("batch", ["N", "1", "4"])
def test_any_number_of_rows_runs(write, batch):
    w, x = normal(3, 2), normal(7, 3)
    model = write(f"(float[{batch},3] x) => (float[{batch},2] y)", "y = MatMul(x, w)", w=w)
    assert_close(run(model, x), x @ w)


@pytest.mark.parametrize(
    "body",
    [
        "y = Softmax<axis=0>(x)",
        "m = ReduceMean(x, zero) y = Sub(x, m)",
        "y = Slice(x, last, before, zero, last)",
        "s = Shape<end=1>(x) n = Cast<to=1>(s) y = Div(x, n)",
        "y = ReduceSum(x, zero)",
        "y = CumSum(x, zero)",
    ],
)
def test_mixing_rows_is_refused(write, body):
    model = write("(float[N,3] x) => (float[] y)", body, zero=[0], last=[-1], before=[-(2**63)])
    assert "mixes the rows" in refusal(model)


def test_static_axis_that_is_no_batch_belongs_to_the_row(write):
    model = write("(float[4,3] x) => (float[4,3] y)", "y = Softmax<axis=0>(x)")
    x = normal(2, 4, 3)
    assert_close(run(model, as_rows([x], 2)), as_rows([softmax(x, 1)], 2))
    assert "whole of every input" in dagmill("inspect", model).stderr
    assert "mixes the rows" in refusal(model, "--batch-axis", 0)
    assert_close(run(model, x[0].T, "--batch-axis", 1), softmax(x[0], 0).T)


def test_slices_with_different_weights_are_not_rows(write):
    b, x = normal(4, 3), normal(2, 12)
    model = write("(float[4,3] x) => (float[4,3] y)", "y = Add(x, b)", b=b)
    assert_close(run(model, x), x + b.ravel())


@pytest.mark.parametrize("shape", [[1, 2, 3], [2, 2, 3], [5, 2, 3], [5, 2, -1]])
def test_example_size_frozen_in_a_reshape(write, shape):
    body = "r = Reshape(x, shape) y = Softmax(r)"
    model = write("(float[N,6] x) => (float[N,2,3] y)", body, shape=shape)
    x = normal(3, 2, 3)
    assert_close(run(model, as_rows([x], 3)), as_rows([softmax(x, 2)], 3))


def test_two_symbolic_axes_need_a_size(write):
    model = write("(float[N,T,2] x) => (float[N,T,2] y)", "y = Softmax<axis=1>(x)")
    assert "'N', 'T'" in refusal(model)
    assert "called 'U'" in refusal(model, "--dimension", "U=3")
    x = normal(4, 3, 2)
    assert_close(run(model, as_rows([x], 4), "--dimension", "T=3"), as_rows([softmax(x, 1)], 4))


def test_inputs_and_outputs_without_a_batch_axis_are_in_every_row(write):
    signature = "(float[N,2] x, float[2] gain) => (float[N,2] y, float[2] version)"
    model = write(signature, "y = Mul(x, gain) version = Identity(v)", v=np.float32([3, 3]))
    x = normal(3, 4)
    assert_close(run(model, x), np.c_[x[:, :2] * x[:, 2:], np.full((3, 2), 3)])


# Graphs on x [N, 4]. `n` is [N], and `r` is 0, 1, ..., N - 1.

PRELUDE = "n = Shape<end=1>(x) count = Squeeze(n) r = Range(first, count, each)"
ARRAYS = {"first": 0, "each": 1, "end": [2**63 - 1], "start": [-(2**63)], "last": [-1]}
ARRAYS |= {"zero": [0], "one": [1], "two": [2], "three": [3], "back": [-3], "shift": [3, -3]}
ARRAYS |= {"pairs": [-1, 2], "fours": [-1, 4], "line": [1, 1, -1], "cut": [2, -1, 2]}
ARRAYS |= {"kernel": normal(1, 1, 2), "w": normal(2, 2), "table": normal(50, 4)}
ARRAYS |= {"twice": np.float32([2, 1]), "more": np.float32([1.2, 1])}


@pytest.mark.parametrize(
    "body",
    [
        "y = Slice(x, zero, n, zero)",
        "s = Size(x) e = Unsqueeze(s, zero) y = Slice(x, one, e, one)",
        "y = Gather(x, r)",
        "c = Unsqueeze(r, one) m = Max(c, shift) s = Shape(m) i = Expand(c, s) "
        "y = GatherElements(x, i)",
        "p = Reshape(x, pairs) i = Mul(r, two) k = Add(i, one) y = Gather(p, k)",
        "p = Reshape(x, pairs) y = Slice(p, one, end, zero, two)",
        "p = Reshape(x, pairs) s = Shape<end=1>(p) h = Div(s, two) "
        "t = Concat<axis=0>(h, last) y = Reshape(p, t)",
        "e = Exp(x) c = Concat<axis=0>(x, e) a, b = Split<num_outputs=2>(c) y = Mul(a, b)",
        "p = Reshape(x, pairs) h = Slice(x, zero, two, one) c = Concat<axis=0>(p, h) "
        "m = MatMul(c, w) b = Neg(n) y = Slice(m, b, end)",
        "f = Slice(x, last, start, zero, last) e = Exp(f) y = Slice(e, last, start, zero, last)",
        "c = Reshape(x, cut) m = MatMul(c, w) s = Softmax(m) y = Reshape(s, fours)",
        "l = Reshape(x, line) y = Conv<strides=[2]>(l, kernel)",
        "l = Reshape(x, line) y = ConvTranspose<strides=[2]>(l, kernel)",
        "y = Resize(x, , twice)",
        "t = Concat<axis=0>(n, one) k = Tile(w, t) p = Reshape(x, pairs) y = Mul(p, k)",
        "s = ReduceSum(x, one) y = Squeeze(s)",
        "m = ReduceMean(x, zero) d = Sub(x, m) s = Shape(d) y = Expand(x, s)",
    ],
)
def test_independent_rows_are_followed(write, body):
    model = write("(float[N,4] x) => (float[] y)", f"{PRELUDE} {body}", **ARRAYS)
    x = normal(7, 4)
    expected = require("onnxruntime").InferenceSession(model).run(None, {"x": x})
    assert_close(run(model, x), as_rows(expected, 7))


@pytest.mark.parametrize(
    ("body", "culprit"),
    [
        ("p = Pad(x, shift, , zero) y = Sub(x, p)", "Pad"),
        ("a = Slice(x, three, end) b = Slice(x, zero, back) y = Sub(a, b)", "Slice"),
        ("y = Slice(x, zero, three)", "Slice"),
        ("p = Slice(table, zero, n) y = Add(x, p)", "Slice"),
        ("p = Gather(table, r) y = Add(x, p)", "Gather"),
        ("i = Min(r, three) y = Gather(x, i)", "Min"),
        ("i = Div(r, three) y = Gather(x, i)", "Div"),
        ("i = Mul(r, r) k = Mod(i, n) y = Gather(x, k)", "Mul"),
        ("l = Reshape(x, line) y = Conv<dilations=[12], pads=[12,0]>(l, kernel)", "Conv"),
        ("l = Reshape(x, line) y = MaxPool<kernel_shape=[2], dilations=[12]>(l)", "MaxPool"),
        ("y = Resize(x, , more)", "Resize"),
        ('y = Resize<mode="linear">(x, , twice)', "Resize"),
        ("y = Trilu(x, three)", "Trilu"),
        ('y = Einsum<equation="ai,bi->a">(x, x)', "Einsum"),
        ("t = Transpose(x) p = MatMul(x, t) y = MatMul(p, x)", "MatMul"),
        ("c = Reshape(x, cut) s = Softmax<axis=0>(c) y = Reshape(s, fours)", "Softmax"),
        ("t = Tile(x, twice_over) p = Resize(x, , twice) y = Add(t, p)", "Add"),
        (
            "many = Greater(n, three) y = If<then_branch=a () => (u) { u = Neg(x) }, "
            "else_branch=b () => (v) { v = Relu(x) }>(many)",
            "Greater",
        ),
    ],
)
def test_mixing_at_any_distance_is_refused_with_its_node(write, body, culprit):
    model = write("(float[N,4] x) => (float[] y)", f"{PRELUDE} {body}", twice_over=[2, 1], **ARRAYS)
    message = refusal(model)
    assert "mixes the rows" in message
    assert f"({culprit}, opset" in message


@pytest.mark.parametrize("alone", ["Squeeze(x, zero)", "Neg(x)"])
def test_a_branch_for_one_row_must_compute_the_same(write, alone):
    body = f"""{PRELUDE} single = Equal(n, one)
               y = If<then_branch=a () => (u) {{ u = {alone} }},
                      else_branch=b () => (v) {{ v = Identity(x) }}>(single)"""
    model, x = write("(float[N,4] x) => (float[] y)", body, **ARRAYS), normal(3, 4)
    if alone == "Neg(x)":
        assert "something else for one row" in refusal(model)
    else:
        assert_close(run(model, x), x)


def test_example_size_frozen_beside_an_open_extent(write):
    body = "r = Reshape(x, shape) y = ReduceSum(r, one)"
    model = write("(float[N,6] x) => (float[] y)", body, shape=[5, -1, 3], one=[1])
    x = normal(3, 6)
    assert_close(run(model, x), x[:, :3] + x[:, 3:])


def test_example_size_frozen_in_a_constant(write):
    body = "z = ConstantOfShape(shape) y = Add(x, z)"
    x = normal(7, 3)
    assert_close(run(write("(float[N,3] x) => (float[] y)", body, shape=[5, 3]), x), x)
    positions = write("(float[N,3] x) => (float[] y)", "y = Add(x, p)", p=normal(5, 3))
    assert "mixes the rows" in refusal(positions)


@pytest.mark.parametrize(
    "body",
    [
        "s = Softmax<axis=0>(x) t = Add(s, x) y = Reshape(t, four)",
        "l = Reshape(x, line) c = Conv(l, kernel) f = Flatten(c) y = MatMul(f, head)",
    ],
)
def test_a_graph_that_fits_one_row_only_has_none_to_mix(write, body):
    model = write("(float[N,4] x) => (float[] y)", body, four=[4], head=normal(3, 2), **ARRAYS)
    session, x = require("onnxruntime").InferenceSession(model), normal(5, 4)
    expected = [session.run(None, {"x": row[None]})[0] for row in x]
    assert_close(run(model, x), as_rows([expected], 5))


def test_a_sequence_that_must_have_an_odd_length_is_not_one_row(write):
    body = """d = Conv<strides=[2], pads=[1,1]>(x, k)
              u = ConvTranspose<strides=[2], pads=[1,1]>(d, k)
              y = Concat<axis=1>(x, u)"""
    model = write("(float[1,1,T] x) => (float[] y)", body, k=normal(1, 1, 3))
    assert "mixes the rows" in refusal(model)


def test_mixing_that_shows_only_at_twice_the_frozen_size(write):
    body = "p = Reshape(x, shape) s = Pad(p, shift, , zero) y = Sub(p, s)"
    model = write("(float[N,1] x) => (float[] y)", body, shape=[-1, 2], shift=[1, -1], zero=[0])
    assert "mixes the rows" in refusal(model)


def test_a_long_fixed_sequence_is_not_taken_for_rows(write):
    body = "p = Pad(x, shift, , zero) y = Sub(x, p)"
    model = write("(float[1100,1000] x) => (float[1100,1000] y)", body, shift=[3, -3], zero=[0])
    assert "mixes the rows" in refusal(model, "--batch-axis", 0)


@pytest.mark.parametrize("rows", [2, 3, 8])
def test_a_constant_that_repeats_for_a_fixed_batch_unrolls_nothing(rows, write):
    signature = f"(float[{rows}, 2048, 1024] x) => (float[{rows}, 2048, 1024] y)"
    body = "m = Cast <to = 1> (keep) h = MatMul(x, w) y = Mul(h, m)"
    keep = np.broadcast_to(np.arange(2048)[:, None] % 3, (rows, 2048, 1)).astype(np.int32)
    x, w = normal(2, 2048, 1024), normal(1024, 1024) / 32
    got = run(write(signature, body, keep=keep, w=w), as_rows([x], 2))
    assert_close(got, as_rows([x @ w * keep[0]], 2))


def test_a_constant_that_differs_within_a_fixed_batch_is_not_cut(write):
    keep = np.array([[1], [1], [1], [1], [2]], np.int32)
    path = write(
        "(float[5, 4] x) => (float[5, 4] y)", "m = Cast <to = 1> (keep) y = Mul(x, m)", keep=keep
    )
    x = normal(5, 4)
    assert_close(run(path, as_rows([x], 1)), as_rows([x * keep], 1))
