"""The runtimes that read an ONNX file. Each is imported only when it is opened, so that

    python -m harness.runtimes NAME FILE THREADS ROW.npz

can print the seconds and the peak bytes with which one of them loads a file and runs a row.
"""

import importlib
import re
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.timing import Run, Settings

Feed = dict[str, NDArray[Any]]
"""Each input by name, with rows along its first axis."""
Runtime = Callable[[Feed], Settings]
"""The runs return, for each chunk of the rows, a list of the outputs."""

_CHUNKS = (1, 4, 16)


def _count(feed: Feed) -> int:
    return len(next(iter(feed.values())))


def _split(feed: Feed, size: int) -> list[Feed]:
    starts = range(0, _count(feed), size)
    return [{name: x[start : start + size] for name, x in feed.items()} for start in starts]


def _settings(
    rows: int, threads: int, fixed_rows: int, prepare: Callable[[int, bool], Run]
) -> Settings:
    """`prepare` takes the rows of a chunk, and whether each core gets chunks of its own."""
    ways = [(rows, False)]
    ways += [(size, True) for size in _CHUNKS if size * threads <= rows]
    ways += [(size, False) for size in _CHUNKS if size < rows]
    for size, is_spread in ways:
        if rows % size == 0 and fixed_rows in (0, size):
            name = f"{'throughput' if is_spread else 'latency'}, {size} at a time"
            yield name, partial(prepare, size, is_spread)


def _dagmill(library: Any, file: Path, threads: int) -> Runtime:
    model = library.load(file, device="cpu", precision="float32", threads=threads)

    def prepare(feed: Feed) -> Run:
        columns = [
            feed[name].reshape(_count(feed), -1) for name in model.architecture.input_tensors
        ]
        x = np.concatenate(columns, 1, dtype=np.float32)
        y = np.full((len(x), model.output_count), np.nan, np.float32)
        return lambda: [[model(x, out=y)]]

    return lambda feed: [("defaults", partial(prepare, feed))]


def open_session(library: Any, model: Path | bytes, threads: int) -> Any:
    """ONNX Runtime's."""
    options = library.SessionOptions()
    options.intra_op_num_threads = threads
    return library.InferenceSession(model, options, ["CPUExecutionProvider"])


def _onnx_runtime(library: Any, file: Path, threads: int) -> Runtime:
    session = cache(partial(open_session, library, file))
    batch = session(threads).get_inputs()[0].shape[0]
    pool = ThreadPoolExecutor(threads)

    def prepare(feed: Feed, size: int, is_spread: bool) -> Run:
        chunks, run = _split(feed, size), partial(session(1 if is_spread else threads).run, None)
        return lambda: list(pool.map(run, chunks) if is_spread else map(run, chunks))

    fixed_rows = batch if isinstance(batch, int) else 0
    return lambda feed: _settings(_count(feed), threads, fixed_rows, partial(prepare, feed))


def _openvino(library: Any, file: Path, threads: int) -> Runtime:
    core = library.Core()
    model = core.read_model(file)
    batch = model.inputs[0].partial_shape[0]

    def prepare(feed: Feed, size: int, is_spread: bool) -> Run:
        chunks = _split(feed, size)
        static = model.clone()  # It is faster with a shape that is fixed.
        static.reshape({name: list(x.shape) for name, x in chunks[0].items()})
        settings = {
            "INFERENCE_PRECISION_HINT": "f32",  # It would take bfloat16 where a CPU has that.
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
            "PERFORMANCE_HINT": "THROUGHPUT" if is_spread else "LATENCY",
            "NUM_STREAMS": threads if is_spread else 1,
        }
        compiled = core.compile_model(static, "CPU", settings)
        if not is_spread:
            infer = partial(compiled.create_infer_request().infer, share_inputs=True)
            return lambda: [infer(chunk).to_tuple() for chunk in chunks]
        queue = library.AsyncInferQueue(compiled, 2 * threads)
        results: list[list[Any]] = [[] for _ in chunks]

        def keep(request: Any, index: int) -> None:
            results[index] = [tensor.data.copy() for tensor in request.output_tensors]

        def run() -> Any:
            for index, chunk in enumerate(chunks):
                queue.start_async(chunk, index, share_inputs=True)
            queue.wait_all()
            return results

        queue.set_callback(keep)
        return run

    fixed_rows = batch.get_length() if batch.is_static else 0
    return lambda feed: _settings(_count(feed), threads, fixed_rows, partial(prepare, feed))


RUNTIMES: dict[str, tuple[str, Callable[[Any, Path, int], Runtime]]] = {
    "dagmill": ("dagmill", _dagmill),
    "ONNX Runtime": ("onnxruntime", _onnx_runtime),
    "OpenVINO": ("openvino", _openvino),
}


def import_runtime(name: str) -> Callable[[Path, int], Runtime]:
    """Returns what opens a file for so many threads."""
    # Without this package OpenVINO sends no report of its use.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    library, opener = RUNTIMES[name]
    return partial(opener, importlib.import_module(library))


def _memory(field: str) -> int:
    match = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return 1024 * int(match[1])


def _measure_loading(name: str, file: str, threads: str, row: str) -> None:
    opener, feed = import_runtime(name), dict(np.load(row))
    before, start = _memory("VmRSS"), time.perf_counter()
    _, prepare = next(iter(opener(Path(file), int(threads))(feed)))
    prepare()()
    print(time.perf_counter() - start, _memory("VmHWM") - before)


if __name__ == "__main__":
    _measure_loading(*sys.argv[1:])
