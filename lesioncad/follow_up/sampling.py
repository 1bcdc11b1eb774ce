"""Resampling a CT for registration. NaN marks the positions that were not scanned."""

from functools import partial
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.imaging.image_cache import cache_per_image

COARSE_SPACING_MM = 6.0  # every lesion's coarsest search covers much of the scan, so that level is filtered only once

_KJI = [2, 1, 0, 3]
_MAX_PADDING_HU = -990
# The slope is steepest between fat and soft tissue, and small where the contrast phase determines the HU.
_KNOT_HU = (-1000, -600, -130, 20, 200, 700)
_KNOT_INTENSITIES = (0, 0.5, 0.8, 1.5, 1.75, 2.2)


def create_grid(center: ArrayLike, half_width_mm: ArrayLike, spacing_mm: float) -> Image:
    """Return an empty RAS-aligned image with a voxel at `center`. `half_width_mm` is one length, or R, A and S."""
    half_counts = np.ceil(np.broadcast_to(half_width_mm, 3) / spacing_mm).astype(int)
    matrix = np.diag([spacing_mm, spacing_mm, spacing_mm, 1.0])
    matrix[:3, 3] = center - half_counts * spacing_mm
    return Image(np.broadcast_to(False, 2 * half_counts[::-1] + 1), matrix)


def transform_image(image: Image, transform: np.ndarray) -> Image:
    """Return `image` with its voxels moved by the 4 x 4 RAS matrix `transform`."""
    return Image(image.array, transform @ image.ijk_to_ras)


def get_voxel_positions(grid: Image) -> np.ndarray:
    """Return the RAS position of each voxel, as (k, j, i, 3)."""
    return grid.to_ras(np.moveaxis(np.indices(grid.array.shape)[::-1], 0, -1))


def sample_hu(ct: Image, grid: Image) -> np.ndarray:
    """Return the HU of `ct` on `grid` as float32, low-pass filtered for the grid's spacing."""
    spacing_mm, margin_mm = grid.spacing[0], grid.spacing[0] + ct.spacing.max()
    corners = grid.get_corners()
    bounds = zip(corners.min(0) - margin_mm, corners.max(0) + margin_mm, strict=True)
    box = ct.compute_bounding_box(list(product(*bounds)))
    if ct.array[box].size == 0:
        return np.full(grid.array.shape, np.nan, np.float32)
    is_coarse = np.isclose(spacing_mm, COARSE_SPACING_MM)
    block = (
        _get_coarse_scan(ct) if is_coarse else _apply_low_pass(_subsample_scan(ct.crop(box), spacing_mm), spacing_mm)
    )
    matrix = (block.ras_to_ijk @ grid.ijk_to_ras)[_KJI][:, _KJI]
    values = ndi.affine_transform(block.array, matrix, output_shape=grid.array.shape, order=1, mode="nearest")
    values[~_is_scanned(ct, grid, values)] = np.nan
    return values


def sample_intensity(ct: Image, grid: Image) -> np.ndarray:
    """Return `ct` on `grid`, on an intensity scale that depends little on the contrast phase."""
    return np.interp(sample_hu(ct, grid), _KNOT_HU, _KNOT_INTENSITIES).astype(np.float32)


def _subsample_scan(ct: Image, spacing_mm: float) -> Image:
    """Return a view of `ct` with voxels of about half of `spacing_mm`."""
    strides = np.maximum(1, (spacing_mm / 2 / ct.spacing).round().astype(int))
    return Image(ct.array[:: strides[2], :: strides[1], :: strides[0]], ct.ijk_to_ras * [*strides, 1])


def _apply_low_pass(block: Image, spacing_mm: float) -> Image:
    """Return `block` clipped, and smoothed for sampling at `spacing_mm`."""
    hu = np.fmin(np.fmax(block.array.astype(np.float32), _KNOT_HU[0]), _KNOT_HU[-1])
    sigmas = 0.4 * spacing_mm / block.spacing[::-1]
    return Image(ndi.gaussian_filter(hu, sigmas, truncate=2, mode="nearest"), block.ijk_to_ras)


_get_coarse_scan = cache_per_image(
    partial(_apply_low_pass, spacing_mm=COARSE_SPACING_MM), partial(_subsample_scan, spacing_mm=COARSE_SPACING_MM)
)


def _is_scanned(ct: Image, grid: Image, hu: np.ndarray) -> np.ndarray:
    """Return False outside the array, and for air outside the reconstruction circle, which may be padding."""
    canonical = ct.to_canonical()
    k, j, i = np.ix_(*(np.arange(size, dtype=np.float32) for size in grid.array.shape))
    rows = (canonical.ras_to_ijk @ grid.ijk_to_ras)[:3].astype(np.float32)
    x, y, z = (
        np.abs((2 * (row[0] * i + row[1] * j + row[3] + row[2] * k) + 1) / size - 1)
        for row, size in zip(rows, canonical.array.shape[::-1], strict=True)
    )
    is_padding = (x**2 + y**2 > 1) & (hu < _MAX_PADDING_HU)
    return (x <= 1) & (y <= 1) & (z <= 1) & ~is_padding
