"""Operations on masks, which are boolean Images cropped to their bounding box."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import InvalidArgumentError
from lesioncad.imaging.image import Box, Image


def crop_to_bounding_box(mask: Image) -> Image:
    """Return a boolean copy of `mask`, cropped to its nonzero voxels. Raise an error if it has none."""
    for axis in range(3):
        occupied_indices = np.flatnonzero(mask.array.any(axis=tuple({0, 1, 2} - {axis})))
        if occupied_indices.size == 0:
            raise InvalidArgumentError("The mask is empty. Mark at least one voxel.")
        box = [slice(None)] * 3
        box[axis] = slice(occupied_indices[0], occupied_indices[-1] + 1)
        mask = mask.crop(tuple(box))
    return Image(mask.array != 0, mask.ijk_to_ras)


def resample_mask(mask: Image, image: Image) -> tuple[Box, np.ndarray]:
    """Return the box of `image` that `mask` covers, and the mask resampled onto that box (nearest neighbor)."""
    box = image.compute_bounding_box(mask.get_corners())
    if image.array[box].size == 0:
        return box, np.zeros(image.array[box].shape, bool)
    block = image.crop(box)
    kji = [2, 1, 0, 3]
    matrix = (mask.ras_to_ijk @ block.ijk_to_ras)[kji][:, kji]
    if block.array.shape == mask.array.shape and np.allclose(matrix, np.eye(4), atol=1e-4):
        return box, mask.array
    values = mask.array.view(np.uint8)
    return box, ndi.affine_transform(values, matrix, output_shape=block.array.shape, order=0, mode="grid-constant") > 0


def resample_to_extended_grid(mask: Image, image: Image) -> Image:
    """Return `mask` on the grid of `image`, extended beyond the image's bounds where the mask requires it."""
    corners = image.to_ijk(mask.get_corners())
    low, high = np.floor(corners.min(0)).astype(int), np.ceil(corners.max(0)).astype(int)
    matrix = image.ijk_to_ras.copy()
    matrix[:3, 3] = image.to_ras(low)
    extended = Image(np.broadcast_to(False, (high - low + 1)[::-1]), matrix)
    box, resampled = resample_mask(mask, extended)
    return extended.crop(box).with_array(resampled)


def is_grid_aligned(mask: Image, image: Image) -> bool:
    """Return whether the grid of `mask` is that of `image`, shifted by a whole number of voxels."""
    matrix = image.ras_to_ijk @ mask.ijk_to_ras
    matrix[:3, 3] -= matrix[:3, 3].round()
    return bool(np.allclose(matrix, np.eye(4), atol=1e-3))


def contains_point(mask: Image, ras: np.ndarray | tuple[float, ...]) -> bool:
    return bool(contains_points(mask, np.reshape(ras, (1, 3)))[0])


def contains_points(mask: Image, points: np.ndarray) -> np.ndarray:
    """Return whether each of the (N, 3) RAS `points` is in a foreground voxel, as (N,)."""
    index = np.floor(mask.to_ijk(points)[:, ::-1] + 0.5)
    inside = ((index >= 0) & (index < mask.array.shape)).all(1)
    inside[inside] = mask.array[tuple(index[inside].astype(int).T)]
    return inside


def compute_overlap_mm3(first: Image, second: Image) -> float:
    """Return the volume of the intersection of two masks, on the grid of `second`."""
    box, resampled = resample_mask(first, second)
    return float(np.count_nonzero(second.array[box] & resampled)) * second.voxel_mm3


def compute_volume_mm3(mask: Image) -> float:
    return float(np.count_nonzero(mask.array)) * mask.voxel_mm3


def compute_dice(first: Image, second: Image) -> float:
    return 2 * compute_overlap_mm3(first, second) / (compute_volume_mm3(first) + compute_volume_mm3(second))


def get_foreground_indices(mask: Image) -> np.ndarray:
    """Return the (N, 3) [k, j, i] indices of the foreground voxels; faster than `np.argwhere` in 3D."""
    return np.transpose(np.unravel_index(np.flatnonzero(mask.array), mask.array.shape))


def get_foreground_positions(mask: Image) -> np.ndarray:
    """Return the (N, 3) RAS centers of the foreground voxels."""
    return mask.to_ras(get_foreground_indices(mask)[:, ::-1])


def compute_centroid(mask: Image) -> np.ndarray:
    return mask.to_ras(get_foreground_indices(mask).mean(0)[::-1])


def find_interior_point(mask: Image) -> np.ndarray:
    """Return the RAS center of the foreground voxel nearest to the centroid, which can be outside a concave mask."""
    points = get_foreground_positions(mask.to_canonical())
    return points[((points - points.mean(0)) ** 2).sum(1).round(6).argmin()]
