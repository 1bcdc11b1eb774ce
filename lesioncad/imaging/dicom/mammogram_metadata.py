"""Validation of a mammogram's DICOM header, and its pixel size, side and view."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from unicodedata import normalize

import numpy as np
from pydicom import Dataset, uid

from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.burned_in_text import SCANNED_DOCUMENT_MESSAGE
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.headers import get_float, get_floats, get_sequence, get_string
from lesioncad.imaging.dicom.presentation import is_for_processing
from lesioncad.imaging.limits import check_mammogram_size
from lesioncad.imaging.reader_utils import (
    create_corrupt_file_error,
    suppress_pydicom_warnings,
    translate_decoder_errors,
)

# Digitized films use any of these modalities.
PROJECTION_MODALITIES = ("MG", "RG", "OT", "SC", "CR", "DX", "DF", "XC", "")
_TOMOSYNTHESIS_CLASSES = (
    uid.BreastTomosynthesisImageStorage,
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
)
_MAX_MAGNIFICATION = 3
# Each view's SNOMED CT code, and the SNOMED RT code that most devices still write.
_VIEWS = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "XCCL": ("399192008", "R-1024A"),
    "XCCM": ("399101009", "R-1024B"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
}
_LETTERS = r"A-Z\u00c0-\u024f\u1e00-\u1eff"  # Latin only: Chinese and Japanese names have no separator before the view
_SIDE_AND_VIEW = re.compile(
    rf"(?<![{_LETTERS}])(?:(?P<before>L|R|LEFT|RIGHT)(?:[ _-]+(?:BREAST|DM|CM|MG))?[ _-]*)?"
    rf"(?P<view>{'|'.join(_VIEWS)})(?![{_LETTERS}])(?=[ _-]+(?P<after>L|R|LEFT|RIGHT)(?![{_LETTERS}0-9])|)"
)
_HEXADECIMAL_ID = re.compile(r"(?<![A-Z0-9])[0-9A-F]*\d[A-F]+\d[0-9A-F]*(?![A-Z0-9])")  # may hold "CC" or "FB"


@dataclass(frozen=True)
class MammogramMetadata:
    pixel_mm: tuple[float, float] | None  # (column, row), in the breast
    pixel_size_origin: str
    pixel_size_error: str  # why pixel_mm is None although the header has a pixel size
    row_to_column_ratio: float
    side: str
    view: str
    patient_orientation: str  # the directions of rows and columns, such as "A R"
    is_for_processing: bool
    study_uid: str = field(repr=False)


@suppress_pydicom_warnings()
def read_mammogram_metadata(path: Path) -> MammogramMetadata:
    """Read the metadata of a DICOM mammogram without decoding its pixels. Raise InputError for other images."""
    return parse_mammogram_metadata(path, read_mammogram_header(path))


def read_mammogram_header(path: Path) -> Dataset:
    """Return the flattened header of a 2D mammogram. Raise InputError for any other DICOM object."""
    header = headers.read_dataset(path)
    modality, body_part = get_string(header, "Modality"), get_string(header, "BodyPartExamined").upper()
    if modality not in PROJECTION_MODALITIES:
        raise UnsupportedInputError(
            f"{path.name} is {headers.get_modality_name(header)}, not a mammogram. Choose a mammogram."
        )
    if get_string(header, "ConversionType") == "SD":
        raise UnsupportedInputError(SCANNED_DOCUMENT_MESSAGE)
    if modality in ("CR", "DX") and body_part and not re.search("BREAST|MAM", body_part):
        raise UnsupportedInputError(
            f"{path.name} is a radiograph of another body part, not a mammogram. Choose a mammogram."
        )
    image_type = get_string(header, "ImageType")
    is_tomosynthesis = headers.get_sop_class(header) in _TOMOSYNTHESIS_CLASSES or re.search(
        r"\bTOMO(?!_2D)", image_type
    )
    if headers.get_frame_count(header) > 1 or (is_tomosynthesis and "GENERATED_2D" not in image_type):
        raise UnsupportedInputError(
            f"{path.name} is tomosynthesis or another multi-frame image. Choose the study's 2D or synthesized view."
        )
    if (shape := headers.get_shape(header)) is None:
        raise create_corrupt_file_error(path)
    check_mammogram_size(*shape)
    with translate_decoder_errors(path):
        return next(headers.iterate_frame_headers(header))


def parse_mammogram_metadata(path: Path, header: Dataset) -> MammogramMetadata:
    """Return the metadata in `header`. Side and view fall back to descriptions and then to the name of `path`."""
    description_keywords = ("PatientOrientation", "SeriesDescription", "ProtocolName")
    parsed_names = [
        parse_side_and_view(text)
        for text in (*(get_string(header, keyword) for keyword in description_keywords), path.stem)
    ]
    sides = [get_string(header, keyword) for keyword in ("ImageLaterality", "FrameLaterality", "Laterality")]
    codes = {get_string(item, "CodeValue") for item in get_sequence(header, "ViewCodeSequence")}
    views = [
        *(view for view, view_codes in _VIEWS.items() if codes.intersection(view_codes)),
        get_string(header, "ViewPosition"),
    ]
    pixel_mm, origin, pixel_size_error = None, "", ""
    try:
        pixel_mm, origin = _get_pixel_size(header)
    except headers.InvalidNumberError as error:  # the user can still enter the size
        pixel_size_error = str(error)
    aspect = None if pixel_mm else get_floats(header, "PixelAspectRatio", 2)
    return MammogramMetadata(
        pixel_mm=pixel_mm,
        pixel_size_origin=origin,
        pixel_size_error=pixel_size_error,
        row_to_column_ratio=float(aspect[0] / aspect[1]) if aspect is not None and aspect.min() > 0 else 1.0,
        side=next((side for side in (*sides, *(side for side, _ in parsed_names)) if side in ("L", "R")), ""),
        view=next((view for view in (*views, *(view for _, view in parsed_names)) if view in _VIEWS), ""),
        patient_orientation=get_string(header, "PatientOrientation"),
        is_for_processing=is_for_processing(header),
        study_uid=get_string(header, "StudyInstanceUID"),
    )


def parse_side_and_view(name: str) -> tuple[str, str]:
    """Return (side, view) from a `name` such as "LEFT_MLO", "L_DM_CC" or "rcc", with "" for a missing part."""
    matches = _SIDE_AND_VIEW.finditer(_HEXADECIMAL_ID.sub("", normalize("NFC", name).upper()))
    # A patient ID can contain a view name, so a match with a side takes precedence.
    best = max(matches, key=lambda match: (bool(match["before"]), bool(match["after"])), default=None)
    if best is None:
        return "", ""
    sides = {word[0] for word in best.group("before", "after") if word}  # two if one is a patient's initial
    return sides.pop() if len(sides) == 1 else "", best["view"]


def is_valid_pixel_size(pixel_mm: np.ndarray) -> bool:
    """Return whether `pixel_mm` is a real size. Software writes 0 or 1 mm if the size is unknown."""
    return bool(((pixel_mm >= 0.005) & (pixel_mm < 0.999)).all())


def _get_pixel_size(header: Dataset) -> tuple[tuple[float, float] | None, str]:
    """Return the (column, row) pixel size in mm in the breast, or None, and a description of its source.

    By PS3.3 10.7, PixelSpacing is already corrected if it differs from the size at the detector or on the film.
    """
    size_by_keyword = {
        keyword: size[::-1]
        for keyword in ("ImagerPixelSpacing", "NominalScannedPixelSpacing", "PixelSpacing")
        if (size := get_floats(header, keyword, 2)) is not None and is_valid_pixel_size(size)
    }
    if not size_by_keyword:
        return None, ""
    origin, size = next(iter(size_by_keyword.items()))
    if "PixelSpacing" in size_by_keyword and (
        origin == "PixelSpacing"
        or get_string(header, "PixelSpacingCalibrationType")
        or not np.allclose(size_by_keyword["PixelSpacing"], size, rtol=1e-3)
    ):
        origin, size = "PixelSpacing", size_by_keyword["PixelSpacing"]
    elif (factor := _get_magnification(header)) != 1:
        origin, size = f"{origin}, corrected for a magnification of {factor:.3g}", size / factor
    return (float(size[0]), float(size[1])), origin


def _get_magnification(header: Dataset) -> float:
    """Return the stated magnification factor, or else the ratio of the source distances, or else 1."""
    factor = get_float(header, "EstimatedRadiographicMagnificationFactor")
    if 1 <= factor <= _MAX_MAGNIFICATION:
        return factor
    ratio = get_float(header, "DistanceSourceToDetector") / (get_float(header, "DistanceSourceToPatient") or np.inf)
    if 1 <= ratio <= _MAX_MAGNIFICATION:
        return ratio
    if factor > _MAX_MAGNIFICATION:
        raise headers.InvalidNumberError(
            f"EstimatedRadiographicMagnificationFactor must be at most {_MAX_MAGNIFICATION}, but is {factor:g}."
        )
    return 1.0
