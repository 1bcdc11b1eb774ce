"""NIfTI, NRRD and MetaImage files."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from lesioncad.errors import CorruptFileError, GeometryError, UnsupportedInputError
from lesioncad.imaging.dicom.headers import is_dicom
from lesioncad.imaging.image import LPS_TO_RAS, Image, SourceMetadata
from lesioncad.imaging.limits import check_ct_size
from lesioncad.imaging.nifti import NO_ORIENTATION_NOTE, check_nifti_geometry, read_nifti
from lesioncad.imaging.reader_utils import to_itk_path, translate_decoder_errors

_ITK_READERS = {".nrrd": "NrrdImageIO", ".nhdr": "NrrdImageIO", ".mha": "MetaImageIO", ".mhd": "MetaImageIO"}
_SUFFIXES = (".nii.gz", ".nii", *_ITK_READERS)
_MM_PER_UNIT = {b"cm": 10, b"m": 1000, b"um": 0.001, b"microns": 0.001}
_FIELD_WITH_COMMA = re.compile(
    rb"(?im)^(spacings|ElementSpacing|ElementSize|Offset|Origin|Position|TransformMatrix|Orientation|Rotation)"
    rb" *(?:=|:(?!=)).*,"
)


def get_volume_stem(path: Path) -> str | None:
    """Return the name of a volume file without its extensions, or None for any other file."""
    return next((path.name[: -len(suffix)] for suffix in _SUFFIXES if path.name.lower().endswith(suffix)), None)


def read_volume(path: Path, check_size: Callable[[Sequence[int]], None] = check_ct_size) -> Image:
    """Read a volume file with its values and axis order unchanged. `check_size` receives the header's 3D shape."""

    def check_shape(shape: Sequence[int]) -> None:
        if (count := prod(shape[:-3])) > 1:
            raise UnsupportedInputError(
                f"{path.name} holds {count} values per voxel (time points, phases, channels or layers). "
                "Save one as a scalar volume."
            )
        check_size(shape[-3:])

    with translate_decoder_errors(path):
        if path.suffix.lower() in _ITK_READERS:
            return _read_with_itk(path, check_shape)[0]
        return read_nifti(path, check_shape)


def read_volume_layers(path: Path) -> list[Image]:
    """Read a volume file that may have several values per voxel, as a .seg.nrrd with overlapping segments does."""
    if get_volume_stem(path) is None:
        raise UnsupportedInputError(f"{path.name} is not a DICOM, NIfTI, NRRD or MetaImage file. Convert it to one.")
    if path.suffix.lower() not in _ITK_READERS:
        return [read_volume(path)]
    with translate_decoder_errors(path):
        return _read_with_itk(path, lambda shape: check_ct_size((*shape[-3:], prod(shape[:-3]))))


def check_header_geometry(path: Path) -> None:
    """Raise InputError if a volume file's header has geometry that ITK would misread silently. Other files pass."""
    if path.suffix.lower() in _ITK_READERS:
        if field := _FIELD_WITH_COMMA.search(_read_file_prefix(path)):
            raise CorruptFileError(
                f"{path.name} has a comma in its {field[1].decode()} field. Write its numbers with decimal points."
            )
    elif get_volume_stem(path) is not None and not is_dicom(path):
        with translate_decoder_errors(path):
            check_nifti_geometry(path)


def check_has_spacing(path: Path) -> None:
    """Raise GeometryError if an NRRD or MetaImage header has no spacing, for which ITK would assume 1 mm."""
    fields = rb"(?im)^(space directions|spacings|ElementSpacing|ElementSize) *[:=]"
    if path.suffix.lower() in _ITK_READERS and not re.search(fields, _read_file_prefix(path)):
        raise GeometryError(
            f"{path.name} states no voxel size, so nothing in it can be measured. Save it with its spacing."
        )


def read_mm_per_unit(path: Path) -> float:
    """Return the mm per length unit of an NRRD file, which ITK and Slicer ignore, or 1 for other formats."""
    unit = path.suffix.lower() in _ITK_READERS and re.search(
        rb'(?m)^(?:space )?units: *"(\w+)"', _read_file_prefix(path)
    )
    return _MM_PER_UNIT.get(unit[1], 1) if unit else 1


def read_header_spacing(path: Path) -> np.ndarray:
    """Return the (i, j, k) spacing of an NRRD or MetaImage file, in the file's units."""
    return np.array(_read_header(path).GetSpacing())


def read_header_fields(path: Path) -> dict[str, str]:
    """Return the key-value fields of an NRRD or MetaImage header. Other formats have none."""
    if path.suffix.lower() not in _ITK_READERS:
        return {}
    header = _read_header(path)
    return {key: header.GetMetaData(key) for key in header.GetMetaDataKeys()}


def _read_header(path: Path) -> Any:
    with translate_decoder_errors(path):
        reader = _create_itk_reader(path)
        reader.ReadImageInformation()
    return reader


def list_data_files(path: Path) -> list[Path]:
    """Return the voxel files of a detached header (.mhd, .nhdr): one file, a list, or a numbered series."""
    if path.suffix.lower() not in (".mhd", ".nhdr"):
        return []
    field = re.search(rb"(?ims)^(?:ElementDataFile|data ?file) *[:=](.*)", _read_file_prefix(path))
    names = os.fsdecode(field[1]).splitlines() if field and b"\0" not in field[1] else []
    patterns = (re.sub(r"%\d*d(\S*).*", r"*\1", glob.escape(name.strip())) for name in names if name.strip())
    return [path.parent / name for pattern in patterns for name in sorted(glob.glob(pattern, root_dir=path.parent))]  # noqa: PTH207


def _read_file_prefix(path: Path) -> bytes:
    with translate_decoder_errors(path), path.open("rb") as file:
        return file.read(2**16)


def _create_itk_reader(path: Path) -> Any:
    """Return a SimpleITK ImageFileReader of `path`."""
    import SimpleITK as sitk  # it is slow to import

    reader = sitk.ImageFileReader()
    reader.SetImageIO(_ITK_READERS[path.suffix.lower()])
    reader.SetFileName(to_itk_path(path))
    return reader


def _read_with_itk(path: Path, check_shape: Callable[[Sequence[int]], None]) -> list[Image]:
    """Return an Image for each component of a vector volume, or for each index along a fourth axis."""
    from SimpleITK import GetArrayFromImage

    is_nrrd, start = path.suffix.lower() in (".nrrd", ".nhdr"), _read_file_prefix(path)
    if len(start) >= 512 and (b"NRRD" if is_nrrd else b"NDims") not in start:
        raise UnsupportedInputError(
            f"{path.name} is not {'an NRRD' if is_nrrd else 'a MetaImage'} file, despite its extension. "
            "Give it its real extension."
        )
    check_header_geometry(path)
    # MetaIO does not validate NDims, and crashes on an invalid value.
    if path.suffix.lower() in (".mha", ".mhd") and not re.search(rb"NDims *= *[234]\s", _read_file_prefix(path)):
        raise ValueError("invalid NDims")
    reader = _create_itk_reader(path)
    try:
        reader.ReadImageInformation()
        shape = (reader.GetNumberOfComponents(), 1, *reader.GetSize()[::-1])
        check_shape(shape)
        volume = reader.Execute()
    except RuntimeError:
        if path.suffix.lower() not in (".mhd", ".nhdr"):
            raise
        raise CorruptFileError(
            f"{path.name} is corrupt, or the data file that it names is missing or truncated. Copy both again."
        ) from None
    rank = volume.GetDimension()
    axes = min(rank, 3)
    matrix = np.eye(4)
    matrix[:axes, :axes] = (np.reshape(volume.GetDirection(), (rank, rank)) * volume.GetSpacing())[:axes, :axes]
    matrix[:axes, 3] = volume.GetOrigin()[:axes]
    matrix[:3] *= read_mm_per_unit(path)
    is_oriented = re.search(
        rb"(?im)^(space directions|TransformMatrix|Orientation|Rotation) *[:=]", _read_file_prefix(path)
    )
    source = SourceMetadata(notes=() if is_oriented else (NO_ORIENTATION_NOTE,))
    array = GetArrayFromImage(volume)
    layers = (np.moveaxis(array, -1, 0) if shape[0] > 1 else array).reshape(-1, *shape[-3:])
    return [Image(layer, LPS_TO_RAS @ matrix, source) for layer in layers]
