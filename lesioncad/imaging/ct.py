"""The CT reader."""

import os
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from lesioncad.atomic_write import StrPath
from lesioncad.errors import CorruptFileError, GeometryError, InputError, UnsupportedInputError
from lesioncad.imaging.case_discovery import find_ct_files
from lesioncad.imaging.dicom.headers import is_dicom
from lesioncad.imaging.dicom.pixels import read_frame, read_stored_pixels
from lesioncad.imaging.dicom.series_selection import select_stack
from lesioncad.imaging.dicom.slices import SliceIndex, read_slice_headers
from lesioncad.imaging.dicom.stacks import Stack, group_by, group_into_stacks
from lesioncad.imaging.hounsfield import check_hounsfield, convert_volume_to_hounsfield, to_hounsfield
from lesioncad.imaging.image import LPS_TO_RAS, Image, SourceMetadata
from lesioncad.imaging.reader_utils import (
    create_corrupt_file_error,
    list_files,
    require_existing_path,
    suppress_pydicom_warnings,
    translate_decoder_errors,
)
from lesioncad.imaging.slice_numbering import SliceNumbering
from lesioncad.imaging.volume_files import check_has_spacing, get_volume_stem, read_volume

_SUPPORTED_FORMATS_HINT = "Choose a directory of DICOM slices, or a NIfTI, NRRD or MetaImage file."
NO_GEOMETRY_NOTE = (
    "The voxels measure exactly 1 mm and start at 0, as when a file has lost its geometry. "
    "If it has, every size is wrong: convert the scan again."
)


@suppress_pydicom_warnings()
def read_ct(path: StrPath | Sequence[StrPath], *, series: str | int | None = None) -> Image:
    """Read a CT as int16 Hounsfield units from DICOM or from a NIfTI, NRRD or MetaImage file.

    For DICOM, `path` is a directory, a list of files, or one slice, which selects the stack that contains it. `series`
    is a stack's label, series number or SeriesInstanceUID; by default, `select_stack` ranks the stacks.
    """
    if not isinstance(path, str | os.PathLike):
        files = [Path(file) for file in path]
    elif require_existing_path(path).is_dir():
        files = list_files(Path(path))
    else:
        files = list(find_ct_files(Path(path)))
    if len(files) == 1 and get_volume_stem(files[0]) is None and not is_dicom(files[0]):
        raise UnsupportedInputError(
            f"{files[0].name} is {'not a CT file' if files[0].stat().st_size else 'empty'}. {_SUPPORTED_FORMATS_HINT}"
        )
    slice_index = read_slice_headers(files)
    volume_files = [file for file in files if get_volume_stem(file) is not None]
    if len(volume_files) == 1 and slice_index == SliceIndex():
        ct = convert_volume_to_ct(read_volume(volume_files[0]))
        check_has_spacing(volume_files[0])
        return ct
    return read_stack(*select_valid_stack(slice_index, series))


def convert_volume_to_ct(volume: Image) -> Image:
    """Validate the shape, spacing and values of `volume`, and return a copy in int16 Hounsfield units."""
    if min(volume.array.shape) == 1:
        raise UnsupportedInputError(f"This is a single slice or 2D image, not a CT volume. {_SUPPORTED_FORMATS_HINT}")
    if not 0.01 < volume.spacing.min() <= volume.spacing.max() < 100:
        raise GeometryError(f"The voxel size must be 0.01 to 100 mm, but is {volume.spacing.round(5)}. Correct it.")
    has_default_geometry = np.array_equal(np.abs(volume.ijk_to_ras), np.eye(4))
    source = replace(
        volume.source, modality="CT", notes=volume.source.notes + (NO_GEOMETRY_NOTE,) * has_default_geometry
    )
    return Image(convert_volume_to_hounsfield(volume.array), volume.ijk_to_ras, source)


def select_valid_stack(slice_index: SliceIndex, series: str | int | None = None) -> tuple[Stack, list[str]]:
    """Return the stack to read and notes on its selection. Raise InputError if any of its files is corrupt."""
    if not slice_index.slices:
        raise _create_no_slices_error(slice_index)
    stack, notes = select_stack(group_into_stacks(slice_index.slices), series)
    for series_uid, file in slice_index.corrupt_files:
        if stack.first.series_uid.startswith(series_uid) and file.parent in {path.parent for path in stack.files}:
            raise slice_index.errors_by_file.get(file) or create_corrupt_file_error(file)
    return stack, notes


def read_stack(stack: Stack, notes: list[str]) -> Image:
    """Decode the slices of `stack` onto a regular grid. `notes` are added to the image's metadata."""
    grid, plane = stack.build_grid(), stack.common_plane
    with translate_decoder_errors(stack.first.file):
        slices = np.empty((len(stack.slices), *grid.shape[1:]), np.int16)

    def decode_file(indices: list[int]) -> None:
        file, location = stack.slices[indices[0]].file, stack.slices[indices[0]].pixel_location
        frames = read_frame(file, location)[None] if location else read_stored_pixels(file)
        for index in indices:
            dicom_slice = stack.slices[index]
            hounsfield = to_hounsfield(
                frames[dicom_slice.frame], dicom_slice.slope, dicom_slice.intercept, dicom_slice.padding
            )
            slices[index] = plane.resample_slice(dicom_slice, hounsfield) if plane else hounsfield

    with ThreadPoolExecutor(int(os.environ.get("LESIONCAD_THREADS") or min(8, os.cpu_count() or 1))) as pool:
        list(pool.map(decode_file, group_by(range(len(slices)), lambda index: stack.slices[index].file)))
    files_without_rescale = [dicom_slice.file for dicom_slice in stack.slices if not dicom_slice.has_rescale]
    if 0 < len(files_without_rescale) < len(stack.slices):
        raise CorruptFileError(
            f"{files_without_rescale[0].name} lacks the rescale that other slices have. Export the series again."
        )
    check_hounsfield(slices)
    return Image(grid.resample_slices(slices), grid.ijk_to_ras, create_stack_metadata(stack, notes + grid.notes))


def create_stack_metadata(stack: Stack, notes: list[str]) -> SourceMetadata:
    frames = tuple((dicom_slice.instance_uid, dicom_slice.frame) for dicom_slice in stack.slices)
    return SourceMetadata(
        stack.files,
        notes=tuple(notes),
        slice_mm=stack.slice_mm,
        dicom_frames=frames,
        modality="CT",
        study_date=stack.first.study_date,
        patient_digest=stack.first.patient_digest,
        slice_numbering=_create_slice_numbering(stack),
    )


def _create_slice_numbering(stack: Stack) -> SliceNumbering:
    is_multi_frame = len(stack.files) < len(stack.slices)
    slices = sorted(stack.slices, key=lambda dicom_slice: dicom_slice.position @ stack.normal)
    return SliceNumbering(
        tuple((LPS_TO_RAS[:3, :3] @ stack.normal).tolist()),
        tuple(round(float(dicom_slice.position @ stack.normal), 3) for dicom_slice in slices),
        tuple(dicom_slice.series_number for dicom_slice in slices),
        tuple(dicom_slice.frame + 1 if is_multi_frame else dicom_slice.instance_number for dicom_slice in slices),
    )


def _create_no_slices_error(slice_index: SliceIndex) -> InputError:
    """Return the most frequent reason why the files yielded no CT slice."""
    if errors := [error for _, error in slice_index.validation_errors]:
        counts = Counter(map(str, errors))
        return max(errors, key=lambda error: counts[str(error)])
    if slice_index.corrupt_files:
        return create_corrupt_file_error(slice_index.corrupt_files[0][1])
    return UnsupportedInputError(
        f"The input has no DICOM CT slices and is not one volume file. {_SUPPORTED_FORMATS_HINT}"
    )
