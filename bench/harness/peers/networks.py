"""Each workload as a PyTorch user would write it. The CPU and the GPU share these forms."""

import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness import graph as g
from harness.graph import Graph, Wave
from harness.real_networks import RealNetwork
from harness.workload import Workload

Forward = Callable[[Tensor], Tensor]
Array = TypeVar("Array")

MOST_DENSE_WEIGHTS = 1 << 25
MOST_UNROLLED_EDGES = 2000

IN_PLACE: dict[int, Forward] = {
    g.IDENTITY: lambda y: y,
    g.RELU: lambda y: y.relu_(),
    g.CAPPED: lambda y: y.clamp_(0, g.CAP),
    g.TANH: lambda y: y.tanh_(),
    g.SIGMOID: lambda y: y.sigmoid_(),
    g.SIN: lambda y: y.clamp_(-60, 60).sin_(),
    g.GAUSS: lambda y: y.square_().neg_().exp_(),
    g.ABS: lambda y: y.abs_(),
    g.CLAMPED: lambda y: y.clamp_(-1, 1),
}


class _Rows(nn.Module):  # type: ignore[misc]
    """Gives each row a shape. An export of nn.Unflatten would fix the number of rows."""

    def __init__(self, *shape: int) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(-1, *self.shape)


def _perceptron(layers: list[Wave]) -> nn.Sequential:
    net = nn.Sequential()
    for layer in layers:
        linear = nn.Linear(layer.matrix.shape[1], len(layer.bias))
        linear.weight.data = torch.from_numpy(layer.matrix.toarray())
        linear.bias.data = torch.from_numpy(layer.bias)
        net.append(linear)
        if layer.activations[0] != g.IDENTITY:
            net.append(nn.ReLU(True) if layer.activations[0] == g.RELU else nn.Hardtanh(0, g.CAP))
    return net


def _conv_net(workload: Workload) -> nn.Module:
    state = load_file(workload.checkpoint_file)

    def loaded(layer: nn.Module, name: str) -> nn.Module:
        layer.load_state_dict({part: state[f"{name}.{part}"] for part in ("weight", "bias")})
        return layer

    side = math.isqrt(workload.inputs)
    net = nn.Sequential(_Rows(1, side, side))
    for name in (f"conv{i}" for i in range(len(state) // 2 - 2)):
        outputs, inputs, kernel, _ = state[f"{name}.weight"].shape
        net += nn.Sequential(
            loaded(nn.Conv2d(inputs, outputs, kernel), name), nn.ReLU(True), nn.MaxPool2d(2)
        )
    hidden, output = (
        loaded(nn.Linear(*reversed(state[f"{name}.weight"].shape)), name)
        for name in ("hidden", "output")
    )
    return net + nn.Sequential(nn.Flatten(), hidden, nn.ReLU(True), output)


def _encoder(workload: Workload) -> nn.Module:
    state = load_file(workload.checkpoint_file)
    hidden, width = state["layer.linear1.weight"].shape
    layer = nn.TransformerEncoderLayer(width, workload.heads, hidden, 0, batch_first=True)
    layer.load_state_dict({name.removeprefix("layer."): value for name, value in state.items()})
    return nn.Sequential(_Rows(workload.inputs // width, width), layer, nn.Flatten())


def module(workload: Workload) -> nn.Module | None:
    """The workload in stock layers, where it has such a form of a sensible size."""
    if workload.kind in ("conv", "encoder"):
        return (_conv_net if workload.kind == "conv" else _encoder)(workload).eval()
    layers = workload.graph.layers if workload.graph else []
    weights = sum(math.prod(layer.matrix.shape) for layer in layers)
    return _perceptron(layers).eval() if 0 < weights <= MOST_DENSE_WEIGHTS else None


def _fused(net: nn.Sequential) -> Forward:
    """Bias and ReLU go in the product's own epilogue."""
    steps = [
        (layer.bias, layer.weight.T, isinstance(following, nn.ReLU))
        for layer, following in zip(net, [*net[1:], None], strict=True)
        if isinstance(layer, nn.Linear)
    ]

    def forward(x: Tensor) -> Tensor:
        for bias, weight, relu in steps:
            x = torch._addmm_activation(bias, x, weight) if relu else torch.addmm(bias, x, weight)
        return x

    return forward


def batched_checkpoints(
    workload: Workload,
    device: str,
    members: slice = slice(None),
    dtype: torch.dtype = torch.float32,
) -> Forward:
    """The weights are repacked beforehand, which is not timed."""
    state = load_file(workload.checkpoint_file)
    shapes = [state[f"{i}.weight"].shape for i in range(len(state) // 2)]
    sizes = [size for outputs, inputs in shapes for size in (outputs * inputs, outputs)]
    parts = torch.from_numpy(workload.thetas[members]).to(device, dtype).split_with_sizes(sizes, 1)
    layers = [
        (weight.reshape(-1, *shape).mT.contiguous(), bias[:, None].contiguous())
        for shape, weight, bias in zip(shapes, parts[::2], parts[1::2], strict=True)
    ]

    def forward(x: Tensor) -> Tensor:
        for weight, bias in layers[:-1]:
            x = torch.baddbmm(bias, x, weight).relu_()
        return torch.baddbmm(layers[-1][1], x, layers[-1][0])

    return forward


def _batched_blocks(graph: Graph, device: str, dtype: torch.dtype) -> Forward | None:
    """For layers of dense blocks: a gather and a batched product each, on [value, row]."""
    steps = []
    start = 1
    for wave in graph.schedule.waves:
        if not graph.layers or (blocks := wave.blocks()) is None:
            return None
        weights = torch.from_numpy(blocks[0]).to(device, dtype)
        sources = torch.from_numpy(blocks[1].ravel() - start).to(device)
        bias = torch.from_numpy(wave.bias[:, None]).to(device, dtype) if wave.bias.any() else None
        steps.append((weights, sources, bias, IN_PLACE[int(wave.activations[0])]))
        start = wave.start
    outputs = torch.from_numpy(graph.schedule.outputs - start).to(device)

    def forward(x: Tensor) -> Tensor:
        y = x.T.contiguous()
        for weights, sources, bias, activate in steps:
            gathered = y.index_select(0, sources).view(len(weights), -1, len(x))
            y = torch.bmm(weights, gathered).view(-1, len(x))
            y = activate(y if bias is None else y.add_(bias))
        return y.index_select(0, outputs).T

    return forward


def _circuit(workload: Workload, device: str) -> Forward:
    """Two gathers and an addition for each level, on [value, row]."""
    gates = np.fromfile(workload.folder / "gates.int32", np.int32).reshape(-1, 3)
    levels = [
        (bool(level[0, 0]), torch.from_numpy(level[:, 1:].T - level[:, 1:].min()).to(device))
        for level in np.split(gates, np.flatnonzero(np.diff(gates[:, 0])) + 1)
    ]

    def forward(x: Tensor) -> Tensor:
        y = x.T.contiguous()
        for takes_logsumexp, sources in levels:
            a, b = y.index_select(0, sources[0]), y.index_select(0, sources[1])
            y = torch.logaddexp(a, b) if takes_logsumexp else a + b
        return y.T

    return forward


def unrolled(graph: Graph, library: Any) -> Callable[[Array], Array] | None:
    """A small graph as one formula over columns, for `torch` or `jax.numpy` to compile."""
    if graph.matrix.nnz > MOST_UNROLLED_EDGES or graph.activations.max() > g.RELU:
        return None
    ends = graph.matrix.indptr[1:-1]
    nodes = [
        (float(bias), list(zip(sources.tolist(), weights.tolist(), strict=True)), bool(relu))
        for bias, sources, weights, relu in zip(
            graph.bias,
            np.split(graph.matrix.indices, ends),
            np.split(graph.matrix.data, ends),
            graph.activations == g.RELU,
            strict=True,
        )
    ]
    inputs, outputs = graph.inputs, graph.outputs.tolist()

    def forward(x: Any) -> Any:
        values = [x[:, column] for column in range(inputs)]
        for bias, edges, relu in nodes:
            total: Any = bias
            for source, weight in edges:
                total = total + values[source] * weight
            values.append(library.clip(total, 0) if relu else total)
        return library.stack([values[output] for output in outputs], 1)

    return forward


def forms(
    workload: Workload, device: str, compiled: bool = False, dtype: torch.dtype = torch.float32
) -> Iterator[tuple[str, Forward]]:
    """Every form by dense products. With `compiled`, those that `torch.compile` can improve."""
    if workload.kind == "checkpoints":
        yield "bmm", batched_checkpoints(workload, device, dtype=dtype)
    if workload.kind == "circuit":
        yield "gathers", _circuit(workload, device)
    graph = workload.graph
    if graph and compiled and (formula := unrolled(graph, torch)):
        yield "unrolled", formula
    if graph and (blocks := _batched_blocks(graph, device, dtype)):
        yield "batched blocks", blocks
    if (net := module(workload)) is None:
        return
    net = net.to(device, dtype).requires_grad_(False)
    if not graph:
        yield "layers", net
    elif not compiled and isinstance(net, nn.Sequential) and workload.kind != "challenge":
        yield "dense", _fused(net)
    if workload.kind == "conv" and (other := module(workload)):
        yield (
            "channels last",
            other.requires_grad_(False).to(device, dtype, memory_format=torch.channels_last),
        )


def network_forms(network: RealNetwork, device: str) -> Iterator[tuple[str, Forward]]:
    net = nn.Sequential(_Rows(*network.shape), network.module, nn.Flatten()).to(device)
    yield "layers", net
    if any(isinstance(layer, nn.Conv2d) for layer in net.modules()):
        yield "channels last", copy.deepcopy(net).to(memory_format=torch.channels_last)


def in_chunks(forward: Forward, x: Tensor, y: Tensor, chunk: int) -> Tensor:
    """The outputs in C order: in `y`, unless one chunk holds them all."""
    rows = x.shape[-2]
    if chunk >= rows:
        return forward(x).contiguous()
    for first in range(0, rows, chunk):
        y[..., first : first + chunk, :] = forward(x[..., first : first + chunk, :])
    return y
