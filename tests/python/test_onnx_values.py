"""An imported model computes what its own tool computes, at the edges of the numbers too."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from onnx_support import (
    architecture,
    as_rows,
    assert_close,
    normal,
    refusal,
    require,
    run,
    writer,
)

onnxruntime = require("onnxruntime")
write = pytest.fixture(writer, name="write")

SAMPLES = sorted((Path(__file__).parents[1] / "onnx/samples").glob("*.onnx"))
EDGES = np.float32([np.nan, np.inf, -np.inf, 0, 1, -1, 2.5, 88.9, -88.9, 1e-30, 3e38])
UNARY = "Cosh Sinh ThresholdedRelu Shrink Celu<alpha=0.5> Softplus Sign IsNaN IsInf Cast<to=9>"
UNARY += " IsInf<detect_negative=0> IsInf<detect_positive=0>"
BINARY = "Less Greater LessOrEqual GreaterOrEqual Equal Pow"


def expected(model, **inputs):
    return onnxruntime.InferenceSession(model).run(None, inputs)


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_sample(sample, tmp_path):
    rows, want = (np.load(sample.with_suffix(f".{kind}.npy")) for kind in ["inputs", "expected"])
    for path in sample.parent.glob(f"{sample.name}*"):
        (tmp_path / path.name).write_bytes(path.read_bytes())
    for got in [run(tmp_path / sample.name, rows), require("dagmill").load(sample)(rows)]:
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-4)


# NaN and the ends of the range


@pytest.mark.parametrize(
    "call",
    [f"{name}(a)" for name in UNARY.split()]
    + [f"{name}(a, b)" for name in BINARY.split()]
    + ["Pow(a, val_0)"],
)
def test_function_at_the_edges(write, call):
    signature = "(float[N,1] a, float[N,1] b) => (float[N,1] y)"
    model = write(signature, f"t = {call} y = Cast<to=1>(t)", val_0=np.float32(0))
    rows = np.array(list(itertools.product(EDGES, EDGES)))
    assert_close(run(model, rows), expected(model, a=rows[:, :1], b=rows[:, 1:])[0])


@pytest.mark.parametrize("name", ["ArgMax", "ArgMin"])
def test_a_nan_is_the_extreme(write, name):
    model = write("(float[N,3] x) => (int64[N,1] y)", f"y = {name}<axis=1>(x)")
    assert run(model, [[1, np.nan, 3], [np.nan] * 3]).tolist() == [[1], [0]]


def test_a_filled_in_nan_has_no_effect_on_gradients(write):
    body = "n = IsNaN(x) f = Where(n, fill, x) y = MatMul(f, w)"
    arrays = {"fill": np.float32([5, 6]), "w": np.float32([[2], [3]])}
    model = require("dagmill").load(write("(float[N,2] x) => (float[N,1] y)", body, **arrays))
    gradient = model.gradient(np.float32([[np.nan, 7]]), np.float32([[1]]))
    assert gradient.tolist() == [2, 0, 5, 7]


def test_a_query_that_sees_nothing_has_no_effect_on_gradients(write):
    signature = "(float[N,1,2,1] v, bool[N,1,2,2] mask) => (float[N,1,2,1] y)"
    path = write(signature, "z = Sub(v, v) y = Attention(z, z, v, mask)", 24)
    model, row = require("dagmill").load(path), np.float32([[1, 10, 0, 0, 1, 1]])
    assert model(row).tolist() == [[0, 5.5]]
    _, for_row = model.gradient(row, np.float32([[1, 1]]), inputs=True)
    assert for_row.tolist() == [[0.5, 0.5, 0, 0, 0, 0]]


# Resize


@pytest.mark.parametrize("coordinates", ["asymmetric", "half_pixel", "align_corners"])
@pytest.mark.parametrize("rounding", ["floor", "ceil"])
def test_nearest_elements_at_every_size(write, coordinates, rounding):
    sizes = range(1, 40)
    options = f'coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}"'
    body = " ".join(f"y{size} = Resize<{options}>(x, , , s{size})" for size in sizes)
    body += f" y = Concat<axis=1>({', '.join(f'y{size}' for size in sizes)})"
    for extent in [6, 9, 14, 26]:
        arrays = {f"s{size}": [1, size] for size in sizes}
        model = write(f"(float[1,{extent}] x) => (float[] y)", body, **arrays)
        x = np.arange(extent, dtype=np.float32)[None]
        assert_close(run(model, x), expected(model, x=x)[0])


# Attributes


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = LeakyRelu<alhpa=0.5>(x)", "'alhpa' is unknown"),
        ("y = Softmax<axis=1.0>(x)", "'axis' must be of type int"),
        ("y = Softmax<axis=[1,2]>(x)", "must be one value"),
        ("y = Elu<alpha=0.5, alpha=2.0>(x)", "'alpha' twice"),
        ('y = SpaceToDepth<blocksize=2, mode="RCD">(x)', "'RCD' is not supported"),
        ('y = MaxPool<kernel_shape=[1,1], auto_pad="SAME">(x)', "'SAME' is not supported"),
        ('y = Resize<mode="area">(x, , scales)', "'area' is not supported"),
        ('y = Resize<nearest_mode="up">(x, , scales)', "'up' is not supported"),
        ("y = Conv<kernel_shape=[2,2]>(x, k)", "'kernel_shape' is [2, 2]"),
        ("y = Conv<ceil_mode=1>(x, k)", "'ceil_mode' is unknown"),
        ("y = Add(x, x, x)", "3 inputs, not 2"),
        ("y = Clip<min=0.0>(x, k)", "'min' is unknown"),
    ],
)
def test_what_would_have_no_effect_is_refused(write, body, cause):
    arrays = {"scales": np.float32([1, 1, 2, 2]), "k": normal(1, 1, 1, 1)}
    message = refusal(write("(float[N,1,2,2] x) => (float[] y)", body, **arrays))
    assert "model.onnx" in message
    assert cause in message


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_space_to_depth_is_undone_in_its_own_mode(write, mode):
    options = f'<blocksize=2, mode="{mode}">'
    body = f"d = SpaceToDepth{options}(x) y = DepthToSpace{options}(d)"
    x = normal(2, 3 * 4 * 2)
    assert_close(run(write("(float[N,3,4,2] x) => (float[] y)", body, 28), x), x)


# Precision


@pytest.mark.parametrize(
    "body",
    [
        "i = ArgMax<axis=1>(x) y = Gather(labels, i)",
        "y, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[20240101,20240103], "
        "coefficients=[1.,0.,0.,1.], intercepts=[0.,0.]>(x)",
        "c = Less(x, zero) a, b = Split<num_outputs=2>(labels) y = Where(c, a, b)",
        "c = Constant<value_int=16777216>() i = ArgMax<axis=1>(x) y = Add(i, c)",
    ],
)
def test_large_integers_stay_exact(write, body):
    arrays = {"labels": [20240101, 20240103], "zero": np.float32(0)}
    model, x = write("(float[N,2] x) => (int64[] y)", body, **arrays), normal(9, 2)
    assert run(model, x).tolist() == as_rows(expected(model, x=x), 9).tolist()


@pytest.mark.parametrize(
    ("body", "precision"),
    [
        ("y = Cast<to=1>(i)", "float32"),
        ("d = Sub(i, i) y = Cast<to=1>(d)", "float32"),
        ("e = Unsqueeze(large, zero) y = Slice(x, zero, e, one)", "float32"),
        ("c = Cast<to=1>(large) y = Add(x, c)", "float32"),
        ("c = Less(x, x) m = Cast<to=7>(c) p = Mul(m, i) y = Cast<to=1>(p)", "float32"),
        ("p = Mul(i, i) y = Cast<to=1>(p)", "float64"),
        ("c = Less(i, large) y = Cast<to=1>(c)", "float64"),
        ("d = Cast<to=11>(x) y = Cast<to=1>(d)", "float64"),
        ("d = CastLike(x, double) y = Cast<to=1>(d)", "float64"),
        ("y = LayerNormalization<stash_type=11>(x, x)", "float64"),
    ],
)
def test_precision_is_the_least_that_holds_the_files_numbers(write, body, precision):
    arrays = {"large": 2**40 + 1, "zero": [0], "one": [1], "double": np.float64(1)}
    model = write("(float[N,2] x, int64[N,2] i) => (float[] y)", body, **arrays)
    assert architecture(model).get("precision", "float32") == precision


@pytest.mark.parametrize(
    "body",
    [
        "i = ArgMax<axis=1>(x) y = Gather(labels, i)",
        "y, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[1,9007199254740993], "
        "coefficients=[1.,0.,0.,1.]>(x)",
        "d = Sub(labels, labels) c = Cast<to=1>(d) y = Add(x, c)",
    ],
)
def test_an_integer_that_float64_would_round_is_refused(write, body):
    model = write("(float[N,2] x) => (int64[] y)", body, labels=[2**60, 2**53 + 1])
    assert "near 9007199254740992 would be rounded" in refusal(model)


def test_constants_wrap_around_and_keep_nan(write):
    body = """b = Cast<to=2>(wide) c = Cast<to=1>(b) n = Constant<value_floats=[0., 0.]>()
              z = Div(n, n) m = Max(c, z) y = Concat<axis=0>(c, m, x)"""
    model = write("(float[1] x) => (float[5] y)", body, wide=[300, -1])
    assert_close(run(model, [[7.0]]), np.array([[44, 255, np.nan, np.nan, 7]]))
