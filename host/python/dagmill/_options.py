"""Where and how a model runs."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Literal, TypeAlias

from . import _core

Device: TypeAlias = str | Sequence[int]
"""``auto``, ``cpu``, ``reference``, ``cuda``, ``cuda:1``, or several GPUs: ``[0, 1]``."""

Loss: TypeAlias = Literal["mse", "cross_entropy", "accuracy"]
Math: TypeAlias = Literal["exact", "bf16x3", "fp16"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tuning:
    """Overrides of the built-in rules, for tests and benchmarks."""

    specialize: bool = True
    """Whether to drop zero edges and merge equal nodes for the checkpoint at hand."""
    group_width: int = 8
    """The most nodes in a register group: 1, 2, 4 or 8."""
    instruction_set: str = ""
    """One of `instruction_sets()`, or empty for the best."""
    cuda_kernel: Literal[
        "automatic", "shared_tile", "cached_tile", "wave", "row", "generated", "baked"
    ] = "automatic"
    tile_bytes: int = 0
    """The bytes of one value for a whole tile, or 0 for the rule's choice."""
    block_threads: int = 0
    """Threads in a CUDA block, or 0 for the rule's choice."""
    racing: Literal["gradual", "eager", "off"] = "gradual"
    """How soon a GPU tries the ways that the settings above leave open."""
    generate_code: bool = False
    """Whether code that is generated for the model is one of those ways."""
    staging: Literal["automatic", "staged", "unrolled"] = "automatic"
    """Whether a network of tensor operations runs in stages or as one program."""


@dataclasses.dataclass(frozen=True)
class Options:
    """As they were given, so that a model that moves to another machine adapts to it."""

    device: str
    precision: str | None
    threads: int | None
    tuning: Tuning
    math: Math = "exact"

    @staticmethod
    def of(
        device: Device,
        precision: str | None,
        threads: int | None,
        tuning: Tuning | None,
        math: Math = "exact",
    ) -> Options:
        """Raises InputError for a name that means nothing."""
        if isinstance(device, Sequence) and not isinstance(device, str):
            device = "cuda:" + ",".join(map(str, device))
        name = None if precision is None else precision_name(precision)
        options = Options(str(device), name, threads, tuning or Tuning(), math)
        options.to_core()
        return options

    def replace(
        self,
        device: Device | None,
        precision: str | None,
        threads: int | None,
        tuning: Tuning | None,
        math: Math | None = None,
    ) -> Options:
        """What is None stays the same."""
        return Options.of(
            self.device if device is None else device,
            self.precision if precision is None else precision,
            self.threads if threads is None else threads,
            tuning or self.tuning,
            math or self.math,
        )

    def to_core(self) -> _core.Options:
        tuning = {
            field.name: getattr(self.tuning, field.name) for field in dataclasses.fields(Tuning)
        }
        return _core.Options(self.device, self.precision, self.threads or 0, self.math, **tuning)


def precision_name(precision: object) -> str:
    """From a name, or from a type of NumPy or PyTorch."""
    return precision.__name__ if isinstance(precision, type) else str(precision).split(".")[-1]
