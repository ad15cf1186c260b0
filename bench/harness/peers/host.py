"""What the CPU's peers share: the shape of a peer, and ways to spread rows over cores."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import torch

from harness.graph import Floats
from harness.timing import Run, Settings
from harness.workload import Workload

Contender = Callable[[Floats, Floats], Settings]
"""Given the rows and an array for the outputs, the settings to try."""
Peer = Callable[[Workload, int], Contender | None]
"""Sets up for a workload and a number of threads, or declines."""
Item = TypeVar("Item")


def aligned(array: Floats) -> Floats:
    """A copy on a cache line's boundary, as a library's own allocator would place it."""
    storage = np.empty(array.size + 16, array.dtype)
    skip = -storage.ctypes.data % 64 // array.itemsize
    copy = storage[skip : skip + array.size].reshape(array.shape)
    copy[...] = array
    return copy


def use_threads(count: int) -> None:
    """For the calling thread only, and for MKL too."""
    torch.get_num_threads()  # Otherwise PyTorch would reset the count at its first use here.
    torch.set_num_threads(count)


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, initializer=use_threads, initargs=(1,))


def side_by_side(work: Callable[[Item], object], items: Sequence[Item], threads: int) -> None:
    """Shares the items among threads, each of which runs its library on one core."""

    def take(first: int) -> None:
        for item in items[first::threads]:
            work(item)

    list(_pool(threads).map(take, range(min(threads, len(items)))))


def chunked(
    name: str,
    x: Any,
    y: Any,
    threads: int,
    forward: Callable[[Any], Any],
    alone: Callable[[Any], Any] | None,
    sizes: Iterable[int] = (256, 2048, 32, 16384),
) -> Settings:
    """Tries `forward`, which has threads of its own, and `alone` with a chunk on each core."""
    rows = len(x)

    def prepare(chunk: int, pooled: bool) -> Run:
        parts = [slice(first, first + chunk) for first in range(0, rows, chunk)]

        def run() -> Any:
            if pooled and alone:
                side_by_side(lambda part: y.__setitem__(part, alone(x[part])), parts, threads)
            else:
                for part in parts:
                    y[part] = forward(x[part])
            return y

        return run

    def whole(function: Callable[[Any], Any]) -> Run:
        return partial(function, x)

    if rows <= 1024:
        yield f"{name}, whole", partial(whole, forward)
        if alone and alone is not forward:
            yield f"{name}, whole on one core", partial(whole, alone)
    for chunk in sizes:
        if alone and rows / 2048 <= chunk <= rows / threads:
            yield f"{name}, {chunk} rows a core", partial(prepare, chunk, True)
        if rows / 2048 <= 2 * chunk <= rows and rows > 1024:
            yield f"{name}, {2 * chunk} rows", partial(prepare, 2 * chunk, False)
