"""Sparse rows, which are made dense a piece at a time."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from ._libraries import Array, Selection, Shape

PIECE_VALUES = 1 << 22
"""The most values that are dense at once, unless one row has more."""


@dataclasses.dataclass(frozen=True)
class LazyRows:
    """Stands in for a matrix. `take` gives some of its rows as a dense one."""

    shape: Shape
    take: Callable[[Selection], Array]
    ndim = 2

    def reshape(self, shape: Shape) -> Array:
        return self if shape == self.shape else self.take(slice(None)).reshape(shape)


def take(array: Array, rows: Selection) -> Array:
    """Some rows of a matrix, of each matrix of a stack, or of LazyRows."""
    return array.take(rows) if isinstance(array, LazyRows) else array[..., rows, :]


def pieces(arrays: Sequence[Array]) -> list[slice]:
    """Ranges of rows that cover `arrays`, of which at least one is LazyRows."""
    width = sum(array.shape[-1] for array in arrays if isinstance(array, LazyRows))
    count, step = arrays[0].shape[-2], max(PIECE_VALUES // width, 1)
    return [slice(first, min(first + step, count)) for first in range(0, count, step)]
