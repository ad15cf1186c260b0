"""Brings the arguments of one call into the shapes and the layout that the engine takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._columns import is_one_column
from ._errors import InputError
from ._lazy_rows import PIECE_VALUES, LazyRows, pieces, take
from ._libraries import NUMPY, Array, Shape, library_of, to_numpy, to_vector
from ._signature import Signature

_Write: TypeAlias = Callable[[_core.View, _core.View], None]
_SURELY_EXACT = 2**24
"""Any precision holds the integers below this."""


class Batch:
    """The arrays of one call, all of one library, on one device and of one type.

    `out`, or else `x`, chooses the library and the device. `members` counts a population's
    members, and `checkpoints` takes its place. The batch holds its converted copies.
    """

    def __init__(
        self,
        signature: Signature,
        precision: str,
        x: Array,
        *,
        members: int | None = None,
        checkpoints: Array | None = None,
        active: Array | None = None,
        out: Array | None = None,
    ) -> None:
        self._signature = signature
        self._is_named = isinstance(x, Mapping)
        self._out = out
        leader = out if out is not None else next(iter(x.values()), None) if self._is_named else x
        self.library = library_of(leader)
        self.library.check_not_traced()
        self.dtype = self.library.row_type(precision)

        self.checkpoints: _core.View | None = None
        if checkpoints is not None:
            thetas = self.adopt(checkpoints)
            if thetas.ndim != 2:
                raise InputError(
                    f"checkpoints has shape {list(thetas.shape)}, "
                    "but must be [checkpoints, parameters]"
                )
            members = thetas.shape[0]
            self.checkpoints = self.view(thetas)
        self.members = members
        self.active = _mask(active, members)

        rows = self._join_inputs(x) if self._is_named else self._flatten(x)
        self.input_shape: Shape = tuple(rows.shape)
        """The inputs with each row flattened, and their other axes as they came."""
        self.rows = self._as_stack(rows)
        """The inputs as a matrix, a stack or LazyRows."""
        self._inputs = None if isinstance(self.rows, LazyRows) else self.view(self.rows)

    def adopt(self, array: Array) -> Array:
        """Any array, in the batch's library, device and type."""
        return self.library.adopt(array, self.dtype)

    def view(self, array: Array) -> _core.View:
        """Borrows an adopted matrix or stack, or a copy if its layout does not do."""
        view = self.library.view(array)
        return view if view.has_row_layout else self.library.view(self.library.copy(array))

    def targets(self, values: Array, loss: str = "mse") -> Array:
        """Targets or gradients as rows, whether flat or in the shapes and names of the outputs.

        A vector is a column, or the row of a single input.
        """
        signature, leading = self._signature, self.input_shape[:-1]
        shapes = signature.output_tensors.values()
        columns = signature.output_columns if loss == "mse" else signature.class_columns
        if isinstance(values, Mapping):
            pairs = zip(signature.output_keys.pick(values), shapes, strict=True)
            array = self._join([_flatten_tensor(self._adopt_rows(v), s, leading) for v, s in pairs])
        else:
            is_column = leading and is_one_column(values)  # Class indices go by any name.
            array = self._adopt_rows(values if is_column else columns.arrange(values))
            if len(shapes) == 1 and array.ndim != len(leading) + 1:
                [shape] = shapes
                array = _flatten_tensor(array, shape, leading)

        if array.ndim < 2:
            array = array.reshape((-1, 1) if leading else (1, -1))
        elif self.members is None and tuple(array.shape[:-1]) == leading:
            array = _as_matrix(array)
        if array.ndim > (2 if self.members is None else 3):
            raise InputError(f"the targets have shape {list(array.shape)}, which has too many axes")
        if array.shape[-2] != self.rows.shape[-2]:
            raise InputError(
                f"the targets have {array.shape[-2]} rows, "
                f"but the inputs have {self.rows.shape[-2]}"
            )
        return array

    def in_pieces(self, targets: Array) -> Iterator[tuple[slice, _core.View, _core.View]]:
        """Ranges of rows, with views of their inputs and `targets`. Dense rows are one range."""
        if self._inputs is not None and not isinstance(targets, LazyRows):
            yield slice(0, self.rows.shape[-2]), self._inputs, self.view(targets)
            return
        for span in pieces([self.rows, targets]):
            yield span, self.view(take(self.rows, span)), self.view(take(targets, span))

    def mean(
        self, losses_of: Callable[[_core.View, _core.View], list[float]], targets: Array, loss: str
    ) -> list[float]:
        """Each member's loss, given a function of views of inputs and targets."""
        losses, sizes = [], []
        for span, inputs, wanted in self.in_pieces(self.targets(targets, loss)):
            losses.append(losses_of(inputs, wanted))
            sizes.append(span.stop - span.start)
        return losses[0] if len(losses) == 1 else list(map(float, np.average(losses, 0, sizes)))

    def losses(self, values: list[float]) -> Array:
        return self.library.adopt(np.array(values), self.library.row_type("float64"))

    def evaluate(self, write: _Write) -> Array:
        """Calls `write` with views of inputs and outputs, and returns the caller's result."""
        library, count = self.library, self._signature.output_count
        stack_shape: Shape = (self.rows.shape[-2], count)
        shape = (*self.input_shape[:-1], count)
        if self.members is not None:
            stack_shape = (self.members, *stack_shape)
            shape = shape if len(shape) == 3 else (self.members, *shape)

        if self._out is None:
            result = library.allocate(
                stack_shape, self.dtype, None if self.active is None else math.nan
            )
            self._write(write, result, library.view(result))
            result = result if shape == stack_shape else result.reshape(shape)
        else:
            result = self._evaluate_into(write, shape, stack_shape)
        return self._signature.split_outputs(result) if self._is_named else result

    def _write(self, write: _Write, outputs: Array, view: _core.View) -> None:
        try:
            if self._inputs is not None:
                return write(self._inputs, view)
            for span in pieces([self.rows]):
                write(self.view(self.rows.take(span)), self.library.view(take(outputs, span)))
        finally:
            self.library.finish(view)

    def _evaluate_into(self, write: _Write, shape: Shape, stack_shape: Shape) -> Array:
        library, out = self.library, self._out
        assert out is not None
        library.prepare_to_write(out)
        dtype = str(out.dtype).removeprefix("torch.")
        if tuple(out.shape) != shape or dtype != self.dtype:
            raise InputError(
                f"out is {dtype} of shape {list(out.shape)}, "
                f"but the result is {self.dtype} of shape {list(shape)}"
            )
        if shape == stack_shape and library.can_view(out):
            view = library.view(out)
            read = filter(None, (self._inputs, self.checkpoints))
            if view.has_output_layout and not any(map(view.overlaps, read)):
                self._write(write, out, view)
                return out
        # A copy, so that the rows of members that are skipped stay as they are.
        staged = library.copy(out).reshape(stack_shape)
        self._write(write, staged, library.view(staged))
        library.assign(out, staged.reshape(shape))
        return out

    def _adopt_rows(self, array: Array) -> Array:
        """As `adopt`, but a large sparse matrix becomes LazyRows."""
        if self.library is NUMPY and type(array) is np.ndarray and array.dtype == self.dtype:
            return array if array.flags.aligned else array.copy()
        shape: Shape = getattr(array, "shape", ())
        # Dask's lazy sizes are no integers.
        is_large = len(shape) == 2 and isinstance(shape[0], int) and math.prod(shape) > PIECE_VALUES
        taker = library_of(array).row_taker(array) if is_large else None
        if taker is None:
            return self.adopt(array)
        return LazyRows(tuple(shape), lambda rows: self.adopt(taker(rows)))

    def _adopt_inputs(self, given: Array, first_column: int, columns: int) -> Array:
        """As `_adopt_rows`, for some columns of the inputs. Refuses to round an integer input."""
        array = self._adopt_rows(given)
        if not self._signature.has_integers:
            return array
        size = math.prod(array.shape)
        is_converted = not str(getattr(given, "dtype", "")).endswith(self.dtype)
        if size == 0 or columns == 0 or size % columns != 0 or not is_converted:
            return array

        def check(rows: Array, first_row: int) -> None:
            architecture, values = self._signature.architecture, to_vector(rows)
            _core.check_integer_inputs(
                architecture, values, columns, self.dtype, first_row, first_column
            )

        if isinstance(array, LazyRows):
            taker = library_of(given).row_taker(given)
            assert taker is not None
            for span in pieces([array]):
                check(taker(span), span.start)
        elif not abs(array).max() < _SURELY_EXACT:  # Spares most calls a copy to the host.
            check(given, 0)
        return array

    def _join(self, parts: list[Array]) -> Array:
        """Side by side."""
        if len(parts) == 1:
            return parts[0]
        if not any(isinstance(part, LazyRows) for part in parts):
            return self.library.join(parts)
        shape = parts[0].shape[0], sum(part.shape[-1] for part in parts)
        return LazyRows(shape, lambda rows: self.library.join([take(p, rows) for p in parts]))

    def _flatten(self, x: Array) -> Array:
        """Makes the last axis a row, where `x` has the shape of the model's one input tensor."""
        count = self._signature.input_count
        array = self._adopt_inputs(self._signature.input_columns.arrange(x), 0, count)
        shape = tuple(array.shape)
        is_flat = shape[-1:] == (count,)
        if is_flat and (len(shape) <= 2 or (len(shape) == 3 and shape[0] == self.members)):
            return array
        tensors = list(self._signature.input_tensors.values())
        leading = _leading_axes(shape, tensors[0]) if len(tensors) == 1 else None
        if leading is not None:
            return array.reshape((*leading, count))
        if is_flat:
            return array
        forms = [(count,), *(tensors if len(tensors) == 1 and len(tensors[0]) > 1 else [])]
        needed = " or ".join(f"[rows, {', '.join(map(str, form))}]" for form in forms)
        raise InputError(f"the inputs have shape {list(shape)}, but the model needs {needed}")

    def _join_inputs(self, x: Mapping[str, Array]) -> Array:
        """Flattens and joins inputs that are given by name."""
        shapes = self._signature.named_inputs
        if not shapes:
            raise InputError("the model does not name its inputs; pass them as one array")
        parts: list[Array] = []
        values, column = self._signature.input_keys.pick(x), 0
        for (name, shape), value in zip(shapes.items(), values, strict=True):
            array = self._adopt_inputs(value, column, math.prod(shape))
            column += math.prod(shape)
            leading = _leading_axes(tuple(array.shape), shape)
            if leading is None or (parts and leading != tuple(parts[0].shape[:-1])):
                rows = list(parts[0].shape[:-1]) if parts else ["rows"]
                needed = ", ".join(map(str, [*rows, *shape]))
                raise InputError(
                    f"the input '{name}' has shape {list(array.shape)}, but must be [{needed}]"
                )
            parts.append(array.reshape((*leading, math.prod(shape))))
        return self._join(parts)

    def _as_stack(self, rows: Array) -> Array:
        if self.members is None or rows.ndim < 3:
            return _as_matrix(rows)
        if rows.ndim > 3 or rows.shape[0] != self.members:
            count = self._signature.input_count
            raise InputError(
                f"the inputs have shape {list(rows.shape)}, "
                f"but must be [rows, {count}] or [{self.members}, rows, {count}]"
            )
        return rows


def _flatten_tensor(array: Array, row: Shape, leading: Shape) -> Array:
    """Makes the last axis a row, if `array` is such a tensor for each of `leading`."""
    size = math.prod(row)
    fits = tuple(array.shape) == (*leading, *row) or (size == 1 and tuple(array.shape) == leading)
    return array.reshape((*leading, size)) if fits else array


def _as_matrix(array: Array) -> Array:
    if array.ndim == 2:
        return array
    return array.reshape((math.prod(array.shape[:-1]), array.shape[-1]))


def _leading_axes(shape: Shape, row: Shape) -> Shape | None:
    """The axes of `shape` before `row`, if it ends in that."""
    split = len(shape) - len(row)
    return shape[:split] if split >= 0 and shape[split:] == row else None


def _mask(active: Array | None, members: int | None) -> npt.NDArray[np.uint8] | None:
    if active is None:
        return None
    if members is None:
        raise InputError("active chooses among checkpoints, and none were given")
    mask: npt.NDArray[Any] = to_numpy(active)
    if mask.dtype != np.bool_ or mask.shape != (members,):
        raise InputError(
            f"active is {mask.dtype} of shape {list(mask.shape)}, but must be {members} booleans"
        )
    return np.ascontiguousarray(mask).view(np.uint8)
