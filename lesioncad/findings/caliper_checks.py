"""Consistency checks of dragged calipers. An inconsistent pair is kept as the reader placed it, with a warning."""

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm

_MIN_SLICE_TOLERANCE_MM = 1.0


def format_caliper_warning(finding: Finding, name: str = "this finding") -> str:
    """Return a sentence about the inconsistent calipers of `finding`, called `name`, or "" if they are consistent."""
    review = finding.review
    if review.status == "rejected" or not (review.long_axis_dragged or review.short_axis_dragged):
        return ""
    if _are_calipers_out_of_plane(finding):
        return f"Check {name}: its calipers are not on one axial slice."
    if round_half_up_mm(finding.short_axis_mm) > round_half_up_mm(finding.long_axis_mm):
        return f"Check {name}: its short axis is longer than its long axis."
    return ""


def get_slice_normals(finding: Finding) -> list[np.ndarray]:
    """Return the unit normals of the planes in which `finding` may be measured.

    Under a gantry tilt, the axial view shows either the acquired slices or planes of constant S.
    """
    is_ct = finding.lesion_type.modality == "CT"
    grid = finding.outline.to_canonical() if is_ct else finding.outline
    normal = np.cross(*grid.ijk_to_ras[:3, :2].T)
    normal /= np.linalg.norm(normal)
    return [normal, np.array([0.0, 0.0, 1.0])] if is_ct else [normal]


def _are_calipers_out_of_plane(finding: Finding) -> bool:
    """Return whether the calipers lie on different slices, or one from a format 1 file crosses slices."""
    endpoints = np.array([*finding.measurement.long_caliper, *finding.measurement.short_caliper])
    spread_mm = min(np.ptp(endpoints @ normal) for normal in get_slice_normals(finding))
    return bool(spread_mm > max(_MIN_SLICE_TOLERANCE_MM, finding.outline.to_canonical().spacing[2] / 2))
