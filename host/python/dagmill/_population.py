"""Many models of different architectures, evaluated in one call."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, overload

from . import _core
from ._batch import Batch
from ._errors import InputError, warn
from ._facts import Facts
from ._libraries import Array, Precision
from ._model import Model
from ._options import Device, Loss, Options, Tuning
from ._signature import Signature


class Population(Sequence[Model]):
    """Many models of different architectures, evaluated in one call and without padding.

    They need the same numbers of inputs and of outputs. Inputs and output tensors are matched by
    name, in the order of the first member that names them. Each gives the bits that it gives alone,
    with the checkpoint that it had when the population was made. The options are as for Model, and
    the default precision is the highest of the members'. Any number of threads may share it.
    """

    _file: str | None = None

    def __init__(
        self,
        models: Iterable[Model],
        *,
        device: Device = "auto",
        precision: Precision | None = None,
        threads: int | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        members = list(models)
        for index, member in enumerate(members):
            if not isinstance(member, Model):
                raise InputError(f"member {index} is a {type(member).__name__}, not a Model")
        highest = max((member.precision for member in members), default=None)
        options = Options.of(device, precision or highest, threads, tuning)
        self._attach([member._source for member in members], options)

    @classmethod
    def _wrap(cls, sources: list[_core.Model], options: Options) -> Population:
        population = cls.__new__(cls)
        population._attach(sources, options)
        return population

    def _attach(self, sources: list[_core.Model], options: Options) -> None:
        sources, notices = _core.align_members(sources)
        warn(*notices)
        self._compiled = _core.Population(sources, options.to_core())
        self._sources = sources
        self._precision = self._compiled.precision
        self._options = options.replace(None, self._precision, None, None)
        self._signature = Signature(sources[0].architecture)

    def _batch(self, x: Array, active: Array | None, out: Array | None = None) -> Batch:
        return Batch(self._signature, self._precision, x, members=len(self), active=active, out=out)

    def __call__(self, x: Array, *, active: Array | None = None, out: Array | None = None) -> Array:
        """Returns [members, rows, outputs], as the same kind of array on the same device.

        Args:
            x: [rows, inputs] for all members, or [members, rows, inputs]. For one row each, pass
                ``observations[:, None]``.
            active: A boolean for each member. One at False is skipped: its rows of `out` stay as
                they are, and without `out` they are NaN.
            out: Receives the result, whose shape and type it must have.
        """
        batch = self._batch(x, active, out)
        return batch.evaluate(
            lambda inputs, outputs: self._compiled.evaluate(
                inputs, outputs, batch.library.stream, batch.active
            )
        )

    def loss(
        self, x: Array, targets: Array, loss: Loss = "mse", *, active: Array | None = None
    ) -> Array:
        """Each member's mean loss over the rows, without ever holding all outputs.

        Targets are [rows, outputs] or [members, rows, outputs]; ``cross_entropy`` and ``accuracy``
        also take a vector of class indices, or of a classifier's labels. NaN flags a member with
        an output that is not finite, or one that `active` skips.
        """
        batch = self._batch(x, active)
        values = batch.mean(
            lambda inputs, wanted: self._compiled.loss(
                loss, inputs, wanted, batch.library.stream, batch.active
            ),
            targets,
            loss,
        )
        return batch.losses(values)

    def to(
        self,
        device: Device | None = None,
        *,
        precision: Precision | None = None,
        threads: int | None = None,
        tuning: Tuning | None = None,
    ) -> Population:
        """Another population with these members. Options left out stay the same."""
        options = self._options.replace(device, precision, threads, tuning)
        return Population._wrap(self._sources, options)

    @property
    def input_count(self) -> int:
        return self._signature.input_count

    @property
    def output_count(self) -> int:
        return self._signature.output_count

    @property
    def device(self) -> str:
        return self._options.to_core().device

    @property
    def precision(self) -> str:
        return self._precision

    def inspect(self) -> dict[str, Any]:
        """Sums over the members; for waves and live values, the largest."""
        return Facts(self._file, self._compiled.inspect())

    def __len__(self) -> int:
        return len(self._sources)

    @overload
    def __getitem__(self, index: int) -> Model: ...

    @overload
    def __getitem__(self, index: slice) -> list[Model]: ...

    def __getitem__(self, index: int | slice) -> Model | list[Model]:
        """A member as a model of its own, with the population's options and order of columns."""
        if isinstance(index, slice):
            return [self[place] for place in range(len(self))[index]]
        return Model._wrap(self._sources[index], self._options, lazy=True)

    def __repr__(self) -> str:
        return (
            f"<dagmill.Population: {len(self)} members, {self.input_count} inputs, "
            f"{self.output_count} outputs, {self._precision} on {self.device}>"
        )

    def __getstate__(self) -> tuple[list[Model], Options]:
        return list(self), self._options

    def __setstate__(self, state: tuple[list[Model], Options]) -> None:
        members, options = state
        self._attach([member._source for member in members], options)
