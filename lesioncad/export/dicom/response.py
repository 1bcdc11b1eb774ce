"""The sum of diameters and the RECIST 1.1 response, as the Response Evaluation container of TID 4106."""

import highdicom as hd
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lesioncad.export.dicom import concepts
from lesioncad.follow_up.timeline import AssessedScan
from lesioncad.review.report_text import RESPONSE_NAMES


def create_response_container(time_point: AssessedScan) -> hd.sr.ContainerContentItem | None:
    """Return None for a baseline without targets. Only a response that the reader confirmed is a Current Response."""
    response = time_point.response
    is_baseline = response.category == "baseline"
    if is_baseline and response.sum_mm is None:
        return None
    numbers = [
        (codes.DCM.MeasurementOfResponse, response.sum_mm, concepts.MM),
        (concepts.BASELINE_SUM, response.baseline_sum_mm, concepts.MM),
        (concepts.NADIR_SUM, response.nadir_sum_mm, concepts.MM),
        (concepts.CHANGE_FROM_BASELINE, response.percent_from_baseline, concepts.PERCENT),
        (concepts.CHANGE_FROM_NADIR, response.percent_from_nadir, concepts.PERCENT),
    ]
    categories: list[tuple[Code, str]] = [
        (codes.DCM.CurrentResponse, time_point.confirmed_response),
        (concepts.COMPUTED, response.category),
    ]
    container = hd.sr.ContainerContentItem(codes.DCM.ResponseEvaluation, relationship_type="CONTAINS")
    items = [
        hd.sr.CodeContentItem(codes.DCM.ResponseEvaluationMethod, codes.DCM.RECIST1Point1, "HAS OBS CONTEXT"),
        hd.sr.TextContentItem(concepts.TIME_POINT, time_point.label, "HAS OBS CONTEXT"),
        *(
            hd.sr.CodeContentItem(name, _create_response_code(category), "CONTAINS")
            for name, category in categories
            if category in RESPONSE_NAMES
        ),
        *(
            hd.sr.NumContentItem(name, round(float(value), 1), unit, relationship_type="CONTAINS")
            for name, value, unit in (numbers[:1] if is_baseline else numbers)
            if value is not None
        ),
        *(
            hd.sr.TextContentItem(codes.DCM.Comment, text, "CONTAINS")
            for text in (*response.reasons, *time_point.open_items)
        ),
    ]
    container.ContentSequence = hd.sr.ContentSequence(items)
    return container


def _create_response_code(category: str) -> Code:
    """DICOM's own response codes apply to targets or to non-targets, and none to the overall response."""
    name = RESPONSE_NAMES[category]
    return Code(category, concepts.PRIVATE_CODING_SCHEME, name[0].upper() + name[1:])
