"""A second process that imports the scene writer while the command imports the analysis, and then writes one scene.

Imports hold the GIL, so only a process can overlap them. It pays where the image is small and the analysis is short.
"""

import gc
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module

from lesioncad.cli.scene_libraries import import_scene_libraries

_idle_connections: list[socket.socket] = []


def start_scene_process() -> None:
    """Start the process, unless one is waiting or there are no imports to overlap. It ends with this process."""
    if not _idle_connections and sys.modules.keys().isdisjoint({"numba", "vtk"}):
        # A fork inherits NumPy, SciPy and pydicom. It is unsafe on macOS, and beside other threads.
        can_fork = sys.platform == "linux" and threading.active_count() == 1
        context = multiprocessing.get_context("fork") if can_fork else multiprocessing.get_context("spawn")
        connection, child_connection = socket.socketpair()
        context.Process(target=_serve_request, args=(child_connection, connection), daemon=True).start()
        child_connection.close()
        _idle_connections.append(connection)


def has_scene_process() -> bool:
    return bool(_idle_connections)


def run_scene_writer(write_scene: Callable[[], None]) -> None:
    """Call the picklable `write_scene` in the started process if there is one, or else in this process."""
    if not _idle_connections:
        import_scene_libraries()
        write_scene()
        return
    try:
        with _idle_connections.pop() as connection, connection.makefile("rwb") as stream:
            pickle.dump(write_scene, stream, pickle.HIGHEST_PROTOCOL)  # unlike a Connection, it copies no voxels
            stream.flush()
            error = pickle.load(stream)
    except (EOFError, ConnectionError):
        raise RuntimeError("The process that writes the scene ended unexpectedly.") from None
    if error is not None:
        raise error


def _serve_request(connection: socket.socket, parent_connection: socket.socket) -> None:
    parent_connection.close()  # or else `connection` would stay open after the parent process is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles Ctrl+C
    gc.disable()
    import_scene_libraries()
    import_module("lesioncad.scene.saving")
    # These errors mean that the parent process has ended.
    with suppress(EOFError, ConnectionError, pickle.UnpicklingError), connection.makefile("rwb") as stream:
        write_scene = pickle.load(stream)
        try:
            write_scene()
        except Exception as error:
            pickle.dump(error, stream)
        else:
            pickle.dump(None, stream)
    os._exit(0)
