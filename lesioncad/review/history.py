"""The current state of a review, with its undo and redo stacks."""

from collections import deque
from dataclasses import replace
from itertools import count

from lesioncad.review.signal import Signal
from lesioncad.review.state import ReviewState

StateStack = deque[tuple[int, ReviewState]]
"""Pairs of an undo group ID and a state."""

UNDO_GROUP_IDS = count(1)  # shared by all reviews, so that actions on different images are totally ordered

_MAX_UNDO_COUNT = 200


class ReviewHistory:
    def __init__(self) -> None:
        self.state = ReviewState()
        self.saved_state = self.state  # the state that was last saved or loaded
        self.undo_stack: StateStack = deque(maxlen=_MAX_UNDO_COUNT)
        self.redo_stack: StateStack = deque()
        self.modified = Signal()

    @property
    def has_unsaved_changes(self) -> bool:
        return self.state != self.saved_state

    def apply_state(self, state: ReviewState, undo_group_id: int | None = None) -> None:
        """Make `state` current. Consecutive changes with one `undo_group_id`, such as a drag, are undone together."""
        if state is self.state:
            return
        if undo_group_id is None or not self.undo_stack or self.undo_stack[-1][0] != undo_group_id:
            self.undo_stack.append((undo_group_id or next(UNDO_GROUP_IDS), self.state))
        self.redo_stack.clear()
        self._set_state(state)

    def amend_state(self, state: ReviewState) -> None:
        """Make `state` current without an undo step, for a change that follows from another review."""
        if state is not self.state:
            self._set_state(state)

    def undo(self) -> None:
        self._pop_state(self.undo_stack, self.redo_stack)

    def redo(self) -> None:
        self._pop_state(self.redo_stack, self.undo_stack)

    def _pop_state(self, source: StateStack, target: StateStack) -> None:
        if source:
            undo_group_id, state = source.pop()
            target.append((undo_group_id, self.state))
            self._set_state(state)

    def _set_state(self, state: ReviewState) -> None:
        if state.last_number < self.state.last_number:  # undo does not free a display number
            state = replace(state, last_number=self.state.last_number)
        self.state = state
        self.modified.emit()

    def _clear_history(self) -> None:
        self.undo_stack.clear()
        self.redo_stack.clear()
