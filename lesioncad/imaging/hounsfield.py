"""Conversion of CT values to Hounsfield units, and their validation."""

from itertools import product

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import UnsupportedInputError

AIR_HU = -1024
_MAX_INT16 = 32767
_MAX_STANDARD_HU = 3071
_MAX_FAT_HU = -25
_DENSE_BONE_HU = 800
_MIN_CLIPPED_HU = -550
_TYPICAL_FAT = -60
_MIN_FAT_FRACTION = 0.05
_MIN_TEXTURED_FRACTION = 0.01
_MIN_PLATEAU_FRACTION = 0.15  # of the textured voxels

EIGHT_BIT_MESSAGE = (
    "The scan is a windowed 8-bit image, so its Hounsfield units are lost. "
    "Export the original 12- or 16-bit CT as DICOM, NIfTI or NRRD."
)


class ClippedIntensityError(UnsupportedInputError):
    """The CT was clipped to a window that excludes air."""


def to_hounsfield(
    stored: np.ndarray, slope: float = 1, intercept: float = 0, padding: tuple[float, float] | None = None
) -> np.ndarray:
    """Return the 2D array `stored` in int16 HU, with padding, NaN and values below air set to `AIR_HU`.

    `padding` is the inclusive range of stored values that mark pixels outside the field of view.
    """
    hounsfield = _rescale_to_int16(stored, slope, intercept)
    corners = hounsfield[[0, 0, -1, -1], [0, -1, 0, -1]]
    if padding and max(bound * slope + intercept for bound in padding) > AIR_HU:
        hounsfield[find_border_components((stored >= padding[0]) & (stored <= padding[1]))] = AIR_HU
    elif corners.min() == corners.max() >= _MAX_STANDARD_HU:
        hounsfield[find_border_components(hounsfield == corners[0])] = AIR_HU
    return hounsfield


def _rescale_to_int16(stored: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    """Return `stored * slope + intercept`, rounded and clipped to the range from `AIR_HU` to `_MAX_INT16`."""
    if (
        stored.dtype in (np.int16, np.uint16)
        and slope == 1
        and float(intercept).is_integer()
        and abs(intercept) <= 8192
    ):
        # The common case needs no floats. After clipping, the sum fits int16 even if the cast wraps around.
        offset, limits = int(intercept), np.iinfo(stored.dtype)
        bounds = np.array([max(AIR_HU - offset, limits.min), min(_MAX_INT16 - offset, limits.max)], stored.dtype)
        hounsfield = np.clip(stored, *bounds).view(np.int16)
        hounsfield += offset
        return hounsfield
    values = stored.astype(np.float32)
    with np.errstate(all="ignore"):
        values *= slope
        values += intercept
    np.fmax(np.rint(values, out=values), AIR_HU, out=values)  # unlike clip, fmax also replaces NaN
    return np.minimum(values, _MAX_INT16, out=values).astype(np.int16)


def convert_volume_to_hounsfield(stored: np.ndarray) -> np.ndarray:
    """Return a validated int16 copy of the 3D array `stored`, with padding set to `AIR_HU`."""
    if stored.dtype.itemsize == 1:
        raise UnsupportedInputError(
            EIGHT_BIT_MESSAGE if stored.max() > 1 else "The image is blank or a mask, not a CT. Choose the scan."
        )
    hounsfield = np.empty(stored.shape, np.int16)
    for k, plane in enumerate(stored):
        hounsfield[k] = to_hounsfield(plane)
    check_hounsfield(hounsfield)
    return hounsfield


def check_hounsfield(array: np.ndarray) -> None:
    """Raise UnsupportedInputError unless `array` has the negative values of fat or air, as every CT does."""
    sample = _subsample_array(array)
    minimum, maximum = sample.min(), sample.max()
    if minimum == maximum and array.min() == array.max():
        raise UnsupportedInputError("The scan is blank: all its voxels have one value. Export it again.")
    if minimum > _MAX_FAT_HU:
        if 128 < maximum <= 255:
            raise UnsupportedInputError(EIGHT_BIT_MESSAGE)
        raise UnsupportedInputError(
            f"The values run from {minimum} to {maximum}, so they are not a CT's Hounsfield units, in which "
            "air is -1000. This may be MR, PET, a mask or a rescaled CT. Choose the original CT."
        )
    unpadded_count, above_fat_count, dense_count = (
        np.count_nonzero(sample > level) for level in (AIR_HU, _MAX_FAT_HU, _DENSE_BONE_HU)
    )
    if above_fat_count > 0.99 * unpadded_count and dense_count > 0.1 * unpadded_count:
        raise UnsupportedInputError(
            "Only the padding is negative and soft tissue is near 1000, so the values are not Hounsfield units. "
            "Export the CT again with its rescale applied."
        )


def check_unclipped(array: np.ndarray) -> None:
    """Raise ClippedIntensityError if the CT was clipped to a soft-tissue window, which hides the skin and the lungs."""
    if (level := _find_clipping_level(array)) is not None:
        raise ClippedIntensityError(
            f"The values are clipped at {level:g} HU, so air cannot be distinguished from the body. "
            "Choose the original CT, or click a node to measure it."
        )


def _find_clipping_level(array: np.ndarray) -> float | None:
    """Return the lower bound in HU of the window that `array` was clipped to, or None.

    Interpolation overshoots that bound and padding can lie below it, so it need not be the minimum.
    It remains as large uniform areas, which tissue never has because of its noise.
    """
    sample = _subsample_array(array)
    if (minimum := sample.min()) > _MIN_CLIPPED_HU and (sample == minimum).mean() > 0.2:
        return float(minimum)
    values, is_uniform = _sample_local_uniformity(array)
    is_above_air = values > _MIN_CLIPPED_HU
    textured = values[is_above_air & ~is_uniform]
    levels, counts = np.unique(np.rint(values[is_above_air & is_uniform]), return_counts=True)
    if len(textured) < _MIN_TEXTURED_FRACTION * values.size or len(np.unique(textured)) < 32:
        return None  # a noise-free phantom
    for level in levels[counts > _MIN_PLATEAU_FRACTION * len(textured)]:
        # A plateau at or above water is padding if the scan still has fat.
        if level < _MAX_FAT_HU or (textured < _TYPICAL_FAT).mean() < _MIN_FAT_FRACTION:
            return float(level)
    return None


def _sample_local_uniformity(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a regular sample of voxels, and whether each is within 1 HU of its six neighbors at a distance of 2."""
    indices = [np.arange(0, size, 1 + size // 40) for size in array.shape]
    values = array[np.ix_(*indices)].astype(np.float32)
    is_uniform = np.ones(values.shape, bool)
    for axis, offset in product(range(3), (-2, 2)):
        shifted = [*indices[:axis], np.clip(indices[axis] + offset, 0, array.shape[axis] - 1), *indices[axis + 1 :]]
        is_uniform &= np.abs(array[np.ix_(*shifted)] - values) <= 1
    return values, is_uniform


def _subsample_array(array: np.ndarray) -> np.ndarray:
    return array[tuple(slice(None, None, 1 + size // 64) for size in array.shape)].copy()


def find_border_components(candidates: np.ndarray) -> np.ndarray:
    """Return the connected components of the 2D mask `candidates` that touch its border, as padding does."""
    labels, count = ndi.label(candidates)
    touches_border = np.zeros(count + 1, bool)
    touches_border[labels[[0, -1]]] = touches_border[labels[:, [0, -1]]] = True
    return touches_border[labels] & candidates
