"""The RECIST 1.1 response of each time point, for a reader to confirm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import isfinite
from typing import Literal, Self

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import classify_short_axis, round_half_up_mm

Category = Literal["baseline", "CR", "PR", "SD", "PD", "non-CR/non-PD", "NE"]

_PROGRESSION_PERCENT, _PROGRESSION_MM = 20, 5
_PARTIAL_RESPONSE_PERCENT = 30


@dataclass(frozen=True)
class LesionSize:
    """One lesion at one time point. `is_nodal` and `is_target` count as they were at baseline."""

    id: str
    diameter_mm: float  # a node's short axis or another lesion's long axis; 0 if vanished, 5 if too small to measure
    is_nodal: bool = False
    is_target: bool = False

    def __post_init__(self) -> None:
        if not (isfinite(self.diameter_mm) and self.diameter_mm >= 0):
            raise InvalidArgumentError(f"diameter_mm must be finite and not negative, but is {self.diameter_mm}.")

    @classmethod
    def from_finding(cls, finding: Finding) -> Self:
        if finding.recist_diameter_mm is None:
            raise InvalidArgumentError(f"RECIST applies to CT findings, but finding.kind is {finding.kind!r}.")
        return cls(finding.id, finding.recist_diameter_mm, finding.lesion_type.is_nodal, finding.review.is_target)

    @property
    def is_pathological(self) -> bool:
        return classify_short_axis(self.diameter_mm) != "normal" if self.is_nodal else self.diameter_mm > 0


@dataclass(frozen=True)
class TimePoint:
    """The lesions that were evaluated in one scan. The parts of a split lesion share its `id`."""

    lesions: Sequence[LesionSize]
    has_non_target_progression: bool = False  # unequivocal, which is the reader's judgement


@dataclass(frozen=True)
class Response:
    category: Category
    reasons: tuple[str, ...]
    sum_mm: int | None  # of the targets' rounded diameters; None without targets, or if one was not measured
    baseline_sum_mm: int | None
    nadir_sum_mm: int | None  # the smallest earlier sum

    @property
    def percent_from_baseline(self) -> float | None:
        return _compute_percent_change(self.sum_mm, self.baseline_sum_mm)

    @property
    def percent_from_nadir(self) -> float | None:
        return _compute_percent_change(self.sum_mm, self.nadir_sum_mm)


def assess_responses(time_points: Sequence[TimePoint]) -> list[Response]:
    """Return a `Response` for each of `time_points`, which are in chronological order and start with the baseline."""
    if not time_points:
        raise InvalidArgumentError("time_points is empty. Give at least the baseline.")
    baseline = time_points[0].lesions
    targets = [lesion for lesion in baseline if lesion.is_target]
    baseline_sum_mm = _compute_sum_mm(targets) if targets else None
    responses = [Response("baseline", (), baseline_sum_mm, baseline_sum_mm, None)]
    for time_point in time_points[1:]:
        responses.append(_assess_time_point(baseline, time_point, responses))
    return responses


def compute_limits_mm(baseline_sum_mm: int, nadir_sum_mm: int) -> tuple[int, int]:
    """Return the largest sum of a partial response and the smallest of a progression, in exact integer arithmetic."""
    min_increase_mm = max(_PROGRESSION_MM, -(-nadir_sum_mm * _PROGRESSION_PERCENT // 100))
    return baseline_sum_mm * (100 - _PARTIAL_RESPONSE_PERCENT) // 100, nadir_sum_mm + min_increase_mm


def _assess_time_point(baseline: Sequence[LesionSize], time_point: TimePoint, earlier: list[Response]) -> Response:
    # A node that is normal at baseline is not disease. If it becomes enlarged, it is a new lesion.
    recorded = {lesion.id: lesion for lesion in baseline if lesion.is_target or lesion.is_pathological}
    lesions = [
        replace(recorded[lesion.id], diameter_mm=lesion.diameter_mm)
        for lesion in time_point.lesions
        if lesion.id in recorded
    ]
    targets = [lesion for lesion in lesions if lesion.is_target]
    evaluated_ids = {lesion.id for lesion in lesions}
    missing = [lesion for lesion in recorded.values() if lesion.id not in evaluated_ids]
    missing_target_count = sum(lesion.is_target for lesion in missing)
    baseline_sum_mm = earlier[0].sum_mm
    nadir_sum_mm = min((response.sum_mm for response in earlier if response.sum_mm is not None), default=None)

    progressions = []
    if new_ids := {lesion.id for lesion in time_point.lesions if lesion.is_pathological} - recorded.keys():
        progressions.append(f"New lesions: {len(new_ids)}.")
    if time_point.has_non_target_progression:
        progressions.append("Non-target lesions have progressed unequivocally.")
    has_disease = any(lesion.is_pathological for lesion in lesions)
    if has_disease and [response.category for response in earlier if response.category != "NE"][-1] == "CR":
        progressions.append("A lesion has reappeared after a complete response.")

    category: Category
    if baseline_sum_mm is None or nadir_sum_mm is None:
        category, reason = _assess_non_targets(len(recorded), len(missing), has_disease)
    else:
        category, reason = _assess_targets(targets, missing_target_count, baseline_sum_mm, nadir_sum_mm)
        if category == "CR" and (has_disease or missing):
            category, reason = "PR", f"{reason} Non-target lesions {'remain' if has_disease else 'were not evaluated'}."
    sum_mm = _compute_sum_mm(targets) if targets and not missing_target_count else None
    return Response("PD" if progressions else category, (*progressions, reason), sum_mm, baseline_sum_mm, nadir_sum_mm)


def _assess_targets(
    targets: list[LesionSize], missing_count: int, baseline_sum_mm: int, nadir_sum_mm: int
) -> tuple[Category, str]:
    sum_mm, has_disease = _compute_sum_mm(targets), any(target.is_pathological for target in targets)
    max_response_mm, min_progression_mm = compute_limits_mm(baseline_sum_mm, nadir_sum_mm)
    subject = f"The sum of {'the measured targets, ' if missing_count else 'diameters, '}{sum_mm} mm,"
    progression = f"{_PROGRESSION_PERCENT}% and {_PROGRESSION_MM} mm above the nadir of {nadir_sum_mm} mm"
    response = f"{_PARTIAL_RESPONSE_PERCENT}% below the baseline of {baseline_sum_mm} mm"
    if has_disease and sum_mm >= min_progression_mm:
        return "PD", f"{subject} is at least {progression}."
    if missing_count:
        return "NE", f"Targets that were not measured: {missing_count}."
    if not has_disease:
        return "CR", "Every target has vanished or is a node under 10 mm."
    if sum_mm <= max_response_mm:
        return "PR", f"{subject} is at least {response}."
    return "SD", f"{subject} is neither {response}, nor {progression}."


def _assess_non_targets(baseline_count: int, missing_count: int, has_disease: bool) -> tuple[Category, str]:
    if not baseline_count:
        return "NE", "The baseline has neither target nor non-target lesions."
    if missing_count:
        return "NE", f"There are no targets. Non-target lesions that were not evaluated: {missing_count}."
    if has_disease:
        return "non-CR/non-PD", "There are no targets, and non-target lesions remain."
    return "CR", "There are no targets, and every non-target lesion has vanished or is a node under 10 mm."


def _compute_sum_mm(targets: Sequence[LesionSize]) -> int:
    return sum(round_half_up_mm(target.diameter_mm) for target in targets)


def _compute_percent_change(sum_mm: int | None, reference_mm: int | None) -> float | None:
    return None if sum_mm is None or not reference_mm else 100 * (sum_mm - reference_mm) / reference_mm
