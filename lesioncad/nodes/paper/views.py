"""The 27 views of a candidate."""

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.nodes.resampling import create_grid_matrix, crop_region, resample_to_grid

VIEW_COUNT = 27
VIEW_PIXELS = 45
PIXEL_MM = 1.0  # between the paper's 0.8 mm pixels and its 1 to 1.25 mm slices

_LEFT, _POSTERIOR, _INFERIOR = -np.eye(3)
# The column, row and slice directions of each plane, in radiological display convention.
_PLANES = ((_LEFT, _POSTERIOR, _INFERIOR), (_LEFT, _INFERIOR, _POSTERIOR), (_POSTERIOR, _INFERIOR, _LEFT))


def extract_views(ct: Image, center: np.ndarray) -> np.ndarray:
    """Return nine axial, nine coronal and nine sagittal views around the RAS point `center`, as (27, 45, 45) HU."""
    half_width_mm = VIEW_PIXELS * PIXEL_MM / 2
    block = crop_region(ct, center - half_width_mm, center + half_width_mm)
    shape = (VIEW_COUNT // 3, VIEW_PIXELS, VIEW_PIXELS)
    matrices = (create_grid_matrix(center, shape, np.column_stack(plane) * PIXEL_MM) for plane in _PLANES)
    return np.concatenate([resample_to_grid(block, matrix, shape) for matrix in matrices])
