"""Edits of the links between a follow-up scan's findings and the earlier lesions. A link is a shared lesion id."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding, create_finding_id
from lesioncad.follow_up.match import Comparison, Match
from lesioncad.follow_up.record import Absence, AbsenceStatus, Confirmation, FollowUpRecord
from lesioncad.follow_up.response import Category
from lesioncad.follow_up.timeline import AssessedScan, Lesion, Timeline, is_recorded
from lesioncad.review.state import ReviewState, is_user_modified, replace_review_fields


def plan_tracking(earlier: Timeline, state: ReviewState) -> dict[int, list[Finding]]:
    """Return the findings to track into the scan of `state`, by the index of their time point in `earlier`.

    Each lesion is tracked from the latest scan in which the reader accepted it, so that an unchecked match is never
    the source of another. Lesions that `state` already accounts for are omitted. The last index is always present.
    """
    plan: dict[int, list[Finding]] = {len(earlier.time_points) - 1: []}
    for lesion in earlier.lesions:
        if is_untracked(lesion, state) and _get_last_status(lesion) != "merged":
            parts = [observation.findings if observation else () for observation in lesion.observations]
            accepted_indices = (index for index, found in enumerate(parts) if found and all(map(is_recorded, found)))
            index = max(accepted_indices, default=lesion.first_index)
            plan.setdefault(index, []).extend(parts[index])
    return plan


def is_untracked(lesion: Lesion, state: ReviewState) -> bool:
    """Return whether `state` has neither a finding of `lesion`, even a rejected one, nor a reason for its absence."""
    return lesion.id not in _get_absences(state) and all(finding.lesion_id != lesion.id for finding in state.findings)


def apply_tracking(
    state: ReviewState, prior_scan_id: str, earlier: Timeline, comparisons: Mapping[int, Comparison]
) -> ReviewState:
    """Make `state` a follow-up of the last scan of `earlier`. `comparisons` has the keys of `plan_tracking`."""
    record = state.follow_up or FollowUpRecord(prior_scan_id)
    absences, positions = dict(record.absences), dict(record.expected_positions)
    numbers = (finding.review.number for point in earlier.time_points for finding in point.scan.findings)
    state = replace(state, last_number=max(state.last_number, *numbers, 0))
    all_matches = [match for comparison in comparisons.values() for match in comparison.matches]
    for lesion in earlier.lesions:
        matches = [match for match in all_matches if match.prior.lesion_id == lesion.id]
        if matches:
            positions[lesion.id] = matches[0].expected_ras
        if not is_untracked(lesion, state):
            continue  # the reader may have linked it while the tracking ran
        if _get_last_status(lesion) == "merged":
            absences[lesion.id] = Absence("merged")
        elif any(match.finding for match in matches):
            for finding in _get_tracked_findings(lesion, matches):
                state = _insert_tracked_finding(state, finding, earlier)
        elif matches:
            match = min(matches, key=lambda match: match.status == "resolved")
            absences[lesion.id] = Absence(match.status, match.reason)  # type: ignore[arg-type]
    transform = tuple(comparisons[len(earlier.time_points) - 1].transform.ravel().tolist())
    record = replace(record, transform=transform, absences=absences, expected_positions=positions)
    return inherit_attributes(replace(state, follow_up=record), earlier.lesions)


def remove_prior(state: ReviewState) -> ReviewState:
    """Return `state` as a scan without a prior, and without the tracked findings that the reader has not decided on."""
    unchecked = [finding.review.number for finding in state.findings if _is_unchecked_match(finding)]
    return replace(state.remove_findings(unchecked), follow_up=None).relist_detections()


def detach_other_prior(state: ReviewState, prior_scan_id: str) -> ReviewState:
    """Return `state` without its prior, unless that is `prior_scan_id`."""
    return remove_prior(state) if state.follow_up and state.follow_up.prior_scan_id != prior_scan_id else state


def link_finding(state: ReviewState, finding: Finding, lesion: Lesion, *, as_part: bool = False) -> ReviewState:
    """Accept `finding` as `lesion`, in place of the lesion's present findings, or with `as_part` besides them."""
    state = state.remove_findings([finding.review.number])
    linked = replace_review_fields(finding, status="accepted", part_of="").with_provenance(match_uncertainty="")
    if as_part and any(other.lesion_id == lesion.id for other in state.findings):
        number = finding.review.number if finding.origin != "tracked" else state.next_number
        linked = replace_review_fields(replace(linked, id=create_finding_id()), part_of=lesion.id, number=number)
        return _inherit_from_lesion(state.replace_finding(linked), lesion)
    for previous in [other for other in state.findings if other.lesion_id == lesion.id]:
        is_discarded = _is_unchecked_match(previous)
        state = state.remove_findings([previous.review.number]) if is_discarded else unlink_finding(state, previous)
    first_review = lesion.first_finding.review
    linked = replace_review_fields(linked, number=first_review.number, station=first_review.station)
    state = _free_number(state, first_review.number).replace_finding(replace(linked, id=lesion.id))
    return _inherit_from_lesion(state, lesion).relist_detections()


def unlink_finding(state: ReviewState, finding: Finding) -> ReviewState:
    """List `finding` under a new id and number. It is undecided, because accepting it would record a new lesion."""
    status = "rejected" if finding.review.status == "rejected" else "unreviewed"
    unlinked = replace_review_fields(finding, status=status, is_target=False, part_of="")
    origin = "clicked" if finding.origin in ("tracked", "detected") else finding.origin
    unlinked = replace(unlinked, id=create_finding_id()).with_provenance(match_uncertainty="", origin=origin)
    state = state.remove_findings([finding.review.number]).add_finding(unlinked)
    return update_record(state, absences={**_get_absences(state), finding.lesion_id: Absence("not found")})


def set_absence(state: ReviewState, lesion: Lesion, status: AbsenceStatus) -> ReviewState:
    """Record that `lesion` is not measured in this scan, and reject its findings."""
    for finding in state.findings:
        if finding.lesion_id == lesion.id:
            state = state.update_assessment(finding, status="rejected")
    return update_record(state, absences={**_get_absences(state), lesion.id: Absence(status)})


def record_merge(state: ReviewState, merged: Finding, parts: Iterable[Finding]) -> ReviewState:
    """Count as 0 mm the lesions of `parts` that `merged` now measures under another id."""
    if state.follow_up is None:
        return state
    absences = {part.lesion_id: Absence("merged") for part in parts if part.lesion_id != merged.lesion_id}
    return update_record(state, absences={**state.follow_up.absences, **absences})


def confirm_response(state: ReviewState, time_point: AssessedScan, category: Category) -> ReviewState:
    if time_point.undecided_findings:
        numbers = ", ".join(str(finding.review.number) for finding in time_point.undecided_findings)
        raise InvalidArgumentError(f"The response depends on undecided findings: {numbers}. Accept or reject them.")
    return update_record(state, confirmation=Confirmation(category, time_point.response_basis))


def update_record(state: ReviewState, **fields: Any) -> ReviewState:
    """Set `fields` of `state.follow_up`."""
    if state.follow_up is None:
        raise InvalidArgumentError("This scan has no prior. Choose one first.")
    return replace(state, follow_up=replace(state.follow_up, **fields))


def inherit_attributes(state: ReviewState, prior_lesions: Sequence[Lesion]) -> ReviewState:
    """Give linked findings their lesion's kind, organ and target flag, and clear the target flag of the others.

    `state` itself is returned if that changes nothing.
    """
    for lesion in prior_lesions:
        state = _inherit_from_lesion(state, lesion)
    for target in state.targets:
        if all(lesion.id != target.lesion_id for lesion in prior_lesions):
            state = state.replace_finding(replace_review_fields(target, is_target=False))
    return state


def _inherit_from_lesion(state: ReviewState, lesion: Lesion) -> ReviewState:
    kind, organ = lesion.first_finding.kind, lesion.first_finding.review.organ
    for finding in [finding for finding in state.findings if finding.lesion_id == lesion.id]:
        is_target = lesion.is_target and finding.review.status != "rejected"
        if (finding.kind, finding.review.organ, finding.review.is_target) != (kind, organ, is_target):
            updated = replace_review_fields(replace(finding, kind=kind), organ=organ, is_target=is_target)
            state = state.replace_finding(updated)
    return state


def _get_absences(state: ReviewState) -> Mapping[str, Absence]:
    return state.follow_up.absences if state.follow_up else {}


def _get_last_status(lesion: Lesion) -> str:
    return observation.status if (observation := lesion.observations[-1]) else ""


def _is_unchecked_match(finding: Finding) -> bool:
    return finding.origin == "tracked" and finding.review.status == "unreviewed"


def _get_tracked_findings(lesion: Lesion, matches: Sequence[Match]) -> list[Finding]:
    reasons = ["it had resolved in the prior scan"] * (_get_last_status(lesion) == "resolved")
    if any(match.finding is None and match.status != "resolved" for match in matches):
        reasons.append("another part of it was not found")
    found = [match.with_uncertainty("; ".join(reasons)) if reasons else match for match in matches]
    return [match.finding for match in found if match.finding]


def _insert_tracked_finding(state: ReviewState, tracked: Finding, earlier: Timeline) -> ReviewState:
    """List `tracked` in place of a detection of the same lesion. A finding of the reader's keeps its contour."""
    duplicate = state.find_duplicate(tracked)
    if duplicate is not None and earlier.get_lesion(duplicate):
        reason = f"it overlaps finding {duplicate.review.number}, with which it may have merged"
        tracked = tracked.with_provenance(match_uncertainty=reason)
    elif duplicate is not None and not is_user_modified(duplicate):
        unlisted = *state.below_threshold_findings, duplicate
        state = replace(state.remove_findings([duplicate.review.number]), below_threshold_findings=unlisted)
    elif duplicate is not None and duplicate.review.status != "rejected":
        state = state.remove_findings([duplicate.review.number])
        uncertainty = tracked.provenance.match_uncertainty
        tracked = replace_review_fields(
            replace(duplicate, id=tracked.id).with_provenance(match_uncertainty=uncertainty),
            number=tracked.review.number,
            part_of=tracked.review.part_of,
            station=duplicate.review.station or tracked.review.station,
            status="unreviewed" if uncertainty else duplicate.review.status,
        )
    return _free_number(state, tracked.review.number).replace_finding(tracked)


def _free_number(state: ReviewState, number: int) -> ReviewState:
    """Renumber the finding that has `number`, which a lesion keeps at every time point."""
    unlisted = tuple(
        replace_review_fields(finding, number=0) if finding.review.number == number else finding
        for finding in state.below_threshold_findings
    )
    state = replace(state, below_threshold_findings=unlisted, last_number=max(state.last_number, number))
    finding = state.get_finding(number)
    return state if finding is None else state.remove_findings([number]).add_finding(finding)
