"""Matching the findings of one view with the lesions of the others, by geometry and appearance. Needs no model."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from math import log

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.mammo.study.examination import BreastLesion, Observation, Study, StudyView
from lesioncad.mammo.study.location import BreastFrame, are_complementary, get_center, is_craniocaudal

# These four were set on the annotated masses of CBIS-DDSM's training patients. A mixture of the distance from the
# nipple and the distance along the posterior nipple line differs less between two views than either alone.
_RADIAL_WEIGHT = 0.4
_DEPTH_SIGMAS_MM = (0, 60), (5, 10)  # depths, and the spread at each
_LOG_SIZE_SIGMA = 0.25
_MAX_DEVIATION = 3.5  # in sigmas; a pair beyond it is never linked
_SCORE_WEIGHT = 2.0  # in sigmas for a score of 1: between candidates that fit, the more convincing one is the partner
_BAND_SIGMA_COUNT = 2.0
_BAND_ANGLES = np.radians(np.linspace(-60, 60, 25))  # from the posterior nipple line


def compute_depth_mm(observation: Observation) -> float:
    """Return how far a finding lies behind the nipple, by a measure that is nearly the same in every view."""
    view, finding = observation
    assert view.frame is not None
    coordinates = view.frame.project(get_center(finding))
    return float(_RADIAL_WEIGHT * np.linalg.norm(coordinates) + (1 - _RADIAL_WEIGHT) * coordinates[0])


def compute_search_band(observation: Observation, frame: BreastFrame) -> list[np.ndarray]:
    """Return the edges of the band in which the view of `frame` should show the finding's center, as RAS polylines.

    The anterior edge is omitted if it would lie before the nipple.
    """
    depth_mm = compute_depth_mm(observation)
    half_width_mm = _BAND_SIGMA_COUNT * _get_depth_sigma_mm(depth_mm)
    directions = np.column_stack([np.cos(_BAND_ANGLES), np.sin(_BAND_ANGLES)])
    unit_edge = directions / (_RADIAL_WEIGHT + (1 - _RADIAL_WEIGHT) * directions[:, :1])
    return [frame.to_ras(mm * unit_edge) for mm in (depth_mm - half_width_mm, depth_mm + half_width_mm) if mm > 0]


def _get_depth_sigma_mm(depth_mm: float) -> float:
    return float(np.interp(depth_mm, *_DEPTH_SIGMAS_MM))


def can_pair(first: StudyView, second: StudyView) -> bool:
    """Return whether two views show one breast from different directions, and both have landmarks."""
    is_same_breast = first.side == second.side and are_complementary(first.projection, second.projection)
    return is_same_breast and first.frame is not None and second.frame is not None


def compute_deviation(first: Observation, second: Observation) -> float:
    """Return how far two findings differ in depth and in size, in standard deviations."""
    first_mm, second_mm = map(compute_depth_mm, (first, second))
    first_area, second_area = (max(finding.measurement.volume_mm3, 1.0) for _, finding in (first, second))
    depth_deviation = (first_mm - second_mm) / _get_depth_sigma_mm((first_mm + second_mm) / 2)
    size_deviation = log(first_area / second_area) / 2 / _LOG_SIZE_SIGMA
    if first.finding.lesion_type.is_scattered:  # a cluster's extent depends on its few outermost particles
        size_deviation /= 2
    return float(np.hypot(depth_deviation, size_deviation))


def match_findings_to_lesions(
    view: StudyView, findings: Sequence[Finding], lesions: Sequence[BreastLesion]
) -> dict[Finding, BreastLesion]:
    """Return the best one-to-one assignment of `findings` in `view` to those `lesions` that `view` lacks."""
    gains = np.zeros((len(findings), len(lesions)))
    for column, lesion in enumerate(lesions):
        if any(other is view for other, _ in lesion.observations):
            continue
        partners = [partner for partner in lesion.observations if can_pair(view, partner.view)]
        for row, finding in enumerate(findings):
            if partners and finding.kind == lesion.finding.kind:
                gains[row, column] = max(_compute_gain(Observation(view, finding), partner) for partner in partners)
    if not (gains > 0).any():
        return {}
    from scipy.optimize import linear_sum_assignment  # it is slow to import, and a single view needs none

    pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return {findings[row]: lesions[column] for row, column in pairs if gains[row, column] > 0}


def _compute_gain(first: Observation, second: Observation) -> float:
    """Squaring makes one good pair worth more than the two poor pairs that its findings could form with others."""
    deviation = compute_deviation(first, second)
    if deviation >= _MAX_DEVIATION:
        return 0.0
    return (_MAX_DEVIATION - deviation + _SCORE_WEIGHT * min(first.finding.score, second.finding.score)) ** 2


def pair_views(views: Sequence[StudyView]) -> Study:
    """Give the findings of each lesion one id and one display number, by falling score. `views` keep their order."""
    paired: dict[int, StudyView] = {}
    for index in sorted(range(len(views)), key=lambda index: _get_pairing_order(views[index])):
        view, lesions = views[index], Study(list(paired.values())).lesions
        matches = match_findings_to_lesions(view, view.findings, lesions)
        used_ids = {lesion.finding.id for lesion in lesions}
        findings = []
        for finding in view.findings:
            if finding in matches:
                finding = replace(finding, id=matches[finding].finding.id)
            elif finding.id in used_ids:  # ids derive from the pixels, so a repeated image repeats them
                finding = replace(finding, id=str(uuid.uuid5(uuid.UUID(finding.id), str(index))))
            findings.append(finding)
        paired[index] = replace(view, findings=findings)
    ranked = sorted(Study(list(paired.values())).lesions, key=lambda lesion: -(lesion.score or 0))
    numbers = dict(zip((lesion.finding.id for lesion in ranked), count(1)))

    def number_findings(view: StudyView) -> StudyView:
        numbered = [replace(item, review=replace(item.review, number=numbers[item.id])) for item in view.findings]
        return replace(view, findings=numbered)

    return Study([number_findings(paired[index]) for index in range(len(views))])


def _get_pairing_order(view: StudyView) -> tuple[bool, bool, str]:
    """The standard views come first, so that the result does not depend on the order of the input."""
    return view.projection not in ("CC", "MLO"), not is_craniocaudal(view.projection), view.name
