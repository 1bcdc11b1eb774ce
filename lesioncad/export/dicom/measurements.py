"""A finding's measurements and review as SR content."""

from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lesioncad.export.dicom import concepts
from lesioncad.export.dicom.source import DicomSource
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Caliper
from lesioncad.findings.warning_text import format_warning
from lesioncad.imaging.image import LPS_TO_RAS

_MM2 = Code("mm2", "UCUM", "mm2")
_MM3 = Code("mm3", "UCUM", "mm3")
_HOUNSFIELD = Code("[hnsf'U]", "UCUM", "Hounsfield unit")
_NO_UNITS = Code("1", "UCUM", "no units")


def create_measurements(source: DicomSource, finding: Finding, has_score_column: bool) -> list[hd.sr.Measurement]:
    """Return the numeric items of `finding`. `has_score_column` says whether any group of the report has a score.

    Slicer fills its table by position, so each group's items must be a prefix of one list: optional ones come last,
    and a count that would take the position of a missing score is left to `create_text_items`.
    """
    measurement = finding.measurement
    items = [
        _create_measurement(codes.SCT.ShortAxis, measurement.short_axis_mm, concepts.MM),
        _create_measurement(codes.SCT.LongAxis, measurement.long_axis_mm, concepts.MM),
    ]
    if source.is_ct:
        items.append(_create_measurement(codes.SCT.Volume, measurement.volume_mm3, _MM3))
        mean = codes.SCT.Mean
        items.append(
            _create_measurement(codes.DCM.AttenuationCoefficient, measurement.mean_value, _HOUNSFIELD, derivation=mean)
        )
    else:
        items.append(_create_measurement(codes.SCT.Area, measurement.volume_mm3, _MM2))
    if finding.in_region:
        items.append(_create_measurement(concepts.SCORE, finding.score, _NO_UNITS))
    if finding.count is not None and finding.in_region == has_score_column:
        items.append(_create_measurement(concepts.CALCIFICATION_COUNT, finding.count, _NO_UNITS))
    return items


def add_calipers(group: Dataset, source: DicomSource, finding: Finding) -> None:
    """Add each caliper as a child of its axis item. TID 1411 allows that, but highdicom has no parameter for it."""
    calipers = {
        codes.SCT.ShortAxis.value: finding.measurement.short_caliper,
        codes.SCT.LongAxis.value: finding.measurement.long_caliper,
    }
    for item in group.ContentSequence:
        if caliper := calipers.get(item.name.value):
            item.ContentSequence = [*item.get("ContentSequence", []), _create_caliper_coordinates(source, caliper)]


def has_3d_coordinates(source: DicomSource, finding: Finding) -> bool:
    """Return whether a caliper of `finding` needs SCOORD3D, as in a coronal series."""
    calipers = finding.measurement.short_caliper, finding.measurement.long_caliper
    return source.is_ct and any(_crosses_frames(source, caliper) for caliper in calipers)


def _crosses_frames(source: DicomSource, caliper: Caliper) -> bool:
    return bool(np.ptp(source.compute_slice_offsets(caliper)[:, 0]) > 0.01)


def create_evaluations(finding: Finding) -> list[hd.sr.QualitativeEvaluation]:
    values = [(concepts.STATUS, _create_private_code(finding.review.status))]
    if finding.recist_category:
        values.append((concepts.SIZE_CATEGORY, _create_private_code(finding.recist_category)))
    if finding.review.is_target:
        values.append((concepts.ROLE, _create_private_code("target")))
    values.append((concepts.ORIGIN, _create_private_code(finding.origin)))
    if finding.review.outline_edited:
        values.append((concepts.MASK_STATE, _create_private_code("edited")))
    return [hd.sr.QualitativeEvaluation(name, value) for name, value in values]


def create_text_items(finding: Finding, has_score_column: bool) -> list[hd.sr.TextContentItem]:
    """Return the text items: the reader's entries, a caliper warning, and numbers that have no table column."""
    review = finding.review
    has_text_count = finding.count is not None and finding.in_region != has_score_column
    texts = [
        *((code, getattr(review, name)) for name, code in concepts.REVIEW_TEXTS.items()),
        (concepts.SUGGESTED_STATION, finding.suggested_station),
        (concepts.MATCH_UNCERTAINTY, finding.provenance.match_uncertainty),
        (concepts.WARNING, format_warning(finding)),
        (concepts.SUSPICION, "" if finding.suspicion is None else f"{finding.suspicion:.3f}"),
        (concepts.CALCIFICATION_COUNT, str(finding.count) if has_text_count else ""),
    ]
    return [hd.sr.TextContentItem(name, _sanitize_text(text), "CONTAINS") for name, text in texts if text.strip()]


def _create_measurement(name: Code, value: float, unit: Code, **options: Any) -> hd.sr.Measurement:
    return hd.sr.Measurement(name, round(float(value), 4), unit, **options)


def _create_private_code(value: str) -> Code:
    return Code(value, concepts.PRIVATE_CODING_SCHEME, value.capitalize())


def _sanitize_text(text: str) -> str:
    """Return `text` with CR LF line endings and no other control characters, as DICOM requires."""
    return "\r\n".join(
        "".join(character if character.isprintable() else " " for character in line) for line in text.splitlines()
    )


def _create_caliper_coordinates(
    source: DicomSource, caliper: Caliper
) -> hd.sr.CoordinatesForMeasurement | hd.sr.CoordinatesForMeasurement3D:
    """Return image coordinates, which viewers can draw, or patient coordinates if `caliper` crosses frames."""
    frame = source.find_nearest_frame(np.mean(caliper, axis=0))
    ijk = frame.grid.to_ijk(caliper)
    if source.frame_of_reference_uid and _crosses_frames(source, caliper):
        lps = np.array(caliper) @ LPS_TO_RAS[:3, :3]
        return hd.sr.CoordinatesForMeasurement3D("POLYLINE", lps, source.frame_of_reference_uid)
    frame_numbers = [frame.number] if frame.number else None
    image = hd.sr.SourceImageForRegion(source.sop_class_uid, frame.instance_uid, frame_numbers)
    # DICOM counts from the first pixel's corner, not its center.
    return hd.sr.CoordinatesForMeasurement("POLYLINE", np.maximum(ijk[:, :2] + 0.5, 0), image)
