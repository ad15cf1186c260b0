"""Plain gradient descent on a sparse graph in PyTorch, masked dense or in two sparse forms."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from harness.graph import RELU, Floats, Graph
from harness.peers.waves import csr_parts
from harness.timing import Run, Settings


class _Wave:
    """Maps [values, rows] to [nodes, rows]."""

    def __init__(
        self, matrix: sparse.csr_array, bias: Floats, relu: NDArray[np.bool_], form: str
    ) -> None:
        masked = form == "masked dense"
        self._bags: tuple[Tensor, Tensor] | None = None
        self._mask = torch.from_numpy((matrix != 0).toarray()).float() if masked else None
        if masked:
            self._weights = torch.from_numpy(matrix.toarray())
        elif form == "embedding bag":
            self._bags = torch.tensor(matrix.indices), torch.tensor(matrix.indptr[:-1])
            self._weights = torch.tensor(matrix.data)
        else:
            parts = csr_parts(matrix.copy(), torch.device("cpu"))
            self._weights = torch.sparse_csr_tensor(*parts, matrix.shape)
        self._weights.requires_grad_()
        self._bias = torch.tensor(bias[:, None], requires_grad=True)
        self._floor = (
            None if relu.all() else torch.tensor(np.where(relu, 0, -np.inf)[:, None]).float()
        )

    def __call__(self, values: Tensor) -> Tensor:
        if self._bags:
            sources, starts = self._bags
            total = self._bias + torch.nn.functional.embedding_bag(
                sources, values, starts, mode="sum", per_sample_weights=self._weights
            )
        else:
            addmm = torch.sparse.addmm if self._mask is None else torch.addmm
            total = addmm(self._bias.expand(-1, values.shape[1]), self._weights, values)
        return total.relu_() if self._floor is None else total.clamp(min=self._floor)

    def descend(self, rate: float) -> None:
        with torch.no_grad():
            if self._bags:
                self._weights.sub_(self._weights.grad, alpha=rate)
            elif self._mask is None:
                self._weights.values().sub_(self._weights.grad.values(), alpha=rate)
            else:
                self._weights.addcmul_(self._weights.grad, self._mask, value=-rate)
            self._bias.sub_(self._bias.grad, alpha=rate)
        self._weights.grad = self._bias.grad = None


def settings(graph: Graph, x: Floats, targets: Floats, batch: int, rate: float) -> Settings:
    """A run is one epoch, and returns its mean squared error."""

    def prepare(form: str) -> Run:
        waves = [
            _Wave(
                wave.matrix if graph.layers else wave.matrix[:, 1 : wave.start],
                wave.bias,
                wave.activations == RELU,
                form,
            )
            for wave in graph.layers or graph.schedule.waves
        ]
        outputs = slice(None) if graph.layers else torch.from_numpy(graph.schedule.outputs - 1)

        def step(rows: Tensor, wanted: Tensor) -> float:
            values = rows.T.contiguous()
            for wave in waves:
                values = wave(values) if graph.layers else torch.cat([values, wave(values)])
            loss = torch.nn.functional.mse_loss(values[outputs], wanted.T)
            loss.backward()
            for wave in waves:
                wave.descend(rate)
            return float(loss.detach())

        batches = [torch.from_numpy(array).split(batch) for array in (x, targets)]
        return lambda: np.mean(list(map(step, *batches)))

    for form in ("masked dense", "sparse", "embedding bag"):
        yield form, partial(prepare, form)
