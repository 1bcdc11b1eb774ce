"""An index of the CT slices in a set of files, built from their headers."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.tag import Tag

from lesioncad.errors import GeometryError, InputError, UnsupportedInputError
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.element_scanner import RawHeader, scan_header
from lesioncad.imaging.dicom.headers import get_float, get_floats, get_string
from lesioncad.imaging.dicom.pixels import PixelFormat, PixelLocation, get_pixel_format
from lesioncad.imaging.hounsfield import EIGHT_BIT_MESSAGE
from lesioncad.imaging.limits import check_ct_size
from lesioncad.imaging.reader_utils import create_corrupt_file_error, translate_decoder_errors

_CT_CLASSES = (uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage)
_PROJECTIONS = {"MIP", "MINIP", "MIN_IP", "MAXIMUM", "MINIMUM"}
_MATERIAL_UNIT = re.compile(r"[MU]G ?/|MGML|Z_EFF|^(EDW?|PCT)$", re.IGNORECASE)
_MAX_POSITION_MM = 1e6


def _parse_tags(keywords: str) -> tuple[int, ...]:
    return tuple(int(Tag(keyword)) for keyword in keywords.split())


_INSTANCE_TAGS = _parse_tags("ImagePositionPatient SOPInstanceUID InstanceNumber AcquisitionNumber")
_ENHANCED_TAGS = _parse_tags("SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence FrameAcquisitionNumber")
_SERIES_TAGS = _parse_tags("""
    SOPClassUID Modality ImageType FrameType StudyInstanceUID StudyDate SeriesInstanceUID SeriesNumber StackID
    PatientID PatientName TemporalPositionIndex TemporalPositionIdentifier ConvolutionKernel
    ContrastBolusAgent ContrastBolusAgentAdministered ContrastBolusAgentSequence
    ImageOrientationPatient PixelSpacing SliceThickness RescaleSlope RescaleIntercept RescaleType
    Rows Columns NumberOfFrames SamplesPerPixel PhotometricInterpretation BitsAllocated BitsStored PixelRepresentation
    PixelPaddingValue PixelPaddingRangeLimit
""")
# No other top-level element is read, so an attribute that `_parse_slices` uses must be listed above.
_ALL_TAGS = frozenset(_INSTANCE_TAGS + _ENHANCED_TAGS + _SERIES_TAGS)


@dataclass(frozen=True, eq=False)
class Slice:
    """A single-frame CT file, or one frame of an enhanced one. Geometry is in LPS mm."""

    file: Path = field(repr=False)
    frame: int
    position: np.ndarray
    steps: np.ndarray  # (2, 3): the vectors to the next column and the next row
    shape: tuple[int, int]
    thickness_mm: float  # 0 if absent
    slope: float
    intercept: float
    has_rescale: bool
    padding: tuple[int, int] | None
    study_uid: str = field(repr=False)
    study_date: date | None = field(repr=False)
    patient_digest: str = field(repr=False)
    series_uid: str = field(repr=False)
    instance_uid: str = field(repr=False)
    series_number: int
    acquisition: int
    phase: str  # the other attributes that distinguish reconstructions within a series
    instance_number: int
    kernel: str
    has_contrast: bool
    is_projection: bool
    pixel_location: PixelLocation | None = field(default=None, repr=False)  # None if the header must be parsed again


@dataclass
class SliceIndex:
    slices: list[Slice] = field(default_factory=list)
    # (SeriesInstanceUID, path); the UID is empty if it could not be read.
    corrupt_files: list[tuple[str, Path]] = field(default_factory=list)
    errors_by_file: dict[Path, InputError] = field(default_factory=dict)  # for corrupt files that are not truncated
    # (StudyInstanceUID, reason) for each skipped image.
    validation_errors: list[tuple[str, InputError]] = field(default_factory=list)


def read_slice_headers(files: Iterable[Path]) -> SliceIndex:
    """Index the CT slices in `files`. Non-DICOM files and DICOM objects without an image are skipped."""
    slice_index, files = SliceIndex(), list(files)
    templates: dict[tuple, tuple[Slice, PixelFormat]] = {}  # by the raw values of all other tags than _INSTANCE_TAGS
    for file in files:
        raw_header = scan_header(file, _ALL_TAGS)
        key = tuple(item for item in raw_header.values.items() if item[0] not in _INSTANCE_TAGS) if raw_header else ()
        if raw_header and key in templates and (dicom_slice := _instantiate_slice(*templates[key], file, raw_header)):
            slice_index.slices.append(dicom_slice)
        elif headers.is_dicom(file):
            template = _add_file(slice_index, file)
            if raw_header and template:
                templates[key] = template
    slice_index.corrupt_files += [("", file) for file in _find_empty_slice_files(files, slice_index.slices)]
    return slice_index


def _add_file(slice_index: SliceIndex, file: Path) -> tuple[Slice, PixelFormat] | None:
    """Parse `file` with pydicom, and add its slices or its error to `slice_index`.

    Return its slice and pixel format if it can be the template for other single-frame files.
    """
    try:
        header = headers.read_dataset(file, tags=list(_ALL_TAGS))
    except InputError:
        header = Dataset()
    modality, series_uid = get_string(header, "Modality"), get_string(header, "SeriesInstanceUID")
    if not headers.get_shape(header):
        if "CT".startswith(modality) and headers.may_have_sop_class(file, _CT_CLASSES):
            slice_index.corrupt_files.append((series_uid, file))
        return None
    if modality in ("SEG", "RTDOSE"):
        return None
    try:
        with translate_decoder_errors(file):
            slices = _parse_slices(file, header)
            pixel_format = None if any(tag in header for tag in _ENHANCED_TAGS) else get_pixel_format(header)
    except _TruncatedHeaderError:
        slice_index.corrupt_files.append((series_uid, file))
    except InputError as error:
        slice_index.validation_errors.append((get_string(header, "StudyInstanceUID"), error.with_traceback(None)))
        is_original = {"ORIGINAL", "AXIAL"} <= set(get_string(header, "ImageType").split())
        if isinstance(error, headers.InvalidNumberError) or (isinstance(error, _MissingGeometryError) and is_original):
            slice_index.corrupt_files.append((series_uid, file))
            slice_index.errors_by_file[file] = error
    else:
        slice_index.slices += slices
        return (slices[0], pixel_format) if pixel_format else None
    return None


def _instantiate_slice(template: Slice, pixel_format: PixelFormat, file: Path, raw_header: RawHeader) -> Slice | None:
    """Return `template` with the `_INSTANCE_TAGS` of `raw_header`, or None if one of them is invalid."""
    position_text, instance_uid, instance_number, acquisition = (
        raw_header.values.get(tag, b"").strip(b"\0 ") for tag in _INSTANCE_TAGS
    )
    with suppress(ValueError):
        position = [float(coordinate) for coordinate in position_text.split(b"\\")]
        if len(position) == 3 and all(abs(coordinate) <= _MAX_POSITION_MM for coordinate in position):
            return replace(
                template,
                file=file,
                position=np.array(position),
                instance_uid=instance_uid.decode("ascii"),
                instance_number=int(instance_number or 0),
                acquisition=int(acquisition or 0),
                pixel_location=PixelLocation(pixel_format, raw_header.pixel_offset, raw_header.pixel_length),
            )
    return None


def _find_empty_slice_files(files: list[Path], slices: list[Slice]) -> list[Path]:
    """Return the empty or zero-filled `files` that are named like `slices`, as a failed copy leaves them."""

    def get_name_pattern(file: Path) -> tuple[Path, str]:
        return file.parent, ".dcm" if file.suffix.lower() == ".dcm" else re.sub(r"\d+", "0", file.name)

    slice_files = {dicom_slice.file for dicom_slice in slices}
    patterns = set(map(get_name_pattern, slice_files))
    return [
        file
        for file in files
        if file not in slice_files and get_name_pattern(file) in patterns and not any(headers.read_file_prefix(file))
    ]


class _TruncatedHeaderError(InputError):
    """The header ends after Rows and Columns."""


class _MissingGeometryError(GeometryError):
    """A slice has no valid geometry. Skipping it at either end of a series would go unnoticed."""


def _parse_slices(file: Path, header: Dataset) -> list[Slice]:
    if get_string(header, "Modality") != "CT" and (
        get_string(header, "Modality") or headers.get_sop_class(header) not in _CT_CLASSES
    ):
        raise UnsupportedInputError(
            f"These images are {headers.get_modality_name(header)}, not CT. Choose a CT series."
        )
    if "LOCALIZER" in get_string(header, "ImageType"):
        raise UnsupportedInputError("These images are scouts, not CT slices. Choose the axial series.")
    if not headers.get_value(header, "BitsStored"):
        raise _TruncatedHeaderError
    if get_float(header, "BitsStored") <= 8 or get_float(header, "SamplesPerPixel") > 1:
        raise UnsupportedInputError(EIGHT_BIT_MESSAGE)
    shape = headers.get_shape(header) or (0, 0)
    check_ct_size((headers.get_frame_count(header), *shape))
    try:
        slices = [
            _parse_slice(file, index, frame, shape) for index, frame in enumerate(headers.iterate_frame_headers(header))
        ]
    except headers.InvalidNumberError as error:
        raise headers.InvalidNumberError(f"{file.name}: {error}") from None
    if len(slices) != headers.get_frame_count(header):
        raise create_corrupt_file_error(file)
    return slices


def parse_frame_geometry(file: Path, header: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the first pixel's LPS position (3,), and the vectors to the next column and row (2, 3), in mm."""
    position, spacing = get_floats(header, "ImagePositionPatient", 3), get_floats(header, "PixelSpacing", 2)
    orientation = get_floats(header, "ImageOrientationPatient", 6)
    if position is None or spacing is None or orientation is None or not _is_plausible(position, spacing, orientation):
        raise _MissingGeometryError(
            f"{file.name} lacks a valid position, orientation or pixel spacing, so nothing in it can be measured. "
            "Export the original series again."
        )
    directions = orientation.reshape(2, 3)
    return position, directions * (spacing[::-1] / np.linalg.norm(directions, axis=1))[:, None]


def _parse_slice(file: Path, frame: int, header: Dataset, shape: tuple[int, int]) -> Slice:
    if _MATERIAL_UNIT.search(get_string(header, "RescaleType")):
        raise UnsupportedInputError(
            "These images are a map of iodine or another material, not HU. Choose the CT series."
        )
    position, steps = parse_frame_geometry(file, header)
    image_type = get_string(header, "FrameType") or get_string(header, "ImageType")
    kernel = get_string(header, "ConvolutionKernel")
    temporal_positions = get_string(header, "TemporalPositionIndex"), get_string(header, "TemporalPositionIdentifier")
    return Slice(
        file=file,
        frame=frame,
        position=position,
        steps=steps,
        shape=shape,
        thickness_mm=get_float(header, "SliceThickness"),
        slope=get_float(header, "RescaleSlope") or 1,
        intercept=get_float(header, "RescaleIntercept"),
        has_rescale=bool(get_string(header, "RescaleIntercept")),
        padding=headers.get_padding_range(header),
        study_uid=get_string(header, "StudyInstanceUID"),
        study_date=headers.get_study_date(header),
        patient_digest=headers.compute_patient_digest(header),
        series_uid=get_string(header, "SeriesInstanceUID"),
        instance_uid=get_string(header, "SOPInstanceUID"),
        series_number=_get_series_number(header),
        acquisition=int(get_float(header, "FrameAcquisitionNumber") or get_float(header, "AcquisitionNumber")),
        phase=" ".join([image_type, kernel, *temporal_positions, get_string(header, "StackID")]),
        instance_number=int(get_float(header, "InstanceNumber")),
        kernel=kernel,
        has_contrast=_has_contrast(header),
        is_projection=not _PROJECTIONS.isdisjoint(image_type.split()),
    )


def _get_series_number(header: Dataset) -> int:
    """Return SeriesNumber, or 0 if it is invalid: it only labels a series, which its UID identifies."""
    with suppress(headers.InvalidNumberError):
        return int(get_float(header, "SeriesNumber"))
    return 0


def _has_contrast(header: Dataset) -> bool:
    if administered := get_string(header, "ContrastBolusAgentAdministered"):
        return administered == "YES"
    is_named = get_string(header, "ContrastBolusAgent").upper() not in ("", "NONE", "NO")
    return is_named or bool(headers.get_sequence(header, "ContrastBolusAgentSequence"))


def _is_plausible(position: np.ndarray, spacing: np.ndarray, orientation: np.ndarray) -> bool:
    if (
        np.abs(position).max() > _MAX_POSITION_MM
        or np.abs(orientation).max() > 1.01
        or not 0.01 < min(spacing) <= max(spacing) < 20
    ):
        return False
    directions = orientation.reshape(2, 3)
    return bool(np.abs(directions @ directions.T - np.eye(2)).max() < 0.02)
