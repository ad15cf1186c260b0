"""The methods of Model that compute gradients and fit it."""

from __future__ import annotations

import abc
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Literal, overload

from . import _core
from ._batch import Batch, Signature
from ._checkpoint import Checkpoint, CheckpointLike
from ._errors import DivergenceError, InputError
from ._libraries import Array
from ._options import Options


class Training(abc.ABC):
    """A base of Model."""

    _architecture: _core.Architecture
    _signature: Signature
    _options: Options
    _precision: str
    _backpropagator: _core.Backpropagator | None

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
        if self._backpropagator is None:
            self._backpropagator = _core.Backpropagator(self._source, self._options.to_core())
        batch = Batch(self._signature, self._precision, x)
        library, count = batch.library, self._architecture.parameter_count
        for_theta = library.allocate((1, count), batch.dtype)
        rows = (math.prod(batch.input_shape[:-1]), self._signature.input_count)
        for_x = library.allocate(rows, batch.dtype) if inputs else None
        self._backpropagator.gradient(
            batch.inputs,
            self._like_outputs(batch, dy),
            library.view(for_theta),
            None if for_x is None else library.view(for_x),
            library.stream,
        )
        for_theta = for_theta.reshape(count)
        return for_theta if for_x is None else (for_theta, for_x.reshape(batch.input_shape))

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
        wanted = self._like_outputs(batch, targets)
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
        start, diverged = trainer.model, False
        losses: list[float] = []
        try:
            for epoch in range(epochs):
                losses.append(trainer.run_epoch(batch.inputs, wanted, batch.library.stream))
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

    def _like_outputs(self, batch: Batch, values: Array) -> _core.View:
        """Targets or gradients, which may have the shapes and names of the output tensors."""
        shapes = self._signature.output_tensors or {"y": (self._signature.output_count,)}
        leading = batch.input_shape[:-1]
        if isinstance(values, Mapping):
            if set(values) != set(shapes):
                raise InputError(f"the outputs are named {list(shapes)}, not {list(values)}")
            parts = [batch.adopt(values[name]) for name in shapes]
        else:
            parts = [batch.adopt(values)]
        if [tuple(part.shape) for part in parts] == [(*leading, *s) for s in shapes.values()]:
            sizes = map(math.prod, shapes.values())
            parts = [p.reshape((*leading, n)) for p, n in zip(parts, sizes, strict=True)]
        return batch.targets(parts[0] if len(parts) == 1 else batch.library.join(parts))
