"""One patient's lesions, sums and responses over any number of scans, derived from the scans' reviews."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.follow_up.record import ABSENT_DIAMETERS_MM, Absence, AbsenceStatus, FollowUpRecord
from lesioncad.follow_up.response import LesionSize, Response, TimePoint, assess_responses

_UNTRACKED = Absence("not found", "it has no finding in this scan")


@dataclass(frozen=True)
class Scan:
    findings: Sequence[Finding]
    record: FollowUpRecord | None = None  # None for the baseline
    name: str = ""  # it may identify the patient, as may `study_date`
    study_date: date | None = None
    was_searched: bool = True  # whether Detect has run


@dataclass(frozen=True)
class Observation:
    """One lesion in one scan."""

    status: Literal["measured"] | AbsenceStatus
    diameter_mm: int | None  # as it is summed; None if the lesion was not evaluated
    findings: tuple[Finding, ...] = ()  # several if the lesion has split
    reason: str = ""  # why it is absent, or why its match is uncertain

    @property
    def is_uncertain(self) -> bool:
        return self.status == "measured" and bool(self.reason)

    @property
    def text(self) -> str:
        if self.status == "measured":
            return f"{self.diameter_mm}{f' ({len(self.findings)} parts)' * (len(self.findings) > 1)}"
        return self.status if self.diameter_mm is None else f"{self.diameter_mm} ({self.status})"


@dataclass(frozen=True, eq=False)
class Lesion:
    id: str
    first_finding: Finding  # its kind and organ hold at every time point
    first_index: int  # of the time point at which it was first accepted; above 0 for a new lesion
    observations: tuple[Observation | None, ...]  # one for each time point; None before `first_index`

    @property
    def name(self) -> str:
        return _format_name(self.first_finding)

    @property
    def is_target(self) -> bool:
        return self.first_index == 0 and self.first_finding.review.is_target


@dataclass(frozen=True)
class AssessedScan:
    scan: Scan
    label: str  # "Baseline", "Follow-up 1", ...
    day: int | None  # since the baseline; None without study dates
    response: Response
    open_items: tuple[str, ...]  # sentences on what the reader has yet to check
    undecided_findings: tuple[Finding, ...]  # unreviewed ones on which the response depends

    @property
    def response_basis(self) -> str:
        """The computed response as text, which a `Confirmation` stores."""
        return " ".join([self.response.category, str(self.response.sum_mm), *self.response.reasons])

    @property
    def confirmed_response(self) -> str:
        """The reader's category, or "" if there is none or the review has changed the computed response since."""
        confirmation = self.scan.record and self.scan.record.confirmation
        is_current = confirmation and confirmation.basis == self.response_basis and not self.undecided_findings
        return confirmation.category if confirmation and is_current else ""


@dataclass(frozen=True)
class Timeline:
    time_points: tuple[AssessedScan, ...]  # the baseline first
    lesions: tuple[Lesion, ...]  # the targets first

    def get_lesion(self, finding: Finding) -> Lesion | None:
        return next((lesion for lesion in self.lesions if lesion.id == finding.lesion_id), None)

    def get_prior_lesions(self, index: int) -> list[Lesion]:
        """Return the lesions that were recorded before the time point `index`."""
        return [lesion for lesion in self.lesions if lesion.first_index < index]


def build_timeline(scans: Sequence[Scan]) -> Timeline:
    """Assess `scans`, which start with the baseline.

    A lesion is recorded from the first scan in which it is accepted. Afterwards its findings count unless rejected.
    """
    lesions: dict[str, Lesion] = {}
    for index, scan in enumerate(scans):
        for finding in scan.findings:
            if is_recorded(finding) and finding.lesion_id not in lesions:
                observations = (None,) * index + tuple(_observe_lesion(finding, later) for later in scans[index:])
                lesions[finding.lesion_id] = Lesion(finding.lesion_id, finding, index, observations)
    ordered = tuple(sorted(lesions.values(), key=lambda lesion: not lesion.is_target))
    responses = assess_responses([_create_time_point(ordered, index, scan) for index, scan in enumerate(scans)])
    time_points = []
    for index, (scan, response) in enumerate(zip(scans, responses, strict=True)):
        baseline_date = scans[0].study_date
        day = (scan.study_date - baseline_date).days if scan.study_date and baseline_date else None
        prior_lesions = [lesion for lesion in ordered if lesion.first_index < index]
        undecided = _find_undecided_findings(scan, prior_lesions) if index else ()
        open_items = tuple(_describe_open_items(scan, index, prior_lesions, undecided)) if index else ()
        label = f"Follow-up {index}" if index else "Baseline"
        time_points.append(AssessedScan(scan, label, day if index else 0, response, open_items, undecided))
    return Timeline(tuple(time_points), ordered)


def is_recorded(finding: Finding) -> bool:
    """Return whether the reader has accepted `finding`, or made it a target in the scan where it was found."""
    review = finding.review
    is_chosen_target = review.is_target and review.status != "rejected" and finding.origin != "tracked"
    return review.status == "accepted" or is_chosen_target


def _format_name(finding: Finding) -> str:
    return f"{finding.lesion_type.display_name} {finding.review.number}"


def _observe_lesion(first_finding: Finding, scan: Scan) -> Observation:
    lesion_id, is_nodal = first_finding.lesion_id, first_finding.lesion_type.is_nodal
    parts = tuple(part for part in scan.findings if part.lesion_id == lesion_id and part.review.status != "rejected")
    if not parts:
        absence = scan.record.absences.get(lesion_id, _UNTRACKED) if scan.record else _UNTRACKED
        return Observation(absence.status, ABSENT_DIAMETERS_MM[absence.status], reason=absence.reason)
    diameter_mm = sum(round_half_up_mm(part.short_axis_mm if is_nodal else part.long_axis_mm) for part in parts)
    reasons = (part.provenance.match_uncertainty for part in parts if part.review.status == "unreviewed")
    return Observation("measured", diameter_mm, parts, "; ".join(dict.fromkeys(filter(None, reasons))))


def _create_time_point(lesions: Sequence[Lesion], index: int, scan: Scan) -> TimePoint:
    sizes = []
    for lesion in lesions:
        if (observation := lesion.observations[index]) and observation.diameter_mm is not None:
            # The parts of a split node are classified one by one: two nodes of 6 mm are both normal.
            is_nodal = lesion.first_finding.lesion_type.is_nodal
            diameters_mm = [part.short_axis_mm if is_nodal else part.long_axis_mm for part in observation.findings]
            for diameter_mm in diameters_mm or [observation.diameter_mm]:
                sizes.append(LesionSize(lesion.id, diameter_mm, is_nodal, lesion.is_target))
    return TimePoint(sizes, bool(scan.record and scan.record.has_non_target_progression))


def _find_undecided_findings(scan: Scan, prior_lesions: Sequence[Lesion]) -> tuple[Finding, ...]:
    prior_ids = {lesion.id for lesion in prior_lesions}
    return tuple(
        finding
        for finding in scan.findings
        if finding.review.status == "unreviewed"
        and (finding.lesion_id in prior_ids or finding.recist_category != "normal")
    )


def _describe_open_items(
    scan: Scan, index: int, prior_lesions: Sequence[Lesion], undecided: Sequence[Finding]
) -> Iterator[str]:
    for lesion in prior_lesions:
        if (observation := lesion.observations[index]) and observation.reason:
            status = "an uncertain match" if observation.is_uncertain else observation.status
            yield f"{lesion.name}{' (target)' * lesion.is_target} is {status}: {observation.reason}."
    if undecided:
        yield f"Not yet accepted or rejected: {', '.join(_format_name(finding).lower() for finding in undecided)}."
    if not scan.was_searched:
        yield "This scan was not searched for new lesions."
