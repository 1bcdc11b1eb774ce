"""One worker process and the pipes to it. No method waits on a live process.

Two threads do the blocking reads and writes. Slicer holds the GIL while its event loop idles. That is harmless
here: an image is written in a single system call, and `receive_message` releases the GIL.
"""

import io
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Empty, SimpleQueue
from subprocess import PIPE
from threading import Thread
from typing import IO, cast

from lesioncad.worker import process
from lesioncad.worker.messages import PackedMessage, ProgressUpdate, Reply, receive_message, send_message

_BOOTSTRAP = (
    "import sys; sys.path[:0] = sys.argv[1:]; from lesioncad.worker.server import serve_requests; serve_requests()"
)
_PACKAGE_PARENT = Path(__file__).parents[2]
_STDERR_TAIL_BYTES = 4000
_TRANSFER_WAIT_S = 0.02
_EXIT_TIMEOUT_S = 2


@dataclass(frozen=True)
class ProcessExit:
    exit_code: int
    stderr_tail: str


class Connection:
    def __init__(self, packages_directory: Path | None) -> None:
        paths = [str(path) for path in (packages_directory, _PACKAGE_PARENT) if path]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (the reading thread closes it)
        self._process = process.start_python("-c", _BOOTSTRAP, *paths, stdin=PIPE, stdout=PIPE, stderr=self._log)
        self._outbox: SimpleQueue[PackedMessage | None] = SimpleQueue()
        self._inbox: SimpleQueue[ProgressUpdate | Reply | ProcessExit] = SimpleQueue()
        self._is_receiving = False
        self._kill = weakref.finalize(self, process.kill_process_tree, self._process)  # also runs when Python exits
        Thread(target=self._write_messages, args=(self._process.stdin,), daemon=True).start()
        self._reader = Thread(target=self._read_messages, daemon=True)
        self._reader.start()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        """End the process and its children. One that outlives its launcher also exits when its stdin closes."""
        self._outbox.put(None)
        if self._reader.is_alive():  # then a member of the process group holds the pipe, so its ID is not reused
            process.kill_group(self._process.pid)
        self._kill()

    def wait_for_exit(self) -> ProcessExit:
        """Wait at most `_EXIT_TIMEOUT_S` for the pipes to close. Return the exit to report if they stay open."""
        self._reader.join(_EXIT_TIMEOUT_S)
        return ProcessExit(self._process.wait(), "")

    def queue_message(self, packed: PackedMessage) -> None:
        self._outbox.put(packed)

    def receive_message(self, timeout_s: float) -> ProgressUpdate | Reply | ProcessExit | None:
        try:
            return self._inbox.get(timeout=max(timeout_s, _TRANSFER_WAIT_S) if self._is_receiving else timeout_s)
        except Empty:
            return None

    def _write_messages(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:  # a broken pipe means that the process exited, which the reading thread reports
            while packed := self._outbox.get():
                send_message(pipe, packed)
                del packed  # or an idle thread would keep the last image alive

    def _read_messages(self) -> None:
        read_error = ""
        with cast(io.BufferedReader, self._process.stdout) as pipe:
            try:
                while pipe.peek(1):
                    self._is_receiving = True
                    self._inbox.put(receive_message(pipe))
                    self._is_receiving = False
            except Exception as error:  # truncated, or of a class that this process cannot import
                read_error = f"\nIts reply could not be read: {error!r}"
                self._kill()
        self._outbox.put(None)
        exit_code = self._process.wait()
        with self._log as log:
            log.seek(max(0, log.seek(0, io.SEEK_END) - _STDERR_TAIL_BYTES))
            self._inbox.put(ProcessExit(exit_code, log.read().decode(errors="replace") + read_error))
