"""Gradients against PyTorch's autograd, fit, and the PyTorch wrapper."""

import copy
import os
import signal
import threading

import numpy as np
import pytest

import dagmill

torch = pytest.importorskip("torch")
nn = torch.nn

NETWORKS = {
    "mlp": lambda: (
        nn.Sequential(
            nn.Linear(7, 12),
            nn.ReLU(),
            nn.Linear(12, 9),
            nn.GELU(),
            nn.Linear(9, 4),
            nn.Softmax(-1),
        ),
        (7,),
    ),
    "convolution": lambda: (
        nn.Sequential(
            nn.Conv2d(2, 6, 3, padding=1),
            nn.BatchNorm2d(6),
            nn.LeakyReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(6, 4, 2, groups=2),
            nn.Tanh(),
            nn.AvgPool2d(2),
            nn.Flatten(),
            nn.Linear(16, 3),
        ),
        (2, 10, 10),
    ),
    "attention": lambda: (
        nn.Sequential(nn.TransformerEncoderLayer(8, 2, 12, 0, batch_first=True)),
        (5, 8),
    ),
}


def flat(tensors):
    return torch.cat([tensor.flatten() for tensor in tensors]).detach().numpy()


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_exported_models_match_autograd(name, dynamo, tmp_path):
    pytest.importorskip("onnxscript")
    torch.manual_seed(0)
    network, shape = NETWORKS[name]()
    # Exporters rename, transpose and split tensors, so each weight is found by its unique value.
    count = len(flat(network.parameters()))
    values = (torch.randperm(count) + 0.37) / count - 0.5
    nn.utils.vector_to_parameters(values, network.parameters())
    x = torch.randn(70, *shape, requires_grad=True)
    unfolded = {"optimize": False} if dynamo else {"do_constant_folding": False}
    torch.onnx.export(
        network.eval(), (x[:1].detach(),), tmp_path / "m.onnx", dynamo=dynamo, **unfolded
    )

    y = network.double()(x.double())
    dy = torch.randn_like(y)
    y.backward(dy)
    want = flat(parameter.grad for parameter in network.parameters())
    for precision, tolerance in [("float64", 1e-6), ("float32", 1e-4)]:
        model = dagmill.load(tmp_path / "m.onnx", precision=precision)
        for_theta, for_x = model.gradient(x, dy, inputs=True)
        got = (values.numpy()[:, None] == model.theta) @ for_theta.numpy()
        np.testing.assert_allclose(got, want, atol=tolerance * abs(want).max())
        np.testing.assert_allclose(for_x, x.grad.flatten(1), atol=tolerance * x.grad.abs().max())
        assert not for_theta[~np.isin(model.theta, values)].any()


@pytest.mark.parametrize("masked", [False, True])
def test_an_imported_pruned_model_stays_pruned(masked, tmp_path, rows, random):
    from torch.nn.utils import prune

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(5, 40), nn.Tanh(), nn.Linear(40, 3))
    for layer in network[::2]:
        prune.random_unstructured(layer, "weight", 0.8)
        if not masked:
            prune.remove(layer, "weight")
    path = tmp_path / "m.onnx"
    torch.onnx.export(network, (torch.ones(1, 5),), path, dynamo=False, do_constant_folding=False)
    model = dagmill.load(path)
    grown = model.with_keep_zeros(False)
    edges = model.inspect()["edges_kept"]
    targets = random.normal(size=(7, 3))
    losses = model.fit(rows, targets)
    grown.fit(rows, targets)
    assert losses[-1] < losses[0]
    assert model.inspect()["edges_kept"] == edges
    assert (grown.inspect()["edges_kept"] == edges) == masked


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("loss", ["mse", "cross_entropy"])
def test_fit_takes_the_steps_of_pytorch(optimizer, loss):
    torch.manual_seed(0)
    twin = nn.Sequential(nn.Linear(5, 9), nn.ReLU(), nn.Linear(9, 3)).double()
    x = torch.randn(50, 5).double()
    targets = torch.randn(50, 3).double() if loss == "mse" else torch.randint(3, (50,))
    model = dagmill.Model(dagmill.mlp([5, 9, 3]), flat(twin.parameters()), precision="float64")
    options = {"epochs": 3, "batch_size": 16, "learning_rate": 0.01, "shuffle": False}
    model.fit(x, targets, loss, optimizer=optimizer, freeze="0.b*", **options)

    twin[0].bias.requires_grad_(False)
    descent = torch.optim.SGD(twin.parameters(), 0.01, 0.9)
    descent = descent if optimizer == "sgd" else torch.optim.Adam(twin.parameters(), 0.01)
    measure = nn.MSELoss() if loss == "mse" else nn.CrossEntropyLoss()
    for inputs, wanted in 3 * list(zip(x.split(16), targets.split(16), strict=True)):
        descent.zero_grad()
        measure(twin(inputs), wanted).backward()
        descent.step()
    np.testing.assert_allclose(model.theta, flat(twin.parameters()), atol=1e-11)


def test_gradient_follows_the_checkpoint_and_the_shape_of_its_rows(model, rows):
    dy = np.ones((7, 3))
    model.gradient(rows, dy)
    model.set_checkpoint(model.theta / 2)
    assert np.array_equal(model.gradient(rows, dy), model.to().gradient(rows, dy))
    assert np.array_equal(model.gradient(rows, {"y": dy}), model.gradient(rows, dy))
    for_theta, for_x = model.gradient(rows[0], dy[0], inputs=True)
    assert (for_theta.shape, for_x.shape) == (model.theta.shape, (5,))
    with pytest.raises(dagmill.InputError, match="6 rows"):
        model.gradient(rows, dy[1:])


def test_divergence_changes_nothing(model, rows):
    before = model.theta.copy()
    with pytest.raises(dagmill.DivergenceError, match="lower the learning rate"):
        model.fit(rows, rows[:, :3], optimizer="sgd", learning_rate=1e3, on_epoch=lambda *_: None)
    assert np.array_equal(model.theta, before)


def test_on_epoch_can_stop_and_ctrl_c_keeps_the_progress(model, rows):
    assert len(model.fit(rows, rows[:, :3], on_epoch=lambda epoch, _: epoch == 2)) == 3
    before = model.loss(rows, rows[:, :3])
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(rows, rows[:, :3], epochs=10**9)
    assert model.loss(rows, rows[:, :3]) < before


def test_the_module_is_part_of_autograd():
    from dagmill.torch import Module

    model = dagmill.random_dag(smooth=True).to(precision="float64")
    module = Module(model)
    x = torch.rand(2, model.input_count, dtype=torch.float64, requires_grad=True)

    def call(x, theta):
        return torch.func.functional_call(module, {"theta": theta}, (x,))

    assert torch.autograd.gradcheck(call, (x, module.theta), fast_mode=True)
    assert len(module.theta) < model.parameter_count  # Some are fixed.


def test_the_module_trains_inside_a_pytorch_model():
    from dagmill.torch import Module

    torch.manual_seed(0)
    model = dagmill.pruned_mlp([5, 16, 3], 0.5)
    network = nn.Sequential(nn.Linear(2, 5), Module(model), nn.Linear(3, 1))
    saved = copy.deepcopy(network)
    x = torch.randn(64, 2)
    descent = torch.optim.AdamW(network.parameters(), 0.02)
    for _ in range(100):
        descent.zero_grad()
        loss = nn.functional.mse_loss(network(x), x[:, :1].abs())
        loss.backward()
        descent.step()
    assert loss < 0.01
    trained = network[1].to_model()
    assert np.array_equal(trained.theta == 0, model.theta == 0)
    assert not np.array_equal(trained.theta, model.theta)
    saved.load_state_dict(network.state_dict())
    assert torch.equal(saved(x), network(x))


def test_freezes_many_parameters_by_name_or_pattern():
    builder, count = dagmill.Builder(), 20_000
    [x] = builder.add_inputs(1)
    weights = [builder.add_parameter(f"block{i}.w{i}") for i in range(count)]
    builder.add_output(builder.add_node([(x, weight) for weight in weights]))
    model = dagmill.Model(builder.build(), np.zeros(count))
    forms = ["block{0}.w{0}", "block{0}.*", "*.w{0}", "b*k{0}*.w{0}"]
    model.fit(
        [[1]], [1], epochs=1, freeze=[forms[i % 4].format(i) for i in range(count) if i != 12]
    )
    assert np.flatnonzero(model.theta).tolist() == [12]
