"""Atomic file replacement: a failed write leaves the existing file intact."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lesioncad.errors import InvalidArgumentError

StrPath = str | os.PathLike[str]


def create_unique_directory(parent: Path, prefix: str = ".draft-") -> Path:
    """Create a directory in `parent`, named `prefix` and a random suffix.

    On Windows, `tempfile.mkdtemp` hangs if `parent` is not writable, and files moved out of its directory remain
    unreadable for other users.
    """
    directory = parent / f"{prefix}{secrets.token_hex(4)}"
    directory.mkdir(0o777 if os.name == "nt" else 0o700)
    return directory


@contextmanager
def create_staging_directory(parent: Path, prefix: str = ".draft-") -> Iterator[Path]:
    """Yield a new directory in `parent`, and delete it with its contents on exit."""
    directory = create_unique_directory(parent, prefix)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


def copy_file_mode(source: Path, destination: Path) -> None:
    """Copy the permission bits of `source` to `destination`, if possible."""
    if os.name != "nt":  # on Windows, a read-only mode would prevent deleting the temporary file
        with suppress(OSError):  # the source may not exist, or the file system may not support modes
            shutil.copymode(source, destination)


@contextmanager
def write_atomically(path: StrPath) -> Iterator[Path]:
    """Yield a temporary path with the name of `path`. On success, the file is synced and renamed to `path`."""
    target = Path(path)
    if not target.parent.is_dir():
        raise InvalidArgumentError(f"The directory {target.parent} does not exist. Create it, or choose another.")
    with create_staging_directory(target.parent) as directory:
        temporary_path = directory / target.name
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        copy_file_mode(target, temporary_path)
        temporary_path.replace(target)
