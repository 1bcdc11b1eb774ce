"""Numba kernel compilation and thread-parallel execution.

Kernels release the GIL and run on Python threads, because Numba's OpenMP layer conflicts with scikit-learn's on macOS.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba
import numpy as np


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """JIT-compile `function` on its first call, with a disk cache. Sums may be reassociated for SIMD."""
    return numba.njit(nogil=True, cache=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})(function)


@compile_kernel
def add_scaled(total: np.ndarray, values: np.ndarray, factor: float) -> None:
    """Compute `total += factor * values` on 1D arrays, without a temporary array. For use in other kernels."""
    for index in range(len(total)):
        total[index] += factor * values[index]


def get_thread_count() -> int:
    """Return LESIONCAD_THREADS if it is set, or else the number of cores available to this process."""
    return int(os.environ.get("LESIONCAD_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)  # type: ignore[attr-defined]


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to `items` on a thread pool, and return the results in the order of `items`."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        return list(pool.map(function, items))


def run_concurrently[Item, Result](first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Call `first` and `second` on a thread pool, and return both results."""
    with ThreadPoolExecutor(get_thread_count()) as pool:
        first_future, second_future = pool.submit(first), pool.submit(second)
        return first_future.result(), second_future.result()


def run_parallel_range(function: Callable[..., None], count: int, *arguments: Any) -> None:
    """Split `range(count)` into chunks, and call `function(start, stop, *arguments)` for each on a thread pool."""
    chunk_count = max(1, min(count, 4 * get_thread_count()))
    bounds = [count * chunk_index // chunk_count for chunk_index in range(chunk_count + 1)]
    map_in_threads(lambda chunk: function(*chunk, *arguments), pairwise(bounds))
