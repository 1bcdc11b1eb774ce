import pytest

from lesioncad.review.history import UNDO_GROUP_IDS, ReviewHistory
from Testing.review.phantoms import create_detected_state, create_sphere, update_finding


@pytest.fixture
def history():
    history = ReviewHistory()
    history.apply_state(create_detected_state())
    history.saved_state = history.state
    return history


def set_note(history, note, undo_group_id=None):
    history.apply_state(update_finding(history.state, 1, note=note), undo_group_id)


def test_undo_and_redo_restore_the_same_states(history):
    initial_state = history.state
    set_note(history, "a")
    edited_state = history.state
    history.undo()
    assert history.state is initial_state
    history.redo()
    assert history.state is edited_state


def test_changes_of_one_group_are_undone_together(history):
    undo_group_id = next(UNDO_GROUP_IDS)
    for note in ("a", "ab"):
        set_note(history, note, undo_group_id)
    history.undo()
    assert history.state.get_finding(1).review.note == ""


def test_new_change_clears_the_redo_stack(history):
    set_note(history, "a")
    history.undo()
    set_note(history, "b")
    history.redo()
    assert history.state.get_finding(1).review.note == "b"


def test_undo_does_not_free_a_number(history):
    history.apply_state(history.state.add_finding(create_sphere(180)))
    history.undo()
    assert history.state.next_number == 5


def test_undo_to_the_saved_state_leaves_no_unsaved_changes(history):
    history.apply_state(history.state.add_finding(create_sphere(180)))
    assert history.has_unsaved_changes
    history.undo()
    assert not history.has_unsaved_changes


def test_modified_is_emitted_for_each_change_until_disconnected(history):
    notes = []

    def record_note():
        notes.append(history.state.get_finding(1).review.note)

    history.modified.connect(record_note)
    set_note(history, "a")
    history.apply_state(history.state)
    history.undo()
    history.modified.disconnect(record_note)
    history.redo()
    assert notes == ["a", ""]
