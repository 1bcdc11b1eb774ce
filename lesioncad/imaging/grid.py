"""The regular grid of a stack of slices. Gantry tilt becomes a shear; uneven or missing slices are interpolated."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import AmbiguousInputError, GeometryError, UnsupportedInputError
from lesioncad.imaging.limits import check_ct_size

POSITION_TOLERANCE_MM = 0.02
_ROUNDING_MM = 0.11  # some scanners write positions to a tenth of a millimetre
_MAX_INTERPOLATED_GAP_MM = 10.0
_MAX_INTERPOLATED_STEPS = 3


class Grid:
    """A regular grid from the first slice to the last.

    `origins` is (slices, 3): the RAS position of each slice's first pixel, in order. `steps` is (2, 3): the RAS vectors
    in mm to the next column and the next row. `slice_shape` is (rows, columns).
    """

    def __init__(
        self, origins: np.ndarray, steps: np.ndarray, slice_shape: tuple[int, ...], has_resampled_slices: bool = False
    ) -> None:
        self._has_resampled_slices = has_resampled_slices
        slice_count = len(origins)
        if slice_count == 1:
            raise UnsupportedInputError("There is only one CT slice. Choose the directory with the whole series.")
        offsets = origins - origins[0]
        normal = np.cross(*steps)
        self._gaps = np.abs(np.diff(offsets @ normal / np.linalg.norm(normal)))
        if self._gaps.min() < POSITION_TOLERANCE_MM:
            raise AmbiguousInputError(
                "Different slices share one position, and no attribute distinguishes their acquisitions. "
                "Export one acquisition alone."
            )
        total_offset = offsets[-1]
        self.is_uniform = bool(
            np.abs(offsets - np.linspace(0, 1, slice_count)[:, None] * total_offset).max() <= _ROUNDING_MM
        )
        if not self.is_uniform:
            slice_count = self._compute_resampled_count()
        self.shape = (slice_count, *slice_shape)
        check_ct_size(self.shape)
        self.ijk_to_ras: np.ndarray = np.eye(4)
        self.ijk_to_ras[:3] = np.column_stack([*steps, total_offset / (slice_count - 1), origins[0]])
        self.tilt_degrees = float(np.degrees(np.arccos(min(1, self._gaps.sum() / np.linalg.norm(total_offset)))))
        # The (i, j, k) of each slice's first pixel.
        self._slice_origins_ijk = offsets @ np.linalg.inv(self.ijk_to_ras[:3, :3]).T

    @property
    def notes(self) -> list[str]:
        tilt_note = f"The gantry was tilted by {self.tilt_degrees:.0f} degrees. Positions and sizes allow for that."
        uneven_note = (
            f"Slices are unevenly spaced or missing ({self._gaps.min():.3g} to {self._gaps.max():.3g} mm apart), "
            f"and were interpolated to {self._gaps.sum() / (self.shape[0] - 1):.3g} mm."
        )
        resampled_note = (
            "The field of view changes within the series. All slices were interpolated to the finest pixels."
        )
        return (
            [tilt_note] * (self.tilt_degrees >= 0.5)
            + [uneven_note] * (not self.is_uniform)
            + [resampled_note] * self._has_resampled_slices
        )

    def resample_slices(self, slices: np.ndarray) -> np.ndarray:
        """Return the grid's voxels from `slices`, which is (slices, rows, columns) in the order of `origins`."""
        if self.is_uniform:
            return slices
        slice_ks = self._slice_origins_ijk[:, 2]
        voxels = np.empty(self.shape, slices.dtype)
        for k, fractional_index in enumerate(np.interp(np.arange(len(voxels)), slice_ks, np.arange(len(slice_ks)))):
            lower_index, weight = divmod(round(fractional_index, 2), 1)
            plane = self._align_slice(slices, int(lower_index))
            if weight:
                plane = np.rint((1 - weight) * plane + weight * self._align_slice(slices, int(lower_index) + 1))
            voxels[k] = plane
        return voxels

    def _align_slice(self, slices: np.ndarray, index: int) -> np.ndarray:
        """Return slice `index`, shifted in its plane onto the grid."""
        shift = self._slice_origins_ijk[index, 1::-1]
        return ndi.shift(slices[index], shift, order=1, mode="nearest") if np.abs(shift).max() > 0.1 else slices[index]

    def _compute_resampled_count(self) -> int:
        gaps, median_mm = self._gaps, compute_median_gap(self._gaps)
        if gaps.max() > max(_MAX_INTERPOLATED_GAP_MM, _MAX_INTERPOLATED_STEPS * median_mm) + _ROUNDING_MM:
            raise GeometryError(
                f"Slices are missing: there is a gap of {gaps.max():.3g} mm where the median is {median_mm:.3g} mm. "
                "Copy or export the whole series again."
            )
        # The 10% quantile keeps the resolution of a thin-slice range, and ignores outliers.
        fine_gap_mm = np.quantile(gaps, 0.1, method="higher")
        return max(2, round(gaps.sum() / gaps[np.abs(gaps - fine_gap_mm) <= _ROUNDING_MM].mean()) + 1)


def compute_median_gap(gaps: np.ndarray) -> float:
    return float(np.quantile(gaps, 0.5, method="lower")) if gaps.size else 0.0
