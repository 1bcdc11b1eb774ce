"""The effect of the drawing tools on a review. Points are RAS in mm."""

from collections.abc import Sequence

import numpy as np

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Caliper, Point
from lesioncad.imaging.masks import contains_points
from lesioncad.review import edits, mask_operations
from lesioncad.review.controller import ReviewController, ReviewSession
from lesioncad.review.state import replace_review_fields

_SPLIT_LINE_SAMPLE_COUNT = 25


def add_caliper_finding[Session: ReviewSession](
    controller: ReviewController[Session], review: Session, first: Caliper, second: Caliper
) -> None:
    finding = edits.create_finding_from_calipers(review.image.default_kind, review.image.load(), first, second)
    _add_finding(controller, review, finding)


def paint_stroke[Session: ReviewSession](
    controller: ReviewController[Session], review: Session, path: Sequence[Point], radius_mm: float
) -> None:
    """Add the stroke to a selected finding that it touches, or else list it as a new finding."""
    image = review.image.load()
    stroke = mask_operations.rasterize_stroke(image, path, radius_mm)
    for finding in _get_selected_findings(controller, review):
        if mask_operations.are_connected(stroke, finding.outline):
            mask = mask_operations.compute_union(image, [finding.outline, stroke])
            review.apply_state(review.state.replace_finding(edits.replace_mask(finding, image, mask)))
            return
    _add_finding(controller, review, edits.create_manual_finding(review.image.default_kind, image, stroke))


def erase_stroke(review: ReviewSession, path: Sequence[Point], radius_mm: float) -> None:
    """Subtract the stroke from every finding that is not rejected."""
    image, state = review.image.load(), review.state
    stroke = mask_operations.rasterize_stroke(image, path, radius_mm)
    for finding in state.findings:
        mask = mask_operations.subtract_mask(finding.outline, stroke)
        if finding.review.status == "rejected" or np.array_equal(mask.array, finding.outline.array):
            continue
        if mask.array.any():
            state = state.replace_finding(edits.replace_mask(finding, image, mask))
        else:  # a deleted finding would be listed again by the next Detect
            state = state.update_assessment(finding, status="rejected")
    review.apply_state(state)


def split_along_line[Session: ReviewSession](
    controller: ReviewController[Session], review: Session, start: Point, end: Point, view_normal: np.ndarray
) -> None:
    """Split a finding by the plane that contains the line and `view_normal`. A selected finding has priority."""
    selected = _get_selected_findings(controller, review)
    visible = [finding for finding in review.state.findings if finding.review.status != "rejected"]
    line = np.linspace(start, end, _SPLIT_LINE_SAMPLE_COUNT)
    crossed = [finding for finding in selected + visible if contains_points(finding.outline, line).any()]
    if not crossed + selected:
        raise InvalidArgumentError("The line crosses no finding. Drag it across the finding that is to be split.")
    normal = np.cross(np.subtract(end, start), view_normal)
    larger, smaller = edits.split_finding((crossed + selected)[0], review.image.load(), np.array(start), normal)
    if review.state.follow_up is not None:  # RECIST adds the parts of a lesion that splits after the baseline
        smaller = replace_review_fields(smaller, part_of=larger.lesion_id, is_target=larger.review.is_target)
    review.apply_state(review.state.replace_finding(larger).add_finding(smaller))
    controller.selection = [(review, larger.review.number)]


def _add_finding[Session: ReviewSession](
    controller: ReviewController[Session], review: Session, finding: Finding
) -> None:
    number = review.state.next_number
    review.apply_state(review.state.add_finding(finding))
    controller.selection = [(review, number)]


def _get_selected_findings[Session: ReviewSession](
    controller: ReviewController[Session], review: Session
) -> list[Finding]:
    return [row.finding for row in controller.selected_rows if row.review is review]
