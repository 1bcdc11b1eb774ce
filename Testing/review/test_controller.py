"""The review controller on in-memory sessions, without Slicer or Qt."""

from types import SimpleNamespace

import numpy as np
import pytest

from lesioncad import Finding, Image
from lesioncad.errors import InvalidArgumentError
from lesioncad.review import drawing
from lesioncad.review.controller import Message, ReviewController
from lesioncad.review.history import ReviewHistory
from lesioncad.review.mask_operations import rasterize_stroke
from lesioncad.review.state import DetectionRun, OperatingPoint

CT = Image(np.zeros((12, 40, 40), np.int16), np.eye(4))
RUN = DetectionRun("phantom", (OperatingPoint(0.8), OperatingPoint(0.5)), operating_point_index=1)


class InMemorySession(ReviewHistory):
    """Has two detections, with the scores 0.9 and 0.6."""

    def __init__(self):
        super().__init__()
        self.image = SimpleNamespace(default_kind="node", load=lambda: CT)
        detections = [
            Finding.from_mask("node", score, CT, rasterize_stroke(CT, [(x, 10, 6)], 4))
            for score, x in ((0.9, 10), (0.6, 25))
        ]
        self.state = self.state.replace_detections(detections, RUN)

    def synchronize_scene(self):
        return self.state


@pytest.fixture
def controller():
    controller, sessions = ReviewController(), [InMemorySession(), InMemorySession()]
    controller.set_case(sessions, sessions[0])
    return controller


def get_selected_index(controller):
    return controller.rows.index(controller.selected_row)


def get_statuses(controller):
    return [row.finding.review.status for row in controller.rows]


@pytest.mark.parametrize(("step", "expected_indices"), [(1, [0, 1, 2, 3, 0]), (-1, [3, 2, 1, 0, 3])])
def test_the_selection_moves_across_images_and_wraps(controller, step, expected_indices):
    indices = []
    for _ in expected_indices:
        controller.move_selection(step)
        indices.append(get_selected_index(controller))
    assert indices == expected_indices


def test_selecting_a_row_makes_its_image_current(controller):
    controller.select_rows([controller.rows[2]])
    assert controller.current_review is controller.reviews[1]


def test_a_decision_advances_to_the_next_unreviewed_row(controller):
    for index in (1, 0):
        controller.select_rows([controller.rows[index]])
        controller.toggle_status("accepted")
    assert get_selected_index(controller) == 2


def test_repeating_a_decision_clears_it(controller):
    for expected_status in ("rejected", "unreviewed"):
        controller.select_rows([controller.rows[0]])
        controller.toggle_status("rejected")
        assert get_statuses(controller)[0] == expected_status


def test_undo_and_redo_follow_the_order_of_actions_across_images(controller):
    for index in (2, 0):
        controller.select_rows([controller.rows[index]])
        controller.toggle_status("accepted")
    accepted_indices = []
    for step in (controller.undo, controller.undo, controller.redo, controller.redo):
        step()
        accepted_indices.append(
            [index for index, status in enumerate(get_statuses(controller)) if status == "accepted"]
        )
    assert accepted_indices == [[2], [], [2], [0, 2]]


def test_undo_focuses_the_finding_that_it_changes(controller):
    controller.move_selection(1)
    controller.toggle_status("accepted")
    focused_indices = []
    controller.finding_focused.connect(lambda: focused_indices.append(get_selected_index(controller)))
    controller.undo()
    assert focused_indices == [0]


def test_an_operating_point_applies_to_all_images_as_one_undo_group(controller):
    controller.set_operating_point(0)
    assert len(controller.rows) == 2
    controller.undo()
    assert (len(controller.rows), controller.can_undo) == (4, False)


def test_findings_of_two_images_cannot_be_merged(controller):
    controller.select_rows(controller.rows[1:3])
    with pytest.raises(InvalidArgumentError):
        controller.merge_findings()


def test_an_input_error_of_an_action_becomes_the_message(controller):
    controller.run_action(controller.merge_findings)
    assert controller.message.is_error


def test_a_new_case_resets_the_message_the_selection_and_the_visibility(controller):
    controller.move_selection(1)
    controller.toggle_markups()
    controller.show_message("Saved")
    session = InMemorySession()
    controller.set_case([session], session)
    assert (controller.message, controller.selection, controller.are_markups_hidden) == (Message(), [], False)


def test_erasing_a_whole_finding_rejects_it(controller):
    drawing.erase_stroke(controller.reviews[0], [(10, 10, 6)], radius_mm=6)
    assert get_statuses(controller) == ["rejected", "unreviewed", "unreviewed", "unreviewed"]


def test_a_split_line_must_cross_a_finding(controller):
    with pytest.raises(InvalidArgumentError):
        drawing.split_along_line(controller, controller.reviews[0], (0, 30, 6), (30, 30, 6), np.array([0, 0, 1]))
