"""In-plane resampling for a series whose field of view or matrix size changes between slices."""

import numpy as np
from scipy import ndimage as ndi

from lesioncad.imaging.dicom.slices import Slice
from lesioncad.imaging.hounsfield import AIR_HU


class CommonPlane:
    """The pixel grid of the finest of some parallel slices, extended to cover all of them.

    `steps` is (2, 3): the LPS vectors in mm to the next column and the next row. `shape` is (rows, columns).
    """

    def __init__(self, slices: list[Slice]) -> None:
        reference = min(slices, key=lambda dicom_slice: np.linalg.norm(dicom_slice.steps))
        self.steps = reference.steps
        self._lps_to_ij = np.linalg.pinv(self.steps)
        corners = np.concatenate([_compute_corners(dicom_slice) for dicom_slice in slices])
        ij = (corners - reference.position) @ self._lps_to_ij
        low, high = ij.min(axis=0).round(), ij.max(axis=0).round()
        self._origin = reference.position + low @ self.steps
        self.shape: tuple[int, ...] = tuple((high - low + 1).astype(int).tolist()[::-1])

    def get_origin(self, dicom_slice: Slice) -> np.ndarray:
        """Return the LPS position of the grid's first pixel in the plane of `dicom_slice`."""
        return dicom_slice.position + (self._origin - dicom_slice.position) @ self._lps_to_ij @ self.steps

    def resample_slice(self, dicom_slice: Slice, hounsfield: np.ndarray) -> np.ndarray:
        """Return the slice's pixels `hounsfield` on this grid, interpolated linearly, with air outside the slice."""
        lps_to_ij = np.linalg.pinv(dicom_slice.steps)
        matrix = (self.steps @ lps_to_ij).T[::-1, ::-1].round(9)
        offset = ((self.get_origin(dicom_slice) - dicom_slice.position) @ lps_to_ij)[::-1].round(6)
        return ndi.affine_transform(hounsfield, matrix, offset, self.shape, order=1, mode="grid-constant", cval=AIR_HU)


def _compute_corners(dicom_slice: Slice) -> np.ndarray:
    """Return the LPS positions of the four corner pixels, as (4, 3)."""
    ij = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(dicom_slice.shape[::-1]) - 1)
    return dicom_slice.position + ij @ dicom_slice.steps
