"""The importer's rules, on small graphs written in ONNX's own text syntax."""

import json

import numpy as np
import pytest
from onnx_support import (
    RANDOM,
    architecture,
    as_rows,
    assert_close,
    dagmill,
    normal,
    refusal,
    require,
    run,
    writer,
)

onnx = require("onnx")
write = pytest.fixture(writer, name="write")


def trainable(model):
    return {p["name"]: p.get("trainable", True) for p in architecture(model)["parameters"]}


# Parameters


@pytest.mark.parametrize("density", [0.1, 0.6])
@pytest.mark.parametrize("product", ["Mul(w, m)", "Mul(m, w)"])
def test_a_mask_is_fixed_and_holds_for_a_checkpoint_that_lacks_it(write, density, product):
    kept = RANDOM.random((20, 30)) < density
    mask = np.float32(np.where(kept, 1, np.where(RANDOM.random(kept.shape) < 0.5, 0.0, -0.0)))
    body = f"p = {product} y = Gemm<transB=1>(x, p)"
    model = write("(float[N,30] x) => (float[N,20] y)", body, w=normal(20, 30), m=mask)
    assert trainable(model) == {"w": True, "m": False}

    other, x = normal(20, 30), normal(5, 30)
    checkpoint = model.with_name("other.json")
    checkpoint.write_text(json.dumps({"w": other.tolist()}))
    assert_close(run(model, x, "--checkpoint", checkpoint), x @ (other * mask).T)
    checkpoint.write_text(json.dumps({"w": other.T.tolist()}))
    assert "[30, 20]" in refusal(model, "--checkpoint", checkpoint)


def test_an_untrained_scale_is_not_a_mask(write):
    arrays = {"w": normal(3, 2), "gain": np.ones((3, 2), np.float32)}
    model = write("(float[N,3] x) => (float[N,2] y)", "p = Mul(w, gain) y = MatMul(x, p)", **arrays)
    assert trainable(model) == {"w": True, "gain": True}


def test_a_learned_scalar_is_a_parameter_wherever_it_stands(write):
    body = "two = Constant<value_float=2.0>() c = Mul(cap, two) m = Clip(x, val_1, c) y = Pow(m, p)"
    arrays = {"cap": np.float32(1), "p": np.float32(3), "val_1": np.float32(0)}
    model = write("(float[N,3] x) => (float[N,3] y)", body, **arrays)
    checkpoint = model.with_name("other.json")
    checkpoint.write_text(json.dumps({"cap": 2, "p": 2, "val_1": 0}))
    x = np.array([[-1.0, 3, 5]])
    assert_close(run(model, x, "--checkpoint", checkpoint), np.array([[0, 9, 16]]))
    assert trainable(model) == {"cap": True, "p": True, "val_1": False}


def test_running_statistics_are_fixed_and_the_order_is_the_files(write):
    arrays = {name: np.abs(normal(3)) for name in ["v", "m", "b", "s", "unused"]}
    body = "y = BatchNormalization(x, s, b, m, v)"
    model = write("(float[N,3] x) => (float[N,3] y)", body, **arrays)
    assert list(trainable(model).items()) == [("v", False), ("m", False), ("b", True), ("s", True)]


@pytest.mark.parametrize("indices", [[3, 10**10 - 1], [[0, 3], [10**5 - 1, 10**5 - 1]]])
def test_a_sparse_initializer_is_never_expanded(write, indices):
    def edit(model):
        parts = [np.float32([2, -3]), np.int64(indices)]
        values, places = (onnx.numpy_helper.from_array(part, "w") for part in parts)
        sparse = onnx.helper.make_sparse_tensor(values, places, [10**5, 10**5])
        model.graph.sparse_initializer.append(sparse)

    model = write("(float[N,100000] x) => (float[N,100000] y)", "y = MatMul(x, w)", edit=edit)
    x = normal(1, 10**5)
    expected = np.zeros_like(x)
    expected[0, [3, -1]] = 2 * x[0, 0], -3 * x[0, -1]
    assert_close(run(model, x), expected)


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT8", "INT64"])
def test_typed_fields(write, kind):
    def edit(model):
        number = getattr(onnx.TensorProto, kind)
        model.graph.initializer.append(onnx.helper.make_tensor("w", number, [3], [-2, 0, 96]))

    model = write("(float[N,3] x) => (float[N,3] y)", "c = Cast<to=1>(w) y = Add(x, c)", edit=edit)
    assert_close(run(model, np.zeros((1, 3))), np.array([[-2, 0, 96]]))


def test_a_list_of_edges_stays_one(write):
    sources, targets, w = np.int64([0, 2, 2, 1]), np.int64([[1, 0, 1, 1]]), normal(4)
    body = """g = Gather<axis=1>(x, sources) p = Mul(g, w) z = ConstantOfShape(shape)
              y = ScatterElements<axis=1, reduction="add">(z, targets, p)"""
    arrays = {"sources": sources, "targets": targets, "w": w, "shape": [1, 2]}
    model = write("(float[1,3] x) => (float[1,2] y)", body, **arrays)
    assert [len(node["args"]) for node in architecture(model)["nodes"]] == [1, 3]


# Operators that the standard's tests leave out, against ONNX Runtime


@pytest.mark.parametrize(
    ("opset", "body"),
    [
        (11, "r = Reshape(x, cube) y = Softmax<axis=1>(r)"),
        (9, "r = Slice<starts=[1], ends=[9], axes=[1]>(x) y = Pad<pads=[0,1,0,2], value=2.0>(r)"),
        (7, "r = Clip<min=-0.5>(x) a, y = Split<axis=1, split=[1,3]>(r)"),
        (9, "r = Reshape(x, image) y = Upsample(r, scales)"),
        (10, 'r = Reshape(x, image) y = Resize<mode="linear">(r, scales)'),
        (
            13,
            """r = Reshape(x, image) y = Resize<mode="linear",
               coordinate_transformation_mode="align_corners">(r, , scales)""",
        ),
        (11, 'r = Reshape(x, image) y = ConvTranspose<auto_pad="SAME_LOWER", strides=[2,2]>(r, k)'),
        (
            21,
            """r = Reshape(x, line) y = AveragePool<kernel_shape=[2], dilations=[2], strides=[2],
               ceil_mode=1, count_include_pad=1>(r)""",
        ),
        (21, 'y = Einsum<equation="ab,cb->a">(x, column)'),
        (21, "t = Transpose(x) p = MatMul(square, t) y = Transpose(p)"),
        (21, "y = ai.onnx.ml.LinearRegressor<coefficients=[1.,2.,3.,4.], intercepts=[0.5]>(x)"),
        (21, 'y = ai.onnx.ml.Normalizer<norm="L2">(x)'),
        (21, 'y = ai.onnx.ml.Normalizer<norm="MAX">(x)'),
        (
            21,
            """label, p = ai.onnx.ml.LinearClassifier<classlabels_ints=[7,-3,40],
               coefficients=[1.,0.,0.,0.,0.,1.,0.,0.,0.,0.,1.,1.], intercepts=[0.,0.1,0.2],
               post_transform="SOFTMAX">(x) y = Cast<to=1>(label)""",
        ),
        (21, "i = ArgMax<axis=1>(x) y = Gather(scales, i)"),
    ],
)
def test_operator(write, opset, body):
    onnxruntime = require("onnxruntime")
    arrays = {"cube": [-1, 2, 2], "image": [-1, 1, 2, 2], "scales": np.float32([1, 1, 2, 2.75])}
    arrays |= {"k": normal(1, 2, 3, 3), "square": normal(4, 4)}
    arrays |= {"line": [-1, 1, 4], "column": normal(3, 1)}
    model = write("(float[N,4] x) => (float[] y)", body, opset, **arrays)
    x = normal(16, 4)
    expected = onnxruntime.InferenceSession(model).run(None, {"x": x})
    assert_close(run(model, x), as_rows(expected, 16))


def test_string_labels_give_their_index(write):
    body = "i = ArgMax<axis=1>(x) y = ai.onnx.ml.ArrayFeatureExtractor(names, i)"
    model = write("(float[N,3] x) => (string[] y)", body, names=np.array(["b", "c", "a"], object))
    x = normal(9, 3)
    assert_close(run(model, x), as_rows([x.argmax(1)], 9))


def test_sequences_and_branches(write):
    body = """s = SplitToSequence<axis=1, keepdims=0>(x) a = SequenceAt(s, last)
              b = SequenceAt(s, zero)
              t = SequenceConstruct(a, b) c = ConcatFromSequence<axis=1, new_axis=1>(t)
              no = Equal(last, zero) yes = Not(no)
              y = If<then_branch=first () => (u) { u = Neg(c) },
                     else_branch=second () => (v) { v = Relu(c) }>(yes)"""
    model = write("(float[N,3] x) => (float[N,2] y)", body, last=-1, zero=0)
    x = normal(4, 3)
    assert_close(run(model, x), -x[:, [2, 0]])


def test_unsorted_and_dead_nodes(write):
    model = write("(float[N,2] x) => (float[N,2] y)", "y = Neg(r) dead = Det(x) r = Relu(x)")
    assert_close(run(model, np.array([[1.0, -1.0]])), np.array([[-1, 0]]))


# Refusals


def test_one_error_lists_every_unsupported_node(write):
    body = "[first] a = Det(x) [memory] b = LSTM(a, a, a) [third] y = com.acme.Magic(b)"
    message = refusal(write("(float[N,2] x) => (float[] y)", body))
    assert "'first' (Det, opset 21)" in message
    assert "'memory' (LSTM, opset 21) is recurrent" in message
    assert "'third' (com.acme.Magic" in message


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("a = Add(x, y) y = Relu(a)", "depends on itself"),
        ("y = Add(x, nothing)", "'nothing'"),
        ("y = MatMul(x, w)", "[1, 2] and [3, 3]"),
        ("i = Cast<to=7>(x) y = Gather(w, i)", "rounded to an integer"),
        ("y = Gather(w, x)", "computed from the input"),
        ("y = Floor(x)", "only for constants"),
        ("y = BatchNormalization<training_mode=1>(x, w, w, w, w)", "eval()"),
    ],
)
def test_bad_graph(write, body, cause):
    message = refusal(write("(float[N,2] x) => (float[] y)", body, w=normal(3, 3)))
    assert "model.onnx" in message
    assert cause in message


def test_too_large_is_refused_from_shapes_alone(write):
    def edit(model):  # Weights that claim 38 GB and hold nothing.
        model.graph.initializer.add(name="w", data_type=1, dims=[32768, 32768, 3, 3])

    message = refusal(write("(float[N,32768,10,10] x) => (float[] y)", "y = Conv(x, w)", edit=edit))
    assert f"{32768 * 32768 * 9 * 64} edges" in message
    assert "tensor runtime" in message


def test_cut_off_files(write):
    model = write("(float[N,3] x) => (float[N,2] y)", "y = MatMul(x, w)", w=normal(3, 2))
    whole = model.read_bytes()
    for size in range(1, len(whole) - 20, 7):
        model.write_bytes(whole[:size])
        assert "model.onnx" in refusal(model)


def test_external_data_stays_in_the_folder(write, tmp_path_factory, tmp_path):
    w = np.float32([1, 2])
    outside = tmp_path_factory.mktemp("outside") / "weights"
    outside.write_bytes(w.tobytes())
    (tmp_path / "inside").write_bytes(b"skip" + w.tobytes())
    (tmp_path / "link").symlink_to(outside)

    def stored_in(location, offset=0):
        def edit(model):
            tensor = model.graph.initializer.add(name="w", data_type=1, dims=[2], data_location=1)
            tensor.external_data.add(key="location", value=str(location))
            tensor.external_data.add(key="offset", value=str(offset))

        return write("(float[N,2] x) => (float[N,2] y)", "y = Add(x, w)", edit=edit)

    assert_close(run(stored_in("inside", 4), np.zeros((1, 2))), w[None])
    (tmp_path / "rows.csv").write_text("0,0\n")
    over_weights = ["-o", tmp_path / "inside", "--output-format", "csv"]
    result = dagmill("run", stored_in("inside", 4), tmp_path / "rows.csv", *over_weights)
    assert "destroy the model" in result.stderr
    assert (tmp_path / "inside").read_bytes() == b"skip" + w.tobytes()
    assert "cut off" in refusal(stored_in("inside", 5))
    assert "must stay beside" in refusal(stored_in("absent"))
    for location in [outside, f"../{outside.parent.name}/weights", "link"]:
        assert "outside the model's folder" in refusal(stored_in(location))


def test_a_vast_resize_is_refused_before_its_places_are_worked_out(write):
    model = write("(float[1,2] x) => (float[] y)", "y = Resize(x, , , sizes)", sizes=[1, 3_000_000])
    assert str(2**26) in refusal(model)


def test_licence_and_precision_are_kept(write):
    def edit(model):
        onnx.helper.set_model_props(model, {"model_license": "MIT"})

    described = architecture(write("(double[N,2] x) => (double[N,2] y)", "y = Relu(x)", edit=edit))
    assert described["metadata"]["license"] == "MIT"
    assert described["precision"] == "float64"
