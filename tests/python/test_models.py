"""Loading, saving, building and inspecting models."""

import copy
import json
import pickle
import pydoc
import xml.etree.ElementTree as ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import dagmill


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
def test_bundled_examples(root, precision, tolerance):
    checkpoints = sorted((root / "examples/definition").glob("*.checkpoint.json"))
    assert checkpoints
    for checkpoint in checkpoints:
        name, letter = checkpoint.name.split(".")[:2]
        model = dagmill.load(checkpoint.with_name(f"{name}.json"), checkpoint, precision=precision)
        x, want = (
            np.loadtxt(checkpoint.with_name(f"{name}.{part}.csv"), delimiter=",", ndmin=2)
            for part in ("inputs", f"{letter}.expected")
        )
        assert_allclose(model(x), want, rtol=tolerance, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("architecture", "weights"),
    [("a.json", "w.json"), ("a.dagmill", "w.safetensors"), ("a.dagmill", "w.npy")],
)
def test_saves_and_loads(model, rows, tmp_path, architecture, weights):
    dagmill.save(model, tmp_path / architecture, str(tmp_path / weights))
    assert_array_equal(dagmill.load(tmp_path / architecture, tmp_path / weights)(rows), model(rows))
    assert_array_equal(dagmill.load(tmp_path / architecture, model.theta)(rows), model(rows))
    assert_array_equal(dagmill.load_checkpoint(tmp_path / weights).theta.size, model.theta.size)


def test_saving_never_drops_the_weights_unasked(model, tmp_path):
    with pytest.raises(dagmill.InputError, match="a file of their own"):
        model.save(tmp_path / "a.json")
    assert not list(tmp_path.iterdir())


def test_load_passes_its_options_on(cases):
    folder = cases / "graphchallenge/mtx"
    model = dagmill.load(folder, layers=2, bias=-0.3, cap=32)
    assert model.architecture.edge_count == 2 * 1024 * 32
    assert model(np.full(1024, 1e3)).max() == 32
    with pytest.warns(UserWarning, match="bias"):
        dagmill.load(folder, layers=1)


def test_errors_have_types_and_causes(model, tmp_path):
    with pytest.raises(OSError, match=r"absent\.json") as caught:
        dagmill.load(tmp_path / "absent.json")
    assert isinstance(caught.value, dagmill.FileError)
    (tmp_path / "cut.json").write_bytes(b'{"dagmill": 1, "inputs": ["\xff')
    with pytest.raises(ValueError, match=r"cut\.json"):
        dagmill.load(tmp_path / "cut.json")
    with pytest.raises(dagmill.DeviceError):
        model.to("cuda:99")
    for options in [{"device": "gpu"}, {"precision": "half"}, {"threads": -1}]:
        with pytest.raises(dagmill.InputError):
            model.to(**options)


def test_options_reach_the_engine(model, rows):
    tuning = dagmill.Tuning(specialize=False, instruction_set=dagmill.instruction_sets()[-1])
    tuned = model.to("cpu", precision=np.float64, threads=1, tuning=tuning)
    assert (tuned.device, tuned.precision, tuned(rows).dtype) == ("cpu", "float64", np.float64)
    assert tuned.inspect()["edges_kept"] == 5 * 16 + 16 * 3 > model.inspect()["edges_kept"]
    assert f"({tuning.instruction_set})" in tuned.inspect()["kernel"]
    assert tuned.inspect()["kernel"].endswith(" 1 thread")
    assert_allclose(model.to("reference")(rows), model(rows), atol=1e-5)


def test_math_is_exact_on_the_cpu(model, rows):
    assert (model.to("cpu", math="fp16")(rows) == model.to("cpu")(rows)).all()
    with pytest.raises(ValueError, match="bf16x3"):
        model.to(math="tf32")
    with pytest.raises(ValueError, match="eager"):
        model.to(tuning=dagmill.Tuning(racing="fast"))


def test_set_checkpoint_in_every_form(model, rows, tmp_path):
    doubled = {name: 2 * tensor for name, tensor in reversed(list(model.checkpoint.items()))}
    original, theta = model.checkpoint, 2 * model.theta
    want = dagmill.Model(model.architecture, theta)(rows)
    dagmill.Checkpoint(doubled, {"license": "MIT"}).save(tmp_path / "w.safetensors")
    for form in [doubled, theta, theta.tolist(), tmp_path / "w.safetensors"]:
        model.set_checkpoint(original)
        assert not np.array_equal(model(rows), want)
        model.set_checkpoint(form)
        assert_array_equal(model(rows), want)
    assert model.inspect()["compilations"] == 1
    assert model.checkpoint.metadata["license"] == "MIT"

    for unfit in [theta[1:], {"other": theta}, theta.reshape(1, -1)]:
        with pytest.raises(dagmill.InputError):
            model.set_checkpoint(unfit)
    assert_array_equal(model(rows), want)


def test_theta_is_read_only_and_outlives_its_model():
    theta = dagmill.generate("tiny").theta
    others = [dagmill.generate("tiny", seed) for seed in range(1, 9)]
    assert_array_equal(theta, dagmill.generate("tiny").theta)
    assert not np.array_equal(theta, others[0].theta)
    assert not theta.flags.writeable


def test_a_model_without_a_checkpoint_runs_only_with_one(model, rows):
    bare = dagmill.Model(model.architecture)
    assert bare.checkpoint is None and not bare.inspect()["has_checkpoint"]
    with pytest.raises(dagmill.InputError, match="no checkpoint"):
        bare(rows)
    assert_array_equal(bare(rows, checkpoints=[model.theta])[0], model(rows))
    assert pickle.loads(pickle.dumps(bare)).checkpoint is None
    bare.set_checkpoint(model.checkpoint)
    assert_array_equal(bare(rows), model(rows))


def test_pickles_and_copies_are_whole_and_independent(random):
    model = dagmill.random_dag().to("cpu", precision="float64", threads=1)
    model.set_checkpoint(model.theta * 1.01)
    x = random.uniform(-1, 1, (9, model.input_count))
    want = model(x)
    for twin in [pickle.loads(pickle.dumps(model)), copy.copy(model), copy.deepcopy(model)]:
        assert_array_equal(twin(x), want, strict=True)
        assert twin.device == "cpu" and twin.checkpoint == model.checkpoint
        twin.set_checkpoint(model.theta / 2)
        assert_array_equal(model(x), want)


def test_pictures(model, tmp_path):
    assert ElementTree.fromstring(model._repr_svg_()).tag.endswith("svg")
    model.draw(tmp_path / "graph.dot")
    assert "digraph" in (tmp_path / "graph.dot").read_text()


def test_everything_public_has_a_docstring():
    for name in dagmill.__all__:
        lines = pydoc.getdoc(getattr(dagmill, name)).splitlines()
        assert any(line and not line.startswith(f"{name}(") for line in lines), name


def test_builder_of_nodes():
    builder = dagmill.Builder()
    x = builder.add_inputs(2)
    w, b = builder.add_parameters("w", 2), builder.add_parameter("b", trainable=False)
    h = builder.add_node([*zip(x, w, strict=True), (1, b)], "relu")
    g = builder.add_node([x[0], (h, 0.5), 3], "2 * x", reduce="product")
    for output in [h, g, *builder.add_function_node([h, g], ["a[0] - a[1]", "max(a[0], a[1])"])]:
        builder.add_output(output)
    architecture = builder.build(precision="float64", metadata={"name": "example"})
    assert architecture.parameters == {"w": (2,), "b": ()}
    assert (architecture.fixed_parameters, architecture.metadata) == (["b"], {"name": "example"})
    assert dagmill.Model(architecture, {"w": [1, 2], "b": -1})([3, 4]).tolist() == [10, 90, -80, 90]
    assert builder.build().node_count == 3
    with pytest.raises(dagmill.InputError, match="rellu"):
        builder.add_node(x, "rellu")


def test_layers_take_a_state_dict():
    torch = pytest.importorskip("torch")
    nn, functional = torch.nn, torch.nn.functional
    torch.manual_seed(0)
    parts = nn.ModuleDict(
        {
            "conv": nn.Conv2d(2, 4, 3, padding=1, groups=2),
            "encoder": nn.TransformerEncoderLayer(4, 2, 8, dropout=0, batch_first=True),
            "attention": nn.MultiheadAttention(4, 2, batch_first=True),
            "norm": nn.LayerNorm(4),
            "head": nn.Linear(36, 3),
        }
    ).eval()
    images = torch.randn(5, 2, 6, 6)
    tokens = functional.max_pool2d(parts["conv"](images).relu(), 2).flatten(2).transpose(1, 2)
    tokens = parts["encoder"](tokens)
    tokens = parts["norm"](tokens + parts["attention"](tokens, tokens, tokens)[0])
    want = parts["head"](tokens.flatten(1)).softmax(-1).detach()

    net = dagmill.TensorBuilder()
    x = net.add_input("image", [2, 6, 6])
    x = net.conv("conv", x, 4, 3, padding=1, groups=2, activation="relu")
    x = net.encoder("encoder", net.max_pool(x, 2).reshape([4, -1]).transpose([1, 0]), 2, 8)
    x = net.layer_norm("norm", net.residual(x, net.attention("attention", x, heads=2)))
    net.add_output("y", net.softmax(net.dense("head", x.reshape(-1), 3)))
    assert_allclose(dagmill.Model(net.build(), parts.state_dict())(images), want, atol=1e-5)


def test_masked_and_sparse_layers(rows, random):
    weight, mask = random.normal(size=(3, 5)), random.random((3, 5)) < 0.5
    net = dagmill.TensorBuilder()
    x = net.add_input("x", 5)
    net.add_output("masked", net.masked_dense("m", x, mask * 0.5, bias=False))
    net.add_output("sparse", net.sparse_dense("s", x, 3, *mask.nonzero(), bias=False))
    model = dagmill.Model(net.build(), {"m.weight": weight, "s.weight": weight[mask]})
    for y in model({"x": rows}).values():
        assert_allclose(y, rows @ (weight * mask).T, atol=1e-5)
    with pytest.raises(dagmill.InputError):
        net.masked_dense("t", x, mask.T)


def test_from_edges():
    model = dagmill.from_edges(
        sources=np.array([3, 0, 1, 0], np.int32),
        targets=[2, 3, 3, 2],
        weights=[2, 1, -1, 1],
        inputs=2,
        outputs=[2, 3],
        biases=[0, 1],
        activation=["identity", "relu"],
        reduce=["max", "sum"],
        precision="float64",
    )
    assert model([[5, 2], [1, 9]]).tolist() == [[8, 4], [1, 0]]
    assert model.architecture.precision == "float64"
    with pytest.raises(dagmill.InputError, match="cycle"):
        dagmill.from_edges([1, 2], [2, 1], [1, 1], inputs=1, outputs=[1])
    with pytest.raises(dagmill.InputError, match="as integers"):
        dagmill.from_edges([0.5], [1], [1], inputs=1, outputs=[1])


@pytest.mark.filterwarnings("error")
def test_from_edges_takes_ids_with_any_gaps():
    far = 10**15
    model = dagmill.from_edges([0, 1, far], [far, far, 7], [1, -1, 2], inputs=2, outputs=[7])
    assert model([5, 2]) == [6] and model.architecture.node_count == 2


def test_from_edges_warns_of_ids_that_count_from_one():
    with pytest.warns(UserWarning, match=r"sources\[1\] is vertex 2.* count from 0") as caught:
        dagmill.from_edges([1, 2], [3, 3], [1, 1], inputs=2, outputs=[3])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "lil", "dense"])
def test_from_layers(rows, random, form):
    sparse = pytest.importorskip("scipy.sparse")
    first, second = (sparse.random_array(s, density=0.5, rng=random) for s in [(5, 9), (9, 4)])
    bias = random.normal(size=9)
    weights = [matrix.asformat(form.replace("dense", "array")) for matrix in (first, second)]
    model = dagmill.from_layers(weights, [bias, 0.5], ["relu", "tanh"])
    assert_allclose(model(rows), np.tanh(np.maximum(rows @ first + bias, 0) @ second + 0.5), 1e-5)
    assert model.architecture.edge_count == first.nnz + second.nnz
    with pytest.raises(dagmill.InputError, match=r"layer 2 has shape \[4, 9\]"):
        dagmill.from_layers([first, second.T])


def test_listing_shows_the_program():
    model = dagmill.generate("tiny")
    assert "\nwave 1\n" in model.listing()
    with pytest.raises(dagmill.InputError, match="'program' or 'ptx'"):
        model.listing("tape")


def test_tensor_nodes_are_saved_pickled_and_unrolled(tmp_path):
    architecture = dagmill.mlp([3, 4, 2])
    theta = np.linspace(-1, 1, architecture.parameter_count)
    rows = np.arange(6, dtype=np.float32).reshape(2, 3)
    want = dagmill.Model(architecture, theta)(rows)
    for form, version in [(architecture, 2), (architecture.unroll(), 1)]:
        form.save(tmp_path / "a.json")
        assert json.loads((tmp_path / "a.json").read_text())["dagmill"] == version
        loaded = dagmill.load(tmp_path / "a.json").architecture
        for twin in [loaded, pickle.loads(pickle.dumps(form))]:
            assert (twin.node_count, twin.edge_count) == (6, 20)
            assert_array_equal(dagmill.Model(twin, theta)(rows), want)
