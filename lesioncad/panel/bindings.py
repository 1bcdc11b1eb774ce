"""The controller's types as the panels use them, and the connection of Qt signals to its actions."""

from collections.abc import Callable
from typing import Any

from lesioncad.review.controller import FindingRow, ReviewController
from lesioncad.scene.image_review import ImageReview

type Controller = ReviewController[ImageReview]
type Row = FindingRow[ImageReview]


def connect_action(controller: Controller, qt_signal: Any, action: Callable[[], object]) -> None:
    """Run `action` as a user action whenever `qt_signal` is emitted. The signal's arguments are dropped."""
    qt_signal.connect(lambda: controller.run_action(action))
