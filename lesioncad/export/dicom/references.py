"""References to the source images, and the minimal headers that highdicom takes in their place."""

import numpy as np
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.valuerep import format_number_as_ds

from lesioncad.export.dicom.source import DicomSource, Frame
from lesioncad.imaging.dicom.stacks import group_by
from lesioncad.imaging.image import LPS_TO_RAS

_PLACEHOLDER_UID_ROOT = "2.25."
_REFERENCE_TAGS = Tag("ReferencedSOPClassUID"), Tag("ReferencedSOPInstanceUID")


def create_evidence_header(source: DicomSource, frame: Frame) -> Dataset:
    """Return a header with only valid values, since highdicom rejects or copies the source's invalid ones."""
    header = Dataset(dict(source.patient_study.attributes.items()))
    header.SOPClassUID = uid.CTImageStorage if source.is_ct else uid.SecondaryCaptureImageStorage
    header.SOPInstanceUID = frame.instance_uid
    header.SeriesInstanceUID = frame.series_uid
    return header


def format_decimal_strings(values: np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(value), 8) + 0.0) for value in values]


def create_placeholder_headers(source: DicomSource, frames: list[Frame]) -> list[Dataset]:
    """Return a header of a 1 x 1 image for each of `frames`, with its geometry and a UID that encodes its index."""
    grid = frames[0].grid
    template = create_evidence_header(source, source.frames[0])
    del template.SOPInstanceUID
    template.Rows = template.Columns = 1
    template.PixelSpacing = format_decimal_strings(grid.spacing[1::-1])
    template.SliceThickness = format_decimal_strings(grid.spacing[2:])  # highdicom needs it for a mammogram too
    template.LossyImageCompression = "01" if source.is_lossy else "00"
    if source.is_ct:
        directions = (LPS_TO_RAS @ grid.ijk_to_ras)[:3, :2] / grid.spacing[:2]
        template.FrameOfReferenceUID = source.frame_of_reference_uid
        template.ImageOrientationPatient = format_decimal_strings(directions.T.ravel())
        template.SpacingBetweenSlices = template.SliceThickness
    headers = [Dataset(dict(template.items())) for _ in frames]
    for index, (header, frame) in enumerate(zip(headers, frames, strict=True)):
        header.SOPInstanceUID = f"{_PLACEHOLDER_UID_ROOT}{index}"
        if source.is_ct:
            header.ImagePositionPatient = format_decimal_strings((LPS_TO_RAS @ frame.grid.ijk_to_ras)[:3, 3])
    return headers


def update_source_references(source: DicomSource, frames: list[Frame], segmentation: Dataset) -> list[Frame]:
    """Replace the references to the placeholder headers of `frames`. Return the source frame of each SEG frame."""
    per_frame_groups = segmentation.PerFrameFunctionalGroupsSequence
    references = [groups.DerivationImageSequence[0].SourceImageSequence[0] for groups in per_frame_groups]
    # Segments on one frame share a reference, so all are looked up before any is changed.
    indices = [int(reference.ReferencedSOPInstanceUID.removeprefix(_PLACEHOLDER_UID_ROOT)) for reference in references]
    for reference, index in zip(references, indices, strict=True):
        reference.update(create_reference(source.sop_class_uid, frames[index].instance_uid))
        if frames[index].number:
            reference.ReferencedFrameNumber = frames[index].number
    del segmentation.SourceImageSequence
    # Viewers load what is listed here, so it is the whole stack and not only the segmented slices.
    segmentation.ReferencedSeriesSequence = create_series_references(source, "ReferencedInstanceSequence")
    return [frames[index] for index in indices]


def create_series_references(source: DicomSource, instance_sequence_keyword: str) -> list[Dataset]:
    """Return an item for each series of `source`, which lists all its instances in the given sequence."""
    items = []
    for frames in group_by(source.frames, lambda frame: frame.series_uid):
        instance_uids = dict.fromkeys(frame.instance_uid for frame in frames)
        references = [create_reference(source.sop_class_uid, instance_uid) for instance_uid in instance_uids]
        items.append(series := Dataset())
        series.SeriesInstanceUID = frames[0].series_uid
        setattr(series, instance_sequence_keyword, references)
    return items


def create_reference(sop_class_uid: str, instance_uid: str) -> Dataset:
    """Raw elements are written without conversion, which matters because every slice of a series is referenced."""
    values = sop_class_uid.encode(errors="replace"), instance_uid.encode(errors="replace")
    padded_values = (value + bytes(len(value) % 2) for value in values)
    return Dataset(
        {
            tag: RawDataElement(tag, "UI", len(value), value, 0, False, True)
            for tag, value in zip(_REFERENCE_TAGS, padded_values, strict=True)
        }
    )
