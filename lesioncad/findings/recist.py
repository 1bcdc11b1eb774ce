"""RECIST 1.1 size categories."""

from math import floor
from typing import Literal

Category = Literal["normal", "non-target", "measurable"]

MAX_NODAL_TARGETS = 2


def round_half_up_mm(length_mm: float) -> int:
    """Round to whole millimetres, as lengths are displayed."""
    return floor(length_mm + 0.5)


def classify_short_axis(short_axis_mm: float) -> Category:
    """Classify a node by its rounded short axis. Only a measurable node may become a target."""
    rounded_mm = round_half_up_mm(short_axis_mm)
    return "normal" if rounded_mm < 10 else "non-target" if rounded_mm < 15 else "measurable"


def classify_non_nodal(long_axis_mm: float, slice_mm: float) -> Category:
    """A non-nodal lesion is measurable from 10 mm or twice the slice spacing `slice_mm`, whichever is larger."""
    return "measurable" if round_half_up_mm(long_axis_mm) >= max(10, round_half_up_mm(2 * slice_mm)) else "non-target"
