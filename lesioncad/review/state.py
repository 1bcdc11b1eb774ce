"""The review of one image as an immutable value. Every action returns a new state, so undo is a stack of states."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from math import dist
from typing import Any

import numpy as np

from lesioncad.findings.finding import Finding, create_finding_id
from lesioncad.findings.measurement import Point
from lesioncad.findings.review import Review
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.record import FollowUpRecord
from lesioncad.follow_up.timeline import Scan
from lesioncad.imaging.masks import compute_dice, compute_overlap_mm3, compute_volume_mm3, contains_point
from lesioncad.models.card import format_detector_name
from lesioncad.review.targets import validate_target

_MIN_DUPLICATE_OVERLAP = 0.3  # as a fraction of the smaller mask
_MIN_DUPLICATE_VOLUME_FRACTION = 0.1  # of the new mask, so that a small stroke inside a lesion does not suppress it
_MIN_IDENTICAL_DICE = 0.99
_CLASSIFICATION_FIELDS = ("birads", "station", "organ", "shape", "margin", "distribution")
_REGION_SEPARATOR = " and "


@dataclass(frozen=True)
class OperatingPoint:
    """One position of the sensitivity slider."""

    min_score: float
    false_positive_rate: float | None = None  # per image; None if the model card has no FROC curve


@dataclass(frozen=True)
class DetectionRun:
    """The settings of the latest detection."""

    model_name: str = ""  # the name on the model's card; "" if it is unknown or the method uses no model
    # Sorted by increasing sensitivity. Empty if the run returned only above-threshold detections.
    operating_points: tuple[OperatingPoint, ...] = ()
    operating_point_index: int = 0
    search_region: str = ""  # the regions and ROIs searched so far; "" after any unrestricted run
    method: str = ""  # as in `Detector.method`; "" if it is unknown

    @property
    def description(self) -> str:
        """The model and method, for display."""
        return format_detector_name(self.model_name, self.method)

    def is_above_threshold(self, finding: Finding) -> bool:
        return not self.operating_points or finding.score >= self.operating_points[self.operating_point_index].min_score


@dataclass(frozen=True)
class ReviewState:
    findings: tuple[Finding, ...] = ()  # the listed findings, sorted by display number
    # Unlisted detections: those under the threshold, and duplicates of user-modified findings.
    below_threshold_findings: tuple[Finding, ...] = field(default=(), repr=False)
    detection_run: DetectionRun | None = None
    # By finding id, the region or ROI of the run that detected it. Findings of unrestricted runs have no entry.
    search_scopes: Mapping[str, str] = field(default_factory=dict, repr=False)
    last_number: int = field(default=0, compare=False)  # the highest display number so far; none is assigned twice
    view_record: ViewRecord = field(default_factory=ViewRecord)  # of a mammogram
    follow_up: FollowUpRecord | None = None  # of a CT that has a prior

    def __post_init__(self) -> None:
        numbers = (finding.review.number for finding in self.all_findings)
        object.__setattr__(self, "last_number", max((self.last_number, *numbers)))

    @property
    def all_findings(self) -> tuple[Finding, ...]:
        return *self.findings, *self.below_threshold_findings

    @property
    def next_number(self) -> int:
        return self.last_number + 1

    @property
    def targets(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.review.is_target]

    def to_scan(self, name: str = "", study_date: date | None = None) -> Scan:
        """Return this review as an input of `build_timeline`."""
        return Scan(self.findings, self.follow_up, name, study_date, was_searched=self.detection_run is not None)

    def get_finding(self, number: int) -> Finding | None:
        return next((finding for finding in self.findings if finding.review.number == number), None)

    def find_at_point(self, ras: Point) -> Finding | None:
        """Return the smallest listed finding whose mask contains `ras`."""
        matches = [finding for finding in self.findings if contains_point(finding.outline, ras)]
        return min(matches, key=lambda finding: compute_volume_mm3(finding.outline), default=None)

    def find_duplicate(self, finding: Finding) -> Finding | None:
        """Return a listed finding that segments the same lesion as `finding`."""
        return _find_same_lesion(self.findings, finding)

    def add_finding(self, finding: Finding) -> "ReviewState":
        """List `finding` under `next_number`."""
        return self.insert_finding(replace_review_fields(finding, number=self.next_number))

    def insert_finding(self, finding: Finding) -> "ReviewState":
        """List `finding` under its own number, with a new id if a listed finding has its id."""
        if any(listed.id == finding.id for listed in self.findings):
            finding = replace(finding, id=create_finding_id())
        return self.replace_finding(finding)

    def replace_finding(self, finding: Finding) -> "ReviewState":
        """Replace the listed finding that has the number of `finding`."""
        findings = [*self.remove_findings([finding.review.number]).findings, finding]
        return replace(self, findings=tuple(sorted(findings, key=lambda listed: listed.review.number)))

    def remove_findings(self, numbers: Iterable[int]) -> "ReviewState":
        removed_numbers = set(numbers)
        findings = tuple(finding for finding in self.findings if finding.review.number not in removed_numbers)
        return replace(self, findings=findings)

    def update_assessment(self, finding: Finding, *, check_size: bool = True, **fields: Any) -> "ReviewState":
        """Set `fields` of `finding.review`. Classifying an undecided finding, or making it a target, accepts it.

        `check_size=False` allows a target that has shrunk since it was chosen in an earlier scan.
        """
        if finding.review.status == "unreviewed" and any(map(fields.get, _CLASSIFICATION_FIELDS)):
            fields.setdefault("status", "accepted")
        is_new_target = bool(fields.get("is_target")) and not finding.review.is_target
        if is_new_target:
            fields["status"] = "accepted"
        if fields.get("status") == "rejected":
            fields["is_target"] = False
        updated = replace_review_fields(finding, **fields)
        if updated.review.is_target and (is_new_target or "organ" in fields):
            other_targets = self.remove_findings([finding.review.number]).targets
            validate_target(updated, other_targets, check_size=check_size and is_new_target)
        return self.replace_finding(updated)

    def replace_detections(self, detections: Iterable[Finding], run: DetectionRun, scope: str = "") -> "ReviewState":
        """Merge the `detections` of a run that searched `scope`: a key of its region or ROI, or "" if unrestricted.

        They replace the unmodified detections of earlier runs with the same scope; all other findings stay. The
        selected operating point is kept if `run` has the same operating points as the previous run.
        """
        earlier = [finding for finding in self.findings if not is_user_modified(finding)]
        if (previous_run := self.detection_run) is not None:
            run = replace(run, search_region=_join_regions(previous_run.search_region, run.search_region))
            if previous_run.operating_points == run.operating_points:
                run = replace(run, operating_point_index=previous_run.operating_point_index)
                earlier += self.below_threshold_findings
            else:  # the new operating points cannot filter scores of another scale
                earlier += [finding for finding in self.below_threshold_findings if self._get_scope(finding) == scope]
        added, retained = self._match_detections(detections, earlier, scope)
        findings = tuple(finding for finding in self.findings if is_user_modified(finding) or finding in retained)
        unlisted = (*added, *(finding for finding in retained if finding not in findings))
        scopes = {finding.id: self._get_scope(finding) for finding in (*findings, *retained)}
        scopes |= {finding.id: scope for finding in added}
        scopes = {finding_id: key for finding_id, key in scopes.items() if key}
        state = replace(
            self, findings=findings, below_threshold_findings=unlisted, detection_run=run, search_scopes=scopes
        )
        return state.select_operating_point(run.operating_point_index)

    @property
    def has_reader_entries(self) -> bool:
        """Whether it holds anything that another detection run would not reproduce."""
        record = self.view_record
        has_record_entries = record.birads or record.density or record.is_nipple_moved
        return bool(has_record_entries or self.follow_up or any(map(is_user_modified, self.findings)))

    def relist_detections(self) -> "ReviewState":
        """List again the detections that were hidden by a finding that has since been removed."""
        return self.select_operating_point(self.detection_run.operating_point_index) if self.detection_run else self

    def select_operating_point(self, index: int) -> "ReviewState":
        """List the unmodified detections above the threshold of point `index`. Each keeps a number that it once had."""
        if self.detection_run is None:
            return self
        run = replace(self.detection_run, operating_point_index=index)
        user_modified = list(filter(is_user_modified, self.findings))
        listed = tuple(
            finding for finding in self.findings if finding in user_modified or run.is_above_threshold(finding)
        )
        unlisted = [finding for finding in self.findings if finding not in listed]
        state = replace(self, findings=listed, detection_run=run)
        for finding in _sort_by_score(self.below_threshold_findings):
            if run.is_above_threshold(finding) and _find_same_lesion(user_modified, finding) is None:
                state = state.insert_finding(finding) if finding.review.number else state.add_finding(finding)
            else:
                unlisted.append(finding)
        return replace(state, below_threshold_findings=tuple(unlisted))

    def _match_detections(
        self, detections: Iterable[Finding], earlier: list[Finding], scope: str
    ) -> tuple[list[Finding], list[Finding]]:
        """Return the `detections` to add and the `earlier` ones to retain.

        A lesion that is detected again keeps its id and number. Between scopes, the higher score wins.
        """
        added, unmatched = [], list(earlier)
        for detection in _sort_by_score(detections):
            if (match := _find_same_lesion(unmatched, detection)) is not None:
                if self._get_scope(match) != scope and match.score >= detection.score:
                    continue
                unmatched.remove(match)
                detection = replace_review_fields(replace(detection, id=match.id), number=match.review.number)
            added.append(detection)
        return added, [finding for finding in unmatched if self._get_scope(finding) != scope]

    def _get_scope(self, finding: Finding) -> str:
        return self.search_scopes.get(finding.id, "")


def replace_review_fields(finding: Finding, **fields: Any) -> Finding:
    return replace(finding, review=replace(finding.review, **fields))


def is_user_modified(finding: Finding) -> bool:
    """Return whether the reader created, assessed, annotated or edited `finding`."""
    return finding.origin != "detected" or finding.review != Review(number=finding.review.number)


def _sort_by_score(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.score)


def _join_regions(first: str, second: str) -> str:
    """Return the union of two `search_region` values, where "" is the unrestricted search."""
    if not (first and second):
        return ""
    return _REGION_SEPARATOR.join(dict.fromkeys([*first.split(_REGION_SEPARATOR), second]))


def _find_same_lesion(existing_findings: Iterable[Finding], new: Finding) -> Finding | None:
    return next((existing for existing in existing_findings if _is_same_lesion(existing, new)), None)


def _is_same_lesion(existing: Finding, new: Finding) -> bool:
    masks = existing.outline, new.outline
    if dist(existing.ras, new.ras) > sum(np.linalg.norm(mask.spacing * mask.array.shape[::-1]) for mask in masks):
        return False
    if existing.kind != new.kind:
        return compute_dice(*masks) > _MIN_IDENTICAL_DICE  # the reader changed its kind
    existing_mm3, new_mm3 = map(compute_volume_mm3, masks)
    has_overlap = compute_overlap_mm3(*masks) >= _MIN_DUPLICATE_OVERLAP * min(existing_mm3, new_mm3)
    return has_overlap and existing_mm3 >= _MIN_DUPLICATE_VOLUME_FRACTION * new_mm3
