"""Models from arrays of edges and from sparse matrices."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import InputError, warn
from ._libraries import Array, Precision, to_numpy, to_vector
from ._model import Model
from ._options import Device, Math, Options, Tuning


def from_edges(
    sources: Array,
    targets: Array,
    weights: Array,
    *,
    inputs: int,
    outputs: Array,
    nodes: int | None = None,
    biases: Array | None = None,
    activation: str | Sequence[str] = "identity",
    reduce: str | Sequence[str] = "sum",
    device: Device = "auto",
    precision: Precision = "float32",
    threads: int | None = None,
    tuning: Tuning | None = None,
    math: Math = "exact",
) -> Model:
    """A graph whose edge i leads from vertex ``sources[i]`` to vertex ``targets[i]``.

    Vertices count from 0: first the inputs, then the nodes in any order. The parameters are
    ``weight`` and ``bias``, in the order of the arrays. A cycle is an error that names it. Gaps
    in the numbers cost nothing. A vertex that is read, but is neither an input nor fed by an edge,
    is a constant, with a warning.

    Args:
        inputs: The number of inputs.
        outputs: The vertices to return, as a list.
        nodes: The number of nodes; by default, enough for the highest vertex.
        biases: One for each node.
        activation: A name or an expression in x, for all nodes or for each.
        reduce: For all nodes or for each.
    """
    options = Options.of(device, precision, threads, tuning, math)
    sources, targets = _vertices(sources, "sources"), _vertices(targets, "targets")
    outputs = _vertices(outputs, "outputs")
    if nodes is None:
        highest = max(int(array.max(initial=-1)) for array in (sources, targets, outputs))
        nodes = max(highest + 1 - inputs, 0)
    if min(inputs, nodes) < 0:
        raise InputError("the numbers of inputs and of nodes cannot be negative")

    functions: dict[tuple[str, str], int] = {}
    indices = []
    if isinstance(activation, str) and isinstance(reduce, str):
        functions[activation, reduce] = 0
    else:
        pairs = zip(
            _for_each(activation, nodes, "activation", "nodes"),
            _for_each(reduce, nodes, "reduce", "nodes"),
            strict=True,
        )
        indices = [functions.setdefault((str(a), str(r)), len(functions)) for a, r in pairs]
    source, notices = _core.from_edges(
        inputs,
        nodes,
        sources,
        targets,
        to_vector(weights),
        outputs,
        to_vector([] if biases is None else biases),
        list(functions),
        np.array(indices, np.int64),
        options.precision or "float32",
    )
    warn(*notices)
    return Model._wrap(source, options)


def from_layers(
    weights: Iterable[Any],
    biases: float | Sequence[Array] | None = None,
    activation: str | Sequence[str] = "relu",
    *,
    device: Device = "auto",
    precision: Precision = "float32",
    threads: int | None = None,
    tuning: Tuning | None = None,
    math: Math = "exact",
) -> Model:
    """A stack of layers ``activation(x @ W + bias)``, with an edge for each entry of each W.

    Layer n, counting from 1, has the parameters ``layer<n>.weight`` and ``layer<n>.bias``.

    Args:
        weights: Matrices [inputs, outputs]: SciPy's sparse ones, or dense ones, whose zeros make
            no edge.
        biases: One number for all nodes, or for each layer a number, a vector or None.
        activation: A name or an expression in x, for all layers (the last too) or for each.
    """
    options = Options.of(device, precision, threads, tuning, math)
    matrices = [matrix if hasattr(matrix, "tocsc") else to_numpy(matrix) for matrix in weights]
    if not matrices or any(matrix.ndim != 2 for matrix in matrices):
        raise InputError("weights must be a list of one or more matrices")
    stack = _core.SparseLayers(matrices[0].shape[0])
    layer_biases = _for_each(biases, len(matrices), "biases", "layers")
    activations = _for_each(activation, len(matrices), "activation", "layers")
    layers = zip(matrices, layer_biases, activations, strict=True)
    for index, (matrix, bias, function) in enumerate(layers):
        if matrix.shape[0] != stack.width:
            raise InputError(
                f"layer {index + 1} has shape {list(matrix.shape)}, "
                f"but must be [{stack.width}, outputs]: a layer computes x @ W"
            )
        offsets, rows, values = _columns(matrix)
        stack.add(
            offsets.astype(np.int64),
            rows.astype(np.int64),
            to_vector(values),
            to_vector([] if bias is None else bias),
            function,
        )
    return Model._wrap(stack.build(options.precision or "float32"), options)


def _columns(matrix: Any) -> tuple[npt.NDArray[Any], npt.NDArray[Any], npt.NDArray[Any]]:
    """Compressed columns: offsets, row indices and values."""
    if hasattr(matrix, "tocsc"):
        sparse = matrix.tocsc()
        return sparse.indptr, sparse.indices[: sparse.nnz], sparse.data[: sparse.nnz]
    columns, rows = np.nonzero(matrix.T)
    return np.searchsorted(columns, np.arange(matrix.shape[1] + 1)), rows, matrix[rows, columns]


def _vertices(array: Array, name: str) -> npt.NDArray[np.int64]:
    vertices = to_numpy(array)
    if vertices.ndim != 1 or (vertices.dtype.kind not in "iu" and vertices.size > 0):
        raise InputError(f"{name} must be a list of vertices, as integers")
    return np.ascontiguousarray(vertices, np.int64)


def _for_each(value: Any, count: int, name: str, things: str) -> Iterable[Any]:
    if value is None or np.isscalar(value):
        return itertools.repeat(value, count)
    if len(value) != count:
        raise InputError(f"{name} has {len(value)} entries, but there are {count} {things}")
    return list(value)
