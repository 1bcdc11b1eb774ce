"""The mammogram reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.errors import AmbiguousInputError, GeometryError, InvalidArgumentError, UnsupportedInputError
from lesioncad.imaging.burned_in_text import check_is_not_document
from lesioncad.imaging.case_discovery import find_mammograms
from lesioncad.imaging.dicom.headers import get_string, get_study_date, is_dicom
from lesioncad.imaging.dicom.mammogram_metadata import (
    is_valid_pixel_size,
    parse_mammogram_metadata,
    parse_side_and_view,
    read_mammogram_header,
)
from lesioncad.imaging.dicom.pixels import read_stored_pixels
from lesioncad.imaging.dicom.presentation import apply_presentation
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.imaging.limits import check_mammogram_size
from lesioncad.imaging.raster_formats import is_inverted, read_raster_image
from lesioncad.imaging.reader_utils import require_existing_path, suppress_pydicom_warnings, translate_decoder_errors
from lesioncad.imaging.volume_files import get_volume_stem, read_volume

PixelSize = float | Sequence[float] | None

_MAX_EXTENT_MM = 2000


class UnknownPixelSizeError(GeometryError):
    """The file has no valid pixel size, and `pixel_mm` was not given."""


@suppress_pydicom_warnings()
def read_mammogram(path: StrPath, pixel_mm: PixelSize = None) -> Image:
    """Read a mammogram as a (1, rows, columns) Image in which dense tissue is bright.

    `path` is a file, or a directory with one image. `pixel_mm`, one size or (column, row), overrides the header's.
    """
    file = _find_single_mammogram(Path(path)) if require_existing_path(path).is_dir() else Path(path)
    if is_dicom(file):
        return _read_dicom(file, pixel_mm)
    side, view = parse_side_and_view(file.stem)
    source = SourceMetadata(side=side, view=view)
    if get_volume_stem(file) is None:
        return create_mammogram(read_raster_image(file), None, pixel_mm, source)
    volume = read_volume(file, check_single_view)
    return copy_volume_geometry(volume, create_mammogram(volume.array[0], volume.spacing[:2], pixel_mm, source))


def copy_volume_geometry(volume: Image, mammogram: Image) -> Image:
    """Return `mammogram` with the origin and directions of `volume` and its own pixel size."""
    matrix = volume.ijk_to_ras.copy()
    matrix[:3, :3] *= mammogram.spacing / volume.spacing
    return Image(mammogram.array, matrix, mammogram.source)


def create_mammogram(
    pixels: np.ndarray, spacing: np.ndarray | None, pixel_mm: PixelSize, source: SourceMetadata
) -> Image:
    """Return a mammogram from 2D `pixels` that have no DICOM header, inverted if their background is white.

    `spacing` is the file's (column, row) pixel size in mm, which `pixel_mm` overrides.
    """
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels.astype(np.float32), nan=0, posinf=0, neginf=0)
    if pixels.min() < 0:
        pixels = pixels.astype(np.float32) - pixels.min()
    if is_inverted(pixels):
        pixels = pixels.max() - pixels
        source = replace(source, notes=("The background was white, so the image was inverted.",))
    _check_not_blank(pixels)
    check_is_not_document(pixels)
    header_mm = spacing if spacing is not None and is_valid_pixel_size(spacing) else None
    size, source = _resolve_pixel_size(
        pixels.shape, header_mm, pixel_mm, replace(source, pixel_size_origin="the volume's spacing")
    )
    return _create_image(pixels, size, source)


def check_single_view(shape: Sequence[int]) -> None:
    """Raise InputError unless `shape` is (1, rows, columns) and within the size limit."""
    if shape[0] > 1:
        raise UnsupportedInputError(
            f"This is a volume of {shape[0]} slices, such as CT or tomosynthesis, not a mammogram. Choose a 2D view."
        )
    check_mammogram_size(*shape[1:3])


def _read_dicom(file: Path, pixel_mm: PixelSize) -> Image:
    header = read_mammogram_header(file)
    metadata = parse_mammogram_metadata(file, header)
    if metadata.pixel_size_error and pixel_mm is None:
        raise UnknownPixelSizeError(
            f"{metadata.pixel_size_error} Or give the pixel size with --pixel-mm (pixel_mm in Python)."
        )
    stored = read_stored_pixels(file)[0]
    _check_not_blank(stored)
    with translate_decoder_errors(file):
        pixels, notes = apply_presentation(stored, header)
    check_is_not_document(pixels)
    frames = ((get_string(header, "SOPInstanceUID"), 0),)
    source = SourceMetadata(
        (file,),
        metadata.side,
        metadata.view,
        metadata.pixel_size_origin,
        notes=tuple(notes),
        dicom_frames=frames,
        study_date=get_study_date(header),
        patient_orientation=metadata.patient_orientation,
    )
    return _create_image(
        pixels, *_resolve_pixel_size(pixels.shape, metadata.pixel_mm, pixel_mm, source, metadata.row_to_column_ratio)
    )


def _resolve_pixel_size(
    shape: tuple[int, ...],
    header_mm: np.ndarray | tuple[float, float] | None,
    user_mm: PixelSize,
    source: SourceMetadata,
    row_to_column_ratio: float = 1,
) -> tuple[np.ndarray, SourceMetadata]:
    """Return the validated (column, row) pixel size in mm, `user_mm` or else `header_mm`, and the updated `source`."""
    if isinstance(user_mm, int | float | np.number):
        user_mm = (
            float(user_mm),
            float(user_mm) * (row_to_column_ratio if header_mm is None else header_mm[1] / header_mm[0]),
        )
    if user_mm is None and header_mm is None:
        raise UnknownPixelSizeError(
            "The file does not state its pixel size, so nothing in it can be measured. "
            "Give the size in millimetres with --pixel-mm (pixel_mm in Python), for example 0.05 or 0.1."
        )
    try:
        size = np.broadcast_to(np.asarray(header_mm if user_mm is None else user_mm, float), 2)
    except (TypeError, ValueError):
        raise InvalidArgumentError("pixel_mm must be one number of millimetres, or two: (column, row).") from None
    if not (size >= 0.005).all() or (size * shape[::-1]).max() > _MAX_EXTENT_MM:
        raise GeometryError(
            f"A pixel size of {size[0]:g} x {size[1]:g} mm is implausible for {shape[1]} x {shape[0]} pixels. "
            "Give it in millimetres, for example 0.05 for 50 microns."
        )
    if user_mm is None:
        return size, source
    notes = source.notes
    if header_mm is not None and not np.allclose(header_mm, size, rtol=0.01):
        notes += (f"The given pixel size of {size[0]:g} mm was used in place of the file's {header_mm[0]:.4g} mm.",)
    return size, replace(source, pixel_size_origin="given by the user", notes=notes)


def _create_image(pixels: np.ndarray, size: np.ndarray, source: SourceMetadata) -> Image:
    return Image(pixels[None], np.diag([-size[0], -size[1], 1, 1]), replace(source, modality="MG"))


def _check_not_blank(pixels: np.ndarray) -> None:
    if pixels.min() == pixels.max():
        raise UnsupportedInputError("The image is blank: all its pixels have one value. Export it again.")


def _find_single_mammogram(directory: Path) -> Path:
    cases = find_mammograms(directory)
    if len(cases) > 1:
        names = ", ".join(case.path.name for case in cases[:8])
        raise AmbiguousInputError(f"The directory holds {len(cases)} images ({names}). Choose one of them.")
    return cases[0].path
