"""Suggests the organ around a CT finding from the attenuation of its surroundings."""

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image

ORGANS = (
    "Lung",
    "Liver",
    "Adrenal",
    "Kidney",
    "Spleen",
    "Pancreas",
    "Pleura",
    "Bone",
    "Soft tissue",
    "Breast",
    "Brain",
)

_DIRECTIONS = np.random.default_rng(0).normal(size=(150, 3))
_DIRECTIONS /= np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
_MARGINS_MM = np.array([2, 5, 9, 14])  # beyond the ellipsoid that is inscribed in the mask's bounding box
_MAX_LUNG_HU, _MIN_LUNG_FRACTION = -500, 0.45
_MIN_BONE_HU, _MIN_BONE_FRACTION = 200, 0.6
_PARENCHYMA_HU_RANGE, _MIN_PARENCHYMA_FRACTION = (30, 200), 0.7
_MIN_LIVER_OFFSET_MM = -30  # to the right of the scan's center; the left lobe crosses the midline


def suggest_organ(ct: Image, finding: Finding) -> str:
    """Return "Lung", "Liver" or "Bone", or "" if the surroundings of `finding` resemble none of them.

    Enhanced vessels around a node resemble liver or bone, so a node gets only the suggestion "Lung".
    """
    corners = finding.outline.get_corners()
    center, radii_mm = corners.mean(0), np.ptp(corners, axis=0) / 2
    points = center + _DIRECTIONS * (radii_mm + _MARGINS_MM[:, None, None])
    kji = ct.to_ijk(points)[..., ::-1].round().astype(int).clip(0, np.subtract(ct.array.shape, 1))
    hu = ct.array[tuple(np.moveaxis(kji, -1, 0))]
    if (hu[:2] < _MAX_LUNG_HU).mean() >= _MIN_LUNG_FRACTION:
        return "Lung"
    if finding.lesion_type.is_nodal:
        return ""
    if (hu[0] > _MIN_BONE_HU).mean() >= _MIN_BONE_FRACTION:
        return "Bone"
    is_parenchyma = (hu > _PARENCHYMA_HU_RANGE[0]) & (hu < _PARENCHYMA_HU_RANGE[1])
    is_on_right = center[0] - ct.get_corners().mean(0)[0] > _MIN_LIVER_OFFSET_MM
    return "Liver" if is_on_right and is_parenchyma.mean() >= _MIN_PARENCHYMA_FRACTION else ""
