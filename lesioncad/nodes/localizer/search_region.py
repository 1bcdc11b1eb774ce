"""What Detect searches: the torso, one part of it, or the user's box."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from lesioncad.errors import GeometryError, InvalidArgumentError, UnsupportedInputError
from lesioncad.imaging.hounsfield import check_unclipped
from lesioncad.imaging.image import Image
from lesioncad.nodes.localizer.coordinates import Anatomy, classify_regions, locate_anatomy
from lesioncad.nodes.localizer.orientation import describe_misorientation

# The anatomical regions that each value of `region` selects. "auto" is the whole torso.
_SELECTED_REGIONS = {"auto": (), "mediastinum": ("mediastinum", "neck"), "abdomen": ("abdomen", "pelvis")}
_DISPLAY_NAMES = {
    "neck": "lower neck",
    "axilla": "axillae",
    "mediastinum": "mediastinum",
    "abdomen": "abdomen",
    "pelvis": "pelvis",
    "groin": "groins",
}
_MIN_VOLUME_ML = 150
_MIN_COVERAGE, _FULL_COVERAGE = 0.1, 0.9  # fractions of a region's station points


@dataclass(frozen=True)
class SearchRegion:
    anatomy: Anatomy
    low: np.ndarray  # RAS corners, within the scan
    high: np.ndarray
    region: str | None  # None for the user's box, all of which is searched

    def contains(self, ras: np.ndarray) -> np.ndarray:
        """Return whether each of the RAS points `ras` (N, 3) is searched."""
        is_inside = np.asarray(((ras >= self.low) & (ras <= self.high)).all(1))
        if self.region is not None:
            is_inside[is_inside] = _is_in_region(self.anatomy, ras[is_inside], self.region)
        return is_inside

    @cached_property
    def description(self) -> str:
        """What is searched, such as "Lower neck (in part), axillae and mediastinum"."""
        if self.region is None:
            center_region = self.anatomy.get_regions((self.low + self.high) / 2)[0]
            is_known = center_region and not self.anatomy.misoriented_axes
            return f"A box in the {center_region}" if is_known else "A box"
        names = [
            _DISPLAY_NAMES[region] + ("" if coverage >= _FULL_COVERAGE else " (in part)")
            for region, coverage in compute_coverage(self.anatomy).items()
            if coverage >= _MIN_COVERAGE and (self.region == "auto" or region in _SELECTED_REGIONS[self.region])
        ] or [f"{'torso' if self.region == 'auto' else self.region} (in part)"]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]])).capitalize()


def compute_coverage(anatomy: Anatomy) -> dict[str, float]:
    """Return, for each region from the head down, the fraction of its station points that the scan shows."""
    station_points = anatomy.model.station_tree.data
    distance_mm, _ = KDTree(anatomy.to_canonical(anatomy.body_points)).query(station_points)
    # In a child, neighboring voxels are further apart in canonical coordinates.
    voxel_mm = anatomy.body.spacing[0] * np.linalg.norm(anatomy.affine[:3], axis=1).max()
    regions = classify_regions(anatomy.model, station_points)
    return {region: float((distance_mm[regions == region] < voxel_mm).mean()) for region in _DISPLAY_NAMES}


def check_orientation(ct: Image) -> None:
    """Raise GeometryError if the anatomy of `ct` shows that an axis of its header is flipped or swapped."""
    if misoriented_axes := locate_anatomy(ct).misoriented_axes:
        raise GeometryError(describe_misorientation(misoriented_axes))


def create_search_region(ct: Image, region: str = "auto", box: ArrayLike | None = None) -> SearchRegion:
    """Return the part of `ct` that `region` selects or, if `box` is given, the bounds of its RAS points.

    Without `box`, a scan is rejected if it is clipped or misoriented, or does not show `region`.
    """
    if region not in _SELECTED_REGIONS:
        raise InvalidArgumentError(f"There is no region {region!r}. Choose auto, mediastinum or abdomen.")
    if box is None:
        check_unclipped(ct.array)
        check_orientation(ct)
        points = _compute_region_bounds(locate_anatomy(ct), region)
    else:
        points = np.asarray(box, float)
        if points.ndim != 2 or points.shape[1] != 3 or len(points) < 2 or not np.isfinite(points).all():
            raise InvalidArgumentError("A box is two or more RAS points, such as its opposite corners.")
    corners = ct.get_corners()
    low, high = np.maximum(points.min(0), corners.min(0)), np.minimum(points.max(0), corners.max(0))
    if (low >= high).any():
        raise InvalidArgumentError("The search box holds no part of the scan. Move it over the scan, or enlarge it.")
    return SearchRegion(locate_anatomy(ct), low, high, region if box is None else None)


def _is_in_region(anatomy: Anatomy, ras: np.ndarray, region: str) -> np.ndarray:
    if region == "auto":
        return anatomy.is_in_torso(ras)
    return np.isin(anatomy.get_regions(ras), _SELECTED_REGIONS[region])


def _compute_region_bounds(anatomy: Anatomy, region: str) -> np.ndarray:
    points = anatomy.body_points[_is_in_region(anatomy, anatomy.body_points, region)]
    if len(points) * anatomy.body.voxel_mm3 < 1000 * _MIN_VOLUME_ML:
        name = "chest or abdomen" if region == "auto" else region
        raise UnsupportedInputError(
            f"No {name} was found in this scan. Click a node to measure it, or give a box to search."
        )
    margin_mm = anatomy.body.spacing
    return np.array([points.min(0) - margin_mm, points.max(0) + margin_mm])
