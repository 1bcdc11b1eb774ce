"""Links between time points, and the timeline that follows from them."""

import json
from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from lesioncad import Finding, Image, InputError
from lesioncad.findings.review import Review
from lesioncad.follow_up.match import Comparison, Match
from lesioncad.follow_up.record import FollowUpRecord
from lesioncad.follow_up.timeline import Scan, build_timeline
from lesioncad.review import edits, links
from lesioncad.review.state import DetectionRun, OperatingPoint, ReviewState, replace_review_fields

CT = Image(np.zeros((3, 60, 260), np.int16), np.eye(4))


def create_finding(position, diameter_mm, kind="node", origin="clicked", **review):
    """Return a disk in the slot `position`, whose calipers are exactly `diameter_mm` long."""
    center = np.array([30.0 + 50 * position, 30, 1])
    k, j, i = np.indices(CT.array.shape)
    mask = CT.with_array((np.hypot(i - center[0], j - center[1]) <= diameter_mm / 2) & (k == 1))
    finding = Finding.from_mask(kind, 0.9, CT, mask, origin=origin)
    for axis, direction in zip(edits.AXES, np.eye(3), strict=False):
        offset = direction * diameter_mm / 2
        finding = edits.replace_caliper(finding, axis, (tuple(center - offset), tuple(center + offset)))
    return replace(finding, review=Review(**review))


def create_baseline():
    """Return a nodal target of 20 mm, a lung target of 30 mm, a non-target node, and an undecided detection."""
    state = ReviewState()
    for finding in (
        create_finding(0, 20, status="accepted", is_target=True, station="4R"),
        create_finding(1, 30, "lesion", status="accepted", is_target=True, organ="Lung"),
        create_finding(2, 12, status="accepted"),
        create_finding(3, 12, origin="detected"),
    ):
        state = state.add_finding(finding)
    return state


def assess(*states):
    return build_timeline([Scan(state.findings, state.follow_up) for state in states])


def track(history, outcomes, state=None):
    """Track with known results. `outcomes` has a diameter in mm or a status, by the lesion's display number."""
    state, earlier, comparisons = state or ReviewState(), assess(*history), {}
    for index, priors in links.plan_tracking(earlier, state).items():
        comparisons[index] = Comparison(np.eye(4), [])
        for prior in priors:
            outcome, number = outcomes[prior.review.number], prior.review.number
            if isinstance(outcome, str):
                match = Match(prior, outcome, prior.ras, reason="a reason")
            else:
                found = create_finding(round((prior.ras[0] - 30) / 50), outcome, prior.kind, "tracked", number=number)
                match = Match(prior, "matched", prior.ras, replace(found, id=prior.id))
            comparisons[index].matches.append(match)
    return links.apply_tracking(state, "prior", earlier, comparisons)


def accept_all(state):
    for finding in state.findings:
        state = state.update_assessment(finding, status="accepted")
    return state


def get_last_column(timeline):
    return [lesion.observations[-1].text for lesion in timeline.lesions]


def test_shrunken_targets_stay_in_the_sum_and_the_nadir_decides_progression():
    baseline = create_baseline()
    second = accept_all(track([baseline], {1: 8, 2: 12, 3: "resolved"}))
    third = track([baseline, second], {1: 9, 2: 16, 3: "resolved"})
    timeline = assess(baseline, second, third)
    assert [(point.response.category, point.response.sum_mm) for point in timeline.time_points] == [
        ("baseline", 50),
        ("PR", 20),
        ("PD", 25),
    ]
    assert get_last_column(timeline) == ["9", "16", "0 (resolved)"]
    assert [(finding.review.number, finding.review.organ) for finding in third.targets] == [(1, ""), (2, "Lung")]
    assert third.next_number == 5


def test_each_lesion_is_tracked_from_its_latest_accepted_finding():
    baseline = create_baseline()
    second = track([baseline], {1: 18, 2: 25, 3: "out of view"})
    second = second.update_assessment(second.get_finding(2), status="accepted")
    plan = links.plan_tracking(assess(baseline, second), ReviewState())
    assert plan == {1: [second.get_finding(2)], 0: [baseline.get_finding(1), baseline.get_finding(3)]}
    assert links.plan_tracking(assess(baseline), second) == {0: []}


@pytest.mark.parametrize(
    ("status", "expected"),
    [("resolved", ("PR", 20)), ("too small", ("PR", 25)), ("out of view", ("NE", None)), ("not found", ("NE", None))],
)
def test_an_absent_target_counts_as_recist_prescribes(status, expected):
    baseline = create_baseline()
    second = links.set_absence(track([baseline], {1: 20, 2: 30, 3: 12}), assess(baseline).lesions[1], status)
    response = assess(baseline, second).time_points[1].response
    assert (response.category, response.sum_mm) == expected


def test_only_an_accepted_finding_is_a_new_lesion():
    baseline = create_baseline()
    second = accept_all(track([baseline], {1: 20, 2: 30, 3: 12})).add_finding(create_finding(4, 11))
    time_point = assess(baseline, second).time_points[1]
    assert time_point.response.category == "SD"
    with pytest.raises(InputError, match="undecided findings: 5"):
        links.confirm_response(second, time_point, "SD")
    assert assess(baseline, accept_all(second)).time_points[1].response.category == "PD"


def test_a_confirmation_lapses_when_the_baseline_changes_the_figures():
    baseline = create_baseline()
    second = accept_all(track([baseline], {1: 20, 2: 30, 3: 12}))
    second = links.confirm_response(second, assess(baseline, second).time_points[1], "PR")
    assert assess(baseline, second).time_points[1].confirmed_response == "PR"
    changed = baseline.update_assessment(baseline.get_finding(1), is_target=False)
    assert assess(changed, second).time_points[1].confirmed_response == ""
    assert [target.review.number for target in links.inherit_attributes(second, assess(changed).lesions).targets] == [2]


def test_relinking_unlinking_and_adding_a_part():
    baseline = create_baseline()
    lesion = assess(baseline).lesions[0]
    second = track([baseline], {1: 20, 2: 30, 3: 12}).add_finding(create_finding(4, 9))
    with_part = links.link_finding(second, second.get_finding(5), lesion, as_part=True)
    assert get_last_column(assess(baseline, with_part)) == ["29 (2 parts)", "30", "12"]
    assert assess(baseline, with_part).time_points[1].response.sum_mm == 59

    relinked = links.link_finding(second, second.get_finding(5), lesion)
    assert get_last_column(assess(baseline, relinked)) == ["9", "30", "12"]
    assert relinked.get_finding(1).review == Review("accepted", station="4R", is_target=True, number=1)
    assert len(relinked.findings) == 3

    unlinked = links.unlink_finding(relinked, relinked.get_finding(1))
    assert get_last_column(assess(baseline, unlinked)) == ["not found", "30", "12"]
    assert unlinked.get_finding(6).review == Review(station="4R", number=6)


def test_a_merged_lesion_stays_merged_and_a_reappearance_is_uncertain():
    baseline = create_baseline()
    second = accept_all(track([baseline], {1: 28, 2: "resolved", 3: 12}))
    second = links.record_merge(second.remove_findings([3]), second.get_finding(1), second.findings)
    timeline = assess(baseline, second, track([baseline, second], {1: 28, 2: 10}))
    assert get_last_column(timeline) == ["28", "10", "0 (merged)"]
    assert "Lesion 2 (target) is an uncertain match: it had resolved" in timeline.time_points[2].open_items[0]


def test_tracking_after_detect_lists_each_lesion_once_and_keeps_the_readers_contour():
    detections = [create_finding(4, 11, origin="detected"), create_finding(0, 17, origin="detected")]
    state = ReviewState().replace_detections(detections, DetectionRun())
    state = state.add_finding(create_finding(1, 22, "lesion", status="accepted", note="cavitating"))
    baseline = create_baseline()
    second = track([baseline], {1: 18, 2: 25, 3: 12}, state)
    assert get_last_column(assess(baseline, second)) == ["18", "22", "12"]
    assert [(finding.origin, finding.review.note) for finding in second.findings] == [
        ("tracked", ""),
        ("clicked", "cavitating"),
        ("tracked", ""),
        ("detected", ""),
    ]
    assert len(second.replace_detections(detections, DetectionRun()).findings) == 4
    assert [finding.origin for finding in links.remove_prior(second).findings] == ["clicked", "detected", "detected"]


def test_days_count_from_the_baseline():
    scans = [Scan([], study_date=study_date) for study_date in (date(2020, 1, 1), date(2020, 3, 1), None)]
    assert [point.day for point in build_timeline(scans).time_points] == [0, 60, None]


def test_a_target_that_has_shrunk_can_be_entered_without_a_prior():
    state = ReviewState().add_finding(replace_review_fields(create_finding(0, 9), status="accepted"))
    with pytest.raises(InputError, match="15 mm"):
        state.update_assessment(state.findings[0], is_target=True)
    state = state.update_assessment(state.findings[0], is_target=True, check_size=False)
    assert assess(state).time_points[0].response.sum_mm == 9


def test_the_record_survives_json_and_a_corrupt_one_is_rejected():
    baseline = create_baseline()
    second = accept_all(track([baseline], {1: 20, 2: 30, 3: "resolved"}))
    record = links.confirm_response(second, assess(baseline, second).time_points[1], "SD").follow_up
    stored = json.loads(json.dumps(record.to_stored()))
    assert FollowUpRecord.from_stored(stored) == record
    for change in ({"transform": [0] * 16}, {"absences": {"a": ["gone", ""]}}, {"confirmation": ["XX", ""]}):
        with pytest.raises(ValueError, match=r"rigid|unknown"):
            FollowUpRecord.from_stored(stored | change)


@pytest.mark.parametrize("action", ["relink", "remove the prior"])
def test_a_detection_under_a_wrong_match_is_listed_when_the_match_is_discarded(action):
    baseline, run = create_baseline(), DetectionRun("phantom", (OperatingPoint(0.5),), operating_point_index=0)
    second = track([baseline], {1: 14, 2: 30, 3: 12}).replace_detections(
        [create_finding(0, 14, origin="detected")], run
    )
    assert all(finding.origin != "detected" for finding in second.findings)
    second = second.add_finding(create_finding(4, 18))
    if action == "relink":
        second = links.link_finding(second, second.findings[-1], assess(baseline).lesions[0])
    else:
        second = links.remove_prior(second)
    assert [finding.review.status for finding in second.findings if finding.origin == "detected"] == ["unreviewed"]
