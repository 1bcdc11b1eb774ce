"""The messages between the client and the worker, and their serialization over the child process's pipes."""

import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from lesioncad.imaging.image import Image


@dataclass(frozen=True)
class ImageHandle:
    """A reference to an image in the worker's cache."""

    key: int


@dataclass(frozen=True)
class CacheUpdate:
    """The images to keep from now on: the Image itself if it is new, None if the worker has it."""

    images: dict[int, Image | None]


@dataclass(frozen=True)
class Request:
    task: Callable[..., Any]
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]


@dataclass(frozen=True)
class ProgressUpdate:
    fraction: float
    name: str


@dataclass(frozen=True)
class Reply:
    """The result of the oldest open request."""

    value: Any = None
    error: Exception | None = None


PackedMessage = tuple[bytes, list[np.ndarray]]


def pack_message(message: object) -> PackedMessage:
    """Return the pickle of `message` without its arrays, and the arrays, which are not copied."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    pickler.dump(message)
    return file.getvalue(), pickler.arrays


def send_message(stream: IO[bytes], packed: PackedMessage) -> None:
    body, arrays = packed
    pickle.dump((body, [(array.shape, array.dtype.str) for array in arrays]), stream)
    for array in arrays:
        stream.write(_view_as_bytes(np.ascontiguousarray(array)))
    stream.flush()


def receive_message(stream: io.BufferedReader) -> Any:
    """Read the next message. Raise EOFError if the other process has closed `stream`."""
    try:
        body, layouts = pickle.load(stream)
    except pickle.UnpicklingError as error:
        raise EOFError from error
    arrays = [np.empty(shape, dtype) for shape, dtype in layouts]
    if any(stream.readinto(_view_as_bytes(array)) != array.nbytes for array in arrays):
        raise EOFError
    return _Unpickler(io.BytesIO(body), arrays).load()


def _view_as_bytes(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


class _Pickler(pickle.Pickler):
    """Serializes arrays without NumPy's pickle format, because the two processes may run different versions."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self.arrays: list[np.ndarray] = []

    def persistent_id(self, value: object) -> tuple[int, bool] | None:
        if not isinstance(value, np.ndarray | np.generic):
            return None
        if value.dtype.kind in "OV":
            raise TypeError(f"An array of {value.dtype} cannot be sent to or from the worker.")
        self.arrays.append(np.asarray(value))
        return len(self.arrays) - 1, isinstance(value, np.generic)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes], arrays: list[np.ndarray]) -> None:
        super().__init__(file)
        self._arrays = arrays

    def persistent_load(self, reference: tuple[int, bool]) -> Any:
        index, is_scalar = reference
        return self._arrays[index][()] if is_scalar else self._arrays[index]
