"""Conversion between volume nodes and arrays, and the metadata that is stored on the nodes."""

import json
import os
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from lesioncad.errors import InputError
from lesioncad.imaging import image_cache
from lesioncad.imaging.dicom.headers import get_string, is_dicom, read_dataset
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.imaging.intensity_lut import IntensityLut
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings
from lesioncad.imaging.slice_numbering import SliceNumbering

Node = Any  # slicer-core has no type stubs


_SOURCE_ATTRIBUTE = "LesionCAD.source"
_INTENSITY_LUT_ATTRIBUTE = "LesionCAD.greyCurve"
_VERIFIED_GEOMETRY_ATTRIBUTE = "LesionCAD.placed"
_STORED_FIELDS = ("side", "view", "pixel_size_origin", "patient_orientation", "slice_mm")
_MAX_CACHED_CHECKSUMS = 256

_checksum_by_modified_time: dict[int, str] = {}  # VTK's modification times are unique within a process


def get_voxels(data: vtk.vtkImageData) -> np.ndarray:
    """Return a view of the scalars of `data` as [k, j, i], with a last axis for multiple components."""
    flat = numpy_support.vtk_to_numpy(data.GetPointData().GetScalars())
    return flat.reshape(*data.GetDimensions()[::-1], *flat.shape[1:])


def set_voxels(data: vtk.vtkImageData, array: np.ndarray, first_ijk: tuple[int, ...] = (0, 0, 0)) -> None:
    sizes = array.shape[::-1]
    data.SetExtent([end for first, size in zip(first_ijk, sizes, strict=True) for end in (first, first + size - 1)])
    data.AllocateScalars(numpy_support.get_vtk_array_type(array.dtype), 1)
    get_voxels(data)[:] = array


def is_scalar_image(volume: Node) -> bool:
    """Return whether `volume` is a node with voxels and is not a label map."""
    if volume is None or not volume.IsA("vtkMRMLScalarVolumeNode") or volume.IsA("vtkMRMLLabelMapVolumeNode"):
        return False
    data = volume.GetImageData()
    return data is not None and data.GetPointData().GetScalars() is not None


def get_array(volume: Node) -> np.ndarray:
    if not is_scalar_image(volume):
        raise InputError("There is no image to analyze. Load one first.")
    return get_voxels(volume.GetImageData())


def compute_checksum(volume: Node) -> str:
    """Return the checksum of all voxels of `volume`. It is recomputed only after the image data was modified."""
    return cache_checksum(get_array(volume), volume.GetImageData().GetMTime())


def cache_checksum(array: np.ndarray, modified_time: int) -> str:
    """Return the checksum of `array`, cached under its vtkImageData's `modified_time`. Safe on any thread."""
    if (cached := _checksum_by_modified_time.get(modified_time)) is None:
        if len(_checksum_by_modified_time) >= _MAX_CACHED_CHECKSUMS:
            _checksum_by_modified_time.clear()
        cached = _checksum_by_modified_time[modified_time] = image_cache.compute_checksum(array)
    return cached


def get_valid_checksums(volume: Node) -> tuple[str, str]:
    """Return the checksums that a stored review of `volume` can have: the current one, and that of scene format 1."""
    return compute_checksum(volume), image_cache.compute_sampled_checksum(get_array(volume))


def get_matrix(getter: Any) -> np.ndarray:
    """Call `getter`, which fills a vtkMatrix4x4, and return the result as a 4 x 4 array."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def set_image(volume: Node, image: Image) -> None:
    data = vtk.vtkImageData()
    set_voxels(data, image.array.view(np.uint8) if image.array.dtype == bool else image.array)
    with slicer.util.NodeModify(volume):
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(image.ijk_to_ras))
        volume.SetAndObserveImageData(data)


def add_volume(scene: Node, image: Image, name: str) -> Node:
    """Add a scalar volume with the metadata of `image`, except its file paths, which may identify the patient."""
    volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    set_image(volume, image)
    volume.CreateDefaultDisplayNodes()
    store_source_metadata(volume, image.source)
    return volume


def set_window(volume: Node, width: float, level: float) -> None:
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().AutoWindowLevelOff()
    volume.GetDisplayNode().SetWindowLevel(width, level)


def store_source_metadata(volume: Node, source: SourceMetadata) -> None:
    fields = {name: getattr(source, name) for name in (*_STORED_FIELDS, "notes")}
    if source.patient_digest:
        fields["patient_digest"] = source.patient_digest
    if source.slice_numbering:
        fields["slice_numbering"] = source.slice_numbering
    if source.study_date:
        fields["study_date"] = source.study_date.isoformat()
    volume.SetAttribute(_SOURCE_ATTRIBUTE, json.dumps(fields))


def load_source_metadata(volume: Node) -> SourceMetadata:
    fields = json.loads(volume.GetAttribute(_SOURCE_ATTRIBUTE) or "{}")
    return SourceMetadata(
        **{name: fields[name] for name in _STORED_FIELDS if name in fields},
        patient_digest=fields.get("patient_digest", ""),
        slice_numbering=SliceNumbering(*map(tuple, fields["slice_numbering"])) if "slice_numbering" in fields else None,
        notes=tuple(fields.get("notes", ())),
        study_date=date.fromisoformat(fields["study_date"]) if "study_date" in fields else None,
    )


def store_intensity_lut(volume: Node, lut: IntensityLut) -> None:
    volume.SetAttribute(_INTENSITY_LUT_ATTRIBUTE, json.dumps({compute_checksum(volume): lut}))


def load_intensity_lut(volume: Node) -> IntensityLut | None:
    """Return the stored LUT, or None if the voxels have changed since it was stored."""
    lut_by_checksum = json.loads(volume.GetAttribute(_INTENSITY_LUT_ATTRIBUTE) or "{}")
    return next((lut for key, lut in lut_by_checksum.items() if key in get_valid_checksums(volume)), None)


def set_geometry_verified(volume: Node) -> None:
    volume.SetAttribute(_VERIFIED_GEOMETRY_ATTRIBUTE, "1")


def has_verified_geometry(volume: Node) -> bool:
    """Return whether the matrix of `volume` once matched its DICOM files."""
    return bool(volume.GetAttribute(_VERIFIED_GEOMETRY_ATTRIBUTE))


def get_source_files(volume: Node) -> list[Path]:
    """Return the files that Slicer read `volume` from, according to the DICOM database or the storage node."""
    database = getattr(slicer, "dicomDatabase", None)  # only the application has one
    uids = (volume.GetAttribute("DICOM.instanceUIDs") or "").split()
    names = [database.fileForInstance(uid) for uid in uids] if database is not None else []
    storage = volume.GetStorageNode()
    if not any(names) and storage is not None:
        names = [storage.GetFullNameFromNthFileName(n) for n in range(storage.GetNumberOfFileNames())]
        names = names or [storage.GetFullNameFromFileName()]
    files = [Path(os.fsdecode(name)) for name in names if name]
    return [] if uids and files and _is_replaced_file(files[0], uids) else files


def _is_replaced_file(file: Path, uids: list[str]) -> bool:
    """Return whether `file` is a DICOM instance that is not in `uids`, as after a change of media."""
    with suppress(InputError), suppress_pydicom_warnings():
        return is_dicom(file) and get_string(read_dataset(file), "SOPInstanceUID") not in uids
    return False
