"""A lookup table from stored to presented intensities, small enough to keep in a scene in place of the file."""

import numpy as np

IntensityLut = list[list[int]]
"""Two lists of equal length: ascending stored values, and the presented value of each."""

_MAX_POINT_COUNT = 1024
_MAX_STEP_FRACTION = 0.02  # of the intensity range; two decoders of a lossy file differ by less
_MIN_SIGN_AGREEMENT = 0.95  # not 1, since a tilted CT may have been interpolated in another way


def is_related_by_lut(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether a piecewise continuous function maps the values of the 2D array `first` to those of `second`."""
    inputs, outputs = (array[::7, ::7].astype(np.float32).ravel() for array in (first, second))
    order = np.argsort(inputs)
    is_discontinuous = np.abs(np.diff(outputs[order])) > max(_MAX_STEP_FRACTION * np.ptp(outputs), 2)
    return bool(is_discontinuous.sum() <= 1 / _MAX_STEP_FRACTION and np.diff(inputs[order])[is_discontinuous].all())


def has_matching_gradient_signs(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether differences between adjacent pixels have the same signs in both arrays.

    An increasing lookup table preserves these signs, whereas another patient or phase has different noise.
    """
    signs = [np.sign(np.diff(array.astype(float))) for array in (first, second)]
    return bool((signs[0] * signs[1] > 0).sum() > _MIN_SIGN_AGREEMENT * min(map(np.count_nonzero, signs)))


def estimate_lut(stored: np.ndarray, presented: np.ndarray) -> IntensityLut | None:
    """Return the table that maps `stored` to `presented`, or None if they are equal or no integer table does."""
    if stored.shape != presented.shape or not all(array.dtype.kind in "iu" for array in (stored, presented)):
        return None
    extremes = [stored.argmin(), stored.argmax()]  # a calcification may be the brightest, and too small to be sampled
    inputs, outputs = (np.append(array[..., ::5, ::5], array.take(extremes)) for array in (stored, presented))
    if np.array_equal(inputs, outputs):
        return None
    levels, first_indices, level_indices = np.unique(inputs, return_index=True, return_inverse=True)
    if not np.array_equal(outputs[first_indices][level_indices], outputs):
        return None
    # Padding values at either end are discontinuous, so the adjacent levels are kept too.
    inner_indices = np.linspace(1, len(levels) - 2, _MAX_POINT_COUNT - 2).round().astype(int)
    kept_indices = np.unique(np.clip([0, *inner_indices, len(levels) - 1], 0, len(levels) - 1))
    return [levels[kept_indices].tolist(), outputs[first_indices][kept_indices].tolist()]


def apply_lut(stored: np.ndarray, lut: IntensityLut) -> np.ndarray:
    """Return `stored` mapped through `lut` as uint16, with linear interpolation between its points."""
    levels, values = lut
    table = np.interp(np.arange(levels[0], levels[-1] + 1), levels, values).round().astype(np.uint16)
    return table.take(stored.astype(np.int32) - levels[0], mode="clip")
