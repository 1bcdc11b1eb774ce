"""Positions in the breast: the distance from the nipple, depth, quadrant and clock position. Needs only NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import atan2, hypot, pi, sqrt

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.findings.finding import Finding
from lesioncad.findings.view_record import ViewRecord
from lesioncad.imaging.image import Image

# The direction toward the top of each upright view, as (lateral, superior) in the coronal plane.
_DIAGONAL = sqrt(0.5)
_TRANSVERSE_AXES = {
    **dict.fromkeys(("CC", "XCCL", "XCCM", "FB"), (1.0, 0.0)),
    **dict.fromkeys(("MLO", "LMO"), (_DIAGONAL, _DIAGONAL)),
    **dict.fromkeys(("ML", "LM"), (0.0, 1.0)),
}
_DEPTH_NAMES = ("anterior", "middle", "posterior")
_CENTRAL_RADIUS_MM = 10  # nearer to the nipple's axis, the direction is within the error of the projections


def is_craniocaudal(view: str) -> bool:
    return _TRANSVERSE_AXES.get(view) == _TRANSVERSE_AXES["CC"]


def are_complementary(first_view: str, second_view: str) -> bool:
    """Return whether one projection is craniocaudal and the other is oblique or lateral."""
    are_known = first_view in _TRANSVERSE_AXES and second_view in _TRANSVERSE_AXES
    return are_known and is_craniocaudal(first_view) != is_craniocaudal(second_view)


def get_center(finding: Finding) -> np.ndarray:
    return np.mean(finding.measurement.long_caliper, axis=0)


@dataclass(frozen=True, eq=False)
class BreastFrame:
    """The coordinates of one view: mm from the nipple toward the chest wall, and across that line toward the axilla."""

    nipple: np.ndarray  # RAS
    axes: np.ndarray  # (2, 3): the posterior and the transverse unit vector
    length_mm: float  # of the posterior nipple line

    @classmethod
    def from_record(cls, record: ViewRecord, image: Image) -> "BreastFrame | None":
        """Return None if `record` has no landmarks for `image`."""
        if not record.has_landmarks(image.array.shape):
            return None
        pixels = np.reshape([*record.nipple_pixel, *record.chest_wall_pixels], (3, 2))
        nipple, top, bottom = image.to_ras(np.pad(pixels, ((0, 0), (0, 1))))
        transverse = (top - bottom) / max(float(np.linalg.norm(top - bottom)), 1e-6)
        to_wall = top - nipple - (top - nipple) @ transverse * transverse
        length_mm = max(float(np.linalg.norm(to_wall)), 1e-6)
        return cls(nipple, np.array([to_wall / length_mm, transverse]), length_mm)

    def project(self, ras: ArrayLike) -> np.ndarray:
        """Convert RAS positions (..., 3) to (posterior, transverse) mm."""
        return (np.asarray(ras) - self.nipple) @ self.axes.T

    def to_ras(self, coordinates: ArrayLike) -> np.ndarray:
        return self.nipple + np.asarray(coordinates) @ self.axes


@dataclass(frozen=True)
class Location:
    nipple_distance_mm: float  # the mean over the views
    depth: str  # the "anterior", "middle" or "posterior" third
    # Such as "upper outer" or "central". From one projection only its half is known, such as "outer"; else "".
    region: str
    clock: int | None = None  # 1 to 12 as the examiner faces the patient; needs two projections and the side

    @property
    def is_quadrant(self) -> bool:
        return " " in self.region

    def format_text(self) -> str:
        region = f"{self.region} quadrant" if self.is_quadrant else self.region
        clock = f"{self.clock} o'clock" if self.clock else ""
        distance = f"{self.nipple_distance_mm:.0f} mm from the nipple"
        return ", ".join(filter(None, [region, clock, f"{self.depth} third", distance]))


def compute_location(side: str, observations: Sequence[tuple[str, BreastFrame, ArrayLike]]) -> Location:
    """Locate a lesion from its (projection, frame, RAS center) in one or more views of the breast on `side`."""
    views = [view for view, _, _ in observations]
    coordinates = np.array([frame.project(ras) for _, frame, ras in observations])
    distance_mm = float(np.linalg.norm(coordinates, axis=1).mean())
    fraction = np.mean(coordinates[:, 0] / [frame.length_mm for _, frame, _ in observations])
    depth = _DEPTH_NAMES[int(np.clip(3 * fraction, 0, 2))]
    known = [index for index, view in enumerate(views) if view in _TRANSVERSE_AXES]
    if not known:
        return Location(distance_mm, depth, "")
    # Each view measures the projection of the coronal offset onto its transverse axis.
    axes = [_TRANSVERSE_AXES[views[index]] for index in known]
    lateral_mm, superior_mm = np.linalg.lstsq(axes, coordinates[known, 1])[0]
    vertical, horizontal = "upper" if superior_mm >= 0 else "lower", "outer" if lateral_mm >= 0 else "inner"
    is_central = hypot(lateral_mm, superior_mm) < _CENTRAL_RADIUS_MM
    if not any(are_complementary(first, second) for first in views for second in views):
        half = horizontal if is_craniocaudal(views[known[0]]) else vertical
        return Location(distance_mm, depth, "" if is_central else half)
    if is_central:
        return Location(distance_mm, depth, "central")
    # Lateral is 3 o'clock in the left breast and 9 o'clock in the right one.
    hour = round(atan2(lateral_mm if side == "L" else -lateral_mm, superior_mm) * 6 / pi) % 12 or 12
    return Location(distance_mm, depth, f"{vertical} {horizontal}", hour if side else None)
