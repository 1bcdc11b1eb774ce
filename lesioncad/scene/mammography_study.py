"""The side, view, study and display orientation of mammogram volumes. Slicer ignores PatientOrientation."""

from contextlib import suppress
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lesioncad.errors import InputError
from lesioncad.imaging.dicom.headers import is_dicom
from lesioncad.imaging.dicom.mammogram_metadata import parse_side_and_view, read_mammogram_metadata
from lesioncad.mammo.study.orientation import parse_orientation
from lesioncad.scene import transforms, volumes
from lesioncad.scene.volumes import Node

STUDY_ATTRIBUTE = "LesionCAD.study"
_ORIENTATION_ATTRIBUTE = "LesionCAD.orientation"


class _ViewMetadata(NamedTuple):
    side: str = ""
    view: str = ""
    orientation: str = ""  # PatientOrientation
    study_id: str = ""  # a digest of StudyInstanceUID, or a random ID that the user assigned


_header_by_modified_time: dict[int, _ViewMetadata] = {}  # of the image data, which is unique within a process


def is_single_slice(volume: Node) -> bool:
    return volumes.is_scalar_image(volume) and volume.GetImageData().GetDimensions()[2] == 1


def get_side_and_view(volume: Node) -> tuple[str, str]:
    """Return (side, view) as stored on `volume`, or else from its DICOM header or its name; "" where unknown."""
    metadata = _get_view_metadata(volume)
    return metadata.side, metadata.view


def get_study_id(volume: Node) -> str:
    """Return the ID that `volume` shares with the other views of its study, or "" if it is unknown."""
    return _get_view_metadata(volume).study_id


def get_patient_orientation(volume: Node) -> str:
    return _get_view_metadata(volume).orientation.removeprefix("unknown")


def store_view_metadata(volume: Node) -> None:
    """Store side, view, orientation and study ID on `volume`, so that a saved scene does not need the DICOM file."""
    if volume.GetAttribute(_ORIENTATION_ATTRIBUTE) is None:
        side, view, orientation, study_id = _get_view_metadata(volume)
        volumes.store_source_metadata(volume, replace(volumes.load_source_metadata(volume), side=side, view=view))
        volume.SetAttribute(_ORIENTATION_ATTRIBUTE, orientation or "unknown")
        volume.SetAttribute(STUDY_ATTRIBUTE, study_id)


def _get_view_metadata(volume: Node) -> _ViewMetadata:
    """Return the stored metadata. Until `store_view_metadata` was called, missing fields come from the header."""
    source, orientation = volumes.load_source_metadata(volume), volume.GetAttribute(_ORIENTATION_ATTRIBUTE)
    study_id = volume.GetAttribute(STUDY_ATTRIBUTE) or ""
    if orientation is not None:
        return _ViewMetadata(source.side, source.view, orientation, study_id)
    modified_time = volume.GetImageData().GetMTime()
    if modified_time not in _header_by_modified_time:
        _header_by_modified_time[modified_time] = _read_view_metadata(
            next(iter(volumes.get_source_files(volume)), None)
        )
    header = _header_by_modified_time[modified_time]
    side, view = parse_side_and_view(volume.GetName() or "")
    return _ViewMetadata(
        source.side or header.side or side,
        source.view or header.view or view,
        source.patient_orientation or header.orientation,
        study_id or header.study_id,
    )


def _read_view_metadata(file: Path | None) -> _ViewMetadata:
    with suppress(InputError):  # reading the image reports it
        if file is not None and is_dicom(file):
            metadata = read_mammogram_metadata(file)
            study_id = metadata.study_uid and sha256(metadata.study_uid.encode()).hexdigest()[:16]
            return _ViewMetadata(metadata.side, metadata.view, metadata.patient_orientation, study_id)
    return _ViewMetadata()


def compute_screen_axes(volume: Node) -> tuple[np.ndarray, np.ndarray]:
    """Return the RAS directions of screen right and screen up, with the chest wall inward and head or axilla on top."""
    side, _, orientation, _ = _get_view_metadata(volume)
    matrix = volumes.get_matrix(volume.GetIJKToRASMatrix)
    if transforms.is_linear(parent := volume.GetParentTransformNode()):
        matrix = transforms.get_matrix_to_world(parent) @ matrix
    i_direction, j_direction = (matrix[:3, :2] / np.linalg.norm(matrix[:3, :2], axis=0)).T
    if not side:
        return i_direction, -j_direction
    is_transposed, anterior_step, is_upside_down = parse_orientation(orientation, side)
    if is_transposed:
        i_direction, j_direction = j_direction, i_direction
    anterior = i_direction * (anterior_step or (1 if _is_brighter_at_left(volumes.get_array(volume)) else -1))
    return anterior if side == "L" else -anterior, j_direction if is_upside_down else -j_direction


def _is_brighter_at_left(array: np.ndarray) -> bool:
    rows, columns = array.shape[1:3]
    middle = array[0, rows // 3 : rows - rows // 3 : 1 + rows // 100, :: 1 + columns // 100]
    third = 1 + middle.shape[1] // 3
    return bool(np.median(middle[:, :third]) >= np.median(middle[:, -third:]))
