"""Rasterization and set operations for the editing tools. A mask is a boolean Image on a block of an image's grid."""

from collections.abc import Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.errors import GeometryError
from lesioncad.findings.measurement import Caliper
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_overlap_mm3, resample_mask

_UNIT_CUBE_CORNERS = np.array(list(product((-1, 1), repeat=3)))


def compute_union(image: Image, masks: Sequence[Image]) -> Image:
    """Return the union of `masks`, resampled to the grid of `image` and clipped to its extent."""
    union = _create_empty_mask(image, np.vstack([mask.get_corners() for mask in masks]))
    for mask in masks:
        box, is_inside = resample_mask(mask, union)
        union.array[box] |= is_inside
    return union


def subtract_mask(mask: Image, subtrahend: Image) -> Image:
    box, is_inside = resample_mask(subtrahend, mask)
    difference = mask.array.copy()
    difference[box] &= ~is_inside
    return mask.with_array(difference)


def are_connected(first: Image, second: Image) -> bool:
    """Return whether two masks on one grid overlap or share a voxel face."""
    for offset_ijk in (np.zeros(3), *np.eye(3), *-np.eye(3)):
        matrix = first.ijk_to_ras.copy()
        matrix[:3, 3] = first.to_ras(offset_ijk)
        if compute_overlap_mm3(Image(first.array, matrix), second) > 0:
            return True
    return False


def rasterize_stroke(image: Image, path: ArrayLike, radius_mm: float) -> Image:
    """Return the mask that a sphere of `radius_mm` sweeps along `path`, an (n, 3) polyline in RAS."""
    points = np.asarray(path, float)
    samples = [points[:1]]
    for start, end in pairwise(points):
        samples.append(np.linspace(start, end, 2 + int(3 * np.linalg.norm(end - start) / radius_mm)))
    # Centers snap to voxels, so that a small brush between thick slices still sets a voxel.
    centers = image.to_ras(np.unique(image.to_ijk(np.vstack(samples)).round(), axis=0))
    corner_offsets = _UNIT_CUBE_CORNERS * radius_mm
    mask = _create_empty_mask(image, (centers[:, None] + corner_offsets).reshape(-1, 3))
    for center in centers:
        box = mask.compute_bounding_box(center + corner_offsets)
        if mask.array[box].size:
            mask.array[box] |= _compute_squared_distances(mask.crop(box), center) <= radius_mm**2
    return mask


def rasterize_ellipsoid(image: Image, long_caliper: Caliper, short_caliper: Caliper) -> Image:
    """Return the mask of a spheroid whose axis is `long_caliper` and whose width is the length of `short_caliper`."""
    center, axis = np.mean(long_caliper, axis=0), np.subtract(long_caliper[1], long_caliper[0])
    long_radius_mm, short_radius_mm = np.linalg.norm(axis) / 2, np.linalg.norm(np.subtract(*short_caliper)) / 2
    if short_radius_mm < image.spacing.min():
        raise GeometryError("That caliper is shorter than two pixels. Drag from one edge of the lesion to the other.")
    mask = _create_empty_mask(image, center + _UNIT_CUBE_CORNERS * (long_radius_mm + image.spacing.max()))
    axial_mm2 = _project_voxels(mask, center, axis / (2 * long_radius_mm)) ** 2
    radial_mm2 = _compute_squared_distances(mask, center) - axial_mm2
    squared_radii = axial_mm2 / long_radius_mm**2 + radial_mm2 / short_radius_mm**2
    return mask.with_array(squared_radii <= max(1, squared_radii.min()))


def split_by_plane(mask: Image, point: np.ndarray, normal: np.ndarray) -> tuple[Image, Image]:
    """Return the parts of `mask` on the positive and the negative side of a plane in RAS."""
    is_positive = _project_voxels(mask, point, normal) > 0
    return mask.with_array(mask.array & is_positive), mask.with_array(mask.array & ~is_positive)


def _compute_squared_distances(grid: Image, center: np.ndarray) -> np.ndarray:
    """Return the squared distance in mm² from `center` to each voxel, shaped like `grid.array`."""
    return np.asarray(sum(_project_voxels(grid, center, axis) ** 2 for axis in np.eye(3)))


def _project_voxels(grid: Image, origin: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Return the dot product of `direction` with each voxel's offset from `origin`, shaped like `grid.array`."""
    k, j, i = np.ix_(*map(np.arange, grid.array.shape))
    step = direction @ grid.ijk_to_ras[:3, :3]
    return i * step[0] + j * step[1] + (k * step[2] + direction @ (grid.ijk_to_ras[:3, 3] - origin))


def _create_empty_mask(image: Image, points: np.ndarray) -> Image:
    """Return an all-false mask on the voxels of `image` inside the bounding box of `points`, (n, 3) in RAS."""
    box = image.compute_bounding_box(points)
    if image.array[box].size == 0:
        raise GeometryError("That lies outside the image. Draw on the image itself.")
    return Image(np.zeros(image.array[box].shape, bool), image.crop(box).ijk_to_ras)
