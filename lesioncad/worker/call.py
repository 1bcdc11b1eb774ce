"""The client's handle on one request to the worker, and the exceptions that it can end with."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


class CancelledError(Exception):
    """The call was cancelled before it finished."""


class WorkerError(RuntimeError):
    """The worker crashed or raised an unexpected exception. The message is for users, and `details` for a log."""

    def __init__(self, message: str, details: str = "") -> None:
        super().__init__(message)
        self.details = details


@dataclass(eq=False)
class Call[Result]:
    task: Callable[..., Result]
    done: bool = False
    value: Any = None
    error: Exception | None = None

    def result(self) -> Result:
        """Return the task's result, or raise its InputError, a WorkerError or a CancelledError."""
        if not self.done:
            raise RuntimeError("The call has not finished. Poll the worker until `done`, or use `Worker.wait`.")
        if self.error is not None:
            raise self.error
        return self.value

    def finish(self, value: Any = None, error: Exception | None = None) -> None:
        self.done, self.value, self.error = True, value, error
