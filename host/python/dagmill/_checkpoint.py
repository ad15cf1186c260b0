"""Values for the parameters of an architecture."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import InputError
from ._libraries import NUMPY, Array, to_vector

Path: TypeAlias = str | os.PathLike[str]

CheckpointLike: TypeAlias = "Checkpoint | Path | Mapping[str, Array] | Array"
"""A Checkpoint, its file, tensors by name (a ``state_dict``), or theta as one vector."""


class Checkpoint(Mapping[str, npt.NDArray[np.float64]]):
    """Values for the parameters of an architecture: read-only arrays by name. Immutable.

    `values` is a file (safetensors, JSON or .npy), tensors by name, or theta as one vector, which
    has no names until a model gives it some.
    """

    def __init__(self, values: CheckpointLike, metadata: Mapping[str, str] | None = None) -> None:
        core = to_core(values)
        if metadata is not None:
            core = _core.make_checkpoint(list(core.shapes.items()), core.values, dict(metadata))
        self._core = core
        shapes = core.shapes
        starts = itertools.accumulate(map(math.prod, shapes.values()), initial=0)
        self._places = dict(zip(shapes, zip(starts, shapes.values(), strict=False), strict=True))

    @property
    def theta(self) -> npt.NDArray[np.float64]:
        """All values as one read-only vector."""
        return self._core.values

    @property
    def metadata(self) -> dict[str, str]:
        """Free-form strings, such as a licence."""
        return self._core.metadata

    def save(self, path: Path) -> None:
        """Writes .safetensors, .json or .npy, as the name says, without rounding any value."""
        self._core.save(os.fspath(path))

    def __getitem__(self, name: str) -> npt.NDArray[np.float64]:
        start, shape = self._places[name]
        return self.theta[start : start + math.prod(shape)].reshape(shape)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Checkpoint):
            return NotImplemented
        return self._places == other._places and np.array_equal(self.theta, other.theta, True)

    def __repr__(self) -> str:
        return f"<dagmill.Checkpoint: {len(self)} tensors, {self.theta.size} values>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Checkpoint, (dict(self) or self.theta, self.metadata)


def load_checkpoint(path: Path) -> Checkpoint:
    """Reads safetensors, JSON or a .npy vector."""
    return Checkpoint(os.fspath(path))


def to_core(values: CheckpointLike | _core.Checkpoint) -> _core.Checkpoint:
    if isinstance(values, _core.Checkpoint):
        return values
    if isinstance(values, Checkpoint):
        return values._core
    if isinstance(values, str | os.PathLike):
        return _core.load_checkpoint(values)
    if isinstance(values, Mapping):
        tensors = {name: NUMPY.adopt(tensor, "float64") for name, tensor in values.items()}
        theta = np.concatenate([np.empty(0), *tensors.values()], axis=None)
        return _core.make_checkpoint([(name, t.shape) for name, t in tensors.items()], theta, {})
    theta = NUMPY.adopt(values, "float64")
    if theta.ndim > 1:
        raise InputError(
            f"theta has shape {list(theta.shape)}, but must be a vector; "
            "for many at once, call model(x, checkpoints=thetas)"
        )
    return _core.make_checkpoint([], to_vector(theta), {})
