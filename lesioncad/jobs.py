"""Execution of independent jobs on local processes or a Dask cluster."""

import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from multiprocessing.connection import Connection
from threading import Thread
from typing import Any

from threadpoolctl import threadpool_limits

from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.lazy_function import LazyFunction

_get_thread_count = LazyFunction("lesioncad.kernels:get_thread_count")  # Numba is slow to import

_CONNECT_TIMEOUT_S = 10
_MAX_DEFAULT_WORKERS = 4  # each keeps a scan in memory; additional cores are used through threads


def run_jobs[Item, Result](
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Iterator[tuple[Item, Result | Exception]]:
    """Yield each item with `function(item)`, or with the exception that it raised, in order of completion.

    `function`, `items` and the results must be picklable. `workers` is the number of local processes, by default one
    per core, up to four. With one worker, the jobs run in this process. `scheduler` is the address of a Dask scheduler.
    """
    items = list(items)
    if scheduler:
        return _run_on_cluster(function, items, scheduler)
    workers = 1 if len(items) <= 1 else min(workers or min(_get_thread_count(), _MAX_DEFAULT_WORKERS), len(items))
    if workers <= 1:
        return ((item, _call_capturing_error(function, item)) for item in items)
    return _run_on_processes(function, items, workers)


def _call_capturing_error[Item, Result](function: Callable[[Item], Result], item: Item) -> Result | Exception:
    try:
        return function(item)
    except Exception as error:
        return error


def _run_on_processes[Item, Result](
    function: Callable[[Item], Result], items: list[Item], worker_count: int
) -> Iterator[tuple[Item, Result | Exception]]:
    """Run the jobs on `worker_count` single-process pools, so that a crash fails only the job that caused it."""
    context = multiprocessing.get_context("spawn")
    parent_pipe, parent_pipe_writer = context.Pipe(duplex=False)
    pending_items = deque(items)
    running_jobs: dict[Future[Result], tuple[Item, ProcessPoolExecutor]] = {}
    idle_pools: list[ProcessPoolExecutor] = []
    initializer_arguments = (parent_pipe, max(1, _get_thread_count() // worker_count))
    try:
        while pending_items or running_jobs:
            while pending_items and len(running_jobs) < worker_count:
                pool = (
                    idle_pools.pop()
                    if idle_pools
                    else ProcessPoolExecutor(1, context, _initialize_process, initializer_arguments)
                )
                item = pending_items.popleft()
                running_jobs[pool.submit(function, item)] = item, pool
            for future in wait(running_jobs, return_when=FIRST_COMPLETED).done:
                item, pool = running_jobs.pop(future)
                result = _call_capturing_error(Future.result, future)
                if isinstance(result, BrokenProcessPool):
                    pool.shutdown()
                    result = _create_crash_error()
                else:
                    idle_pools.append(pool)
                yield item, result
    finally:
        parent_pipe_writer.close()
        for pool in [*idle_pools, *(pool for _, pool in running_jobs.values())]:
            pool.shutdown()
        parent_pipe.close()


def _initialize_process(parent_pipe: Connection, thread_count: int) -> None:
    """Limit this process to `thread_count` threads, and exit when the write end of `parent_pipe` is closed."""

    def exit_with_parent() -> None:
        try:
            parent_pipe.poll(None)
        finally:
            os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl+C
    os.environ["LESIONCAD_THREADS"] = str(thread_count)
    threadpool_limits(thread_count)
    Thread(target=exit_with_parent, daemon=True).start()


def _run_on_cluster[Item, Result](
    function: Callable[[Item], Result], items: list[Item], address: str
) -> Iterator[tuple[Item, Result | Exception]]:
    """Run the jobs on the Dask scheduler at `address`, which reassigns the jobs of a worker that crashes."""
    try:
        from distributed import Client, KilledWorker, as_completed
    except ModuleNotFoundError as error:
        raise InputError('--scheduler needs Dask. Run pip install ".[dask]" in LesionCAD\'s directory.') from error
    try:
        client = Client(address, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(
            f"No Dask scheduler answers at {address}. Start one with `dask scheduler`."
        ) from error
    with client:
        # The partial keeps Dask from traversing an item that is a tuple or a dataclass.
        items_by_future = {
            client.submit(partial(_call_capturing_error, function, item), pure=False): item for item in items
        }
        for future in as_completed(list(items_by_future), loop=client.loop):
            result: Any = _call_capturing_error(type(future).result, future)
            yield items_by_future.pop(future), _create_crash_error() if isinstance(result, KilledWorker) else result
            future.release()


def _create_crash_error() -> RuntimeError:
    return RuntimeError("The job's process was killed, most likely for lack of memory. Retry with fewer workers.")
