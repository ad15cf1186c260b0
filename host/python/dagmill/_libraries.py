"""What differs between NumPy, PyTorch, CuPy and JAX. None but NumPy is ever imported here first.

A call runs in one library, on one device. That library allocates the result and any converted
copy, and the work is queued on its current stream. PyTorch and CuPy reuse freed memory in the
order of that stream, so a copy may be dropped as soon as the work that reads it is queued.
"""

from __future__ import annotations

import contextvars
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import InputError

Array: TypeAlias = Any
"""An array of NumPy, PyTorch, CuPy or JAX; as an argument, also whatever NumPy can convert."""

Precision: TypeAlias = Literal["float32", "float64"]
Shape: TypeAlias = tuple[int, ...]
Selection: TypeAlias = slice | Sequence[int]
"""Of rows."""

is_in_torch_function = contextvars.ContextVar("is_in_torch_function", default=False)
"""Whether the call is inside an autograd function, which torch.jit.trace records as a whole."""


class Library:
    """NumPy, and the base of the other libraries."""

    stream = 0
    """The address of the CUDA stream that the library queues its work on."""

    def row_type(self, precision: str) -> str:
        """The type of the arrays of a call that computes in `precision`."""
        return precision

    def check_not_traced(self) -> None:
        """Raises InputError if the library is recording its operations, to replay them later."""

    def row_taker(self, array: Array) -> Callable[[Selection], Array] | None:
        """If one of this library's matrices is sparse, what gives some of its rows."""
        if not hasattr(array, "tocsr"):
            return None
        by_rows = array.tocsr()
        return lambda rows: by_rows[rows]

    def to_numpy(self, array: Array) -> npt.NDArray[Any]:
        """One of this library's arrays, on the host."""
        if hasattr(array, "toarray"):  # SciPy's sparse matrices.
            array = array.toarray()
        elif _is_instance(array, "numpy.ma", "MaskedArray"):
            array = np.where(np.ma.getmaskarray(array), np.nan, array.data)
        try:
            if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
                return np.from_dlpack(array)
            result = np.asarray(array)
            return result.astype(np.float64) if result.dtype == object else result
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"this {type(array).__name__} is not an array: {error}") from error

    def adopt(self, array: Array, dtype: str) -> Array:
        """Any array as this library's, on its device and of `dtype`. Copies only if it must."""
        source = library_of(array)
        if source is NUMPY or type(source) is not type(self):
            array = source.to_numpy(array)
            _check_real(array.dtype)
            array = np.asarray(array, dtype=dtype)
            array = self._from_numpy(array if self.can_view(array) else array.copy())
        return self._cast(array, dtype)

    def _from_numpy(self, array: npt.NDArray[Any]) -> Array:
        return array

    def _cast(self, array: Array, dtype: str) -> Array:
        return array

    def copy(self, array: Array) -> Array:
        """A copy in C order."""
        return array.copy(order="C")

    def assign(self, target: Array, source: Array) -> None:
        target[...] = source

    def allocate(self, shape: Shape, dtype: str, fill: float | None = None) -> Array:
        return np.empty(shape, dtype) if fill is None else np.full(shape, fill, dtype)

    def join(self, parts: list[Array], axis: int = -1) -> Array:
        return np.concatenate(parts, axis=axis)

    def can_view(self, array: Array) -> bool:
        """DLPack counts strides in elements, which cannot describe a field of packed records."""
        return not isinstance(array, np.ndarray) or array.flags.aligned

    def view(self, array: Array) -> _core.View:
        """Borrows a matrix or a stack, for work that is queued on `stream`."""
        return _core.View(array)

    def prepare_to_write(self, array: Array) -> None:
        """Raises InputError unless results may be written into a caller's `array`."""
        if not isinstance(array, np.ndarray) or not array.flags.writeable:
            raise InputError("out must be a writable array of NumPy, PyTorch or CuPy")

    def finish(self, outputs: _core.View) -> None:
        """Runs once the work that writes `outputs` is queued, while its arrays are still held."""


class _Torch(Library):
    def __init__(self, torch: Any, tensor: Array) -> None:
        self._torch = torch
        self._device = tensor.device
        if tensor.is_cuda:
            self.stream = torch.cuda.current_stream(tensor.device).cuda_stream

    def check_not_traced(self) -> None:
        # A trace would hold the allocation of the result, but not the kernels that fill it.
        if self._torch.jit.is_tracing():
            if not is_in_torch_function.get() or self._torch.onnx.is_in_onnx_export():
                raise InputError(
                    "a trace cannot see into a dagmill call. For torch.jit.trace, wrap the model "
                    "in dagmill.torch.Module"
                )
        elif self._torch._C._len_torch_dispatch_stack() > 0:  # Far quicker than the next question.
            fx = sys.modules.get("torch.fx.experimental.proxy_tensor")
            if fx is not None and fx.get_proxy_mode() is not None:
                raise InputError("make_fx and torch.export cannot trace a dagmill call")

    def adopt(self, array: Array, dtype: str) -> Array:
        is_own = isinstance(array, self._torch.Tensor)
        return self._cast(array, dtype) if is_own else super().adopt(array, dtype)

    def row_taker(self, array: Array) -> Callable[[Selection], Array] | None:
        if array.layout == self._torch.strided:
            return None
        entries = array.detach().to_sparse_coo().coalesce()
        numbers = self._torch.arange(len(array), device=self._device)
        return lambda rows: entries.index_select(0, numbers[rows])

    def to_numpy(self, array: Array) -> npt.NDArray[Any]:
        if array.dtype == self._torch.bfloat16:
            array = array.float()
        return np.asarray(array.to_dense().numpy(force=True))

    def _from_numpy(self, array: npt.NDArray[Any]) -> Array:
        # PyTorch has neither read-only tensors nor negative strides.
        fits = array.flags.writeable and min(array.strides, default=0) >= 0
        return self._torch.from_numpy(array if fits else array.copy())

    def _cast(self, array: Array, dtype: str) -> Array:
        if array.is_complex():
            _check_real(np.dtype(complex))
        plain = array.detach().to_dense().resolve_neg()
        return plain.to(self._device, getattr(self._torch, dtype))

    def copy(self, array: Array) -> Array:
        return array.clone(memory_format=self._torch.contiguous_format)

    def allocate(self, shape: Shape, dtype: str, fill: float | None = None) -> Array:
        result = self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)
        return result if fill is None else result.fill_(fill)

    def join(self, parts: list[Array], axis: int = -1) -> Array:
        return self._torch.cat(parts, dim=axis)

    def view(self, array: Array) -> _core.View:
        if self._device.type not in ("cpu", "cuda"):
            raise InputError(f"a tensor is on {self._device}; move it to the CPU or to CUDA")
        # Unlike Tensor.__dlpack__, this works when the tensor's device is not the current one.
        return _core.View(self._torch.to_dlpack(array))

    def prepare_to_write(self, array: Array) -> None:
        if array.requires_grad or array.layout != self._torch.strided or array.is_neg():
            raise InputError("out must be a plain dense tensor that does not require a gradient")
        if not array.is_inference():  # So that autograd notices, if it saved the old values.
            self._torch.autograd.graph.increment_version(array)


class _CuPy(Library):
    def __init__(self, cupy: Any, array: Array) -> None:
        self._cupy = cupy
        self._ordinal = array.device.id
        with self._device():
            self.stream = cupy.cuda.get_current_stream().ptr

    def _device(self) -> Any:
        return self._cupy.cuda.Device(self._ordinal)

    def to_numpy(self, array: Array) -> npt.NDArray[Any]:
        return np.asarray(array.get())

    def _from_numpy(self, array: npt.NDArray[Any]) -> Array:
        with self._device():
            return self._cupy.asarray(array)

    def _cast(self, array: Array, dtype: str) -> Array:
        _check_real(array.dtype)
        with self._device():
            return self._cupy.asarray(array, dtype=dtype)

    def copy(self, array: Array) -> Array:
        with self._device():
            return array.copy(order="C")

    def assign(self, target: Array, source: Array) -> None:
        with self._device():
            target[...] = source

    def allocate(self, shape: Shape, dtype: str, fill: float | None = None) -> Array:
        with self._device():
            cupy = self._cupy
            return cupy.empty(shape, dtype) if fill is None else cupy.full(shape, fill, dtype)

    def join(self, parts: list[Array], axis: int = -1) -> Array:
        with self._device():
            return self._cupy.concatenate(parts, axis=axis)

    def view(self, array: Array) -> _core.View:
        with self._device():
            # Stream -1 is the same one, so no waiting. Older CuPy says that all managed memory
            # lies on device 0.
            return _core.View(array.__dlpack__(stream=-1), self._ordinal)

    def prepare_to_write(self, array: Array) -> None:
        pass


class _Jax(Library):
    """JAX keeps its streams to itself, so a call waits for its arguments and for its own work."""

    def __init__(self, jax: Any, array: Array) -> None:
        if isinstance(array, jax.core.Tracer):
            raise InputError("JAX cannot trace a dagmill model; call it through jax.pure_callback")
        self._jax = jax
        self._device = min(array.devices(), key=lambda device: device.id)

    def row_type(self, precision: str) -> str:
        return str(self._jax.dtypes.canonicalize_dtype(precision))  # float32, unless x64 is on.

    def to_numpy(self, array: Array) -> npt.NDArray[Any]:
        return np.asarray(array)

    def _cast(self, array: Array, dtype: str) -> Array:
        _check_real(array.dtype)
        return self._jax.device_put(array, self._device).astype(dtype)

    def copy(self, array: Array) -> Array:
        return self._jax.device_put(np.ascontiguousarray(array), self._device)

    def allocate(self, shape: Shape, dtype: str, fill: float | None = None) -> Array:
        # JAX's arrays never change, but nothing sees this one before it has its final values.
        with self._jax.default_device(self._device):
            fresh = self._jax.numpy.full(shape, fill or 0, dtype)
        return self._jax.device_put(fresh, self._device)

    def join(self, parts: list[Array], axis: int = -1) -> Array:
        return self._jax.numpy.concatenate(parts, axis=axis)

    def view(self, array: Array) -> _core.View:
        return _core.View(array.block_until_ready().__dlpack__())

    def prepare_to_write(self, array: Array) -> None:
        raise InputError("JAX's arrays cannot change, so out cannot be one")

    def finish(self, outputs: _core.View) -> None:
        outputs.wait(self.stream)


NUMPY = Library()
_PLAIN = (np.ndarray, list, float, int)
_OTHERS = (("torch", "Tensor", _Torch), ("cupy", "ndarray", _CuPy), ("jax", "Array", _Jax))


def library_of(array: Array) -> Library:
    """The library and device that `array` belongs to; NumPy for anything else."""
    if not isinstance(array, _PLAIN):
        for name, array_type, library in _OTHERS:
            if _is_instance(array, name, array_type):
                return library(sys.modules[name], array)
    return NUMPY


def _is_instance(array: Array, module: str, array_type: str) -> bool:
    """Without importing: that is slow, and a fork during it would leave the child a held lock."""
    return isinstance(array, getattr(sys.modules.get(module), array_type, ()))


def to_numpy(array: Array) -> npt.NDArray[Any]:
    """Any array, on the host."""
    return library_of(array).to_numpy(array)


def to_vector(array: Array) -> npt.NDArray[np.float64]:
    """Any array's elements, in C order and on the host."""
    return np.ascontiguousarray(NUMPY.adopt(array, "float64")).reshape(-1)


def _check_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind != "f" and not np.can_cast(dtype, np.float64, "same_kind"):
        raise InputError(f"an array holds {dtype}, but a network takes real numbers")
