"""The methods of Model that compute gradients and fit it."""

from __future__ import annotations

import abc
import contextlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Literal, overload

import numpy as np

from . import _core
from ._batch import Batch
from ._checkpoint import Checkpoint, CheckpointLike
from ._errors import DivergenceError, InputError
from ._lazy_rows import LazyRows, take
from ._libraries import Array, to_numpy
from ._options import Options
from ._signature import Signature


class _Gradients:
    """A backpropagator that fetches the model's checkpoint itself, so the two never disagree."""

    def __init__(self) -> None:
        self.is_stale = False
        self._lock = threading.RLock()
        self._backpropagator: _core.Backpropagator | None = None

    @contextlib.contextmanager
    def of(self, model: Training) -> Iterator[_core.Backpropagator]:
        with self._lock:
            # Whatever cuts this short leaves none, rather than one with old weights.
            current, self._backpropagator = self._backpropagator, None
            if current is None:
                self.is_stale = False
                current = _core.Backpropagator(model._source, model._options.to_core())
            elif self.is_stale:
                self.is_stale = False
                current.set_checkpoint(model._source.checkpoint)
            self._backpropagator = current
            yield current


class Training(abc.ABC):
    """A base of Model."""

    _architecture: _core.Architecture
    _signature: Signature
    _options: Options
    _precision: str
    _gradients: dict[int, _Gradients]
    """By process, since a forked child may find its parent's in use."""

    @property
    @abc.abstractmethod
    def _source(self) -> _core.Model: ...

    @abc.abstractmethod
    def set_checkpoint(self, checkpoint: CheckpointLike) -> None: ...

    def initialize(self, seed: int = 0) -> None:
        """Gives the model seeded weights, uniform and scaled by each node's fan-in."""
        self.set_checkpoint(Checkpoint(_core.initial_checkpoint(self._architecture, seed)))

    @overload
    def gradient(self, x: Array, dy: Array, *, inputs: Literal[False] = ...) -> Array: ...

    @overload
    def gradient(self, x: Array, dy: Array, *, inputs: Literal[True]) -> tuple[Array, Array]: ...

    def gradient(self, x: Array, dy: Array, *, inputs: bool = False) -> Array:
        """The gradient of ``sum(dy * model(x))`` for theta, as one vector of x's kind.

        It is 0 for fixed parameters, and for zero weights if the architecture keeps zeros. With
        `inputs`, the result is a pair, whose second is the gradient for x, as [rows, inputs].
        """
        batch = Batch(self._signature, self._precision, x)
        library, count = batch.library, self._architecture.parameter_count
        for_theta, for_x = None, []
        process = os.getpid()
        gradients = self._gradients.get(process) or self._gradients.setdefault(
            process, _Gradients()
        )
        with gradients.of(self) as backpropagator:
            for span, rows, for_outputs in batch.in_pieces(batch.targets(dy)):
                share = library.allocate((1, count), batch.dtype)
                if inputs:
                    shape = span.stop - span.start, self._signature.input_count
                    for_x.append(library.allocate(shape, batch.dtype))
                backpropagator.gradient(
                    rows,
                    for_outputs,
                    library.view(share),
                    library.view(for_x[-1]) if inputs else None,
                    library.stream,
                )
                for_theta = share if for_theta is None else for_theta + share
        assert for_theta is not None
        for_theta = for_theta.reshape(count)
        if not inputs:
            return for_theta
        whole = for_x[0] if len(for_x) == 1 else library.join(for_x, axis=0)
        return for_theta, whole.reshape(batch.input_shape)

    def fit(
        self,
        x: Array,
        targets: Array,
        loss: Literal["mse", "cross_entropy"] = "mse",
        *,
        epochs: int = 10,
        batch_size: int = 64,
        optimizer: Literal["adam", "sgd"] = "adam",
        learning_rate: float = 1e-3,
        momentum: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        shuffle: bool = True,
        seed: int = 0,
        freeze: str | Iterable[str] = (),
        on_epoch: Callable[[int, float], bool | None] | None = None,
    ) -> list[float]:
        """Trains the model in place, and returns each epoch's mean loss.

        Ctrl-C leaves the weights of the last epoch that finished. A loss that goes non-finite
        raises DivergenceError, and leaves the weights that the training started from.

        Args:
            targets: As for `loss`.
            momentum: SGD's momentum, or Adam's beta1.
            seed: For the order of the rows, and for the weights of a model that has none.
            freeze: Names of parameters to leave as they are; ``*`` stands for any text.
            on_epoch: Called with each epoch's index and loss, once the model has its weights.
                Returning True ends the training.
        """
        if epochs < 0 or batch_size < 1 or seed < 0:
            raise InputError("epochs and seed must be at least 0, and batch_size at least 1")
        batch = Batch(self._signature, self._precision, x)
        wanted = batch.targets(targets, loss)
        trainer = _core.Trainer(
            self._source,
            self._options.to_core(),
            loss,
            optimizer,
            learning_rate,
            momentum,
            beta2,
            epsilon,
            batch_size,
            shuffle,
            seed,
            [freeze] if isinstance(freeze, str) else list(freeze),
        )
        run_epoch = _epoch_of(trainer, batch, wanted)
        start, diverged = trainer.model, False
        losses: list[float] = []
        try:
            for epoch in range(epochs):
                losses.append(run_epoch())
                if on_epoch is not None:
                    self.set_checkpoint(Checkpoint(trainer.model.checkpoint))
                    if on_epoch(epoch, losses[-1]):
                        break
        except DivergenceError:
            diverged = True
            raise
        finally:
            if losses:
                self.set_checkpoint(Checkpoint((start if diverged else trainer.model).checkpoint))
        return losses


def _epoch_of(trainer: _core.Trainer, batch: Batch, targets: Array) -> Callable[[], float]:
    """Sparse rows are made dense a mini-batch at a time."""
    if not isinstance(batch.rows, LazyRows) and not isinstance(targets, LazyRows):
        [(_, inputs, wanted)] = batch.in_pieces(targets)
        return lambda: trainer.run_epoch(inputs, wanted, batch.library.stream)

    def view(array: Array, numbers: list[int]) -> _core.View:
        return _core.View(np.ascontiguousarray(to_numpy(take(array, numbers))))

    return lambda: trainer.run_fetched_epoch(
        batch.rows.shape[0],
        batch.dtype,
        lambda numbers: (view(batch.rows, numbers), view(targets, numbers)),
    )
