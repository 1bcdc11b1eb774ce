"""Starting and killing a child Python, inside Slicer or outside it."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

_NO_CONSOLE = getattr(subprocess, "CREATE_NO_WINDOW", 0)


def get_python_executable() -> str:
    return (shutil.which("PythonSlicer") if "slicer" in sys.modules else None) or sys.executable


def start_python(*arguments: str, **options: Any) -> subprocess.Popen[bytes]:
    """Start Python with `arguments`. -P keeps the working directory, with a user's files, off the import path."""
    command = [get_python_executable(), "-P", *arguments]
    return subprocess.Popen(command, start_new_session=True, creationflags=_NO_CONSOLE, **options)


def kill_process_tree(process: subprocess.Popen[bytes]) -> None:
    """Kill `process` with its descendants, because PythonSlicer is only a launcher of the real Python."""
    if process.returncode is None:
        kill_group(process.pid)


def kill_group(leader_pid: int) -> None:
    """Kill the process that `start_python` started as `leader_pid`, and its descendants."""
    if sys.platform == "win32":
        command = ["taskkill", "/F", "/T", "/PID", str(leader_pid)]
        subprocess.run(command, capture_output=True, creationflags=_NO_CONSOLE)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS gives the second for one that has just ended
            os.killpg(leader_pid, signal.SIGKILL)
