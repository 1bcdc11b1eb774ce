"""The study's controller on in-memory sessions of RCC, RMLO and LCC."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from lesioncad import InputError
from lesioncad.review.history import ReviewHistory
from lesioncad.review.state import DetectionRun, OperatingPoint
from lesioncad.review.study_controller import StudyController
from Testing.mammo.study.phantoms import RECORD, create_image, create_mass

RUN = DetectionRun("phantom", (OperatingPoint(0.8), OperatingPoint(0.5), OperatingPoint(0.1)), operating_point_index=1)
NEAR, FAR, DISTANT = (15, 5, 5), (60, -20, 10), (88, 60, 60)


class InMemorySession(ReviewHistory):
    def __init__(self, side, projection):
        super().__init__()
        image = create_image(side, projection)
        self.name, self.image = side + projection, SimpleNamespace(default_kind="mass", load=lambda: image)

    def synchronize_scene(self):
        return self.state

    def detect(self, scores_by_position):
        findings = [create_mass(self.image.load(), position, score) for position, score in scores_by_position.items()]
        self.apply_state(replace(self.state, view_record=RECORD).replace_detections(findings, RUN))


def create_controller():
    controller = StudyController(lambda review: review.image.load())
    sessions = [InMemorySession("R", "CC"), InMemorySession("R", "MLO"), InMemorySession("L", "CC")]
    controller.set_case(sessions, sessions[0])
    controller.action_finished.connect(lambda: controller.set_case(sessions, controller.current_review))
    return controller


@pytest.fixture
def controller():
    controller = create_controller()
    detections = {NEAR: 0.9, FAR: 0.85}, {NEAR: 0.6, DISTANT: 0.55, FAR: 0.2}, {FAR: 0.7}
    for session, scores in zip(controller.reviews, detections, strict=True):
        controller.run_action(session.detect, scores)
    return controller


def read_table(controller):
    """Return each lesion's views by number, after checking that they agree on the number and the assessment."""
    table = {}
    for row in controller.rows:
        members = controller.get_view_rows([row])
        assert len({(item.review.number, item.review.status, item.review.birads) for _, item in members}) == 1
        assert row.finding.review.number not in table
        table[row.finding.review.number] = " ".join(review.name for review, _ in members)
    return table


def select_numbers(controller, *numbers):
    controller.select_rows([row for row in controller.rows if row.finding.review.number in numbers])


def test_detections_are_paired_and_numbered_across_the_study(controller):
    assert read_table(controller) == {1: "RCC RMLO", 2: "RCC", 3: "RMLO", 4: "LCC"}


def test_a_decision_reaches_both_views_and_is_one_undo_step(controller):
    select_numbers(controller, 1)
    controller.run_action(lambda: controller.update_assessment(birads="4A", shape="oval"))
    assert [
        (item.review.status, item.review.shape) for _, item in controller.get_view_rows(controller.selected_rows)
    ] == [("accepted", "oval")] * 2
    controller.run_action(controller.undo)
    assert {finding.review.birads for review in controller.reviews for finding in review.state.findings} == {""}
    assert controller.can_redo


def test_a_partner_that_the_slider_hides_returns_with_the_lesions_decision(controller):
    controller.run_action(controller.set_operating_point, 0)
    assert read_table(controller) == {1: "RCC", 2: "RCC"}
    select_numbers(controller, 1)
    controller.run_action(controller.toggle_status, "rejected")
    controller.run_action(controller.set_operating_point, 2)
    assert read_table(controller) == {1: "RCC RMLO", 2: "RCC RMLO", 3: "RMLO", 4: "LCC"}
    assert controller.reviews[1].state.get_finding(1).review.status == "rejected"


def test_a_new_detection_never_inherits_a_decision(controller):
    select_numbers(controller, 2)
    controller.run_action(controller.toggle_status, "accepted")
    controller.run_action(controller.set_operating_point, 2)
    assert read_table(controller)[5] == "RMLO"


def test_a_clicked_finding_joins_its_lesion_and_stays_selected(controller):
    mlo = controller.reviews[1]
    mlo.apply_state(mlo.state.add_finding(create_mass(mlo.image.load(), FAR, origin="clicked")))
    controller.selection = [(mlo, mlo.state.last_number)]
    controller.propagate_changes()
    assert controller.selection == [(controller.reviews[0], 2), (mlo, 2)]


def test_links_that_the_reader_edits_survive_another_detection(controller):
    select_numbers(controller, 1)
    controller.run_action(controller.unlink_finding)
    select_numbers(controller, 2, 3)
    controller.run_action(controller.link_findings)
    expected = {1: "RCC", 2: "RCC RMLO", 4: "LCC", 5: "RMLO"}
    assert read_table(controller) == expected
    controller.run_action(controller.reviews[1].detect, {NEAR: 0.6, DISTANT: 0.55})
    assert read_table(controller) == expected
    for _ in range(3):
        controller.run_action(controller.undo)
    assert read_table(controller) == {1: "RCC RMLO", 2: "RCC", 3: "RMLO", 4: "LCC"}


def test_a_hidden_former_partner_never_replaces_a_linked_finding(controller):
    select_numbers(controller, 3)
    controller.run_action(controller.toggle_status, "accepted")
    controller.run_action(controller.set_operating_point, 0)
    select_numbers(controller, 1, 3)
    controller.run_action(controller.link_findings)
    controller.run_action(controller.set_operating_point, 1)
    assert [finding.score for finding in controller.reviews[1].state.findings] == [0.55, 0.6]


@pytest.mark.parametrize(("numbers", "message"), [((3, 4), "different breasts"), ((1, 2), "different views")])
def test_impossible_links_are_rejected(controller, numbers, message):
    select_numbers(controller, *numbers)
    with pytest.raises(InputError, match=message):
        controller.link_findings()


def test_categories_and_a_moved_nipple_are_stored_with_the_views(controller):
    cc = controller.reviews[0]
    controller.set_breast_birads("R", "4")
    controller.set_density("D")
    before_mm = controller.study.lesions[1].location.nipple_distance_mm
    for column in (125, 130):
        controller.move_nipple(cc, cc.image.load().to_ras([column, 100, 0]))
    study = controller.study
    assert (study.get_birads("R"), study.get_birads("L"), study.density) == ("4", "", "D")
    assert study.lesions[1].location.nipple_distance_mm == pytest.approx(before_mm + 9.5, abs=0.5)
    assert RECORD.with_reader_entries(cc.state.view_record) == cc.state.view_record
    controller.undo()
    assert controller.study.lesions[1].location.nipple_distance_mm == before_mm


@pytest.mark.parametrize("seed", range(6))
def test_random_actions_keep_one_number_and_one_assessment_for_each_lesion(seed):
    rng, controller = np.random.default_rng(seed), create_controller()
    positions = [NEAR, FAR, DISTANT, (40, 30, -10), (70, -50, -30)]

    def detect_views():
        for index in rng.permutation(3)[: rng.integers(1, 4)]:
            chosen = rng.permutation(5)[:3]
            controller.reviews[index].detect({positions[item]: rng.uniform(0.1, 1) for item in chosen})

    actions = [
        detect_views,
        lambda: controller.set_operating_point(int(rng.integers(3))),
        lambda: controller.toggle_status(str(rng.choice(["accepted", "rejected"]))),
        controller.link_findings,
        controller.unlink_finding,
        controller.merge_findings,
    ]
    for _ in range(30):
        rows = controller.rows
        controller.select_rows([rows[index] for index in rng.permutation(len(rows))[: rng.integers(1, 3)]])
        controller.run_action(actions[rng.integers(len(actions))] if rows else detect_views)
        table = read_table(controller)
        assert all(len({name[0] for name in views.split()}) == 1 for views in table.values())


def test_a_view_that_changes_sides_leaves_its_breast_s_category_behind(controller):
    rcc = controller.reviews[0]
    rcc.apply_state(replace(rcc.state, view_record=replace(RECORD, birads="4")))
    controller.unlink_view(rcc)
    assert rcc.state.view_record == RECORD
