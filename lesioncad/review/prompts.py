"""Point prompts for the refinement of a finding's mask."""

from math import dist
from typing import NamedTuple

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Point, to_point
from lesioncad.review import edits

_CONTRADICTION_RADIUS_MM = 2
_CALIPER_MARGIN_FRACTION = 0.1  # of the caliper's length
_MIN_CALIPER_MARGIN_MM = 1


class ReviewPrompts(NamedTuple):
    """RAS points that the mask must contain, and points that it must not."""

    include: tuple[Point, ...] = ()
    exclude: tuple[Point, ...] = ()

    def merge(self, later: "ReviewPrompts") -> "ReviewPrompts":
        """Return the points of both, without those of `self` that a point of `later` contradicts."""
        return ReviewPrompts(
            _remove_near(self.include, later.exclude) + later.include,
            _remove_near(self.exclude, later.include) + later.exclude,
        )


def compute_caliper_prompts(finding: Finding) -> ReviewPrompts:
    """Return an include point just inside, and an exclude point just outside, each end of the dragged calipers."""
    include, exclude = [], []
    for axis in edits.get_dragged_axes(finding):
        caliper = edits.get_caliper(finding, axis)
        length_mm, center = dist(*caliper), np.mean(caliper, axis=0)
        margin_mm = max(_CALIPER_MARGIN_FRACTION * length_mm, _MIN_CALIPER_MARGIN_MM)
        if length_mm > 2 * margin_mm:
            for end in caliper:
                offset = (end - center) * 2 * margin_mm / length_mm
                include.append(to_point(end - offset))
                exclude.append(to_point(end + offset))
    return ReviewPrompts(tuple(include), tuple(exclude))


def _remove_near(points: tuple[Point, ...], others: tuple[Point, ...]) -> tuple[Point, ...]:
    return tuple(point for point in points if all(dist(point, other) > _CONTRADICTION_RADIUS_MM for other in others))
