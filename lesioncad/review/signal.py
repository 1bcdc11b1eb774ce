"""A minimal observer list, for code that cannot use Qt's signals."""

from collections.abc import Callable


class Signal:
    """Calls its connected callbacks synchronously, without arguments, in the order of connection."""

    def __init__(self) -> None:
        self._callbacks: list[Callable[[], object]] = []

    def connect(self, callback: Callable[[], object]) -> None:
        self._callbacks.append(callback)

    def disconnect(self, callback: Callable[[], object]) -> None:
        self._callbacks.remove(callback)

    def emit(self) -> None:
        for callback in tuple(self._callbacks):
            callback()
