"""The GPU's peers, with rows on the device. Each call is the replay of one CUDA graph."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from harness.peers import cusparse
from harness.peers.networks import Forward, forms, in_chunks, network_forms
from harness.peers.waves import by_waves, dense_product, sparse_product
from harness.real_networks import RealNetwork
from harness.timing import Effort, Run, Settings, explain, race, tune
from harness.workload import Workload

_EFFORT = Effort(sample_seconds=0.02, rounds=5, tuning_seconds=1.2)
_MOST_SCRATCH_VALUES = 1 << 29
_COARSE_PEERS, _COARSE_TOLERANCE = ("TF32", "half"), 0.1


class Peers:
    """`device` is `cuda`, or `cpu` to rehearse all but cuSPARSE and the capture."""

    def __init__(
        self, workload: Workload, compiled: bool, device: str, network: RealNetwork | None = None
    ) -> None:
        self._workload, self._device, self._rows = workload, device, workload.gpu_rows
        self._allow_tf32(False)
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        self._x = torch.from_numpy(workload.rows(self._rows)).to(device)
        self._y = torch.empty(workload.output_shape(self._rows), device=device)
        self._is_network = network is not None
        self._forms = dict(
            network_forms(network, device) if network else forms(workload, device, compiled)
        )
        self._compiled = compiled
        if compiled:
            self._compile()

    def _compile(self) -> None:
        # The encoder's own fast path is opaque to the compiler.
        torch.backends.mha.set_fastpath_enabled(False)
        self._compile_problems = {}
        for name, forward in list(self._forms.items())[:2]:
            self._forms[name] = torch.compile(forward, dynamic=False)
            try:
                for chunk in self._chunks():
                    self._forms[name](self._x[..., :chunk, :])
            except Exception as error:
                self._compile_problems[name] = explain(error)
                del self._forms[name]
        torch.cuda.empty_cache()

    @staticmethod
    def _allow_tf32(allowed: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = allowed
        torch.backends.cudnn.allow_tf32 = allowed

    def _chunks(self) -> list[int]:
        """Smaller chunks stay in L2, and larger ones need fewer launches."""
        if self._workload.has_members:
            return [self._rows]
        parts = (8, 1) if self._compiled else (8, 1, 32, 2, 16, 4, 128)
        return [
            self._rows // n for n in parts if self._rows % n == 0 and self._rows >= 128 * n
        ] or [self._rows]

    def _capture(self, make: Callable[[], Forward], chunk: int) -> Run:
        torch.cuda.empty_cache()
        forward = make()
        self._y.fill_(torch.nan)
        call = partial(in_chunks, forward, self._x, self._y, chunk)
        if self._device == "cpu":
            return call
        stream = torch.cuda.Stream()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            forward(self._x[..., :chunk, :])  # Handles and workspaces are made outside the graph.
            stream.synchronize()
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin()
            try:
                y = call()
            finally:
                graph.capture_end()

        def replay(_owner: object = forward) -> Tensor:
            graph.replay()
            torch.cuda.synchronize()
            return y

        return replay

    def _by_waves(self, name: str, product: Any, chunk: int, **layout: bool) -> Settings:
        graph = self._workload.graph
        if graph and graph.schedule.slots * chunk <= _MOST_SCRATCH_VALUES:
            make = partial(by_waves, self._workload, product, chunk, self._device, **layout)
            yield f"{name}, {chunk} rows", partial(self._capture, make, chunk)

    def _dense(self, by_waves: bool = True) -> Settings:
        graph = self._workload.graph
        for chunk in self._chunks():
            for name in self._forms:
                make = partial(self._forms.__getitem__, name)
                yield f"{name}, {chunk} rows", partial(self._capture, make, chunk)
            if by_waves and graph and not graph.layers and not self._compiled:
                yield from self._by_waves("dense waves", dense_product, chunk)

    def _half(self) -> Settings:
        """Its rows come and go in half precision, as its user would hold them. So it runs last."""
        self._x, self._y = self._x.half(), self._y.half()
        self._forms = dict(forms(self._workload, self._device, dtype=torch.float16))
        yield from self._dense(by_waves=False)

    def _sparse(self) -> Settings:
        first = self._chunks()[0]
        yield from self._by_waves("through PyTorch", sparse_product, first)
        if self._device == "cpu":
            return
        for chunk in self._chunks():
            for algorithm in cusparse.ALGORITHMS:
                if algorithm != "CSR_ALG1" or chunk == first:
                    yield from self._by_waves(
                        algorithm, partial(cusparse.product, algorithm), chunk
                    )
        by_columns = partial(cusparse.product, "CSR_ALG1")
        yield from self._by_waves("CSR_ALG1 by columns", by_columns, first, column_major=True)

    def measure(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """A peer at a time, so that a fault on the device loses none that came before."""
        peers = {
            "cuBLAS": self._dense,
            "TF32": self._dense,
            "cuSPARSE": self._sparse,
            "half": self._half,
        }
        if self._is_network:
            del peers["cuSPARSE"], peers["half"]
        for name, settings in ({"compile": self._dense} if self._compiled else peers).items():
            self._allow_tf32(name == "TF32")
            tolerance = {"tolerance": _COARSE_TOLERANCE} if name in _COARSE_PEERS else {}
            check = partial(self._workload.check, rows=self._rows, **tolerance)
            entry = tune(name, settings(), check, _EFFORT)
            race([entry], _EFFORT)
            if self._compiled:
                entry.problems |= self._compile_problems
            if entry.run or entry.problems:
                yield name, entry.record(self._workload.edges * self._rows)
