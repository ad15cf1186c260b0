"""The tensor runtimes on the CPU: ONNX Runtime, PyTorch and XLA."""

import io
from collections.abc import Callable
from functools import cache, partial
from itertools import chain, zip_longest
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from harness.graph import RELU, Floats
from harness.peers import networks
from harness.peers.host import Contender, chunked, side_by_side
from harness.peers.waves import by_waves, dense_product
from harness.real_networks import export
from harness.runtimes import open_session
from harness.timing import Run, Settings
from harness.workload import Workload

_MOST_XLA_WEIGHTS = 1 << 22


def to_onnx(net: nn.Module, inputs: int) -> bytes:
    file = io.BytesIO()
    export(net, (inputs,), file)
    return file.getvalue()


def onnx_runtime(workload: Workload, threads: int) -> Contender | None:
    if (net := networks.module(workload)) is None:
        return None
    model = to_onnx(net, workload.inputs)

    def forward(count: int) -> Callable[[Floats], Any]:
        session = open_session(onnxruntime, model, count)
        return lambda x: session.run(["y"], {"x": x})[0]

    shared, alone = forward(threads), forward(1)
    return lambda x, y: chunked("dense", x, y, threads, shared, alone)


def _checkpoint_groups(workload: Workload, threads: int, x: Tensor, y: Tensor) -> Settings:
    """A group of checkpoints at a time keeps the hidden layers in cache."""

    def prepare(size: int) -> Run:
        groups = [slice(first, first + size) for first in range(0, workload.members, size)]
        jobs = [(group, networks.batched_checkpoints(workload, "cpu", group)) for group in groups]

        def run() -> Tensor:
            side_by_side(lambda job: y[job[0]].copy_(job[1](x[job[0]])), jobs, threads)
            return y

        return run

    yield "bmm", lambda: partial(networks.batched_checkpoints(workload, "cpu"), x)
    for size in (16, 64, 256):
        yield f"bmm, {size} checkpoints a core", partial(prepare, size)


def pytorch(workload: Workload, threads: int) -> Contender | None:
    forms = dict(networks.forms(workload, "cpu"))
    graph = workload.graph
    if not forms and (not graph or graph.layers or workload.has_members):
        return None

    def contender(rows: Floats, outputs: Floats) -> Settings:
        x, y = torch.from_numpy(rows), torch.from_numpy(outputs)
        if workload.kind == "checkpoints":
            return _checkpoint_groups(workload, threads, x, y)
        if not forms:
            waves = cache(lambda count: by_waves(workload, dense_product, count, "cpu"))
            return chunked("dense waves", x, y, threads, lambda x: waves(len(x))(x), None)
        each = (
            chunked(name, x, y, threads, whole, whole)
            for name, forward in forms.items()
            for whole in [lambda x, forward=forward: forward(x).contiguous()]
        )
        return filter(None, chain.from_iterable(zip_longest(*each)))

    return contender


def xla(workload: Workload, threads: int) -> Contender | None:
    graph = workload.graph
    if graph is None or workload.has_members:
        return None
    formula: Callable[[Any], Any] | None = networks.unrolled(graph, jnp)
    weights = sum(np.prod(layer.matrix.shape) for layer in graph.layers)
    if formula is None and not 0 < weights <= _MOST_XLA_WEIGHTS:
        return None
    layers = [
        (layer.matrix.toarray().T, layer.bias, layer.activations[0] == RELU)
        for layer in graph.layers
    ]

    def dense(x: Any) -> Any:
        for weight, bias, relu in layers:
            x = jnp.maximum(x @ weight + bias, 0) if relu else x @ weight + bias
        return x

    compiled = jax.jit(formula or dense)

    def forward(x: Floats) -> Floats:
        return np.asarray(compiled(x))

    name = "unrolled" if formula else "dense"
    return lambda x, y: chunked(name, x, y, threads, forward, forward, (16384, 1024, 131072))
