"""Networks straight from neat-python's live genomes."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from . import _core
from ._errors import InputError
from ._libraries import Precision
from ._model import Model
from ._options import Device, Options, Tuning
from ._population import Population


def from_neat(
    genomes: Any,
    config: Any,
    *,
    device: Device = "auto",
    precision: Precision | None = None,
    threads: int | None = None,
    tuning: Tuning | None = None,
) -> Population | Any:
    """A Population of `genomes`, in their order, with neat-python's formulas.

    A node that no input reaches is treated as the installed release of neat-python treats it.

    Args:
        genomes: The (key, genome) pairs that a fitness function is given, a dict of genomes, or a
            list of them. A single genome gives a Model.
        config: Their ``neat.Config``. A function of the user's own, even under a built-in name,
            is refused, as are recurrent networks.
        device, precision, threads, tuning: As for Model. The default precision is float64.
    """
    options = Options.of(device, precision, threads, tuning)
    genes = config.genome_config
    if not genes.feed_forward:
        raise InputError("the config has feed_forward = False; recurrent networks cannot be run")
    reader = _core.GenomeReader(
        genes.input_keys,
        genes.output_keys,
        _built_in(genes.activation_defs.functions, "activation"),
        _built_in(genes.aggregation_function_defs.functions, "aggregation"),
        _installed_release(),
    )

    def read(item: Any) -> _core.Model:
        genome = item[1] if isinstance(item, tuple) else item
        try:
            return reader.read(genome)
        except InputError as error:
            raise InputError(f"genome {genome.key}: {error}") from None

    if hasattr(genomes, "connections"):
        return Model._wrap(read(genomes), options)
    items = genomes.values() if isinstance(genomes, Mapping) else genomes
    return Population._wrap([read(item) for item in items], options)


def _installed_release() -> _core.NeatRelease:
    """Told by what it does, since 0.92 and builds from git do not state their version.

    The output 0 reads an input and the node 1, which nothing feeds.
    """
    answer = sys.modules["neat.graphs"].feed_forward_layers([-1], [0], [(-1, 0), (1, 0)])
    computed = set().union(*(answer[0] if isinstance(answer, tuple) else answer))
    if 1 in computed:
        return _core.NeatRelease.v1_1
    return _core.NeatRelease.v1_0 if computed else _core.NeatRelease.v0_92


def _built_in(functions: Mapping[str, Any], kind: str) -> dict[str, str]:
    """For each name that leads to one of neat-python's own functions, that function's name."""
    own = {
        id(function): name.removesuffix(f"_{kind}")
        for name, function in vars(sys.modules[f"neat.{kind}s"]).items()
        if name.endswith(f"_{kind}") and getattr(function, "__module__", "") == f"neat.{kind}s"
    }
    return {name: own[id(function)] for name, function in functions.items() if id(function) in own}
