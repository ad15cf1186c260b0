"""Brings the arguments of one call into the shapes and the layout that the engine takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import InputError
from ._libraries import Array, Shape, library_of, to_numpy


class Signature:
    """What a row of inputs and a row of outputs consist of."""

    def __init__(self, architecture: _core.Architecture) -> None:
        self.input_count = architecture.input_count
        self.output_count = architecture.output_count
        self.input_tensors = architecture.input_tensors
        self.output_tensors = architecture.output_tensors
        self.input_names = architecture.input_names

    def split_outputs(self, outputs: Array) -> dict[str, Array]:
        """Views of `outputs`, one for each output tensor; `y` where the model names none."""
        if tuple(outputs.shape[-1:]) != (self.output_count,):
            raise InputError(
                f"the outputs have shape {list(outputs.shape)}, "
                f"but a row has {self.output_count} values"
            )
        parts, start = {}, 0
        for name, shape in (self.output_tensors or {"y": (self.output_count,)}).items():
            end = start + math.prod(shape)
            parts[name] = outputs[..., start:end].reshape((*outputs.shape[:-1], *shape))
            start = end
        return parts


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

        rows = self._join(x) if self._is_named else self._flatten(self._order_columns(x))
        self.input_shape: Shape = tuple(rows.shape)
        """The inputs with each row flattened, and their other axes as they came."""
        self._rows = self._as_stack(rows)
        self.inputs = self.view(self._rows)

    def adopt(self, array: Array) -> Array:
        """Any array, in the batch's library, device and type."""
        return self.library.adopt(array, self.dtype)

    def view(self, array: Array) -> _core.View:
        """Borrows an adopted matrix or stack, or a copy if its layout does not do."""
        view = self.library.view(array)
        return view if view.has_row_layout else self.library.view(self.library.copy(array))

    def targets(self, targets: Array) -> _core.View:
        """Rows to compare the outputs with. A vector is a column, or the row of a single input."""
        array = self.adopt(targets)
        if array.ndim < 2:
            array = array.reshape((1, -1) if len(self.input_shape) == 1 else (-1, 1))
        elif self.members is None and tuple(array.shape[:-1]) == self.input_shape[:-1]:
            array = _as_matrix(array)
        if array.ndim > (2 if self.members is None else 3):
            raise InputError(f"the targets have shape {list(array.shape)}, which has too many axes")
        return self.view(array)

    def losses(self, values: list[float]) -> Array:
        return self.library.adopt(np.array(values), self.library.row_type("float64"))

    def evaluate(self, write: Callable[[_core.View], None]) -> Array:
        """Calls `write` with a view of the outputs, and returns them as the caller expects."""
        library, count = self.library, self._signature.output_count
        stack_shape: Shape = (self._rows.shape[-2], count)
        shape = (*self.input_shape[:-1], count)
        if self.members is not None:
            stack_shape = (self.members, *stack_shape)
            shape = shape if len(shape) == 3 else (self.members, *shape)

        if self._out is None:
            result = library.allocate(
                stack_shape, self.dtype, None if self.active is None else math.nan
            )
            self._write(write, library.view(result))
            result = result if shape == stack_shape else result.reshape(shape)
        else:
            result = self._evaluate_into(write, shape, stack_shape)
        return self._signature.split_outputs(result) if self._is_named else result

    def _write(self, write: Callable[[_core.View], None], outputs: _core.View) -> None:
        try:
            write(outputs)
        finally:
            self.library.finish(outputs)

    def _evaluate_into(
        self, write: Callable[[_core.View], None], shape: Shape, stack_shape: Shape
    ) -> Array:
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
            read = (self.inputs, self.checkpoints or self.inputs)
            if view.has_output_layout and not any(map(view.overlaps, read)):
                self._write(write, view)
                return out
        # A copy, so that the rows of members that are skipped stay as they are.
        staged = library.copy(out).reshape(stack_shape)
        self._write(write, library.view(staged))
        library.assign(out, staged.reshape(shape))
        return out

    def _order_columns(self, x: Array) -> Array:
        """A data frame's columns by name, if the model names its inputs and the frame uses any."""
        if not self._signature.input_names or not hasattr(x, "columns"):
            return x
        columns = {str(label).casefold(): label for label in x.columns}
        columns |= {str(label): label for label in x.columns}
        labels = {
            name: columns.get(name, columns.get(name.casefold()))
            for name in self._signature.input_names
        }
        missing = [name for name, label in labels.items() if label is None]
        if missing and len(missing) < len(labels):
            raise InputError(f"the data frame has no column for the inputs {missing}")
        return x if missing else x[list(labels.values())]

    def _flatten(self, x: Array) -> Array:
        """Makes the last axis a row, where `x` has the shape of the model's one input tensor."""
        array, count = self.adopt(x), self._signature.input_count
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

    def _join(self, x: Mapping[str, Array]) -> Array:
        """Flattens and joins inputs that are given by name."""
        shapes = self._signature.input_tensors or dict.fromkeys(self._signature.input_names, ())
        if not shapes:
            raise InputError("the model does not name its inputs; pass them as one array")
        if set(x) != set(shapes):
            raise InputError(f"the inputs are named {list(x)}, but the model's are {list(shapes)}")
        parts: list[Array] = []
        for name, shape in shapes.items():
            array = self.adopt(x[name])
            leading = _leading_axes(tuple(array.shape), shape)
            if leading is None or (parts and leading != tuple(parts[0].shape[:-1])):
                rows = list(parts[0].shape[:-1]) if parts else ["rows"]
                needed = ", ".join(map(str, [*rows, *shape]))
                raise InputError(
                    f"the input '{name}' has shape {list(array.shape)}, but must be [{needed}]"
                )
            parts.append(array.reshape((*leading, math.prod(shape))))
        return parts[0] if len(parts) == 1 else self.library.join(parts)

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
