"""What `inspect` and `bench --profile` say of each layer, in Python and through the command."""

import json
import re

import numpy as np
import pytest
from onnx_support import dagmill as command
from onnx_support import require

dagmill = require("dagmill")
torch = require("torch")
prune = require("torch.nn.utils.prune")
nn = torch.nn

pytestmark = pytest.mark.filterwarnings("ignore")
STAGED, UNROLLED = (dagmill.Tuning(staging=way) for way in ("staged", "unrolled"))


def thinned(layer, density):
    return prune.remove(prune.l1_unstructured(layer, "weight", 1 - density), "weight")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.half_empty = thinned(nn.Conv2d(4, 16, 3, padding=1), 0.5)
        self.sparse = thinned(nn.Conv2d(16, 40, 3, padding=1), 0.1)
        self.head = nn.Linear(40, 8)

    def forward(self, x):
        return self.head(self.sparse(self.half_empty(x).relu()).relu().mean((2, 3)))


def export(path, module, shape, dynamo=False, **options):
    torch.onnx.export(module.eval(), (torch.zeros(1, *shape),), path, dynamo=dynamo, **options)
    return path


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture
def small(tmp_path):
    return export(tmp_path / "small.onnx", Net(), (4, 6, 6))


@pytest.fixture
def large(tmp_path):
    """Large enough to run in stages by default."""
    return export(tmp_path / "large.onnx", Net(), (4, 128, 128))


def output_of(*arguments):
    result = command(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def layers_of(model):
    """By name. Their edges must add up."""
    facts = model.inspect()
    assert sum(layer["edges_kept"] for layer in facts["layers"]) == facts["edges_kept"]
    return {layer["name"]: layer for layer in facts["layers"]}


@pytest.mark.parametrize("tuning", [STAGED, UNROLLED])
def test_each_layer_has_a_row(small, tuning):
    layers = layers_of(dagmill.load(small, tuning=tuning))
    kept, sparse, head = (
        layers[name] for name in ("/half_empty/Conv", "/sparse/Conv", "/head/Gemm")
    )
    assert (kept["shape"], kept["outputs"], kept["positions"]) == ([16, 4, 3, 3], 16, 36)
    assert (kept["kind"], kept["density"], kept["runs"]) == ("convolution", 0.5, "in groups")
    assert kept["zeros_kept"] > 0 and kept["why_zeros_kept"].startswith("denser than 30%")
    assert (sparse["density"], sparse["runs"]) == (0.1, "edge by edge")
    assert (sparse["zeros_kept"], sparse["why_zeros_kept"]) == (0, None)
    assert 0.7 * 576 * 36 < sparse["edges_kept"] <= 576 * 36
    assert (head["kind"], head["shape"], head["density"]) == ("product", [8, 40], 1)


@pytest.mark.parametrize("staging", ["staged", "unrolled"])
def test_zeros_stay_without_specialization(small, staging):
    model = dagmill.load(small, tuning=dagmill.Tuning(specialize=False, staging=staging))
    assert layers_of(model)["/sparse/Conv"]["why_zeros_kept"] == "specialization is off"


@pytest.mark.parametrize("tuning", [STAGED, UNROLLED])
def test_made_up_names_give_way_to_the_weights(tmp_path, tuning):
    require("onnxscript")
    path = export(tmp_path / "net.onnx", Net(), (4, 6, 6), dynamo=True, verbose=False)
    names = layers_of(dagmill.load(path, tuning=tuning)).keys()
    assert {"half_empty.weight", "sparse.weight", "head.weight"} <= names


@pytest.mark.parametrize("tuning", [STAGED, UNROLLED])
def test_a_mask_counts_towards_the_density(tmp_path, tuning):
    net = nn.Sequential(prune.l1_unstructured(nn.Conv1d(20, 10, 1), "weight", 0.8))
    path = export(tmp_path / "net.onnx", net, (20, 5), do_constant_folding=False)
    layer = layers_of(dagmill.load(path, tuning=tuning))["/0/Conv"]
    assert (layer["density"], layer["shape"], layer["edges_kept"]) == (0.2, [10, 20, 1], 40 * 5)


def test_layers_that_share_weights_share_a_row(tmp_path):
    step = nn.Linear(6, 6)
    path = export(tmp_path / "net.onnx", nn.Sequential(step, nn.Tanh(), step), (6,))
    [layer] = layers_of(dagmill.load(path)).values()
    assert (layer["positions"], layer["edges_kept"]) == (2, 72)


def test_a_graph_of_scalar_nodes_is_one_row(model):
    [layer] = layers_of(model).values()
    assert (layer["name"], layer["kind"]) == ("", "nodes")
    assert layer["density"] == pytest.approx(0.6, abs=0.1)


def test_a_program_that_is_kept_for_new_weights_keeps_their_zeros():
    model = dagmill.pruned_mlp([50, 50], 0.2).to("cpu")
    theta = model.theta.copy()
    theta[np.flatnonzero(theta)[:3]] = 0
    model.set_checkpoint(theta)
    assert layers_of(model)[""]["zeros_kept"] == 3


def test_python_gives_what_the_command_does(small, large):
    for path in (small, large):
        theirs = json.loads(output_of("inspect", path, "--json", "--rows", 64, "--device", "cpu"))
        ours = dagmill.load(path, device="cpu").inspect(64)
        assert ours.keys() == theirs.keys()
        assert ours == theirs
        assert (ours["stages"] > 1) == (path == large)


def test_the_keys_agree_without_a_checkpoint_and_for_a_population(root, tmp_path):
    bare, population = root / "examples/definition/mlp.json", tmp_path / "population.jsonl"
    member = {"dagmill": 1, "inputs": 1, "outputs": ["y"], "nodes": [{"id": "y", "args": ["x[0]"]}]}
    population.write_text(2 * (json.dumps(member) + "\n"))
    for path in (bare, population):
        theirs = json.loads(output_of("inspect", path, "--json"))
        assert dagmill.load(path).inspect().keys() == theirs.keys()


def test_the_command_shows_layers_the_plan_and_the_programs(large):
    row = r"/half_empty/Conv +convolution +\[16, 4, 3, 3\] +16 x 16,384 +50.0% +9,437,184"
    assert re.search(row + " +in groups +denser than 30%", output_of("inspect", large))
    plan = output_of("inspect", large, "--print", "plan")
    assert "stage 1: convolution /sparse/Conv, 16384 positions" in plan
    assert plan == dagmill.load(large).listing("plan")
    assert re.search(r"\nstage 1\n.*sum\(", output_of("inspect", large, "--print", "program"), re.S)


def test_bench_times_each_stage(large):
    report = output_of("bench", large, "--profile", "--rows", "1,4", "--seconds", 0)
    assert re.search(r"edges kept +1 row +share +4 rows +share\n", report)
    assert re.search(r"\n/sparse/Conv .*( +[\d.]+ [num]?s +[\d.]+%){2}\n", report)


def test_names_are_escaped(large):
    onnx = require("onnx")
    graph = onnx.load(large)
    graph.graph.node[0].name = '\x1b[2J"\nfake'
    onnx.save(graph, large)
    large.write_bytes(large.read_bytes().replace(b"fake", b"f\xffke"))
    for words in (["inspect"], ["inspect", "--print=plan"], ["bench", "--profile", "--rows=1"]):
        text = output_of(words[0], large, *words[1:])
        assert "[2J" in text and "\x1b" not in text and "\nf\\" not in text
    name = json.loads(output_of("inspect", large, "--json"))["layers"][0]["name"]
    assert name.startswith('\x1b[2J"\nf')
    assert dagmill.load(large).inspect()["layers"][0]["name"] == name


def test_of_many_stages_the_text_shows_the_largest(tmp_path):
    layers = [module for _ in range(130) for module in (nn.Conv1d(8, 8, 3, padding=1), nn.Tanh())]
    path = export(tmp_path / "deep.onnx", nn.Sequential(*layers), (8, 1024))
    assert len(json.loads(output_of("inspect", path, "--json"))["layers"]) == 130
    for text in (output_of("inspect", path), output_of("bench", path, "--profile", "--rows", 1)):
        assert text.count("/Conv") == 120 and "(10 more)" in text


def test_a_heavy_network_is_timed_on_the_first_rows_alone(tmp_path):
    path, rows = tmp_path / "heavy.onnx", tmp_path / "rows.npy"
    export(path, nn.Conv1d(16, 256, 64), (16, 463))
    np.save(rows, np.random.default_rng(0).random((300, 16 * 463), np.float32))
    assert re.search(r"\ncpu +256 .*\n\n", output_of("bench", path, rows, "--seconds", 0))
