"""The DICOM SEG: a binary segment for each lesion, on the source frames."""

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes

import lesioncad
from lesioncad.export.dicom.lesions import Lesion
from lesioncad.export.dicom.patient_study import PRODUCT_NAME, create_series_arguments
from lesioncad.export.dicom.references import create_placeholder_headers, update_source_references
from lesioncad.export.dicom.source import DicomSource, Frame
from lesioncad.findings.codes import CATEGORY, get_finding_code, get_site_code

_SERIES_NUMBER = 9001


def create_segmentation(source: DicomSource, lesions: list[Lesion]) -> Dataset:
    """highdicom scans every frame for every segment, so it gets 1 x 1 frames, and the pixels are filled in after."""
    segmented_frames = {frame for lesion in lesions for frame in lesion.patches}
    frames = [frame for frame in source.frames if frame in segmented_frames]
    is_segment_in_frame = np.array([[frame in lesion.patches for lesion in lesions] for frame in frames], np.uint8)
    dataset = hd.seg.Segmentation(
        source_images=create_placeholder_headers(source, frames),
        pixel_array=is_segment_in_frame[:, None, None],
        segmentation_type=hd.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_create_segment_description(lesion) for lesion in lesions],
        content_label="LESIONCAD",
        content_description="Outlines of lesions",
        **create_series_arguments(_SERIES_NUMBER, "outlines"),
    )
    _set_pixel_data(dataset, update_source_references(source, frames, dataset), lesions)
    dataset.SegmentsOverlap = "YES" if any(_has_overlap(frame, lesions) for frame in frames) else "NO"
    if not source.is_ct:
        dataset.PatientOrientation = None  # required where there is no frame of reference, and may be empty
    return dataset


def _set_pixel_data(dataset: Dataset, source_frames: list[Frame], lesions: list[Lesion]) -> None:
    """`source_frames` holds the source frame of each frame of `dataset`."""
    dataset.Rows, dataset.Columns = source_frames[0].grid.array.shape[1:]
    masks = np.zeros((len(source_frames), 1, dataset.Rows, dataset.Columns), bool)
    for mask, frame, groups in zip(masks, source_frames, dataset.PerFrameFunctionalGroupsSequence, strict=True):
        # A single segment may be identified in the shared functional groups instead.
        index = groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber - 1 if len(lesions) > 1 else 0
        box, inside = lesions[index].patches[frame]
        mask[box] = inside
    bits = np.packbits(masks, bitorder="little").tobytes()
    dataset.PixelData = bits + bytes(len(bits) % 2)


def _has_overlap(frame: Frame, lesions: list[Lesion]) -> bool:
    is_covered = np.zeros(frame.grid.array.shape, bool)
    for box, inside in (lesion.patches[frame] for lesion in lesions if frame in lesion.patches):
        if is_covered[box][inside].any():
            return True
        is_covered[box] |= inside
    return False


def _create_segment_description(lesion: Lesion) -> hd.seg.SegmentDescription:
    finding = lesion.finding
    is_manual = finding.origin in ("drawn", "imported")
    is_automatic = finding.origin == "detected" and not finding.review.outline_edited
    algorithm = hd.AlgorithmIdentificationSequence(
        PRODUCT_NAME, codes.DCM.ArtificialIntelligence, lesioncad.__version__
    )
    return hd.seg.SegmentDescription(
        segment_number=lesion.segment_number,
        segment_label=lesion.tracking_id,
        segmented_property_category=CATEGORY,
        segmented_property_type=get_finding_code(finding),
        algorithm_type="MANUAL" if is_manual else "AUTOMATIC" if is_automatic else "SEMIAUTOMATIC",
        algorithm_identification=None if is_manual else algorithm,
        tracking_id=lesion.tracking_id,
        tracking_uid=lesion.tracking_uid,
        anatomic_regions=[site] if (site := get_site_code(finding)) else None,
        display_color=hd.color.CIELabColor.from_rgb(*finding.lesion_type.color),
    )
