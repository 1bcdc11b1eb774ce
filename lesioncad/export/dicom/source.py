"""The DICOM images that an Image was read from, and their geometry."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.errors import CorruptFileError, GeometryError, UnsupportedInputError
from lesioncad.export.dicom.patient_study import PatientStudy, copy_patient_and_study, get_or_derive_uid
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.mammogram_metadata import PROJECTION_MODALITIES
from lesioncad.imaging.dicom.slices import Slice, read_slice_headers
from lesioncad.imaging.dicom.stacks import Stack
from lesioncad.imaging.image import LPS_TO_RAS, Image

_MOVED_MESSAGE = (
    "The volume was moved, resized or resampled after it was loaded, so it no longer lies on its DICOM images. "
    "Load the original again to export DICOM."
)
_REPLACED_MESSAGE = (
    "The DICOM files were replaced or damaged after the image was read, and may now be another patient's. "
    "Put the original files back to export DICOM."
)


@dataclass(frozen=True, eq=False)
class Frame:
    grid: Image  # one slice, without values
    instance_uid: str
    series_uid: str
    number: int | None  # in a multi-frame file


@dataclass(frozen=True, eq=False)
class DicomSource:
    patient_study: PatientStudy
    sop_class_uid: str
    frames: list[Frame]
    frame_of_reference_uid: str | None  # a mammogram has none
    side: str = ""
    is_lossy: bool = False

    @property
    def is_ct(self) -> bool:
        return self.frame_of_reference_uid is not None

    @cached_property
    def _ras_to_slice_index(self) -> np.ndarray:
        """The last spatial row of each frame's RAS-to-IJK matrix, as (frames, 4)."""
        return np.linalg.inv([frame.grid.ijk_to_ras for frame in self.frames])[:, 2]

    def compute_slice_offsets(self, ras: ArrayLike) -> np.ndarray:
        """Return the signed distance in slices from each frame to the positions `ras` (..., 3), as (..., frames)."""
        return np.asarray(ras) @ self._ras_to_slice_index[:, :3].T + self._ras_to_slice_index[:, 3]

    def find_nearest_frame(self, ras: ArrayLike) -> Frame:
        return self.frames[int(np.abs(self.compute_slice_offsets(ras)).argmin())]


def require_dicom_source(image: Image) -> None:
    if not image.source.dicom_files:
        raise UnsupportedInputError(
            "The source is not DICOM, so there is no study for a DICOM SEG and report to join. "
            "Use the original DICOM files, or export the label map and the report instead."
        )


def read_dicom_source(image: Image) -> DicomSource:
    require_dicom_source(image)
    header = headers.read_dataset(image.source.dicom_files[0])
    if not headers.get_string(header, "SOPInstanceUID") or not headers.get_sop_class(header):
        raise UnsupportedInputError(
            "The source has no SOP UIDs, so no DICOM object can refer to it. Export it again with them."
        )
    if headers.get_string(header, "SOPInstanceUID") != image.source.dicom_frames[0][0]:
        raise CorruptFileError(_REPLACED_MESSAGE)
    patient_study, is_lossy = (
        copy_patient_and_study(header),
        headers.get_string(header, "LossyImageCompression") == "01",
    )
    series_uid = get_or_derive_uid(header, "SeriesInstanceUID")
    if image.is_mammogram and headers.get_string(header, "Modality") in PROJECTION_MODALITIES:
        if image.array.shape[1:] != headers.get_shape(header):
            raise GeometryError(_MOVED_MESSAGE)
        frame = Frame(image, headers.get_string(header, "SOPInstanceUID"), series_uid, None)
        return DicomSource(patient_study, headers.get_sop_class(header), [frame], None, image.source.side, is_lossy)
    stack = _read_source_stack(image)
    is_multi_frame = "NumberOfFrames" in header and "PerFrameFunctionalGroupsSequence" in header
    slice_step = stack.normal * stack.median_gap_mm
    frames = [
        Frame(
            _create_frame_grid(dicom_slice, slice_step),
            dicom_slice.instance_uid,
            dicom_slice.series_uid or series_uid,
            dicom_slice.frame + 1 if is_multi_frame else None,
        )
        for dicom_slice in stack.slices
    ]
    frame_of_reference = get_or_derive_uid(header, "FrameOfReferenceUID")
    return DicomSource(patient_study, headers.get_sop_class(header), frames, frame_of_reference, is_lossy=is_lossy)


def _read_source_stack(image: Image) -> Stack:
    """Return the stack in the source files, after checking that `image` is all of it or a block of it."""
    expected_frames = set(image.source.dicom_frames)
    slices = [
        dicom_slice
        for dicom_slice in read_slice_headers(image.source.dicom_files).slices
        if (dicom_slice.instance_uid, dicom_slice.frame) in expected_frames
    ]
    if len(slices) < len(image.source.dicom_frames):
        raise CorruptFileError(_REPLACED_MESSAGE)
    stack = Stack(slices)
    if stack.common_plane:
        raise UnsupportedInputError(
            "The field of view changes within this series, and a DICOM SEG needs one pixel grid. "
            "Analyze one acquisition with --series, or export the label map and the report."
        )
    grid = stack.build_grid()
    corners = Image(np.broadcast_to(False, grid.shape), grid.ijk_to_ras).to_ijk(image.get_corners()) + 0.5
    is_inside = (corners > -0.2).all() and (corners < np.array(grid.shape[::-1]) + 0.2).all()
    if not is_inside:
        raise GeometryError(_MOVED_MESSAGE)
    return stack


def _create_frame_grid(dicom_slice: Slice, slice_step: np.ndarray) -> Image:
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([*dicom_slice.steps, slice_step, dicom_slice.position])
    return Image(np.broadcast_to(False, (1, *dicom_slice.shape)), LPS_TO_RAS @ matrix)
