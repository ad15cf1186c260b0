"""Models from files."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Mapping
from typing import Any, Literal

from . import _checkpoint, _core
from ._checkpoint import Checkpoint, CheckpointLike, Path
from ._errors import warn
from ._libraries import Precision
from ._model import Model
from ._options import Device, Math, Options, Tuning
from ._population import Population


def load(
    path: Path,
    checkpoint: CheckpointLike | None = None,
    device: Device = "auto",
    precision: Precision | None = None,
    threads: int | None = None,
    *,
    tuning: Tuning | None = None,
    math: Math = "exact",
    bias: float | None = None,
    cap: float | None = None,
    layers: int | None = None,
    inputs: int | None = None,
    outputs: int | None = None,
    shared_weight: float | None = None,
    batch_axis: int | Literal["none"] | None = None,
    dimensions: Mapping[str, int] | None = None,
) -> Model | Any:
    """Reads and compiles a Model or, from JSON Lines (.jsonl), a Population.

    The file is an architecture (JSON or binary), ONNX, a neat-python export, a WANN file or a
    folder of sparse layers. What had to be assumed for want of an option is given as a warning.

    Args:
        checkpoint: To use instead of any values that the file holds.
        device, precision, threads, tuning, math: As for Model.
        bias, cap, layers: For sparse layers: each node's bias and largest value, and how many of
            the layers to take.
        inputs, outputs, shared_weight: For WANN: the counts, which it needs, and one weight for
            every edge.
        batch_axis: For ONNX: the axis that counts rows, or "none" if the inputs are one row.
        dimensions: For ONNX: the sizes of symbolic dimensions, by name.
    """
    options = Options.of(device, precision, threads, tuning, math)
    reading = _core.LoadOptions()
    reading.bias, reading.cap, reading.layers = bias, cap, layers
    reading.inputs, reading.outputs, reading.shared_weight = inputs, outputs, shared_weight
    reading.batch_axis = reading.no_batch_axis if batch_axis == "none" else batch_axis
    reading.dimensions = dict(dimensions or {})
    if isinstance(checkpoint, str | os.PathLike):
        reading.checkpoint, checkpoint = pathlib.Path(checkpoint), None

    sources, notices = _core.load(os.fspath(path), reading)
    warn(*notices)
    if checkpoint is not None:
        values = _checkpoint.to_core(checkpoint)
        sources = [_core.Model(source.architecture, values) for source in sources]
    is_population = _core.is_population_file(os.fspath(path))
    loaded = (
        Population._wrap(sources, options) if is_population else Model._wrap(sources[0], options)
    )
    loaded._file = os.fspath(path)
    return loaded


def save(
    item: Model | _core.Architecture | Checkpoint, path: Path, checkpoint: Path | None = None
) -> None:
    """The same as ``item.save``. Each file appears whole or not at all."""
    if checkpoint is None:
        item.save(path)
    elif isinstance(item, Model):
        item.save(path, checkpoint)
    else:
        raise TypeError("only a Model is saved as two files")
