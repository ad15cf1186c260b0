"""Puts labelled columns into a model's order. Which label names which column is decided in C++."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._errors import InputError, warn
from ._libraries import Array

_Labels = Sequence[Any]


class Columns:
    """One side of a model. `side` is a plural for messages, such as "inputs".

    Most calls have no labels, so the schema is made only when some come.
    """

    def __init__(self, side: str, count: int, make_schema: Callable[[], _core.RowSchema]) -> None:
        self._side = side
        self._count = count
        self._make_schema = make_schema
        self._last_match: tuple[_Labels, list[int] | None] = (), None

    @classmethod
    def of_names(cls, side: str, names: list[str]) -> Columns:
        return cls(side, len(names), lambda: _core.RowSchema(names))

    def arrange(self, table: Array) -> Array:
        """`table` with its columns in order if it has labels for them, and otherwise as it is."""
        form = _form_of(table.__class__)
        labels = form.labels(table, self._count)
        if labels is None:
            is_list = isinstance(table, list | tuple) and len(table) > 0
            if is_list and _form_of(table[0].__class__).labels(table[0], self._count):
                return [self.arrange(row) for row in table]
            return table
        order = self._match(labels)
        if order is not None:
            return form.take(table, labels, order)
        if self._names_each_column and any(isinstance(label, str) for label in labels):
            warn(f"no label names one of the {self._side}, so the columns are taken in order")
        return table

    def pick(self, values: Mapping[str, Array]) -> list[Array]:
        """The value for each name."""
        keys = list(values)
        try:
            order = self._match(keys)
        except InputError:  # Its advice is for tables.
            order = None
        if order is None:
            names = self._schema.names
            raise InputError(f"the {self._side} are named {keys}, but the model's are {names}")
        return [values[keys[position]] for position in order]

    @functools.cached_property
    def _schema(self) -> _core.RowSchema:
        return self._make_schema()

    def _match(self, labels: _Labels) -> list[int] | None:
        last_labels, order = self._last_match
        if labels != last_labels:
            try:
                order = self._schema.match([str(label) for label in labels])
            except InputError as error:
                raise InputError(f"the {self._side}: {error}") from None
            self._last_match = labels, order
        return order

    @functools.cached_property
    def _names_each_column(self) -> bool:
        """Rather than number them, as a tensor's elements or neat-python's outputs are."""
        is_numbered = re.compile(r".*\[\d+\]|-?\d+").fullmatch
        return self._count > 1 and not all(map(is_numbered, self._schema.names))


def is_one_column(table: Array) -> bool:
    """For a `table` of many rows. Any labels of a vector are then those of its rows."""
    shape = getattr(table, "shape", None)
    if shape is None or isinstance(_form_of(table.__class__), _Records):
        return False
    return len(shape) == 1 or tuple(shape[1:]) == (1,)


class _Frame:
    """A data frame of pandas, Polars or Dask. The other forms differ from it."""

    def labels(self, table: Array, wanted: int) -> _Labels | None:
        columns = getattr(table, "columns", None)
        return None if columns is None else _as_list(columns)

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        if order == list(range(len(labels))):
            return table
        return table[[labels[position] for position in order]]


class _ArrowTable(_Frame):
    def labels(self, table: Array, wanted: int) -> _Labels | None:
        return list(table.column_names)

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        return table.select(order)


class _Series(_Frame):
    """One row. Or else one column, whose index of numbers or dates is not worth reading."""

    def labels(self, table: Array, wanted: int) -> _Labels | None:
        index = table.index
        return _as_list(index) if len(index) == wanted or index.dtype.kind == "O" else None

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        return table.to_numpy()[order]


class _DataArray(_Frame):
    """xarray's, whose last axis may have labels."""

    def labels(self, table: Array, wanted: int) -> _Labels | None:
        index = table.indexes.get(table.dims[-1]) if table.dims else None
        return None if index is None else _as_list(index)

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        return table[..., order]


class _Records(_Frame):
    """NumPy's arrays, of which the structured ones have labels."""

    def labels(self, table: Array, wanted: int) -> _Labels | None:
        names: _Labels | None = table.dtype.names
        return names

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        return np.stack([table[labels[position]] for position in order], axis=-1)


class _NamedTuple(_Frame):
    def labels(self, table: Array, wanted: int) -> _Labels | None:
        return list(table._fields)

    def take(self, table: Array, labels: _Labels, order: list[int]) -> Array:
        return [table[position] for position in order]


@functools.lru_cache(maxsize=64)
def _form_of(kind: Any) -> _Frame:
    """Asks the type, since pandas also offers its labels as attributes."""
    if issubclass(kind, np.ndarray | np.void):
        return _Records()
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _NamedTuple()
    if hasattr(kind, "column_names") and hasattr(kind, "select"):
        return _ArrowTable()
    if hasattr(kind, "iloc") and not hasattr(kind, "columns"):
        return _Series()
    return _DataArray() if hasattr(kind, "indexes") else _Frame()


def _as_list(labels: Any) -> list[Any]:
    return list(labels.tolist() if hasattr(labels, "tolist") else labels)
