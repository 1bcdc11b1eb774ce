"""Links between the reviews of a mammographic study's views: findings with one id share a number and an assessment.

Each function takes and returns the states of all views, in one order.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count
from typing import Any

from lesioncad.errors import InvalidArgumentError
from lesioncad.findings.finding import Finding, create_finding_id
from lesioncad.findings.lesion_types import DESCRIPTOR_VALUES
from lesioncad.imaging.image import Image
from lesioncad.mammo.study.examination import BreastLesion, Study, StudyView
from lesioncad.mammo.study.pairing import match_findings_to_lesions
from lesioncad.review.edits import merge_reviews
from lesioncad.review.state import ReviewState, is_user_modified, replace_review_fields

_SHARED_FIELDS = ("status", "note", "birads", *DESCRIPTOR_VALUES)

type Member = tuple[int, Finding]  # the index of a view, and a lesion's finding in it


def create_view(image: Image, state: ReviewState) -> StudyView:
    return StudyView(image, state.findings, state.view_record, was_searched=state.detection_run is not None)


def find_members(states: Sequence[ReviewState], finding_id: str) -> list[Member]:
    return [(index, item) for index, state in enumerate(states) for item in state.findings if item.id == finding_id]


def propagate_changes(
    previous_states: Sequence[ReviewState], states: Sequence[ReviewState], images: Sequence[Image | None]
) -> list[ReviewState]:
    """Extend the changes since `previous_states` to the study: pair and number new findings, and copy assessments.

    A view whose image is None takes no part in the pairing.
    """
    # One view at a time, so that the new findings of a later view are no partners before they are numbered.
    result = [_drop_new_findings(previous, state) for previous, state in zip(previous_states, states, strict=True)]
    free_numbers = _FreeNumbers(max(state.last_number for state in previous_states))
    for index, (previous, state) in enumerate(zip(previous_states, states, strict=True)):
        earlier_findings = {finding.id: finding for finding in previous.findings}
        for finding in state.findings if state is not previous else ():
            if finding.id in earlier_findings and _get_assessment(earlier_findings[finding.id]) != _get_assessment(
                finding
            ):
                _update_members(result, finding.id, **_get_assessment(finding))
        if added := [finding for finding in state.findings if finding.id not in earlier_findings]:
            known_numbers = {finding.review.number for finding in previous.all_findings}
            _add_findings(result, images, index, added, known_numbers, free_numbers)
    return result


def separate_legacy_duplicates(states: Sequence[ReviewState]) -> list[ReviewState]:
    """Give a new id to findings that share one without a link. In scene format 1, ids derive from the pixels alone."""
    result = list(states)
    for index, state in enumerate(states):
        earlier_ids = {finding.id for earlier in states[:index] for finding in earlier.findings}
        duplicates = [item for item in state.findings if item.id in earlier_ids and not _can_have_link(state, item)]
        result[index] = _replace_findings(state, {item: replace(item, id=create_finding_id()) for item in duplicates})
    return result


def link_lesions(states: Sequence[ReviewState], finding_ids: Sequence[str], sides: Sequence[str]) -> list[ReviewState]:
    """Make the lesions `finding_ids` one, with the lowest of their numbers. `sides` has each view's breast."""
    members = [member for finding_id in finding_ids for member in find_members(states, finding_id)]
    indices, findings = [index for index, _ in members], [finding for _, finding in members]
    if len(finding_ids) < 2 or len(set(indices)) < len(indices):
        raise InvalidArgumentError("Select two findings of different views. Unlink one that has a wrong partner first.")
    if len({sides[index] for index in indices} - {""}) > 1:
        raise InvalidArgumentError("These findings are in different breasts, so they cannot be one lesion.")
    if len({finding.kind for finding in findings}) > 1:
        raise InvalidArgumentError("These findings have different types. Give them one type, then link them.")
    findings.sort(key=lambda finding: finding.review.number)
    first, number = findings[0], findings[0].review.number
    if any(states[index].get_finding(number) not in (None, finding) for index, finding in members):
        number = _get_next_number(states)
    fields = {**_merge_assessments(findings), "number": number, "link_edited": True}
    result = list(states)
    for index, finding in members:
        linked = replace_review_fields(replace(finding, id=first.id), **fields)
        result[index] = _replace_findings(result[index], {finding: linked})
    return result


def unlink_lesion(states: Sequence[ReviewState], finding_id: str, view_index: int = -1) -> list[ReviewState]:
    """Make one view's finding, by default the last, a lesion with a new number and a copy of the assessment."""
    *others, (index, finding) = sorted(find_members(states, finding_id), key=lambda member: member[0] == view_index)
    if not others:
        raise InvalidArgumentError("This finding is marked in one view only, so there is nothing to unlink.")
    result = list(states)
    detached = replace_review_fields(
        replace(finding, id=create_finding_id()), number=_get_next_number(states), link_edited=True
    )
    result[index] = _replace_findings(result[index], {finding: detached})
    _update_members(result, finding_id, link_edited=True)
    return result


class _FreeNumbers:
    """Display numbers above `last_number` that have not been taken."""

    def __init__(self, last_number: int) -> None:
        self._last_number = last_number
        self._taken: set[int] = set()

    def take(self, preferred: int = 0) -> int:
        candidates = chain([preferred], count(self._last_number + 1))
        number = next(number for number in candidates if number > self._last_number and number not in self._taken)
        self._taken.add(number)
        return number


def _add_findings(
    states: list[ReviewState],
    images: Sequence[Image | None],
    index: int,
    added: Sequence[Finding],
    known_numbers: set[int],
    free_numbers: _FreeNumbers,
) -> None:
    """List `added` in view `index`, replacing items of `states`. A number in `known_numbers` is kept."""
    partners = _find_partners(states, images, index, added)
    for finding in added:
        number, partner = finding.review.number, partners.get(finding)
        if partner is None:
            finding_id = create_finding_id() if find_members(states, finding.id) else finding.id
            fields = {"number": number if number in known_numbers else free_numbers.take(number)}
        else:
            # A detection that the slider lists again takes what was decided about its lesion meanwhile.
            finding_id, number = partner.id, partner.review.number
            fields = _merge_assessments([partner, finding] if is_user_modified(finding) else [partner])
            # Only a scene in which each view was numbered separately can have the partner's number in use.
            fields["number"] = free_numbers.take() if states[index].get_finding(number) else number
            finding = replace(finding, kind=partner.kind)
            _update_members(states, finding_id, **fields)
        finding = replace_review_fields(replace(finding, id=finding_id), **fields)
        states[index] = _set_findings(states[index], [*states[index].findings, finding])


def _find_partners(
    states: Sequence[ReviewState], images: Sequence[Image | None], index: int, added: Sequence[Finding]
) -> dict[Finding, Finding]:
    """Return a finding of another view for each of `added` that was linked with it before, or that pairs with it."""
    sides = [image.source.side if image else "" for image in images]
    # An equal id alone is no link: ids derive from the pixels, and an image can be loaded twice.
    partners = {
        finding: member
        for finding in added
        if _can_have_link(states[index], finding)
        for other, member in find_members(states, finding.id)
        if member.review.number == finding.review.number and {sides[other], sides[index]} != {"L", "R"}
    }
    views = {other: create_view(image, states[other]) for other, image in enumerate(images) if image is not None}
    if index not in views:
        return partners
    lesions = [lesion for lesion in Study(list(views.values())).lesions if _is_open_to_pairing(lesion)]
    lesions = [lesion for lesion in lesions if lesion.finding.id not in {finding.id for finding in partners}]
    unpaired = [finding for finding in added if finding not in partners and not finding.review.link_edited]
    marked = [finding for finding in unpaired if finding.origin in ("clicked", "drawn")]
    matches = match_findings_to_lesions(views[index], marked, lesions)
    # A detection that the reader has not seen must not inherit a decision.
    undecided = [item for item in lesions if item.review.status == "unreviewed" and item not in matches.values()]
    detected = [finding for finding in unpaired if not is_user_modified(finding)]
    matches |= match_findings_to_lesions(views[index], detected, undecided)
    return partners | {finding: lesion.finding for finding, lesion in matches.items()}


def _can_have_link(state: ReviewState, finding: Finding) -> bool:
    """Only the reader links a finding of a view that never had landmarks."""
    return bool(state.view_record.image_shape) or finding.review.link_edited


def _is_open_to_pairing(lesion: BreastLesion) -> bool:
    is_edited = any(finding.review.link_edited for _, finding in lesion.observations)
    return lesion.review.status != "rejected" and not is_edited


def _drop_new_findings(previous: ReviewState, state: ReviewState) -> ReviewState:
    earlier_ids = {finding.id for finding in previous.findings}
    findings = tuple(finding for finding in state.findings if finding.id in earlier_ids)
    return state if findings == state.findings else replace(state, findings=findings)


def _get_assessment(finding: Finding) -> dict[str, Any]:
    return {name: getattr(finding.review, name) for name in _SHARED_FIELDS}


def _merge_assessments(findings: Sequence[Finding]) -> dict[str, Any]:
    """An acceptance prevails, and a rejection holds only if all `findings` have it."""
    reviews = [finding.review for finding in findings]
    statuses = {review.status for review in reviews}
    status = "accepted" if "accepted" in statuses else "rejected" if statuses == {"rejected"} else "unreviewed"
    merged = merge_reviews(reviews)
    return {name: getattr(merged, name) for name in _SHARED_FIELDS} | {"status": status}


def _get_next_number(states: Sequence[ReviewState]) -> int:
    return max(state.next_number for state in states)


def _update_members(states: list[ReviewState], finding_id: str, **fields: Any) -> None:
    """Set review `fields` on the lesion's findings, replacing items of `states`."""
    for index, finding in find_members(states, finding_id):
        states[index] = _replace_findings(states[index], {finding: replace_review_fields(finding, **fields)})


def _replace_findings(state: ReviewState, replacements: dict[Finding, Finding]) -> ReviewState:
    """Replace listed findings, whose ids and numbers may change. Return `state` itself if nothing differs."""
    changed = {old: new for old, new in replacements.items() if vars(old) != vars(new)}
    return _set_findings(state, [changed.get(finding, finding) for finding in state.findings]) if changed else state


def _set_findings(state: ReviewState, findings: Sequence[Finding]) -> ReviewState:
    findings = sorted(findings, key=lambda finding: finding.review.number)
    ids, numbers = {finding.id for finding in findings}, {finding.review.number for finding in findings}
    # An unlisted detection would replace the finding that has its number as soon as the slider lists it.
    unlisted = tuple(
        replace_review_fields(replace(finding, id=create_finding_id()), number=0)
        if finding.id in ids or finding.review.number in numbers
        else finding
        for finding in state.below_threshold_findings
    )
    return replace(state, findings=tuple(findings), below_threshold_findings=unlisted)
