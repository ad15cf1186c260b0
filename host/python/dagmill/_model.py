"""An architecture and a checkpoint, compiled for a device."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import Any, Literal, overload

import numpy as np
import numpy.typing as npt

from . import _checkpoint, _core
from ._batch import Batch
from ._checkpoint import Checkpoint, CheckpointLike, Path
from ._errors import InputError
from ._facts import Facts
from ._libraries import Array, Precision
from ._options import Device, Loss, Math, Options, Tuning
from ._signature import Signature
from ._training import Training

# Guards the models that compile at their first use. A forked child starts with a free one.
_first_use = threading.Lock()
os.register_at_fork(after_in_child=lambda: globals().update(_first_use=threading.Lock()))


class Model(Training):
    """A network that is ready to run: call it with rows. Any number of threads may share it.

    Args:
        architecture: The structure. Without a checkpoint, one that has parameters can be
            inspected, saved, and called with ``checkpoints=``.
        checkpoint: A Checkpoint, its file, tensors by name, or theta as one vector.
        device: ``auto`` runs device arrays where they lie, and host arrays on the CPU unless the
            call is large enough to repay the copies. A named device that is absent is an error.
        precision: What to compute in, and the type of the results; by default the architecture's.
        threads: CPU threads; by default, every core that the process may use.
        math: ``bf16x3`` or ``fp16`` lets a GPU's tensor cores take the dense parts, with errors
            near 1e-5 or 1e-3.
    """

    _file: str | None = None

    def __init__(
        self,
        architecture: _core.Architecture,
        checkpoint: CheckpointLike | None = None,
        *,
        device: Device = "auto",
        precision: Precision | None = None,
        threads: int | None = None,
        tuning: Tuning | None = None,
        math: Math = "exact",
    ) -> None:
        options = Options.of(device, precision, threads, tuning, math)
        self._attach(_pair(architecture, checkpoint), options)
        self._compile()

    @classmethod
    def _wrap(cls, source: _core.Model, options: Options, *, lazy: bool = False) -> Model:
        """A lazy model compiles at its first use, which may be in another process, or never."""
        model = cls.__new__(cls)
        model._attach(source, options)
        if not lazy:
            model._compile()
        return model

    def _attach(self, source: _core.Model, options: Options) -> None:
        self._architecture = source.architecture
        self._signature = Signature(self._architecture)
        self._options = options
        self._precision = options.precision or self._architecture.precision
        self._has_checkpoint = source.has_checkpoint
        self._uncompiled: _core.Model | None = source
        self._compiled: _core.Evaluator | None = None
        self._gradients = {}
        self._attempt_plain_call: Callable[[Array, Array], Array] = _decline

    def _compile(self) -> None:
        source = self._source
        if not self._has_checkpoint:  # Zeros compile to almost nothing, and are never run.
            source = _pair(self._architecture, np.zeros(self._architecture.parameter_count))
        self._compiled = _core.Evaluator(source, self._options.to_core())
        if self._has_checkpoint:
            self._go_live(self._compiled)

    def _go_live(self, evaluator: _core.Evaluator) -> None:
        self._has_checkpoint, self._uncompiled = True, None
        self._attempt_plain_call = _core.PlainCall(evaluator).attempt

    @property
    def _evaluator(self) -> _core.Evaluator:
        if self._compiled is None:
            with _first_use:
                if self._compiled is None:
                    self._compile()
        assert self._compiled is not None
        return self._compiled

    @property
    def _source(self) -> _core.Model:
        """With the current checkpoint."""
        return self._uncompiled or self._evaluator.model

    def _batch(
        self,
        x: Array,
        checkpoints: Array | None = None,
        active: Array | None = None,
        out: Array | None = None,
    ) -> Batch:
        if checkpoints is None and not self._has_checkpoint:
            raise InputError(
                f"the model has {self.parameter_count} parameters and no checkpoint; "
                "give it one with set_checkpoint, or pass checkpoints="
            )
        return Batch(
            self._signature, self._precision, x, checkpoints=checkpoints, active=active, out=out
        )

    def __call__(
        self,
        x: Array,
        *,
        checkpoints: Array | None = None,
        active: Array | None = None,
        out: Array | None = None,
    ) -> Array:
        """Evaluates each row, and returns the same kind of array on the same device.

        Args:
            x: [rows, inputs], one row as a vector, or rows in the shape of the model's input
                tensor. Labelled columns, as of a data frame, are matched by name. A dict of
                inputs by name gives a dict of outputs.
            checkpoints: [K, parameters], to evaluate in place of the model's own checkpoint. Then
                x may also be [K, rows, inputs], and the result is [K, rows, outputs].
            active: K booleans. A checkpoint at False is skipped: its rows of `out` stay as they
                are, and without `out` they are NaN.
            out: Receives the result, whose shape and type it must have.
        """
        if checkpoints is None and active is None:
            y = self._attempt_plain_call(x, out)
            if y is not None:
                return y
        batch, evaluator = self._batch(x, checkpoints, active, out), self._evaluator
        return batch.evaluate(
            lambda inputs, outputs: evaluator.evaluate(
                inputs, outputs, batch.checkpoints, batch.library.stream, batch.active
            )
        )

    @overload
    def loss(self, x: Array, targets: Array, loss: Loss = ...) -> float: ...

    @overload
    def loss(
        self,
        x: Array,
        targets: Array,
        loss: Loss = ...,
        *,
        checkpoints: Array,
        active: Array | None = ...,
    ) -> Array: ...

    def loss(
        self,
        x: Array,
        targets: Array,
        loss: Loss = "mse",
        *,
        checkpoints: Array | None = None,
        active: Array | None = None,
    ) -> Array:
        """The mean loss over the rows, without ever holding all outputs.

        Targets are as wide as the outputs or, for ``cross_entropy`` and ``accuracy``, a vector of
        class indices; for a classifier, of its `architecture.classes`. The result is a float, or
        one for each of `checkpoints`. It is NaN where an output is not finite or a target is NaN,
        and for a checkpoint that `active` skips.
        """
        batch = self._batch(x, checkpoints, active)
        values = batch.mean(
            lambda inputs, wanted: self._evaluator.loss(
                loss, inputs, wanted, batch.checkpoints, batch.library.stream, batch.active
            ),
            targets,
            loss,
        )
        return values[0] if checkpoints is None else batch.losses(values)

    def split_outputs(self, y: Array) -> dict[str, Array]:
        """Divides a result into the model's output tensors, by name and in their shapes."""
        return self._signature.split_outputs(y)

    def set_checkpoint(self, checkpoint: CheckpointLike) -> None:
        """Binds new weights, compiling only where that pays. Calls in flight keep the old ones."""
        values = _checkpoint.to_core(checkpoint)
        try:
            self._evaluator.set_checkpoint(values)
            if self._uncompiled is not None:
                self._go_live(self._evaluator)
        finally:  # Ctrl-C arrives once the weights are bound.
            for gradients in list(self._gradients.values()):
                gradients.is_stale = True

    def to(
        self,
        device: Device | None = None,
        *,
        precision: Precision | None = None,
        threads: int | None = None,
        tuning: Tuning | None = None,
        math: Math | None = None,
    ) -> Model:
        """Another model with this architecture and checkpoint. Options left out stay the same."""
        return Model._wrap(
            self._source, self._options.replace(device, precision, threads, tuning, math)
        )

    def with_keep_zeros(self, keep_zeros: bool = True) -> Model:
        """Another model, whose zero weights stay zero in `gradient` and `fit`, or may grow."""
        return Model._wrap(_core.with_keep_zeros(self._source, keep_zeros), self._options)

    @property
    def architecture(self) -> _core.Architecture:
        return self._architecture

    @property
    def checkpoint(self) -> Checkpoint | None:
        return Checkpoint(self._source.checkpoint) if self._has_checkpoint else None

    @property
    def theta(self) -> npt.NDArray[np.float64]:
        """The checkpoint as one read-only vector, in the order of `architecture.parameters`."""
        return self._source.checkpoint.values

    @property
    def input_count(self) -> int:
        return self._signature.input_count

    @property
    def output_count(self) -> int:
        return self._signature.output_count

    @property
    def parameter_count(self) -> int:
        return self._architecture.parameter_count

    @property
    def device(self) -> str:
        return self._options.to_core().device

    @property
    def precision(self) -> str:
        return self._precision

    def inspect(self, rows: int = 4096) -> dict[str, Any]:
        """What ``dagmill inspect --json`` gives: sizes, layers, metadata and how `rows` would run.

        Without a checkpoint, every weight counts as not zero.
        """
        if self._has_checkpoint:
            return Facts(self._file, self._evaluator.inspect(rows))
        return Facts(self._file, _core.inspect(self._source, self._options.to_core(), rows))

    def listing(self, form: Literal["plan", "program", "ptx"] = "program") -> str:
        """One form of the compiled model, as text. It needs no GPU."""
        if form not in _core.CompiledForm.__members__:
            raise InputError(f"the form is {form!r}, but must be 'plan', 'program' or 'ptx'")
        return self._evaluator.listing(_core.CompiledForm[form])

    def ptx(self) -> str:
        """The code that a GPU would generate, with the weights built in. It needs no GPU."""
        return self.listing("ptx")

    def save(self, path: Path, checkpoint: Path | None = None) -> None:
        """Writes the architecture (.json, .dagmill) and checkpoint (.safetensors, .json, .npy).

        If that fails, neither is replaced. `architecture.save` writes the first alone.
        """
        if checkpoint is not None:
            self._source.save(os.fspath(path), os.fspath(checkpoint))
        elif self._has_checkpoint and self.parameter_count > 0:
            raise InputError(
                "the weights need a file of their own: save(path, 'weights.safetensors'), "
                "or architecture.save(path) to leave them out"
            )
        else:
            self._architecture.save(path)

    def draw(self, path: Path) -> None:
        """Writes a picture of the graph: .svg, or .dot for Graphviz."""
        self._source.draw(os.fspath(path))

    def _repr_svg_(self) -> str:
        return self._source.to_svg()

    def __repr__(self) -> str:
        return (
            f"<dagmill.Model: {self.input_count} inputs, {self.output_count} outputs, "
            f"{self._architecture.edge_count} edges, {self._precision} on {self.device}>"
        )

    def __getstate__(self) -> tuple[_core.Architecture, Checkpoint | None, Options]:
        return self._architecture, self.checkpoint, self._options

    def __setstate__(self, state: tuple[_core.Architecture, Checkpoint | None, Options]) -> None:
        architecture, checkpoint, options = state
        self._attach(_pair(architecture, checkpoint), options)


def _pair(architecture: _core.Architecture, checkpoint: CheckpointLike | None) -> _core.Model:
    if checkpoint is None:
        return _core.Model(architecture)
    return _core.Model(architecture, _checkpoint.to_core(checkpoint))


def _decline(x: Array, out: Array) -> None:
    """Leaves a call to the general path."""
