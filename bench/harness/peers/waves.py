"""Any graph as one matrix product for each wave, on PyTorch's tensors laid out as [slot, row]."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from harness.graph import Wave
from harness.peers.networks import IN_PLACE, Forward
from harness.workload import Workload

Product = Callable[[sparse.csr_array, Tensor, Tensor], Callable[[], object]]
"""Prepares `results = matrix @ values`."""


def dense_product(
    matrix: sparse.csr_array, values: Tensor, results: Tensor
) -> Callable[[], object]:
    columns = int(matrix.indices.max(initial=0)) + 1
    weights = torch.from_numpy(matrix[:, :columns].toarray()).to(values.device)
    return lambda: torch.mm(weights, values[:columns], out=results)


def csr_parts(matrix: sparse.csr_array, device: torch.device) -> list[Tensor]:
    arrays = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    return [torch.from_numpy(array).to(device) for array in arrays]


def sparse_product(
    matrix: sparse.csr_array, values: Tensor, results: Tensor
) -> Callable[[], object]:
    offsets, columns, data = csr_parts(matrix, values.device)
    weights = torch.sparse_csr_tensor(offsets, columns, data, matrix.shape)
    return lambda: torch.addmm(results, weights, values, beta=0, out=results)


def _with_bias(wave: Wave) -> sparse.csr_array:
    """As an edge from slot 0, which saves a pass over the results."""
    return sparse.hstack([sparse.csr_array(wave.bias[:, None]), wave.matrix[:, 1:]], format="csr")


def by_waves(
    workload: Workload, product: Product, rows: int, device: str, column_major: bool = False
) -> Forward:
    """Takes exactly `rows` rows at a time."""
    assert workload.graph
    schedule = workload.graph.schedule
    width = rows if rows < 32 else -(-rows // 32) * 32  # Keeps each slot aligned.
    values = torch.ones(schedule.slots, width, device=device)
    if column_major:
        values = values.T.contiguous().T
    steps = [
        (
            product(_with_bias(wave), values, values[wave.results]),
            [(IN_PLACE[activation], values[where]) for activation, where in wave.runs()],
        )
        for wave in schedule.waves
    ]
    first, count = int(schedule.outputs[0]), len(schedule.outputs)
    in_order = np.array_equal(schedule.outputs, np.arange(first, first + count))
    outputs = torch.from_numpy(schedule.outputs).to(device)

    def forward(x: Tensor) -> Tensor:
        values[1 : 1 + workload.inputs, :rows] = x.T
        for multiply, runs in steps:
            multiply()
            for activate, results in runs:
                activate(results)
        y = values[first : first + count] if in_order else values.index_select(0, outputs)
        return (y.reshape(workload.members, -1, width) if workload.has_members else y).mT[
            ..., :rows, :
        ]

    return forward
