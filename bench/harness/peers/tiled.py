"""MKL and Numba. Each core takes a chunk of rows through the graph in compiled code, so that
neither Python nor a thread pool stands between two waves."""

import ctypes
import math
import re
import sys
from collections.abc import Callable
from ctypes import c_float, c_int, c_int64, c_void_p
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import numpy as np

from harness import graph as g
from harness.graph import Floats, Indices, Wave
from harness.peers.host import Contender, aligned, side_by_side
from harness.timing import Run, Settings
from harness.workload import Workload

_jit: Callable[[Callable[..., None]], Any] = numba.njit(nogil=True, fastmath=True)

# From mkl_spblas.h and mkl_cblas.h.
_SPARSE_NO_TRANSPOSE, _GENERAL, _ROW_MAJOR, _NO_TRANSPOSE = 10, 20, 101, 111
# Blocks that are gathered and multiplied at a time: few enough to stay in cache.
_BLOCKS_AT_ONCE = 4


@_jit
def _finish(values: Any, start: int, bias: Any, activations: Any) -> None:
    one, zero = np.float32(1), np.float32(0)
    for node in range(len(bias)):
        y, shift, activation = values[start + node], bias[node], activations[node]
        if activation <= g.CAPPED:
            low = np.float32(-3e38 if activation == g.IDENTITY else 0)
            high = np.float32(g.CAP if activation == g.CAPPED else 3e38)
            for row in range(len(y)):
                y[row] = min(max(y[row] + shift, low), high)
            continue
        for row in range(len(y)):
            z = y[row] + shift
            if activation == g.TANH:
                y[row] = np.tanh(z)
            elif activation == g.SIGMOID:
                y[row] = one / (one + np.exp(-max(z, np.float32(-60))))
            elif activation == g.SIN:
                y[row] = np.sin(min(max(z, np.float32(-60)), np.float32(60)))
            elif activation == g.GAUSS:
                y[row] = np.exp(zero - z * z)
            else:
                y[row] = abs(z) if activation == g.ABS else min(max(z, -one), one)


@_jit
def _by_nodes(values: Any, network: Any) -> None:
    first, offsets, sources, weights, bias, activations = network
    for node in range(len(bias)):
        total = values[first + node]
        total[:] = 0
        for edge in range(offsets[node], offsets[node + 1]):
            source, weight = values[1 + sources[edge]], weights[edge]
            for row in range(len(total)):
                total[row] += weight * source[row]
        _finish(values, first + node, bias[node : node + 1], activations[node : node + 1])


@_jit
def _by_csr(values: Any, network: Any) -> None:
    multiply, multiply_vector, handles, starts, ends, bias, activations = network
    width, address = values.shape[1], values.ctypes.data
    for wave in range(len(handles)):
        results = values[starts[wave]].ctypes.data
        head = (_SPARSE_NO_TRANSPOSE, 1.0, handles[wave], _GENERAL, 0)
        if width == 1:
            multiply_vector(*head, address, 0.0, results)
        else:
            multiply(*head, _ROW_MAJOR, address, width, width, 0.0, results, width)
        nodes = slice(ends[wave], ends[wave + 1])
        _finish(values, starts[wave], bias[nodes], activations[nodes])


@_jit
def _by_blocks(values: Any, network: Any) -> None:
    multiply, weights, sources, starts, bias, activations = network
    waves, blocks, height, depth = weights.shape
    width = values.shape[1]
    gathered = values[len(values) - _BLOCKS_AT_ONCE * depth :]
    for wave in range(waves):
        for block in range(0, blocks, _BLOCKS_AT_ONCE):
            count = min(_BLOCKS_AT_ONCE, blocks - block)
            for i in range(count * depth):
                source, copy = values[sources[wave, block * depth + i]], gathered[i]
                for row in range(width):
                    copy[row] = source[row]
            start = starts[wave] + block * height
            multiply(
                _ROW_MAJOR, _NO_TRANSPOSE, _NO_TRANSPOSE, height, width, depth,
                1.0, weights[wave, block].ctypes.data, depth, height * depth,
                gathered.ctypes.data, width, depth * width,
                0.0, values[start].ctypes.data, width, height * width, count,
            )  # fmt: skip
            nodes = slice(block * height, (block + count) * height)
            _finish(values, start, bias[wave, nodes], activations[wave, nodes])


@cache
def _in_tiles(compute: Any) -> Any:
    """`x` is [rows, inputs], `y` [members, rows, outputs] and `values` [slots, rows of a tile]."""

    def run(x: Any, y: Any, first: int, last: int, values: Any, outputs: Any, network: Any) -> None:
        for top in range(first, last, values.shape[1]):
            rows = min(values.shape[1], last - top)
            for strip in range(0, rows, 8):
                for column in range(x.shape[1]):
                    for row in range(strip, min(strip + 8, rows)):
                        values[1 + column, row] = x[top + row, column]
            compute(values, network)
            for strip in range(0, rows, 8):
                for member in range(y.shape[0]):
                    for column in range(y.shape[2]):
                        result = values[outputs[member * y.shape[2] + column]]
                        for row in range(strip, min(strip + 8, rows)):
                            y[member, top + row, column] = result[row]

    return _jit(run)


def _contender(
    name: str,
    compute: Any,
    network: Callable[[int], Any],
    slots: int,
    outputs: Indices,
    threads: int,
) -> Contender:
    def prepare(x: Floats, y: Floats, tile: int) -> Run:
        stack, arguments = y.reshape(-1, *y.shape[-2:]), (outputs.astype(np.int64), network(tile))
        share = -(-len(x) // (threads * tile)) * tile
        jobs = [
            (first, min(first + share, len(x)), aligned(np.zeros((slots, tile), np.float32)))
            for first in range(0, len(x), share)
        ]
        kernel = _in_tiles(compute)

        def run() -> Floats:
            if len(jobs) == 1:
                kernel(x, stack, *jobs[0], *arguments)
            else:
                side_by_side(lambda job: kernel(x, stack, *job, *arguments), jobs, threads)
            return y

        return run

    def settings(x: Floats, y: Floats) -> Settings:
        sizes = (128, 64, 256, 32, 16) if slots > 500 else (1024, 256, 4096, 128, 32)
        for tile in dict.fromkeys(min(size, len(x)) for size in sizes):
            yield f"{name}, {tile}-row chunks", partial(prepare, x, y, tile)

    return settings


def numba_loops(workload: Workload, threads: int) -> Contender | None:
    """For graphs without layers, where no library has a form that fits."""
    graph = workload.graph
    if graph is None or graph.layers:
        return None
    matrix = graph.matrix
    edges = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    network = (1 + graph.inputs, *edges, graph.bias, graph.activations)
    slots, outputs = 1 + matrix.shape[1], 1 + graph.outputs
    return _contender("loops", _by_nodes, lambda _: network, slots, outputs, threads)


def _mkl(name: str, letters: str) -> Any:
    """A function of MKL, whose arguments are ints, longs, floats and pointers."""
    library = Path(sys.prefix, "lib", "libmkl_rt.so.2")
    types: dict[str, Any] = {"i": c_int, "l": c_int64, "f": c_float, "p": c_void_p}
    function = ctypes.CDLL(library if library.exists() else library.name)[name]
    function.argtypes, function.restype = [types[letter] for letter in letters], c_int
    return function


def mkl_code_path() -> str:
    """The library of kernels that MKL has chosen, such as `avx512`. Its baseline is `def`."""
    _mkl("cblas_sscal", "ifpi")(1, 2, ctypes.byref(c_float(1)), 1)
    maps = Path("/proc/self/maps").read_text()
    return ", ".join(set(re.findall(r"libmkl_(avx\w*|def|mc3)\.so", maps)))


def _csr_handle(wave: Wave, tile: int) -> int:
    # matrix_descr is three ints, which the x86-64 ABI passes as a long and an int.
    handle = c_void_p()
    matrix = wave.matrix
    arrays = (matrix.indptr[:-1], matrix.indptr[1:], matrix.indices, matrix.data)
    create = _mkl("mkl_sparse_s_create_csr", "piiipppp")
    if create(ctypes.byref(handle), 0, *matrix.shape, *(array.ctypes.data for array in arrays)):
        raise RuntimeError("MKL refused the matrix")
    hint = (handle, _SPARSE_NO_TRANSPOSE, _GENERAL, 0)
    if tile == 1:
        _mkl("mkl_sparse_set_mv_hint", "pilii")(*hint, 1_000_000)
    else:
        _mkl("mkl_sparse_set_mm_hint", "piliiii")(*hint, _ROW_MAJOR, tile, 1_000_000)
    _mkl("mkl_sparse_optimize", "p")(handle)
    return int(handle.value or 0)


def mkl_sparse(workload: Workload, threads: int) -> Contender | None:
    if workload.graph is None or workload.has_members:
        return None
    schedule = workload.graph.schedule
    waves = schedule.waves
    functions = _mkl("mkl_sparse_s_mm", "iflliiliifli"), _mkl("mkl_sparse_s_mv", "ifllilfl")
    nodes = (
        np.array([wave.start for wave in waves]),
        np.cumsum([0] + [len(wave.bias) for wave in waves]),
        np.concatenate([wave.bias for wave in waves]),
        np.concatenate([wave.activations for wave in waves]),
    )

    @cache
    def network(tile: int) -> Any:
        return (*functions, np.array([_csr_handle(wave, tile) for wave in waves]), *nodes)

    return _contender("a wave", _by_csr, network, schedule.slots, schedule.outputs, threads)


def mkl_blocks(workload: Workload, threads: int) -> Contender | None:
    if workload.graph is None or not workload.graph.layers:
        return None
    schedule = workload.graph.schedule
    waves = schedule.waves
    blocks = [found for wave in waves if (found := wave.blocks())]
    if len(blocks) < len(waves) or len({weights.size for weights, _ in blocks}) > 1:
        return None
    height, depth = math.gcd(*(weights.shape[1] for weights, _ in blocks)), blocks[0][0].shape[2]
    network = (
        _mkl("cblas_sgemm_batch_strided", "iiiiiifliiliifliii"),
        np.stack([weights.reshape(-1, height, depth) for weights, _ in blocks]),
        np.stack([sources.repeat(w.shape[1] // height, 0).ravel() for w, sources in blocks]),
        np.array([wave.start for wave in waves]),
        np.stack([wave.bias for wave in waves]),
        np.stack([wave.activations for wave in waves]),
    )
    slots = schedule.slots + _BLOCKS_AT_ONCE * depth
    return _contender("batched", _by_blocks, lambda _: network, slots, schedule.outputs, threads)
