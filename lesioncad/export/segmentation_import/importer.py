"""Selection of the reader for a segmentation file or directory."""

from pathlib import Path

from pydicom import Dataset

from lesioncad.atomic_write import StrPath
from lesioncad.errors import GeometryError, InvalidArgumentError, UnsupportedInputError
from lesioncad.export.dicom.patient_study import PRODUCT_NAME
from lesioncad.export.segmentation_import.exported_review import list_referenced_uids, restore_findings
from lesioncad.export.segmentation_import.label_maps import read_label_segments
from lesioncad.export.segmentation_import.structure_sets import get_structure_set_references, read_structures
from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import LESION_TYPES, Kind
from lesioncad.imaging.dicom.headers import get_modality_name, get_string, is_dicom, read_dataset
from lesioncad.imaging.dicom.segmentation import get_source_instance_uids, read_seg_segments
from lesioncad.imaging.image import Image
from lesioncad.imaging.reader_utils import (
    list_files,
    require_existing_path,
    suppress_pydicom_warnings,
    translate_decoder_errors,
)
from lesioncad.review.segment_conversion import convert_segments, deduplicate_ids

_SELECTION_TAGS = ["Modality", "Manufacturer", "SOPInstanceUID"]


@suppress_pydicom_warnings()
def import_findings(path: StrPath, image: Image, *, kind: Kind | None = None) -> list[Finding]:
    """Return a measured finding for each connected component of each segment in `path`, on the grid of `image`.

    `path` is a DICOM SEG or RTSTRUCT, a directory of them, a .seg.nrrd file or a label map. A segment's name becomes
    `review.note`, and with its codes determines the kind unless `kind` is given. LesionCAD's own seg.dcm and sr.dcm,
    anywhere under the directory `path` or beside the file `path`, return the exported review.
    """
    path = require_existing_path(path)
    kinds = [key for key, lesion_type in LESION_TYPES.items() if lesion_type.modality == image.modality]
    if kind is not None and kind not in kinds:
        raise InvalidArgumentError(f"kind must be one of {kinds} for this image, but is {kind!r}.")
    if not path.is_dir() and not is_dicom(path):
        return convert_segments(read_label_segments(path, image), image, kind)
    # An archive gives each series its own subdirectory, so a SEG's report need not be beside it.
    report_directory = path if path.is_dir() else path.parent
    return deduplicate_ids(
        finding
        for file in _find_segmentation_files(path)
        for finding in _import_dicom_file(file, report_directory, image, kind)
    )


def _find_segmentation_files(path: Path) -> list[Path]:
    if path.is_dir():
        if files := list(_read_selection_headers(path, "SEG", "RTSTRUCT")):
            return files
        raise UnsupportedInputError(
            "The directory holds no DICOM SEG or RTSTRUCT. Choose the segmentation file itself."
        )
    header = read_dataset(path)
    if get_string(header, "Modality") in ("SEG", "RTSTRUCT"):
        return [path]
    if get_string(header, "Modality") != "SR":
        raise UnsupportedInputError(
            f"{path.name} is {get_modality_name(header)}, not a segmentation. Choose a DICOM SEG or RTSTRUCT."
        )
    referenced_uids = list_referenced_uids(header)
    siblings = _read_selection_headers(path.parent, "SEG")
    if files := [file for file, seg in siblings.items() if get_string(seg, "SOPInstanceUID") in referenced_uids]:
        return files[:1]
    raise UnsupportedInputError(
        f"{path.name} is a report without masks, and no DICOM SEG that it references is in its directory. "
        "Copy the SEG there."
    )


def _read_selection_headers(directory: Path, *modalities: str) -> dict[Path, Dataset]:
    """Return `_SELECTION_TAGS` of each DICOM file under `directory` that has one of `modalities`."""
    headers = {file: read_dataset(file, tags=_SELECTION_TAGS) for file in list_files(directory) if is_dicom(file)}
    return {file: header for file, header in headers.items() if get_string(header, "Modality") in modalities}


def _import_dicom_file(path: Path, report_directory: Path, image: Image, kind: Kind | None) -> list[Finding]:
    header = read_dataset(path)
    with translate_decoder_errors(path):
        if get_string(header, "Modality") == "RTSTRUCT":
            _check_same_scan(path, image, *get_structure_set_references(header))
            return convert_segments(read_structures(path, header, image), image, kind)
        _check_same_scan(path, image, {get_string(header, "FrameOfReferenceUID")}, get_source_instance_uids(header))
    segments = read_seg_segments(path, image)
    if get_string(header, "Manufacturer") != PRODUCT_NAME or kind is not None:
        return convert_segments(segments, image, kind)
    with translate_decoder_errors(path):
        return restore_findings(segments, header, _find_report(report_directory, header), image)


def _find_report(directory: Path, segmentation: Dataset) -> Dataset | None:
    """Return LesionCAD's report on `segmentation`, from the files under `directory`."""
    for file, header in _read_selection_headers(directory, "SR").items():
        is_own_report = get_string(header, "Manufacturer") == PRODUCT_NAME
        if is_own_report and segmentation.SOPInstanceUID in list_referenced_uids(report := read_dataset(file)):
            return report
    return None


def _check_same_scan(path: Path, image: Image, frame_of_reference_uids: set[str], instance_uids: set[str]) -> None:
    """Raise GeometryError if the references of `path` show that it belongs to another scan than the DICOM `image`."""
    source = image.source
    if not source.dicom_frames or instance_uids & {instance_uid for instance_uid, _ in source.dicom_frames}:
        return
    if image.is_mammogram:
        is_other_scan = bool(instance_uids)
    elif source.dicom_files and source.dicom_files[0].is_file():
        # Another reconstruction of the same acquisition shares the frame of reference.
        own_uid = get_string(read_dataset(source.dicom_files[0]), "FrameOfReferenceUID")
        is_other_scan = bool(own_uid and frame_of_reference_uids - {""} and own_uid not in frame_of_reference_uids)
    else:
        is_other_scan = False
    if is_other_scan:
        raise GeometryError(
            f"{path.name} references other images in another frame of reference, so it may be another patient's. "
            "Choose the image that it was drawn on."
        )
