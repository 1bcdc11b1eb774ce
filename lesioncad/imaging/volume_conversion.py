"""Conversion of a volume that Slicer has loaded to the Image that a reader would return."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.errors import UnsupportedInputError
from lesioncad.imaging.case_discovery import find_ct_files
from lesioncad.imaging.ct import convert_volume_to_ct, select_valid_stack
from lesioncad.imaging.dicom.headers import get_shape, is_dicom
from lesioncad.imaging.dicom.mammogram_metadata import (
    is_valid_pixel_size,
    parse_side_and_view,
    read_mammogram_header,
    read_mammogram_metadata,
)
from lesioncad.imaging.dicom.slices import read_slice_headers
from lesioncad.imaging.dicom.source_matching import matches_source_series
from lesioncad.imaging.geometry_correction import correct_geometry_from_dicom
from lesioncad.imaging.grid import Grid
from lesioncad.imaging.hounsfield import convert_volume_to_hounsfield
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.imaging.intensity_lut import IntensityLut, apply_lut, is_related_by_lut
from lesioncad.imaging.limits import check_ct_size
from lesioncad.imaging.mammogram import (
    PixelSize,
    check_single_view,
    copy_volume_geometry,
    create_mammogram,
    read_mammogram,
)
from lesioncad.imaging.raster_formats import RASTER_SUFFIXES, is_dpi_spacing, to_grayscale
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.imaging.volume_files import (
    check_has_spacing,
    check_header_geometry,
    read_header_spacing,
    read_mm_per_unit,
)

EDITED_PIXELS_NOTE = "The pixels are no longer the DICOM file's, so they were read without its lookup tables."


@suppress_pydicom_warnings()
def convert_ct_volume(
    array: np.ndarray, ijk_to_ras: ArrayLike, files: Iterable[StrPath] = (), has_verified_geometry: bool = False
) -> Image:
    """Return `array[k, j, i]` as a CT in Hounsfield units, reread from DICOM if Slicer stacked it incorrectly.

    `files` are the volume's source files, if known. `has_verified_geometry` is true if its matrix once matched these
    files, so that any later difference is a user transform.
    """
    if array.ndim != 3:
        raise UnsupportedInputError("This is a color or vector volume, not a CT. Choose a scalar volume.")
    check_ct_size(array.shape)
    volume, existing_files = Image(array, ijk_to_ras), _filter_existing_files(files)
    if existing_files:
        check_header_geometry(existing_files[0])
    if existing_files and np.allclose(volume.spacing, 1):  # any other spacing was stated or entered
        check_has_spacing(existing_files[0])
    if existing_files and (unit := _get_unit_mm(volume, existing_files[0])) != 1:
        return convert_volume_to_ct(Image(array, np.diag([unit, unit, unit, 1]) @ ijk_to_ras))
    if dicom_files := [file for file in existing_files if is_dicom(file)]:
        stack, notes = select_valid_stack(
            read_slice_headers(find_ct_files(dicom_files[0]) if len(dicom_files) == 1 else dicom_files)
        )
        if matches_source_series(stack, volume):
            return correct_geometry_from_dicom(volume, stack, notes, has_verified_geometry)
    return convert_volume_to_ct(volume)


def build_ct_from_slices(array: np.ndarray, origins: ArrayLike, i_step: ArrayLike, j_step: ArrayLike) -> Image:
    """Resample the slices of `array` onto a regular grid, for an acquisition transform without source files.

    `origins` is (slices, 3) in RAS mm. `i_step` and `j_step` are the RAS vectors to the next column and the next row.
    """
    grid = Grid(np.asarray(origins, float), np.array([i_step, j_step], float), array.shape[1:])
    return Image(
        grid.resample_slices(convert_volume_to_hounsfield(array)),
        grid.ijk_to_ras,
        SourceMetadata(notes=tuple(grid.notes), modality="CT"),
    )


@suppress_pydicom_warnings()
def convert_mammogram_volume(
    array: np.ndarray,
    ijk_to_ras: ArrayLike,
    files: Iterable[StrPath] = (),
    pixel_mm: PixelSize = None,
    lut: IntensityLut | None = None,
) -> Image:
    """Return the (1, rows, columns) `array` as a mammogram with the volume's origin and directions.

    `pixel_mm` overrides the pixel size. A DICOM file in `files` is reread, because Slicer's readers differ in inversion
    and ignore magnification and VOI LUTs. If the file no longer exists, `lut` replaces its presentation.
    """
    check_single_view(array.shape)
    volume = Image(to_grayscale(array[0])[None], ijk_to_ras)
    file = next(iter(_filter_existing_files(files)), None)
    if file and pixel_mm is None:
        check_header_geometry(file)
    spacing = volume.spacing[:2] * (_get_unit_mm(volume, file) if file else 1)
    if file and is_dicom(file) and get_shape(read_mammogram_header(file)) == array.shape[1:3]:
        metadata = read_mammogram_metadata(file)
        if pixel_mm is None and not (metadata.pixel_mm or metadata.pixel_size_error) and is_valid_pixel_size(spacing):
            pixel_mm = tuple(spacing)  # the user entered it in Slicer
        mammogram = _apply_pixel_edits(read_mammogram(file, pixel_mm), volume.array[0])
    else:
        # The DPI of a raster file is usually a printer default, not the film's resolution.
        has_dpi_spacing = file and file.suffix.lower() in RASTER_SUFFIXES and is_dpi_spacing(file, spacing[0])
        side, view = parse_side_and_view(file.stem if file else "")
        source = SourceMetadata(side=side, view=view)
        pixels = apply_lut(volume.array[0], lut) if lut else volume.array[0]
        mammogram = create_mammogram(pixels, None if has_dpi_spacing else spacing, pixel_mm, source)
    return copy_volume_geometry(volume, mammogram)


def _apply_pixel_edits(from_file: Image, volume_pixels: np.ndarray) -> Image:
    """Return `from_file`, or an Image of `volume_pixels` if the user flipped, filtered or blanked these in Slicer."""
    if is_related_by_lut(volume_pixels, from_file.array[0]):
        return from_file
    source = SourceMetadata(side=from_file.source.side, view=from_file.source.view, study_date=from_file.study_date)
    edited = create_mammogram(volume_pixels, from_file.spacing[:2], None, source)
    source = replace(
        edited.source,
        pixel_size_origin=from_file.source.pixel_size_origin,
        notes=(EDITED_PIXELS_NOTE, *edited.source.notes),
    )
    return Image(edited.array, from_file.ijk_to_ras, source)


def _get_unit_mm(volume: Image, file: Path) -> float:
    """Return the mm per unit of the spacing of `volume`: that of `file`, unless the spacing was already converted."""
    unit = read_mm_per_unit(file)
    return unit if unit != 1 and np.allclose(volume.spacing[:2], read_header_spacing(file)[:2], atol=0) else 1


def _filter_existing_files(files: Iterable[StrPath]) -> list[Path]:
    return [Path(file) for file in files if Path(file).is_file()]
