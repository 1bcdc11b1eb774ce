"""The segments of a DICOM SEG, on an image's grid."""

from collections import defaultdict
from collections.abc import Container
from pathlib import Path

import numpy as np
from pydicom import Dataset

from lesioncad.errors import GeometryError, LimitExceededError
from lesioncad.imaging.dicom import headers
from lesioncad.imaging.dicom.headers import get_float, get_sequence, get_string
from lesioncad.imaging.dicom.pixels import read_stored_pixels
from lesioncad.imaging.dicom.slices import parse_frame_geometry
from lesioncad.imaging.grid import POSITION_TOLERANCE_MM
from lesioncad.imaging.image import LPS_TO_RAS, Image
from lesioncad.imaging.limits import MAX_CT_VOXELS
from lesioncad.imaging.masks import crop_to_bounding_box
from lesioncad.imaging.reader_utils import suppress_pydicom_warnings, translate_decoder_errors
from lesioncad.imaging.segments import Segment, merge_on_grid


@suppress_pydicom_warnings()
def read_seg_segments(path: Path, image: Image, numbers: Container[int] | None = None) -> list[Segment]:
    """Return the non-empty segments of a binary, fractional or label map SEG. Frames are resampled by position.

    `numbers` restricts the segments that are read.
    """
    header = headers.read_dataset(path)
    if headers.get_frame_count(header) * get_float(header, "Rows") * get_float(header, "Columns") > MAX_CT_VOXELS:
        raise LimitExceededError(f"{path.name} has more than {MAX_CT_VOXELS:,} pixels. Export fewer segments.")
    parts: dict[int, list[Image]] = defaultdict(list)
    with translate_decoder_errors(path):
        frames = list(headers.iterate_frame_headers(header))
        matrices = _compute_frame_matrices(path, frames, image)
        for frame, matrix, pixels in zip(frames, matrices, read_stored_pixels(path), strict=True):
            for number, is_inside in _split_frame_segments(frame, pixels):
                if numbers is None or number in numbers:
                    parts[number].append(crop_to_bounding_box(Image(is_inside[None], matrix)))
    descriptions = get_segment_descriptions(header)
    return [
        Segment(
            number,
            get_string(description := descriptions.get(number, Dataset()), "SegmentLabel"),
            merge_on_grid(parts[number], image, f"Segment {number} of {path.name}"),
            get_code_meanings(description),
        )
        for number in sorted(parts)
    ]


def get_segment_descriptions(header: Dataset) -> dict[int, Dataset]:
    """Return the items of SegmentSequence by segment number."""
    return {int(get_float(item, "SegmentNumber")): item for item in get_sequence(header, "SegmentSequence")}


def get_code_meanings(description: Dataset) -> tuple[str, ...]:
    """Return the meanings of the type and region codes in an item of SegmentSequence."""
    keywords = "SegmentedPropertyTypeCodeSequence", "AnatomicRegionSequence"
    return tuple(get_string(code, "CodeMeaning") for keyword in keywords for code in get_sequence(description, keyword))


def get_source_instance_uids(header: Dataset) -> set[str]:
    """Return the UIDs of the frames' source images, or else of all images that the SEG references."""
    derivations = [
        item
        for frame in get_sequence(header, "PerFrameFunctionalGroupsSequence")
        for item in get_sequence(frame, "DerivationImageSequence")
    ]
    images = [image for item in derivations for image in get_sequence(item, "SourceImageSequence")] or [
        image
        for item in get_sequence(header, "ReferencedSeriesSequence")
        for image in get_sequence(item, "ReferencedInstanceSequence")
    ]
    return {get_string(image, "ReferencedSOPInstanceUID") for image in images}


def _split_frame_segments(frame: Dataset, pixels: np.ndarray) -> list[tuple[int, np.ndarray]]:
    if not pixels.any():
        return []
    if get_string(frame, "SegmentationType") == "LABELMAP":
        return [(int(value), pixels == value) for value in np.unique(pixels) if value]
    is_inside = pixels >= get_float(frame, "MaximumFractionalValue", 1) / 2
    return [(int(get_float(frame, "ReferencedSegmentNumber", 1)), is_inside)] if is_inside.any() else []


def _compute_frame_matrices(path: Path, frames: list[Dataset], image: Image) -> list[np.ndarray]:
    """Return each frame's IJK-to-RAS matrix. A mammogram has no patient position, so its pixels correspond by index."""
    if image.is_mammogram:
        if headers.get_shape(frames[0]) != image.array.shape[1:]:
            raise GeometryError(f"{path.name} does not have this mammogram's rows and columns. Choose its own image.")
        return [image.ijk_to_ras] * len(frames)
    if "ImagePositionPatient" not in frames[0]:
        raise GeometryError(f"{path.name} has no patient positions, so it does not belong to a CT. Choose its image.")
    positions, steps = zip(*(parse_frame_geometry(path, frame) for frame in frames), strict=True)
    normal = np.cross(*steps[0]) / np.linalg.norm(np.cross(*steps[0]))
    image_step_mm = np.abs(normal @ (LPS_TO_RAS @ image.ijk_to_ras)[:3, :3]).max()
    # Empty frames are usually omitted, so the gaps between frames are only an upper bound of the slice spacing.
    gaps_mm = np.diff(np.sort(np.array(positions) @ normal))
    gaps_mm = gaps_mm[gaps_mm > POSITION_TOLERANCE_MM]
    thickness_mm = get_float(frames[0], "SliceThickness")
    is_contiguous = gaps_mm.size and abs(np.median(gaps_mm) - thickness_mm) < POSITION_TOLERANCE_MM
    step_mm = abs(get_float(frames[0], "SpacingBetweenSlices")) or (thickness_mm if is_contiguous else image_step_mm)
    step_mm = min(step_mm, np.median(gaps_mm)) if gaps_mm.size else step_mm
    return [
        LPS_TO_RAS @ np.vstack([np.column_stack([*frame_steps, normal * step_mm, position]), (0, 0, 0, 1)])
        for position, frame_steps in zip(positions, steps, strict=True)
    ]
