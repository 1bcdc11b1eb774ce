"""The worker's client, in Slicer's process. It needs no Qt: a timer calls `poll`."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import cache
from itertools import count
from typing import Any

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.progress import ProgressCallback, ignore_progress
from lesioncad.worker import install
from lesioncad.worker.call import Call, CancelledError, WorkerError
from lesioncad.worker.connection import Connection, ProcessExit
from lesioncad.worker.messages import CacheUpdate, ImageHandle, ProgressUpdate, Reply, Request, pack_message

MAX_CACHED_IMAGES = 4  # a mammography study
_POLL_WAIT_S = 0.002


class Worker:
    """Runs calls one at a time, in order, in a process that starts when it is first needed."""

    def __init__(self) -> None:
        self._connection: Connection | None = None
        self._calls: deque[Call[Any]] = deque()
        self._progress_update: ProgressUpdate | None = None
        self._warm_ups: list[Callable[..., None]] = []
        self._cached_images: dict[int, tuple[weakref.ref[Image], SourceMetadata]] = {}  # least recently used first
        self._keys = count()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls)

    @property
    def progress(self) -> tuple[float, str]:
        """The fraction done and the step of the call that runs now."""
        if self._progress_update:
            return self._progress_update.fraction, self._progress_update.name
        return 0.0, "Starting the analysis" if self._is_warming_up() else ""

    @property
    def pid(self) -> int | None:
        return self._connection.pid if self._connection else None

    def submit[**Parameters, Result](
        self, task: Callable[Parameters, Result], *arguments: Parameters.args, **keywords: Parameters.kwargs
    ) -> Call[Result]:
        """Queue a call of `task`, which must be picklable: a `Detector`'s method, or a member of `Task`.

        The worker caches each Image in `arguments`, and passes `progress` if `task` has that parameter.
        """
        connection = self._ensure_connection()
        sent_arguments = tuple(self.cache_image(value) if isinstance(value, Image) else value for value in arguments)
        connection.queue_message(pack_message(Request(task, sent_arguments, keywords)))
        self._calls.append(call := Call(task))
        return call

    def cache_image(self, image: Image) -> ImageHandle:
        """Send `image` unless the worker has it with the same `source` metadata.

        The worker keeps the `MAX_CACHED_IMAGES` most recently used images that are still alive in this process.
        """
        connection = self._ensure_connection()
        valid_entries = {
            key: (reference, source)
            for key, (reference, source) in self._cached_images.items()
            if (cached_image := reference()) and cached_image.source == source
        }
        cached_key = next((key for key, (reference, _) in valid_entries.items() if reference() is image), None)
        key = next(self._keys) if cached_key is None else cached_key
        valid_entries.pop(key, None)
        valid_entries[key] = weakref.ref(image), image.source
        self._cached_images = dict(list(valid_entries.items())[-MAX_CACHED_IMAGES:])
        update = CacheUpdate({**dict.fromkeys(self._cached_images), key: image if cached_key is None else None})
        connection.queue_message(pack_message(update))
        return ImageHandle(key)

    def is_cached(self, image: Image) -> bool:
        return any(
            reference() is image and source == image.source for reference, source in self._cached_images.values()
        )

    def warm_up(self, task: Callable[..., None]) -> None:
        """Run a task now, and again after every restart, so that no click waits for imports or compilation."""
        self._ensure_connection()
        if task not in self._warm_ups:
            self._warm_ups.append(task)
            self.submit(task)

    def poll(self, timeout_s: float = _POLL_WAIT_S) -> None:
        """Handle the worker's pending messages. If a call is open, wait up to `timeout_s` for the first one."""
        while self._connection and (message := self._connection.receive_message(timeout_s if self.is_busy else 0)):
            timeout_s = 0
            if isinstance(message, ProgressUpdate):
                self._progress_update = message
            elif isinstance(message, Reply):
                self._progress_update = None
                self._calls.popleft().finish(message.value, message.error)
            else:
                # A process that exits while idle or warming up would exit again, so the next call restarts it.
                self._terminate_process(
                    _create_crash_error(message), restart=self.is_busy and not self._is_warming_up()
                )

    def wait[Result](self, call: Call[Result], progress: ProgressCallback = ignore_progress) -> Result:
        """Block until a call ends, and return its result."""
        while not call.done:
            progress(*self.progress)
            self.poll(timeout_s=0.05)
        return call.result()

    def cancel(self) -> None:
        """Cancel all open calls by killing the process, and start another process."""
        if self.is_busy:
            self._terminate_process(CancelledError(), restart=True)

    def close(self) -> None:
        self._terminate_process(CancelledError(), restart=False)

    def _is_warming_up(self) -> bool:
        return self.is_busy and self._calls[0].task in self._warm_ups

    def _ensure_connection(self) -> Connection:
        if (connection := self._connection) and not connection.is_alive:
            # Only the launcher may have died, and its child would keep the pipes open.
            connection.close()
            process_exit = connection.wait_for_exit()
            self.poll(timeout_s=0)
            if self._connection is connection:
                self._terminate_process(_create_crash_error(process_exit), restart=False)
        if self._connection is None:
            if not install.is_ready():
                raise InputError(
                    "LesionCAD's analysis packages are not installed. Open its module in Slicer and agree to "
                    "install them, or call lesioncad.worker.install.Installation().wait()."
                )
            self._connection = Connection(install.get_packages_directory() if install.is_installed() else None)
            for task in self._warm_ups:
                self.submit(task)
        return self._connection

    def _terminate_process(self, error: Exception, restart: bool) -> None:
        connection, calls = self._connection, self._calls
        self._connection, self._calls, self._progress_update, self._cached_images = None, deque(), None, {}
        if connection:
            connection.close()
        if restart:
            self._ensure_connection()
        for call in calls:
            call.finish(error=error)


def _create_crash_error(process_exit: ProcessExit) -> WorkerError:
    return WorkerError(
        f"The analysis process stopped unexpectedly (exit code {process_exit.exit_code}). Your review is unchanged. "
        "Try again; if it happens again, close other programs to free memory.",
        process_exit.stderr_tail,
    )


@cache
def get_shared_worker() -> Worker:
    """Return this process's single worker, which both modules use."""
    return Worker()
