from dataclasses import replace

import numpy as np
import pytest

from lesioncad.review.state import DetectionRun, ReviewState, is_user_modified, replace_review_fields
from Testing.review.phantoms import (
    CT,
    RUN,
    SCORES,
    create_detected_state,
    create_detections,
    create_sphere,
    get_scores,
    update_finding,
)


def get_numbered_scores(state):
    return [(finding.review.number, finding.score) for finding in state.findings]


def detect_in_roi(state, detections):
    return state.replace_detections(detections, replace(RUN, search_region="ROI"), "ROI a")


@pytest.mark.parametrize(("index", "count"), [(0, 1), (1, 3), (2, 5)])
def test_operating_point_lists_detections_above_its_threshold(index, count):
    assert get_scores(create_detected_state().select_operating_point(index)) == list(SCORES[:count])


def test_operating_point_keeps_user_modified_findings():
    assert get_scores(update_finding(create_detected_state(), 3, note="recheck").select_operating_point(0)) == [
        0.9,
        0.6,
    ]


def test_relisted_detections_keep_their_numbers():
    state = create_detected_state().select_operating_point(0).select_operating_point(2)
    assert get_numbered_scores(state) == list(enumerate(SCORES, 1))


def test_clicked_finding_suppresses_its_below_threshold_duplicate():
    state = create_detected_state().add_finding(create_sphere(111, 0.35, origin="clicked"))
    assert get_scores(state.select_operating_point(2)) == [0.9, 0.7, 0.6, 0.35, 0.1]


@pytest.mark.parametrize(("existing_radius_mm", "new_radius_mm", "expected"), [(2, 8, [0.9, 0.8]), (8, 2, [0.9])])
def test_only_a_mask_of_comparable_size_suppresses_a_detection(existing_radius_mm, new_radius_mm, expected):
    existing = replace_review_fields(create_sphere(20, 0.9, existing_radius_mm), status="rejected")
    state = ReviewState().add_finding(existing).replace_detections([create_sphere(20, 0.8, new_radius_mm)], RUN)
    assert get_scores(state) == expected


@pytest.mark.parametrize("seed", range(5))
def test_random_actions_keep_decisions_and_one_number_per_lesion(seed):
    rng = np.random.default_rng(seed)
    state, detections, ids_by_number = create_detected_state(), create_detections(seed - 2), {}
    for _ in range(25):
        if state.findings and rng.random() < 0.3:
            finding = state.findings[rng.integers(len(state.findings))]
            state = state.update_assessment(finding, status=str(rng.choice(["accepted", "rejected"])))
        decided_findings = set(filter(is_user_modified, state.findings))
        if rng.random() < 0.5:
            state = state.select_operating_point(rng.integers(3))
        else:
            subset = [detection for detection in detections if rng.random() < 0.7]
            state = state.replace_detections(subset, RUN, str(rng.choice(["", "ROI a", "ROI b"])))
        assert decided_findings <= set(state.findings)
        assert np.max(sum(finding.mask_on(CT).astype(int) for finding in state.findings)) <= 1
        assert all(ids_by_number.setdefault(item.review.number, item.id) == item.id for item in state.findings)


def test_roi_run_adds_to_undecided_findings():
    state = detect_in_roi(create_detected_state(), [create_sphere(180, 0.95)])
    assert get_numbered_scores(state) == [(1, 0.9), (2, 0.7), (3, 0.6), (4, 0.95)]


def test_roi_run_keeps_below_threshold_detections():
    assert get_scores(detect_in_roi(create_detected_state(), []).select_operating_point(2)) == list(SCORES)


def test_roi_run_without_operating_points_does_not_list_earlier_weak_detections():
    assert get_scores(create_detected_state().replace_detections([], DetectionRun("model"), "ROI a")) == [0.9, 0.7, 0.6]


@pytest.mark.parametrize("scope", ["", "mediastinum", "ROI b"])
def test_run_with_another_scope_keeps_roi_findings(scope):
    state = detect_in_roi(ReviewState(), [create_sphere(180, 0.95)]).replace_detections([create_sphere(20)], RUN, scope)
    assert get_numbered_scores(state) == [(1, 0.95), (2, 0.9)]


def test_repeated_run_replaces_its_detections_under_new_numbers():
    state = detect_in_roi(detect_in_roi(ReviewState(), [create_sphere(180, 0.95)]), [create_sphere(20)])
    assert get_numbered_scores(state) == [(2, 0.9)]


@pytest.mark.parametrize(("scope", "score", "expected"), [("", 0.55, 0.55), ("ROI a", 0.2, 0.7), ("ROI a", 0.8, 0.8)])
def test_lesion_detected_again_keeps_its_number_and_id(scope, score, expected):
    state = create_detected_state()
    finding = state.replace_detections([create_sphere(51, score)], RUN, scope).get_finding(2)
    assert (finding.id, finding.score) == (state.get_finding(2).id, expected)


@pytest.mark.parametrize(
    ("regions", "expected"),
    [(["mediastinum", "abdomen", "mediastinum"], "mediastinum and abdomen"), (["", "ROI"], ""), (["ROI", ""], "")],
)
def test_search_regions_accumulate(regions, expected):
    state = ReviewState()
    for region in regions:
        state = state.replace_detections([], replace(RUN, search_region=region), region)
    assert state.detection_run.search_region == expected


def test_number_of_a_removed_or_filtered_finding_is_not_reused():
    state = create_detected_state().remove_findings([3]).select_operating_point(0)
    state = state.add_finding(create_sphere(180, 0.2, origin="clicked")).select_operating_point(1)
    assert get_numbered_scores(state) == [(1, 0.9), (2, 0.7), (4, 0.2)]


def test_listed_findings_have_distinct_ids():
    first, second = ReviewState().add_finding(create_sphere(20)).add_finding(create_sphere(20)).findings
    assert first.id != second.id


@pytest.mark.parametrize(
    ("status", "fields", "expected"),
    [
        ("unreviewed", {"birads": "4A"}, "accepted"),
        ("unreviewed", {"station": "7"}, "accepted"),
        ("unreviewed", {"is_target": True}, "accepted"),
        ("unreviewed", {"birads": ""}, "unreviewed"),
        ("unreviewed", {"note": "compare"}, "unreviewed"),
        ("rejected", {"birads": "1"}, "rejected"),
    ],
)
def test_classification_accepts_an_undecided_finding(status, fields, expected):
    state = ReviewState().add_finding(replace_review_fields(create_sphere(20), status=status))
    assert update_finding(state, 1, **fields).get_finding(1).review.status == expected
