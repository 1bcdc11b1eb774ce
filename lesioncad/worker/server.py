"""The worker's process: runs one request after another until its client disconnects."""

import inspect
import io
import os
import sys
import traceback
from queue import SimpleQueue
from threading import Lock, Thread
from typing import IO, Any

from lesioncad.errors import InputError
from lesioncad.imaging.image import Image
from lesioncad.jit_progress import report_jit_compilation
from lesioncad.lazy_function import LazyFunction
from lesioncad.progress import ProgressCallback
from lesioncad.worker.call import WorkerError
from lesioncad.worker.messages import (
    CacheUpdate,
    ImageHandle,
    PackedMessage,
    ProgressUpdate,
    Reply,
    Request,
    pack_message,
    receive_message,
    send_message,
)


def serve_requests() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that no library's print can corrupt a reply
    # On Windows, loading a DLL hangs while another thread waits on the standard input itself.
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    inbox: SimpleQueue[CacheUpdate | Request] = SimpleQueue()
    Thread(target=_receive_requests, args=(requests, inbox), daemon=True).start()
    server = _Server(replies)
    while True:
        server.handle_message(inbox.get())


def _receive_requests(requests: io.BufferedReader, inbox: SimpleQueue[CacheUpdate | Request]) -> None:
    """Queue incoming messages. Exit the process when the client disconnects, even during an analysis."""
    try:
        while True:
            inbox.put(receive_message(requests))
    except EOFError:
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def _copy_public_error(error: InputError) -> InputError:
    """Copy `error` as its nearest class in `lesioncad.errors`, because the client may be unable to import another."""
    error_type = next(base for base in type(error).__mro__ if base.__module__ == InputError.__module__)
    return error_type(str(error))


class _Server:
    def __init__(self, replies: IO[bytes]) -> None:
        self._replies = replies
        self._send_lock = Lock()  # progress may come from any thread
        self._images: dict[int, Image] = {}

    def handle_message(self, message: CacheUpdate | Request) -> None:
        if isinstance(message, CacheUpdate):
            self._images = {key: image or self._images[key] for key, image in message.images.items()}
        else:
            self._send_reply(self._create_reply(message))

    def _create_reply(self, request: Request) -> PackedMessage:
        try:
            with report_jit_compilation(
                lambda fraction, step: self._send_reply(pack_message(ProgressUpdate(fraction, step)))
            ) as progress:
                return pack_message(Reply(self._run_task(request, progress)))
        except InputError as error:
            return pack_message(Reply(error=_copy_public_error(error)))
        except OSError as error:
            remedy = "Check that the directory is writable and that the disk has free space."
            stack = "".join(traceback.format_tb(error.__traceback__))  # it is logged, and the path may name a patient
            return pack_message(Reply(error=WorkerError(f"{error.strerror or error}. {remedy}", stack)))
        except Exception as error:
            message = f"The analysis failed ({type(error).__name__}: {error}). Your review is unchanged."
            return pack_message(Reply(error=WorkerError(message, traceback.format_exc())))

    def _run_task(self, request: Request, progress: ProgressCallback) -> Any:
        function = request.task.resolve() if isinstance(request.task, LazyFunction) else request.task
        arguments = [
            self._images[value.key] if isinstance(value, ImageHandle) else value for value in request.arguments
        ]
        progress_keywords = {"progress": progress} if "progress" in inspect.signature(function).parameters else {}
        return function(*arguments, **request.keywords, **progress_keywords)

    def _send_reply(self, packed: PackedMessage) -> None:
        with self._send_lock:
            send_message(self._replies, packed)
