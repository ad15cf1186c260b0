"""Which tensors of an imported model a checkpoint gives, and which of them training moves."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from onnx_support import RANDOM, assert_close, normal, require, run, writer

import dagmill

torch = require("torch")
nn = torch.nn
write = pytest.fixture(writer, name="write")
Write = Callable[..., Path]

SIGNATURE = "(float[N,30] x) => (float[N,30] y)"


def bits(*shape: int) -> Any:
    return RANDOM.random(shape) < 0.15


def masked_by_a_constant(write: Write) -> Path:
    mask = ",".join(map(str, bits(900).astype(int)))
    body = f"m = Constant<value=float[30,30]{{{mask}}}>() p = Mul(w, m) y = MatMul(x, p)"
    return write(SIGNATURE, body, w=normal(30, 30))


def scaled(write: Write) -> Path:
    attributes = f"offset={normal(30).tolist()}, scale={normal(30).tolist()}"
    threshold, weights = normal(1).item(), normal(900).tolist()
    body = (
        f"s = ai.onnx.ml.Scaler<{attributes}>(x) b = ai.onnx.ml.Binarizer<threshold={threshold}>(x)"
        f" t = Add(s, b) y = ai.onnx.ml.LinearRegressor<targets=30, coefficients={weights}>(t)"
    )
    return write(SIGNATURE, body)


def with_mask(body: str, mask: Callable[[], Any]) -> Callable[[Write], Path]:
    body += " y = MatMul(x, p)" if " y = " not in body else ""
    return lambda write: write(SIGNATURE, body, m=mask(), w=normal(30, 30), val_0=np.float32(0))


EXPORTS = {
    "real mask": with_mask("p = Mul(m, w)", lambda: np.float32(bits(30, 30))),
    "boolean mask": with_mask("c = Cast<to=1>(m) p = Mul(w, c)", lambda: bits(30, 30)),
    "where": with_mask("p = Where(m, w, val_0)", lambda: bits(30, 30)),
    "mask of features": with_mask(
        "c = Cast<to=1>(m) k = Mul(x, c) y = MatMul(k, w)", lambda: bits(30)
    ),
    "constant mask": masked_by_a_constant,
    "scaler": scaled,
}


@pytest.mark.parametrize("name", EXPORTS)
def test_another_exports_checkpoint_gives_that_export(write: Write, name: str) -> None:
    x = normal(5, 30)
    path = EXPORTS[name](write)
    session = require("onnxruntime").InferenceSession(path)
    [want], other = session.run(None, {"x": x}), path.with_name("other.safetensors")
    dagmill.load(path).checkpoint.save(other)

    model = dagmill.load(EXPORTS[name](write))
    assert_close(run(path, x, "--checkpoint", other), want)
    thetas = np.stack([model.theta, dagmill.load_checkpoint(other).theta])
    assert_close(model(x, checkpoints=thetas), np.stack([model(x), want]))
    model.set_checkpoint(other)
    assert_close(model(x), want)

    fixed = model.architecture.fixed_parameters
    before = model.checkpoint
    model.fit(x, x)
    assert [
        name for name in before if np.array_equal(model.checkpoint[name], before[name])
    ] == fixed


@pytest.mark.parametrize("suffix", [".onnx", ".json", ".dagmill"])
@pytest.mark.parametrize("name", EXPORTS)
def test_a_checkpoint_without_masks_or_scalers_keeps_the_files(
    write: Write, name: str, suffix: str
) -> None:
    other = dagmill.load(EXPORTS[name](write)).checkpoint
    path = EXPORTS[name](write)
    model, x = dagmill.load(path), normal(5, 30)
    want = model(x)
    if suffix != ".onnx":
        model.architecture.save(path := path.with_suffix(suffix))
    named = {k: v for k, v in model.checkpoint.items() if k in ["w", "val_0", "y.coefficients"]}
    flat = np.concatenate(list(named.values()), axis=None)
    for checkpoint in [named, flat]:
        swapped = dagmill.load(path, other)
        swapped.set_checkpoint(checkpoint)
        assert_close(swapped(x), want)
        assert swapped.inspect()["edges_kept"] <= 1.2 * model.inspect()["edges_kept"]
        assert_close(dagmill.Model(swapped.architecture, checkpoint)(x), want)
    np.save(path.with_name("many.npy"), [flat, flat])
    assert_close(run(path, x, "--checkpoint", path.with_name("many.npy")), np.stack([want, want]))


@pytest.mark.parametrize(
    ("body", "draw"),
    [
        ("p = Gather<axis=1>(w, s)", lambda: RANDOM.permutation(30)),
        ("n = Not(s) p = Where(n, val_0, w)", lambda: bits(30, 30)),
    ],
)
def test_weights_never_run_under_the_structure_of_another_export(
    write: Write, body: str, draw: Callable[[], Any]
) -> None:
    def export(structure: Any) -> Any:
        arrays = {"s": structure, "w": normal(30, 30), "val_0": np.float32(0)}
        return dagmill.load(write(SIGNATURE, body + " y = MatMul(x, p)", **arrays))

    structure, x = draw(), normal(5, 30)
    model, twin = export(structure), export(structure)
    for checkpoint in [twin.checkpoint, {**twin.checkpoint, "s": structure}]:
        assert_close(dagmill.Model(model.architecture, checkpoint)(x), twin(x))
    for checkpoint in [export(draw()).checkpoint, {**twin.checkpoint, "s": draw()}]:
        with pytest.raises(dagmill.InputError, match=r"made with another s \[30"):
            model.set_checkpoint(checkpoint)


def exported(module: Any, folder: Path, dynamo: bool) -> Any:
    options = {} if dynamo else {"do_constant_folding": False}
    torch.onnx.export(
        module.eval(), (torch.ones(1, 100),), folder / "m.onnx", dynamo=dynamo, **options
    )
    return dagmill.load(folder / "m.onnx")


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize("dynamo", [False, True])
def test_a_pruned_modules_own_state_dict_loads(
    tmp_path: Path, dynamo: bool, is_masked: bool
) -> None:
    prune = require("torch.nn.utils.prune")

    def make(amount: float | None) -> Any:
        module = nn.Sequential(nn.Linear(100, 100), nn.ReLU(), nn.BatchNorm1d(100))
        for parameter in module[2].parameters():
            nn.init.normal_(parameter)
        module(torch.randn(50, 100))
        if amount is not None:
            prune.random_unstructured(module[0], "weight", amount)
        return module.eval()

    model, other = exported(make(0.8 if is_masked else None), tmp_path, dynamo), make(0.98)
    model.set_checkpoint(other.state_dict())
    x = torch.randn(5, 100)
    assert_close(model(x).numpy(), other(x).detach().numpy())
    assert model.inspect()["edges_kept"] <= 200 + 200
    with pytest.raises(dagmill.InputError, match="'extra' is surplus"):
        model.set_checkpoint({**other.state_dict(), "extra": 1})


class Normalized(nn.Module):
    def __init__(self, names: list[str]) -> None:
        super().__init__()
        self.names = names
        for name in [*names, "target_mean", "target_std"]:
            self.register_buffer(name, torch.rand(100) + 1)
        self.register_buffer("mask", (torch.rand(100) > 0.5).float())
        self.soft_mask = nn.Parameter(torch.rand(100))
        self.gate_mask = nn.Parameter(torch.ones(100))
        self.log_std = nn.Parameter(torch.rand(100))
        self.shift = nn.Parameter(torch.rand(100))
        self.temperature = nn.Parameter(torch.rand(100) + 1)
        self.layer = nn.Linear(100, 100)

    def forward(self, x: Any) -> Any:
        x = (x - getattr(self, self.names[0])) / (getattr(self, self.names[1]) + 1e-5).sqrt()
        y = self.layer(x * self.soft_mask * self.gate_mask * self.mask)
        y = (y - self.shift) / self.temperature + self.log_std
        return y * self.target_std + self.target_mean


@pytest.mark.parametrize("names", [["mean", "std"], ["centre", "spread"]])
@pytest.mark.parametrize("dynamo", [False, True])
def test_training_moves_a_modules_parameters_and_not_its_buffers(
    tmp_path: Path, dynamo: bool, names: list[str]
) -> None:
    module = Normalized(names)
    model = exported(module, tmp_path, dynamo)
    before = model.checkpoint
    model.fit(normal(8, 100), normal(8, 100))
    moved = {name for name in before if not np.array_equal(model.checkpoint[name], before[name])}
    assert moved == set(dict(module.named_parameters()))


def test_a_new_head_of_zeros_learns_while_the_pruned_body_stays(write: Write) -> None:
    body = normal(30, 30) * bits(30, 30)
    arrays = {"pruned": body, "head": np.zeros((30, 30), np.float32)}
    model = dagmill.load(write(SIGNATURE, "h = MatMul(x, pruned) y = MatMul(h, head)", **arrays))
    x = normal(200, 30)
    losses = model.fit(x, x @ body, learning_rate=0.02, epochs=30)
    assert losses[-1] < losses[0] / 10
    assert np.array_equal(model.checkpoint["pruned"] == 0, body == 0)


def test_the_gradient_is_of_the_weights_that_concurrent_setters_leave() -> None:
    model = dagmill.pruned_mlp([200, 200, 2], 1).to(threads=1)
    x, dy = normal(1, 200), normal(1, 2)
    twins = [dagmill.Model(model.architecture, model.theta * k) for k in (1, 2, 3, 4)]
    start = threading.Barrier(len(twins))

    def set_and_use(checkpoint: dagmill.Checkpoint) -> None:
        start.wait()
        model.set_checkpoint(checkpoint)
        model.gradient(x, dy)

    for _ in range(300):
        threads = [threading.Thread(target=set_and_use, args=[twin.checkpoint]) for twin in twins]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        [twin] = [twin for twin in twins if np.array_equal(twin.theta, model.theta)]
        assert np.array_equal(model.gradient(x, dy), twin.gradient(x, dy))
