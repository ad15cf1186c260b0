"""cuSPARSE's SpMM called directly, since PyTorch neither picks the algorithm nor preprocesses."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_float, c_int64, c_size_t, c_void_p
from functools import cache

import torch
from scipy import sparse
from torch import Tensor

from harness.peers.waves import csr_parts

ALGORITHMS = {"CSR_ALG2": 6, "CSR_ALG3": 12, "CSR_ALG1": 4}
_FLOAT32, _INDEX_32, _BASE_ZERO, _NO_TRANSPOSE, _COLUMN_MAJOR, _ROW_MAJOR = 0, 2, 0, 0, 1, 2


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcusparse.so.12")  # The copy that PyTorch has loaded.


def _call(name: str, *arguments: object) -> None:
    if status := _library()[f"cusparse{name}"](*arguments):
        raise RuntimeError(f"cusparse{name} returned {status}")


def _create(name: str, *arguments: object) -> c_void_p:
    made = c_void_p()
    _call(f"Create{name}", byref(made), *arguments)
    return made


@cache
def _handle() -> c_void_p:
    return _create("")


def _dense(tensor: Tensor) -> c_void_p:
    row_major = tensor.stride(1) == 1
    sizes = map(c_int64, (*tensor.shape, tensor.stride(0 if row_major else 1)))
    order = _ROW_MAJOR if row_major else _COLUMN_MAJOR
    return _create("DnMat", *sizes, c_void_p(tensor.data_ptr()), _FLOAT32, order)


def product(
    algorithm: str, matrix: sparse.csr_array, values: Tensor, results: Tensor
) -> Callable[[], object]:
    parts = csr_parts(matrix, values.device)
    sizes = map(c_int64, (*matrix.shape, matrix.nnz))
    pointers = (c_void_p(part.data_ptr()) for part in parts)
    weights = _create("Csr", *sizes, *pointers, _INDEX_32, _INDEX_32, _BASE_ZERO, _FLOAT32)
    operands = (byref(c_float(1)), weights, _dense(values), byref(c_float(0)), _dense(results))
    arguments = (_NO_TRANSPOSE, _NO_TRANSPOSE, *operands, _FLOAT32, ALGORITHMS[algorithm])

    def spmm(stage: str, last: object) -> None:
        _call("SetStream", _handle(), c_void_p(torch.cuda.current_stream().cuda_stream))
        _call(f"SpMM{stage}", _handle(), *arguments, last)

    size = c_size_t()
    spmm("_bufferSize", byref(size))
    # `parts` also keeps the memory alive that cuSPARSE points to.
    parts.append(torch.empty(max(size.value, 16), dtype=torch.uint8, device=values.device))
    spmm("_preprocess", c_void_p(parts[-1].data_ptr()))
    return lambda: spmm("", c_void_p(parts[-1].data_ptr()))
