"""Long-running work as generators. A panel advances one step per timer event; a script runs them to completion."""

from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor, wait

type ProgressCoroutine[Result] = Generator[tuple[float, str], None, Result]
"""Yields the completed fraction and the stage's name, and returns the result. Closing it cancels the work."""

POLL_INTERVAL_S = 0.005


def run_to_completion[Result](coroutine: ProgressCoroutine[Result]) -> Result:
    while True:
        try:
            next(coroutine)
        except StopIteration as stop:
            return stop.value


def submit_to_thread[Result](function: Callable[[], Result]) -> "Future[Result]":
    """Run `function`, which must not access any MRML node, on a new thread."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function)
    pool.shutdown(wait=False)
    return future


def wait_for_future[Result](future: "Future[Result]", stage: str) -> ProgressCoroutine[Result]:
    """Yield `stage` until `future` is done, and return its result."""
    # PythonQt holds the GIL while the event loop idles, so the thread runs only because each step waits here.
    while not wait([future], POLL_INTERVAL_S).done:
        yield 0, stage
    return future.result()
