"""File discovery and error translation for all readers."""

import logging
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lesioncad.atomic_write import StrPath
from lesioncad.errors import (
    CorruptFileError,
    InputError,
    InvalidArgumentError,
    LimitExceededError,
    UnsupportedInputError,
)


def require_existing_path(path: StrPath) -> Path:
    if not Path(path).exists():
        raise InvalidArgumentError(f"There is no file or folder at {path}. Check the path.")
    return Path(path)


def list_files(directory: Path, on_unreadable: Callable[[OSError], None] | None = None) -> list[Path]:
    """Return the sorted regular files under `directory`, except hidden files and LesionCAD's output directories."""
    files: list[Path] = []
    visited = set()
    for parent, subdirectories, names in os.walk(directory, onerror=on_unreadable, followlinks=True):
        # Cohorts often consist of symbolic links, which can form a cycle.
        real_path = os.path.realpath(parent)
        if real_path in visited or ("findings.json" in names and Path(parent) != directory):
            subdirectories.clear()
            continue
        visited.add(real_path)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        files += (Path(parent, name) for name in sorted(names) if not name.startswith("."))
    return [file for file in files if file.is_file()]


def to_itk_path(path: Path) -> str:
    """Return `path` as a string. Raise an error if it is not UTF-8, on which SimpleITK aborts the process."""
    if re.search("[\udc80-\udcff]", str(path)):
        raise UnsupportedInputError("The file's path is not valid UTF-8. Rename the file or its directory.")
    return str(path)


def create_corrupt_file_error(path: Path) -> InputError:
    return CorruptFileError(f"{path.name} is truncated or corrupt. Copy or export it again.")


@contextmanager
def translate_decoder_errors(path: Path) -> Iterator[None]:
    """Convert any exception from decoding `path` to an InputError. Its message may quote patient data."""
    try:
        yield
    except InputError:
        raise
    except MemoryError:
        raise LimitExceededError(
            f"There is not enough memory to read {path.name}. Close other programs, or crop it."
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise InputError(
            f"{path.name} cannot be opened: {error.strerror}. Check the file and its permissions."
        ) from None
    except Exception as error:
        raise create_corrupt_file_error(path) from error


@contextmanager
def suppress_pydicom_warnings() -> Iterator[None]:
    """Suppress pydicom's warnings and log records, which quote invalid and possibly identifying values."""

    def reject_record(_: logging.LogRecord) -> bool:
        return False

    logging.getLogger("pydicom").addFilter(reject_record)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.getLogger("pydicom").removeFilter(reject_record)
