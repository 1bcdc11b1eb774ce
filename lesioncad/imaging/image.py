"""A 3D array with its position in patient space."""

from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from itertools import permutations, product
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.errors import InvalidArgumentError
from lesioncad.imaging.slice_numbering import SliceNumbering

Box = tuple[slice, ...]
"""A block of an image's array, as slices in [k, j, i] order."""

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])

Modality = Literal["CT", "MG"]
"""The DICOM codes of CT and mammography."""


@dataclass(frozen=True)
class SourceMetadata:
    """Metadata from a reader. `study_date` and the `dicom_` fields can identify a patient, so no report has them."""

    dicom_files: tuple[Path, ...] = field(default=(), repr=False)
    side: str = ""  # "L" or "R"
    view: str = ""  # "CC", "MLO", ...
    pixel_size_origin: str = ""
    slice_mm: float = 0.0  # the larger of SliceThickness and the median gap, before resampling
    notes: tuple[str, ...] = ()  # the reader's selections and conversions, for display
    # (SOPInstanceUID, frame index) of each slice, to detect files that were replaced after reading.
    dicom_frames: tuple[tuple[str, int], ...] = field(default=(), repr=False)
    modality: Modality | None = field(default=None, compare=False)
    study_date: date | None = field(default=None, repr=False)
    patient_orientation: str = ""  # of a DICOM mammogram: the directions of its rows and columns, such as "A R"
    patient_digest: str = field(default="", repr=False)  # of a DICOM CT; see `compute_patient_digest`
    slice_numbering: SliceNumbering | None = field(default=None, repr=False)  # of a DICOM CT


def validate_point(ras: ArrayLike) -> np.ndarray:
    """Return `ras` as a float array of shape (3,), or raise InvalidArgumentError."""
    point = np.asarray(ras, float)
    if point.shape != (3,) or not np.isfinite(point).all():
        raise InvalidArgumentError(f"ras must be 3 finite coordinates in mm, but is {ras!r}.")
    return point


class Image:
    """`array[k, j, i]` with the 4 x 4 matrix `ijk_to_ras` from voxel indices (i, j, k) to RAS mm."""

    def __init__(self, array: ArrayLike, ijk_to_ras: ArrayLike, source: SourceMetadata | None = None) -> None:
        self.array: np.ndarray = np.asarray(array)
        self.ijk_to_ras: np.ndarray = np.array(ijk_to_ras, dtype=float)
        self.source = source or SourceMetadata()
        if self.array.ndim != 3 or self.array.size == 0 or self.array.dtype.kind not in "biuf":
            raise InvalidArgumentError(
                f"array must be numeric, non-empty and 3D, but is {self.array.dtype} of shape {self.array.shape}. "
                "Give a mammogram as (1, rows, columns)."
            )
        matrix = self.ijk_to_ras
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or abs(np.linalg.det(matrix)) < 1e-12:
            raise InvalidArgumentError(
                "ijk_to_ras must be a finite, invertible 4 x 4 matrix. Check the image's spacing."
            )

    def __repr__(self) -> str:
        return f"Image(shape={self.array.shape}, spacing={self.spacing.round(3).tolist()})"

    @property
    def modality(self) -> Modality:
        """`source.modality` if it is set; otherwise "MG" for a single slice and "CT" for several."""
        return self.source.modality or ("MG" if len(self.array) == 1 else "CT")

    @property
    def is_mammogram(self) -> bool:
        return self.modality == "MG"

    @property
    def study_date(self) -> date | None:
        """The DICOM StudyDate, or None if the file has no valid one."""
        return self.source.study_date

    @cached_property
    def ras_to_ijk(self) -> np.ndarray:
        return np.linalg.inv(self.ijk_to_ras)

    @property
    def spacing(self) -> np.ndarray:
        """The voxel size in mm along i, j and k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def voxel_mm3(self) -> float:
        return float(abs(np.linalg.det(self.ijk_to_ras[:3, :3])))

    def to_ras(self, ijk: ArrayLike) -> np.ndarray:
        """Convert (i, j, k) indices of shape (..., 3) to RAS mm."""
        return _transform_points(self.ijk_to_ras, ijk)

    def to_ijk(self, ras: ArrayLike) -> np.ndarray:
        """Convert RAS positions of shape (..., 3) to fractional (i, j, k) indices."""
        return _transform_points(self.ras_to_ijk, ras)

    def find_voxel_index(self, ras: ArrayLike) -> tuple[int, ...] | None:
        """Return the [k, j, i] index of the voxel that contains `ras`, or None outside the image."""
        index = np.floor(self.to_ijk(ras)[::-1] + 0.5)
        is_inside = ((index >= 0) & (index < self.array.shape)).all()
        return tuple(index.astype(int).tolist()) if is_inside else None

    def find_slice_numbers(self, ras: ArrayLike) -> tuple[int, int] | None:
        """Return the DICOM series and image number of the CT slice at `ras`, or None if they are unknown."""
        numbering = self.source.slice_numbering
        numbers = numbering.find_numbers(ras, self.get_corners()) if numbering else None
        return numbers if numbers and numbers[1] else None

    def get_corners(self) -> np.ndarray:
        """Return the RAS positions of the image's outer corners, as (8, 3)."""
        return self.to_ras(list(product(*((-0.5, size - 0.5) for size in self.array.shape[::-1]))))

    def compute_bounding_box(self, points: ArrayLike) -> Box:
        """Return the voxels whose centers are within the index bounds of the (N, 3) RAS `points`. It can be empty."""
        kji = self.to_ijk(points)[:, ::-1]
        bounds = np.clip([np.ceil(kji.min(0)), np.floor(kji.max(0)) + 1], 0, self.array.shape)
        return tuple(map(slice, *bounds.astype(int).tolist()))

    def crop(self, box: Box) -> "Image":
        """Return a view of the voxels in `box`, at the same positions."""
        matrix = self.ijk_to_ras.copy()
        matrix[:3, 3] = self.to_ras([part.start or 0 for part in box[::-1]])
        return self._create_derived_image(self.array[box], matrix)

    def with_array(self, array: ArrayLike) -> "Image":
        """Return an Image of `array` with this one's matrix and metadata."""
        return self._create_derived_image(array, self.ijk_to_ras)

    def to_canonical(self) -> "Image":
        """Return a permuted and flipped view whose i, j and k are closest to left, posterior and superior."""
        right, anterior, superior = np.abs(self.ijk_to_ras[:3, :3] / self.spacing).tolist()
        order = max(permutations(range(3)), key=lambda axes: right[axes[0]] + anterior[axes[1]] + superior[axes[2]])
        array = self.array.transpose([2 - axis for axis in order[::-1]])
        matrix = self.ijk_to_ras[:, [*order, 3]]
        for axis, sign in enumerate((-1, -1, 1)):
            if matrix[axis, axis] * sign < 0:
                array = np.flip(array, 2 - axis)
                matrix[:, 3] += matrix[:, axis] * (array.shape[2 - axis] - 1)
                matrix[:, axis] *= -1
        return self._create_derived_image(array, matrix)

    def _create_derived_image(self, array: ArrayLike, ijk_to_ras: np.ndarray) -> "Image":
        """Return an Image with this one's metadata and modality, whatever the shape of `array`."""
        source = self.source if self.source.modality else replace(self.source, modality=self.modality)
        return Image(array, ijk_to_ras, source)


def _transform_points(matrix: np.ndarray, points: ArrayLike) -> np.ndarray:
    return np.asarray(points, dtype=float) @ matrix[:3, :3].T + matrix[:3, 3]
