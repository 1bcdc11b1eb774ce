"""A single-shot timer that coalesces update requests."""

from collections.abc import Callable

import qt


class UpdateTimer:
    """Calls `update` from the event loop, once for any number of requests. It is stopped while none is pending."""

    def __init__(self, update: Callable[[], None]) -> None:
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.timeout.connect(update)

    @property
    def pending_delay_ms(self) -> int | None:
        """The delay of the pending request, or None if there is none."""
        return self._timer.interval if self._timer.active else None

    def request(self, delay_ms: int = 0) -> None:
        """Schedule an update, unless one with at most `delay_ms` is pending."""
        if self.pending_delay_ms is None or self.pending_delay_ms > delay_ms:
            self._timer.start(delay_ms)

    def cancel(self) -> None:
        self._timer.stop()
