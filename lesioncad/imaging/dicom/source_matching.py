"""Verification that a loaded volume came from a stack's files, which may have been replaced since."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.dicom.pixels import read_stored_pixels
from lesioncad.imaging.dicom.slices import Slice
from lesioncad.imaging.dicom.stacks import Stack
from lesioncad.imaging.hounsfield import AIR_HU, to_hounsfield
from lesioncad.imaging.image import LPS_TO_RAS, Image
from lesioncad.imaging.intensity_lut import has_matching_gradient_signs

_MIN_CORRELATION = 0.95  # between a slice and its smoothed or interpolated copy


def is_full_stack(stack: Stack, volume: Image) -> bool:
    """Return whether `volume` has the stack's slice shape and at least as many slices."""
    return volume.array.shape[1:] == stack.first.shape and len(volume.array) >= len(stack.slices)


def matches_source_series(stack: Stack, volume: Image) -> bool:
    return (
        _contains_middle_slice(stack, volume.array)
        if is_full_stack(stack, volume)
        else _matches_subvolume(stack, volume)
    )


def _contains_middle_slice(stack: Stack, array: np.ndarray) -> bool:
    """Return whether any slice of `array`, which may be filtered or reordered, matches the stack's middle slice."""
    middle, rows = stack.slices[len(stack.slices) // 2], slice(None, None, 1 + array.shape[1] // 16)
    stored = read_stored_pixels(middle.file)[middle.frame][rows]
    if any(has_matching_gradient_signs(plane[rows], stored) for plane in array):
        return True
    # Another phase of the same patient correlates too, but seldom has the same slice count.
    has_same_count = len(array) in (len(stack.slices), stack.build_grid().shape[0])
    return has_same_count and _is_correlated(
        array[:, rows].reshape(len(array), -1), _rescale_slice(middle, stored).ravel()
    )


def _matches_subvolume(stack: Stack, volume: Image) -> bool:
    """Return whether the cropped or resampled `volume` correlates with the slice nearest to its center."""
    to_lps = LPS_TO_RAS[:3, :3]
    nearest = stack.slices[np.abs(stack.positions_mm - to_lps @ volume.get_corners().mean(0) @ stack.normal).argmin()]
    slice_values = _rescale_slice(nearest, read_stored_pixels(nearest.file)[nearest.frame])[::2, ::2]
    pixels = 2 * np.indices(slice_values.shape)[::-1].reshape(2, -1).T
    index = volume.to_ijk((nearest.position + pixels @ nearest.steps) @ to_lps)[:, ::-1]
    is_inside = ((index > -0.5) & (index < np.array(volume.array.shape) - 0.5)).all(1)
    volume_values = ndi.map_coordinates(volume.array, index[is_inside].T, float, order=1, mode="nearest")
    return bool(is_inside.any()) and _is_correlated(volume_values[None], slice_values.ravel()[is_inside])


def _rescale_slice(dicom_slice: Slice, stored: np.ndarray) -> np.ndarray:
    """Return `stored` in HU without applying PixelPaddingValue, as Slicer loads it."""
    return to_hounsfield(stored, dicom_slice.slope, dicom_slice.intercept)


def _is_correlated(rows: np.ndarray, reference: np.ndarray) -> bool:
    """Return whether any of the (N, M) `rows` correlates with the (M,) `reference`."""
    rows, reference = np.fmax(rows, AIR_HU).astype(float), reference - reference.mean()
    rows -= rows.mean(1, keepdims=True)
    return bool((rows @ reference > _MIN_CORRELATION * np.linalg.norm(rows, axis=1) * np.linalg.norm(reference)).any())
