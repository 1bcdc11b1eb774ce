"""Resampling a CT to grids in millimetres, so that nothing later depends on the scan's own voxels."""

from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.imaging.image import Box, Image
from lesioncad.kernels import run_parallel_range
from lesioncad.nodes.interpolation import interpolate

LPS = np.diag([-1.0, -1.0, 1.0])
"""The axes of every working grid: i runs left, j posterior and k superior."""

AIR_HU, MAX_HU = -1000, 1500

CENTER_OFFSET = np.zeros((1, 3))
VOXEL_OFFSETS = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 4
"""Four samples within a voxel halve the noise that a coarse grid would otherwise keep."""

_MIN_SOURCE_SPACING_MM = 0.5  # the grids are coarser, so a finer scan would only take longer to copy


class ClippedCt(Image):
    """A whole scan as `crop_region` would return it, from which patches are sampled without a copy for each."""


def clip_scan(ct: Image) -> ClippedCt:
    clipped = convert_to_int16(subsample_image(ct.to_canonical(), _MIN_SOURCE_SPACING_MM))
    return ClippedCt(clipped.array, clipped.ijk_to_ras)


def crop_unless_clipped(ct: Image, low: ArrayLike, high: ArrayLike) -> Image:
    """Return an image to interpolate between two RAS corners."""
    return ct if isinstance(ct, ClippedCt) else crop_region(ct, low, high)


def convert_to_int16(ct: Image) -> Image:
    """Return a contiguous copy in which padding and missing values are air."""
    values = np.empty(ct.array.shape, np.int16)
    if ct.array.dtype.kind == "f":
        for plane, source in zip(values, ct.array, strict=True):
            plane[:] = np.fmin(np.fmax(source, AIR_HU), MAX_HU).round()
    else:
        np.clip(ct.array, AIR_HU, MAX_HU, out=values, casting="unsafe")
    return Image(values, ct.ijk_to_ras)


def crop_region(ct: Image, low: ArrayLike, high: ArrayLike) -> Image:
    """Return the part of `ct` between two RAS corners, as int16. Outside the scan, its nearest edge."""
    canonical = subsample_image(ct.to_canonical(), _MIN_SOURCE_SPACING_MM)
    margin = canonical.spacing.max()
    corners = list(product(*zip(np.subtract(low, margin), np.add(high, margin), strict=True)))
    return convert_to_int16(canonical.crop(get_nonempty_box(canonical, corners)))


def subsample_image(image: Image, step_mm: float) -> Image:
    """Return a strided view with the longest steps that do not exceed `step_mm`."""
    strides = np.maximum(1, (step_mm / image.spacing).round(3).astype(int))
    return Image(image.array[:: strides[2], :: strides[1], :: strides[0]], image.ijk_to_ras * [*strides, 1])


def get_nonempty_box(image: Image, points: ArrayLike) -> Box:
    """Return the voxels within the bounds of the RAS `points`, or else the nearest ones."""
    spans = zip(image.compute_bounding_box(points), image.array.shape, strict=True)
    return tuple(slice(min(span.start, size - 1), max(span.stop, span.start + 1)) for span, size in spans)


def create_grid_matrix(center: ArrayLike, shape: tuple[int, ...], steps: np.ndarray) -> np.ndarray:
    """Return the IJK-to-RAS matrix of a [k, j, i] grid about `center`, with the columns of `steps` along i, j and k."""
    matrix = np.eye(4)
    matrix[:3, :3] = steps
    matrix[:3, 3] = center - steps @ [(size - 1) / 2 for size in shape[::-1]]
    return matrix


def resample_to_grid(
    source: Image, matrix: np.ndarray, shape: tuple[int, ...], offsets: np.ndarray = CENTER_OFFSET
) -> np.ndarray:
    """Interpolate `source` on the grid `matrix`, averaging over `offsets` (N, 3) in voxels. Its edges repeat."""
    values = np.empty(shape, np.float32)
    interpolate(0, shape[0], source.array, source.ras_to_ijk @ matrix, offsets, values)
    return values


def resample_to_lattice(
    ct: Image,
    low: np.ndarray,
    high: np.ndarray,
    spacing: ArrayLike,
    offsets: np.ndarray = VOXEL_OFFSETS,
    period: int = 1,
) -> Image:
    """Return HU on an LPS grid of `spacing` mm that covers two RAS corners, in multiples of `period` voxels.

    Voxels are counted from the scan's own corner, so they fall on the same tissue wherever the scan lies in space.
    """
    voxel_mm = np.broadcast_to(np.asarray(spacing, float), 3)
    origin, step = ct.get_corners().min(0), period * voxel_mm
    # Rounded, so that the last digits of a file's geometry cannot add a layer of voxels.
    first, last = np.floor(((low - origin) / step).round(3)), np.ceil(((high - origin) / step).round(3))
    shape = tuple((period * (last - first).clip(1)).astype(int)[::-1])
    low, high = origin + first * step, origin + (first + (last - first).clip(1)) * step
    source, matrix = crop_unless_clipped(ct, low, high), create_grid_matrix((low + high) / 2, shape, LPS * voxel_mm)
    values = np.empty(shape, np.float32)
    run_parallel_range(interpolate, shape[0], source.array, source.ras_to_ijk @ matrix, offsets, values)
    return Image(values, matrix)
