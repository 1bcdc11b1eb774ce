"""The progress callback of long-running functions."""

from collections.abc import Callable

ProgressCallback = Callable[[float, str], None]
"""Called with the completed fraction (0 to 1) and the name of the step that is starting."""


def ignore_progress(fraction: float, step: str) -> None:
    """Discard a progress update. This is the default ProgressCallback."""
