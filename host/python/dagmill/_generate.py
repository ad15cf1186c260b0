"""Seeded networks, for tests and benchmarks."""

from __future__ import annotations

from collections.abc import Sequence

from . import _core
from ._libraries import Precision
from ._model import Model
from ._options import Device, Math, Options, Tuning


def generate(
    name: str,
    seed: int = 0,
    *,
    device: Device = "auto",
    precision: Precision | None = None,
    threads: int | None = None,
    tuning: Tuning | None = None,
    math: Math = "exact",
) -> Model:
    """One of the benchmarks' networks: see `workload_names`. A seed always gives the same."""
    return Model._wrap(
        _core.generate(name, seed), Options.of(device, precision, threads, tuning, math)
    )


def random_dag(
    *,
    inputs: int = 8,
    nodes: int = 200,
    outputs: int = 16,
    fan_in: int = 6,
    smooth: bool = False,
    seed: int = 0,
) -> Model:
    """A network that uses every feature; if `smooth`, no function with a kink or a jump."""
    return _lazy(_core.random_dag(inputs, nodes, outputs, fan_in, smooth, seed))


def radix_net(
    *, width: int = 1024, layers: int = 24, official: bool = False, seed: int = 0
) -> Model:
    """RadiX-Net wiring; if `official`, with the Graph Challenge's weight, bias and cap."""
    return _lazy(_core.radix_net(width, layers, official, seed))


def scattered_net(*, width: int = 1024, layers: int = 24, fan_in: int = 32, seed: int = 0) -> Model:
    """Layers in which each node has its own random sources."""
    return _lazy(_core.scattered_net(width, layers, fan_in, seed))


def pruned_mlp(widths: Sequence[int], density: float = 1, *, seed: int = 0) -> Model:
    """A perceptron as an exporter writes it: ``<layer>.weight`` [out, in] includes the zeros."""
    return _lazy(_core.pruned_mlp(widths, density, seed))


def irregular_net(
    *,
    inputs: int = 64,
    nodes: int = 2000,
    edges: int = 20000,
    outputs: int = 16,
    window: int = 1000,
    seed: int = 0,
) -> Model:
    """A graph without layers. A node's sources are among the `window` values before it."""
    return _lazy(_core.irregular_net(inputs, nodes, edges, outputs, window, seed))


def _lazy(source: _core.Model) -> Model:
    """Not yet compiled, so that ``.to(...)`` compiles only once."""
    return Model._wrap(source, Options.of("auto", None, None, None), lazy=True)
