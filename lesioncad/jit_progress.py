"""Progress reporting for Numba's first-run compilation, which would otherwise look like a hang."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lesioncad.progress import ProgressCallback

COMPILATION_STEP = "Compiling for this computer (first run only)"


@contextmanager
def report_jit_compilation(progress: ProgressCallback) -> Iterator[ProgressCallback]:
    """Yield a wrapper of `progress` that reports COMPILATION_STEP while Numba compiles. Cache hits are not reported."""
    from numba.core import event  # it is slow to import

    listener = event.Listener.register(_CompilationListener)(progress)
    with event.install_listener("numba:compile", listener):
        yield listener.report_progress


class _CompilationListener:
    """Tracks the nesting depth of compilation events. Numba's global compiler lock keeps them from interleaving."""

    def __init__(self, progress: ProgressCallback) -> None:
        self._progress = progress
        self._fraction, self._step = 0.0, ""
        self._depth = 0

    def report_progress(self, fraction: float, step: str) -> None:
        self._fraction, self._step = fraction, step
        self._progress(fraction, COMPILATION_STEP if self._depth else step)

    def notify(self, event: Any) -> None:
        was_compiling = self._depth > 0
        self._depth += 1 if event.is_start else -1
        if was_compiling != (self._depth > 0):
            self.report_progress(self._fraction, self._step)
