"""The user's actions on the reviews of one case: selection, decisions, edits and undo across its images."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import Kind
from lesioncad.findings.review import Status
from lesioncad.imaging.image import Image
from lesioncad.review import edits, links
from lesioncad.review.history import UNDO_GROUP_IDS
from lesioncad.review.signal import Signal
from lesioncad.review.state import ReviewState


class ImageSource(Protocol):
    @property
    def default_kind(self) -> Kind:
        """The kind of a finding that the user draws."""

    def load(self) -> Image: ...


class ReviewSession(Protocol):
    """The review of one image. The stacks hold pairs of an undo group ID and a state."""

    @property
    def state(self) -> ReviewState: ...

    @property
    def image(self) -> ImageSource: ...

    @property
    def undo_stack(self) -> Sequence[tuple[int, ReviewState]]: ...

    @property
    def redo_stack(self) -> Sequence[tuple[int, ReviewState]]: ...

    def apply_state(self, state: ReviewState, undo_group_id: int | None = None) -> None: ...

    def undo(self) -> None: ...

    def redo(self) -> None: ...

    def synchronize_scene(self) -> ReviewState:
        """Merge the edits that were made outside the controller into `state`, and return it."""


class FindingRow[Session: ReviewSession](NamedTuple):
    review: Session
    finding: Finding

    @property
    def key(self) -> tuple[Session, int]:
        """Identifies the row across edits, which replace `finding`."""
        return self.review, self.finding.review.number


class Message(NamedTuple):
    text: str = ""
    is_error: bool = False


class ReviewController[Session: ReviewSession]:
    """Lists the findings of a case, which is one CT or the images of one mammography study."""

    def __init__(self) -> None:
        self.reviews: list[Session] = []
        self.current_review: Session | None = None  # the one that Detect analyzes
        self.selection: list[tuple[Session, int]] = []  # row keys
        self.are_markups_hidden = False
        self.message = Message()
        self.synchronization_errors: dict[Session, str] = {}
        self.analysis_errors: dict[Session, str] = {}  # of reading the image, or of the last Detect
        self.action_finished = Signal()
        self.message_changed = Signal()
        self.case_closed = Signal()
        self.finding_focused = Signal()  # the views should show `selected_row`
        self.sort_key: Callable[[FindingRow[Session]], Any] | None = None  # None orders the rows by display number
        self.is_sort_reversed = False
        # The display numbers that are shown as selected in reviews outside the case, such as the prior scan's.
        self.companion_selection: dict[Session, frozenset[int]] = {}
        self._continuous_edit: tuple[object, int] = None, 0

    @property
    def rows(self) -> list[FindingRow[Session]]:
        rows = [FindingRow(review, finding) for review in self.reviews for finding in review.state.findings]
        return self.sort_rows(rows)

    @property
    def selected_rows(self) -> list[FindingRow[Session]]:
        return [row for row in self.rows if row.key in self.selection]

    @property
    def selected_row(self) -> FindingRow[Session] | None:
        """None unless exactly one row is selected."""
        rows = self.selected_rows
        return rows[0] if len(rows) == 1 else None

    @property
    def can_undo(self) -> bool:
        return any(review.undo_stack for review in self.reviews)

    @property
    def can_redo(self) -> bool:
        return any(review.redo_stack for review in self.reviews)

    def set_case(self, reviews: Sequence[Session], current_review: Session | None) -> None:
        """List `reviews`. If none of them was listed before, reset what referred to the previous case."""
        is_new_case = bool(self.reviews) and set(self.reviews).isdisjoint(reviews)
        self.reviews, self.current_review = list(reviews), current_review
        self.selection = [row.key for row in self.selected_rows]
        self.analysis_errors = {review: text for review, text in self.analysis_errors.items() if review in reviews}
        if is_new_case:
            self.message, self.are_markups_hidden = Message(), False
            self.case_closed.emit()

    def sort_rows(self, rows: list[FindingRow[Session]]) -> list[FindingRow[Session]]:
        """Return `rows` in the order of the table, which the keys for the next and previous finding also follow."""
        return sorted(rows, key=self.sort_key, reverse=self.is_sort_reversed) if self.sort_key else rows

    def get_suspicion_rank(self, finding: Finding) -> int | None:
        """Return the rank of `finding` in the case, from 1 for the most suspicious, or None if it has no score."""
        if finding.suspicion is None:
            return None
        return 1 + sum((row.finding.suspicion or 0) > finding.suspicion for row in self.rows)

    def run_action(self, action: Callable[..., object], *arguments: Any) -> None:
        """Call `action` for the user. An InputError becomes the message."""
        self.message = Message()
        try:
            action(*arguments)
        except InputError as error:
            self.show_error(str(error))
        self.action_finished.emit()

    def show_message(self, text: str) -> None:
        self._set_message(Message(text))

    def show_error(self, text: str) -> None:
        self._set_message(Message(text, is_error=True))

    def toggle_markups(self) -> None:
        self.are_markups_hidden = not self.are_markups_hidden

    def select_rows(self, rows: Sequence[FindingRow[Session]]) -> None:
        self.selection = [row.key for row in rows]
        if rows:
            self.current_review = rows[0].review

    def focus_rows(self, rows: Sequence[FindingRow[Session]]) -> None:
        """Select `rows`, and bring a single one into view."""
        self.select_rows(rows)
        if len(rows) == 1:
            self.finding_focused.emit()

    def move_selection(self, step: int) -> None:
        """Focus the next row if `step` is 1 and the previous one if it is -1, wrapping at the ends."""
        rows, selected_rows = self.rows, self.selected_rows
        if rows:
            start_index = rows.index(selected_rows[0]) if selected_rows else -1 if step > 0 else 0
            self.focus_rows([rows[(start_index + step) % len(rows)]])

    def toggle_status(self, status: Status) -> None:
        """Set `status` on the selection and focus the next unreviewed row.

        If the selection has `status` already, it becomes unreviewed instead, unless it holds a RECIST target.
        """
        selected_rows = self.selected_rows
        assessments = [row.finding.review for row in selected_rows]
        if all(assessment.status == status and not assessment.is_target for assessment in assessments):
            self.update_assessment(status="unreviewed")
            return
        last_index = self.rows.index(selected_rows[-1])
        self.update_assessment(status=status)
        following_rows = self.rows[last_index:] + self.rows[:last_index]
        unreviewed_rows = [row for row in following_rows if row.finding.review.status == "unreviewed"]
        self.focus_rows(unreviewed_rows[:1] or selected_rows)

    def update_assessment(self, undo_group_id: int | None = None, **fields: Any) -> None:
        """Set `fields` of `Finding.review` on the selection."""
        self._apply_to_selection(lambda row: row.review.state.update_assessment(row.finding, **fields), undo_group_id)

    def set_note(self, text: str) -> None:
        self.update_assessment(self._get_undo_group_id(("note", *self.selection)), note=text)

    def set_operating_point(self, index: int) -> None:
        undo_group_id = self._get_undo_group_id("operating point")
        for review in self.reviews:
            if (run := review.state.detection_run) and run.operating_points:
                clamped_index = min(index, len(run.operating_points) - 1)
                if clamped_index != run.operating_point_index:
                    review.apply_state(review.state.select_operating_point(clamped_index), undo_group_id)

    def change_kind(self, kind: Kind) -> None:
        self._replace_selected_findings(lambda finding, image: edits.change_kind(finding, image, kind))

    def reset_calipers(self) -> None:
        self._replace_selected_findings(edits.reset_calipers)

    def delete_findings(self) -> None:
        self._apply_to_selection(lambda row: row.review.state.remove_findings([row.finding.review.number]))

    def merge_findings(self) -> None:
        self._synchronize_reviews()
        rows = self.selected_rows
        if len({row.review for row in rows}) != 1:
            raise InvalidArgumentError("Only findings of one image can be merged. Select two or more in the table.")
        review, findings = rows[0].review, [row.finding for row in rows]
        findings.sort(key=lambda finding: finding.review.number)
        if record := review.state.follow_up:  # the first finding's id survives, and a target must stay in the sum
            findings.sort(key=lambda part: (not part.review.is_target, part.lesion_id not in record.expected_positions))
        merged = edits.merge_findings(findings, review.image.load())
        remaining = review.state.remove_findings(finding.review.number for finding in findings)
        review.apply_state(links.record_merge(remaining.replace_finding(merged), merged, findings))
        self.selection = [(review, merged.review.number)]

    def undo(self) -> None:
        """Undo the latest undo group, in every image that it changed."""
        self._synchronize_reviews()
        group_ids = {review: review.undo_stack[-1][0] for review in self.reviews if review.undo_stack}
        self._apply_history_steps([review.undo for review in group_ids if group_ids[review] == max(group_ids.values())])

    def redo(self) -> None:
        self._synchronize_reviews()
        group_ids = {review: review.redo_stack[-1][0] for review in self.reviews if review.redo_stack}
        self._apply_history_steps([review.redo for review in group_ids if group_ids[review] == min(group_ids.values())])

    def _set_message(self, message: Message) -> None:
        if message != self.message:
            self.message = message
            self.message_changed.emit()

    def _synchronize_reviews(self) -> None:
        for review in self.reviews:
            review.synchronize_scene()

    def _apply_history_steps(self, steps: list[Callable[[], None]]) -> None:
        """Run `steps`. If they change or restore exactly one finding, focus it, so that the user sees the effect."""
        previous_rows = self.rows
        for step in steps:
            step()
        changed_rows = [row for row in self.rows if row not in previous_rows]
        if len(changed_rows) == 1 and self.selection != [changed_rows[0].key]:
            self.focus_rows(changed_rows)

    def _replace_selected_findings(self, edit: Callable[[Finding, Image], Finding]) -> None:
        self._apply_to_selection(
            lambda row: row.review.state.replace_finding(edit(row.finding, row.review.image.load()))
        )

    def _apply_to_selection(
        self, compute_state: Callable[[FindingRow[Session]], ReviewState], undo_group_id: int | None = None
    ) -> None:
        self._synchronize_reviews()
        undo_group_id = undo_group_id or next(UNDO_GROUP_IDS)
        for row in self.selected_rows:
            row.review.apply_state(compute_state(row), undo_group_id)

    def _get_undo_group_id(self, edit_key: object) -> int:
        """Return the same ID for consecutive edits with one `edit_key`, such as the keystrokes of a note."""
        latest_id = max((review.undo_stack[-1][0] for review in self.reviews if review.undo_stack), default=0)
        if self._continuous_edit != (edit_key, latest_id):
            self._continuous_edit = edit_key, next(UNDO_GROUP_IDS)
        return self._continuous_edit[1]
