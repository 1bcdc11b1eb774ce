"""The anatomy model's input: the whole scan on a coarse grid whose i, j and k run along R, A and S."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.image import Image
from lesioncad.nodes.resampling import AIR_HU, resample_to_lattice, subsample_image

_TISSUE_HU = -400


def subsample_scan(ct: Image, spacing_mm: float) -> Image:
    """Return a view of the only voxels that `resample_scan` reads. Subsampling that view again changes nothing."""
    return subsample_image(ct.to_canonical(), 0.6 * spacing_mm)


def resample_scan(ct: Image, spacing_mm: float, axial_shape: tuple[int, int]) -> Image:
    """Return HU at `spacing_mm`, cropped or padded to `axial_shape` (y, x) about the centroid of the tissue.

    The last slice is repeated if that makes the slice count even.
    """
    source = subsample_scan(ct, spacing_mm)
    corners = source.get_corners()
    grid = resample_to_lattice(source, corners.min(0), corners.max(0), spacing_mm)
    hu = np.pad(grid.array[:, ::-1, ::-1], ((0, len(grid.array) % 2), (0, 0), (0, 0)), mode="edge")
    tissue_count = (hu > _TISSUE_HU).sum(0) + 1e-6
    start = [
        round(np.average(np.arange(len(profile)), weights=profile) - (size - 1) / 2)
        for profile, size in zip((tissue_count.sum(1), tissue_count.sum(0)), axial_shape, strict=True)
    ]
    matrix = np.diag([spacing_mm] * 3 + [1.0])
    matrix[:3, 3] = grid.to_ras((hu.shape[2] - 1 - start[1], hu.shape[1] - 1 - start[0], 0))
    return Image(crop_with_padding(hu, (0, *start), (len(hu), *axial_shape)), matrix)


def downsample_volume(volume: np.ndarray) -> np.ndarray:
    """Average blocks of 2 x 2 x 2 voxels. The last three axes of `volume` have even sizes."""
    volume = volume[..., ::2, :, :] + volume[..., 1::2, :, :]
    volume = volume[..., ::2, :] + volume[..., 1::2, :]
    return (volume[..., ::2] + volume[..., 1::2]) / 8


def smooth_volume(volume: np.ndarray, sigma: float, truncate: float = 4.0) -> np.ndarray:
    """Return `ndi.gaussian_filter` over the last three axes."""
    return _filter_axes(volume, partial(ndi.gaussian_filter1d, sigma=sigma, axis=0, truncate=truncate))


def upsample_volume(volume: np.ndarray) -> np.ndarray:
    """Double the last three axes by linear interpolation."""
    return _filter_axes(volume, partial(ndi.zoom, zoom=(2, 1), order=1, mode="nearest", grid_mode=True))


def _filter_axes(volume: np.ndarray, filter_columns: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Apply a linear filter along the last three axes as matrix products, which on a coarse grid are much faster."""
    along_k, along_j, along_i = (filter_columns(np.eye(size, dtype=volume.dtype)) for size in volume.shape[-3:])
    planes = along_j @ (volume @ along_i.T)
    filtered = along_k @ planes.reshape(*planes.shape[:-2], -1)
    return filtered.reshape(*filtered.shape[:-1], *planes.shape[-2:])


def get_downsampled_matrix(image: Image) -> np.ndarray:
    matrix = image.ijk_to_ras * [2, 2, 2, 1]
    matrix[:3, 3] = image.to_ras((0.5, 0.5, 0.5))
    return matrix


def crop_with_padding(hu: np.ndarray, start: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """Return the block of `shape` at index `start`, with air where it extends past `hu`."""
    low, high = np.maximum(start, 0), np.minimum(np.add(start, shape), hu.shape)
    block = np.full(shape, AIR_HU, np.float32)
    block[tuple(map(slice, low - start, high - start))] = hu[tuple(map(slice, low, high))]
    return block
