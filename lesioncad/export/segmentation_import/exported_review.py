"""The review that LesionCAD's own DICOM SEG and measurement report hold."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any
from uuid import UUID

import numpy as np
from pydicom import Dataset

from lesioncad.errors import InputError
from lesioncad.export.dicom import concepts
from lesioncad.export.dicom.source import DicomSource, read_dicom_source
from lesioncad.findings.finding import Finding, Provenance
from lesioncad.findings.measurement import Caliper, to_point
from lesioncad.imaging.dicom.headers import get_sequence, get_string
from lesioncad.imaging.dicom.segmentation import get_segment_descriptions
from lesioncad.imaging.image import LPS_TO_RAS, Image
from lesioncad.imaging.segments import Segment
from lesioncad.review import edits
from lesioncad.review.segment_conversion import create_finding
from lesioncad.review.state import replace_review_fields

_CALIPER_TOLERANCE_MM = 0.01


def list_referenced_uids(report: Dataset) -> set[str]:
    """Return the SOP instance UIDs of the evidence of a structured report."""
    return {
        get_string(reference, "ReferencedSOPInstanceUID")
        for study in get_sequence(report, "CurrentRequestedProcedureEvidenceSequence")
        for series in get_sequence(study, "ReferencedSeriesSequence")
        for reference in get_sequence(series, "ReferencedSOPSequence")
    }


def restore_findings(
    segments: list[Segment], segmentation: Dataset, report: Dataset | None, image: Image
) -> list[Finding]:
    """Return a finding for each of `segments`, with its id and number, and with its review if there is a `report`."""
    descriptions = get_segment_descriptions(segmentation)
    groups = {get_string(items[concepts.TRACKING_UID.value], "UID"): items for items in _iterate_groups(report)}
    source = None
    with suppress(InputError):  # without the DICOM images, calipers are restored from their lengths
        source = read_dicom_source(image) if groups else None
    findings = []
    for segment in segments:
        tracking_uid = get_string(descriptions[segment.number], "TrackingUID")
        number = re.search(r"\d+$", segment.name)
        finding = create_finding(segment, segment.mask, image)
        finding = replace_review_fields(finding, note="", number=int(number[0]) if number else 0)
        with suppress(ValueError):  # a SEG from before format 2 has UIDs that are not UUIDs
            finding = replace(finding, id=str(UUID(int=int(tracking_uid.removeprefix("2.25.")))))
        findings.append(_apply_group(finding, groups[tracking_uid], source) if tracking_uid in groups else finding)
    return findings


def _iterate_groups(container: Dataset | None) -> Iterator[dict[str, Dataset]]:
    """Yield the content items of each measurement group under `container`, by the code value of their names."""
    children = get_sequence(container, "ContentSequence") if container else []
    items = {_get_code_value(child, "ConceptNameCodeSequence"): child for child in children}
    if concepts.TRACKING_UID.value in items:
        yield items
    else:
        for child in children:
            yield from _iterate_groups(child)


def _get_code_value(item: Dataset, keyword: str) -> str:
    return next((get_string(code, "CodeValue") for code in get_sequence(item, keyword)), "")


def _get_item_value(item: Dataset) -> Any:
    if item.ValueType == "NUM":
        return float(item.MeasuredValueSequence[0].NumericValue)
    if item.ValueType == "CODE":
        return _get_code_value(item, "ConceptCodeSequence")
    return get_string(item, "TextValue").replace("\r\n", "\n")


def _apply_group(finding: Finding, items: dict[str, Dataset], source: DicomSource | None) -> Finding:
    values = {code: _get_item_value(item) for code, item in items.items()}
    review_fields = {name: values.get(code.value, "") for name, code in concepts.REVIEW_TEXTS.items()}
    suspicion, count = values.get(concepts.SUSPICION.value), values.get(concepts.CALCIFICATION_COUNT.value)
    finding = replace(
        replace_review_fields(
            finding,
            **review_fields,
            status=values.get(concepts.STATUS.value, "unreviewed"),
            is_target=concepts.ROLE.value in values,
            outline_edited=concepts.MASK_STATE.value in values,
        ),
        provenance=Provenance(
            values.get(concepts.ORIGIN.value, "imported"),
            values.get(concepts.SCORE.value),
            match_uncertainty=values.get(concepts.MATCH_UNCERTAINTY.value, ""),
        ),
        suggested_station=values.get(concepts.SUGGESTED_STATION.value, ""),
        suspicion=None if suspicion is None else float(suspicion),
        count=None if count is None else int(count),
    )
    for axis, code in concepts.AXES.items():
        measured = edits.get_caliper(finding, axis)
        caliper = _read_caliper(items[code.value], source) or _resize_caliper(measured, values[code.value])
        if not np.allclose(caliper, measured, rtol=0, atol=_CALIPER_TOLERANCE_MM):
            finding = edits.replace_caliper(finding, axis, caliper)
    return finding


def _read_caliper(axis_item: Dataset, source: DicomSource | None) -> Caliper | None:
    """Return the RAS endpoints of an axis, or None if they are pixel coordinates in an image that `source` lacks."""
    line = axis_item.ContentSequence[-1]
    if line.ValueType == "SCOORD3D":
        start, end = np.reshape(line.GraphicData, (2, 3)) @ LPS_TO_RAS[:3, :3]
        return to_point(start), to_point(end)
    reference = line.ContentSequence[0].ReferencedSOPSequence[0]
    key = reference.ReferencedSOPInstanceUID, reference.get("ReferencedFrameNumber")
    for frame in source.frames if source else ():
        if (frame.instance_uid, frame.number) == key:
            start, end = frame.grid.to_ras(np.column_stack([np.reshape(line.GraphicData, (2, 2)) - 0.5, (0, 0)]))
            return to_point(start), to_point(end)
    return None


def _resize_caliper(caliper: Caliper, length_mm: float) -> Caliper:
    start, end = np.array(caliper)
    center, half = (start + end) / 2, (end - start) * length_mm / (2 * np.linalg.norm(end - start))
    return to_point(center - half), to_point(center + half)
