"""The GPU's peers run in processes of their own: they import and compile side by side, are timed
one after another, and a crash or a hang costs only itself."""

import multiprocessing
import os
import time
import warnings
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from harness.timing import explain
from harness.workload import Workload

_READY, _DONE = "ready", "done"
_NETWORK_ROWS = 256


def _work(
    pipe: Connection, spec: str, compiled: bool, device: str, programs: Path, folder: Path
) -> None:
    os.environ |= {"TORCHINDUCTOR_COMPILE_THREADS": "1", "OMP_NUM_THREADS": "2"}
    warnings.simplefilter("ignore")
    try:
        from harness.peers.gpu import Peers
        from harness.real_networks import RealNetwork, is_network

        network = RealNetwork(spec) if is_network(spec) else None
        if network:
            folder.mkdir()
            network.save(file := folder / "network.onnx")
            spec = f"onnx:file={file},rows={network.rows or _NETWORK_ROWS}"
        peers = Peers(Workload(spec, programs, folder), compiled, device, network)
        pipe.send((_READY, spec))
        pipe.recv()
        for figure in peers.measure():
            pipe.send(figure)
        pipe.send(_DONE)
    except Exception as error:
        pipe.send(explain(error))


class Worker:
    def __init__(
        self, spec: str, compiled: bool, device: str, programs: Path, folder: Path
    ) -> None:
        context = multiprocessing.get_context("spawn")
        self.spec = spec
        self.native_spec = ""  # What the C++ programs call the workload, once it is ready.
        self.name = "compile" if compiled else "libraries"
        self._pipe, theirs = context.Pipe()
        arguments = (theirs, spec, compiled, device, programs, folder)
        self._process = context.Process(target=_work, args=arguments)
        self._process.start()
        theirs.close()
        self._state: Any = None

    def _receive(self, deadline: float) -> Any:
        try:
            in_time = self._pipe.poll(max(0, deadline - time.monotonic()))
            return self._pipe.recv() if in_time else "out of time"
        except (EOFError, OSError):
            return "its process died"

    def wait_until_ready(self, deadline: float) -> None:
        self._state = self._receive(deadline)
        if isinstance(self._state, tuple):
            self._state, self.native_spec = self._state
        else:
            self.stop()

    def measure(self, deadline: float) -> dict[str, dict[str, Any]]:
        """A record for each peer, and one under this worker's name if it did not finish."""
        records = {}
        if self._state == _READY and self._process.is_alive():
            self._pipe.send("go")
            while isinstance(message := self._receive(deadline), tuple):
                records[message[0]] = message[1]
            self._state = message
        if self._state != _DONE:
            records[self.name] = {"seconds": None, "problems": {"worker": self._state}}
        self.stop()
        return records

    def stop(self) -> None:
        self._process.kill()
        self._process.join()
