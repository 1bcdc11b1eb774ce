"""The kind of tissue at a clicked point."""

from typing import NamedTuple

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.nodes.resampling import LPS, create_grid_matrix, crop_region, resample_to_grid

_SOFT_TISSUE_HU_RANGE = (-25, 190)
_CORTEX_HU = 200
_RADIUS_MM = 30  # more than that of a vertebral body
_RAY_ANGLES = np.linspace(0, 2 * np.pi, 16, endpoint=False)


class Tissue(NamedTuple):
    hu: float  # the median of 3 x 3 mm
    is_soft: bool  # as dense as a node, and not bone marrow


def sample_tissue(ct: Image, ras: np.ndarray) -> Tissue | None:
    """Return the tissue at `ras`, or None outside the scan."""
    if ct.find_voxel_index(ras) is None:
        return None
    half_width, shape = np.array([_RADIUS_MM, _RADIUS_MM, 0]) + 1, (1, 2 * _RADIUS_MM + 1, 2 * _RADIUS_MM + 1)
    plane = resample_to_grid(
        crop_region(ct, ras - half_width, ras + half_width), create_grid_matrix(ras, shape, LPS), shape
    )[0]
    middle = slice(_RADIUS_MM - 1, _RADIUS_MM + 2)
    hu = float(np.median(plane[middle, middle]))
    return Tissue(hu, _SOFT_TISSUE_HU_RANGE[0] < hu < _SOFT_TISSUE_HU_RANGE[1] and not _is_marrow(plane, hu))


def has_soft_tissue(ct: Image, mask: Image) -> bool:
    """Return whether at least a quarter of `mask` is denser than fat, as even a node with a fatty hilum is."""
    corners = mask.get_corners()
    hu = resample_to_grid(crop_region(ct, corners.min(0), corners.max(0)), mask.ijk_to_ras, mask.array.shape)
    return bool(np.mean(hu[mask.array] > _SOFT_TISSUE_HU_RANGE[0]) >= 0.25)


def _is_marrow(plane: np.ndarray, hu: float) -> bool:
    """Return whether most rays from the center of `plane` meet cortex before they meet fat or air."""
    steps = np.arange(1, _RADIUS_MM + 1)
    rows, columns = (_RADIUS_MM + np.outer(f(_RAY_ANGLES), steps).round().astype(int) for f in (np.sin, np.cos))
    rays = plane[rows, columns]
    is_cortex = rays > max(_CORTEX_HU, hu + 70)
    first_boundary = (is_cortex | (rays < -70)).argmax(1)
    return bool(is_cortex[np.arange(len(rays)), first_boundary].mean() >= 0.7)
