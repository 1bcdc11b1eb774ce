"""Conversion of imported segments to findings, and their insertion into a review."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage as ndi

from lesioncad.errors import InputError, LimitExceededError, UnsupportedInputError
from lesioncad.findings.finding import Finding, create_finding_id
from lesioncad.findings.lesion_types import LESION_TYPES, Kind
from lesioncad.findings.review import Review
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_dice
from lesioncad.imaging.segments import Segment, merge_on_grid
from lesioncad.review import segment_names
from lesioncad.review.state import ReviewState, is_user_modified, replace_review_fields
from lesioncad.review.targets import validate_target

MAX_IMPORTED_FINDING_COUNT = 2000

_MAX_LABEL = 65535
_MIN_IDENTICAL_DICE = 0.99


def convert_segments(segments: Sequence[Segment], image: Image, kind: Kind | None = None) -> list[Finding]:
    """Return a finding for each 26-connected component of each segment, or one for a segment of calcifications."""
    parts: list[tuple[Segment, Image]] = []
    for segment in segments:
        is_scattered = LESION_TYPES[kind or _infer_kind(segment, image)].is_scattered
        for mask in [segment.mask] if is_scattered else iterate_components(segment.mask):
            parts.append((segment, mask))
            if len(parts) > MAX_IMPORTED_FINDING_COUNT:
                raise LimitExceededError(
                    f"The segmentation has more than {MAX_IMPORTED_FINDING_COUNT:,} connected components. "
                    "Check that it is not an image, or remove its small islands."
                )
    return deduplicate_ids(create_finding(segment, mask, image, kind) for segment, mask in parts)


def create_finding(segment: Segment, mask: Image, image: Image, kind: Kind | None = None) -> Finding:
    """Measure `mask`, which is all or part of `segment`, and classify it by the segment's name and codes."""
    kind, text = kind or _infer_kind(segment, image), _get_descriptive_text(segment)
    is_nodal = LESION_TYPES[kind].is_nodal
    review = Review(
        note=segment.name.encode(errors="replace").decode(),
        station=segment_names.infer_station(segment.name) if is_nodal else "",
        organ=segment_names.infer_organ(text) if kind == "lesion" else "",
    )
    region = segment_names.infer_region(text) if is_nodal else ""
    return Finding.from_mask(kind, None, image, mask, origin="imported", review=review, region=region)


def iterate_components(mask: Image) -> Iterator[Image]:
    """Yield the 26-connected components of `mask`, each cropped to its bounding box."""
    labels, _ = ndi.label(mask.array, np.ones((3, 3, 3)))
    for value, box in enumerate(ndi.find_objects(labels), 1):
        yield mask.crop(box).with_array(labels[box] == value)


def deduplicate_ids(findings: Iterable[Finding]) -> list[Finding]:
    """Give a new id to each finding that has an earlier one's, as those of two identical segments do."""
    findings_by_id: dict[str, Finding] = {}
    for finding in findings:
        unique = replace(finding, id=create_finding_id()) if finding.id in findings_by_id else finding
        findings_by_id[unique.id] = unique
    return list(findings_by_id.values())


def split_labels(labels: Image, name: str) -> dict[int, Image]:
    """Return the mask of each nonzero value of the label map called `name`, cropped to its bounding box."""
    values = np.nan_to_num(labels.array) if labels.array.dtype.kind == "f" else labels.array
    if values.min() < 0 or values.max() > _MAX_LABEL or (values.dtype.kind == "f" and (values % 1).any()):
        raise UnsupportedInputError(
            f"{name} has values from {values.min():g} to {values.max():g} that are not all whole numbers from 0 to "
            f"{_MAX_LABEL}, so it is not a label map. Choose a segmentation."
        )
    boxes = ndi.find_objects(values if values.dtype.kind in "iu" else values.astype(np.uint16))
    if sum(box is not None for box in boxes) > MAX_IMPORTED_FINDING_COUNT:
        raise LimitExceededError(f"{name} has more than {MAX_IMPORTED_FINDING_COUNT:,} labels. Choose a segmentation.")
    return {value: labels.crop(box).with_array(values[box] == value) for value, box in enumerate(boxes, 1) if box}


def create_label_segments(labels: Image, image: Image, name: str) -> list[Segment]:
    """Return a segment on the grid of `image` for each label. Only those of a map with several labels are named."""
    masks = split_labels(labels, name)
    return [
        Segment(value, f"Label {value}" * (len(masks) > 1), merge_on_grid([mask], image, f"Label {value} of {name}"))
        for value, mask in masks.items()
    ]


def parse_terminology_meanings(entry: str) -> tuple[str, ...]:
    """Return the meanings of the type and the anatomic region in a terminology entry of Slicer."""
    parts = entry.split("~")
    return tuple(filter(None, (part.split("^")[-1] for part in parts[2:3] + parts[5:6])))


def add_imported_findings(state: ReviewState, findings: Iterable[Finding]) -> ReviewState:
    """List `findings`, except those that are listed already. Each replaces an unmodified detection of its lesion.

    A finding keeps its number if that was never used, and stays a target if RECIST allows another one.
    """
    earlier = state
    reviewed_ids = {finding.id for finding in state.findings if is_user_modified(finding)}
    for finding in findings:
        if finding.id in reviewed_ids:  # also if its mask was edited since, or a target would be summed twice
            continue
        duplicate = earlier.find_duplicate(finding)
        if duplicate is not None and not is_user_modified(duplicate):
            state = state.remove_findings([duplicate.review.number])
        elif duplicate is not None and compute_dice(duplicate.outline, finding.outline) > _MIN_IDENTICAL_DICE:
            continue
        if finding.review.is_target:
            try:
                validate_target(finding, state.targets, check_size=False)
            except InputError:
                finding = replace_review_fields(finding, is_target=False)
        is_number_unused = finding.review.number > state.last_number
        state = state.insert_finding(finding) if is_number_unused else state.add_finding(finding)
    return state


def _infer_kind(segment: Segment, image: Image) -> Kind:
    return segment_names.infer_kind(_get_descriptive_text(segment), image.modality)


def _get_descriptive_text(segment: Segment) -> str:
    return " ".join([segment.name, *segment.code_meanings])
