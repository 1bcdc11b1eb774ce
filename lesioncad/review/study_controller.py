"""The controller of a mammographic study: one row for each lesion, whichever views show it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike

from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.mammo.study.examination import BreastLesion, Study
from lesioncad.review import study_links
from lesioncad.review.controller import FindingRow, ReviewController, ReviewSession
from lesioncad.review.history import UNDO_GROUP_IDS
from lesioncad.review.state import ReviewState


class StudyController[Session: ReviewSession](ReviewController[Session]):
    """A lesion's row is its finding in the current view if it has one, so that the tools edit that view.

    `selection` has the keys of the selected lesions' findings in all views.
    """

    def __init__(self, get_image: Callable[[Session], Image | None]) -> None:
        """`get_image` returns a review's image, or None while it is not loaded."""
        super().__init__()
        self._get_image = get_image
        self._propagated_states: dict[Session, ReviewState] = {}
        self._study: tuple[object, Study] = None, Study([])

    @property
    def rows(self) -> list[FindingRow[Session]]:
        lesion_rows: dict[str, FindingRow[Session]] = {}
        for row in self._list_view_rows():
            if row.finding.id not in lesion_rows or row.review is self.current_review:
                lesion_rows[row.finding.id] = row
        return self.sort_rows(sorted(lesion_rows.values(), key=lambda row: row.finding.review.number))

    @property
    def study(self) -> Study:
        """The views whose images are loaded."""
        key = [(image, image.source, review.state) for review in self.reviews if (image := self._get_image(review))]
        if key != self._study[0]:
            self._study = key, Study([study_links.create_view(image, state) for image, _, state in key])
        return self._study[1]

    def get_lesion(self, finding: Finding) -> BreastLesion | None:
        return next((lesion for lesion in self.study.lesions if lesion.finding.id == finding.id), None)

    def get_view_rows(self, rows: Sequence[FindingRow[Session]]) -> list[FindingRow[Session]]:
        """Return the findings of the lesions of `rows` in all views."""
        finding_ids = {row.finding.id for row in rows}
        return [row for row in self._list_view_rows() if row.finding.id in finding_ids]

    def set_case(self, reviews: Sequence[Session], current_review: Session | None) -> None:
        self.propagate_changes()
        super().set_case(reviews, current_review)
        for review, state in zip(self.reviews, study_links.separate_legacy_duplicates(self._get_states()), strict=True):
            review.apply_state(state)
        self._store_propagated_states()
        self.selection = [row.key for row in self.get_view_rows(self.selected_rows)]

    def select_rows(self, rows: Sequence[FindingRow[Session]]) -> None:
        super().select_rows(rows)
        self.selection = [row.key for row in self.get_view_rows(rows)]

    def sort_rows(self, rows: list[FindingRow[Session]]) -> list[FindingRow[Session]]:
        """Sort by each lesion's lowest key, so that the order does not depend on the current view."""
        if (sort_key := self.sort_key) is None:
            return rows
        keys: dict[str, Any] = {}
        for row in self._list_view_rows():
            keys[row.finding.id] = min(keys.get(row.finding.id, sort_key(row)), sort_key(row))
        return sorted(rows, key=lambda row: keys[row.finding.id], reverse=self.is_sort_reversed)

    def get_suspicion_rank(self, finding: Finding) -> int | None:
        highest: dict[str, float] = {}
        for _, member in self._list_view_rows():
            if member.suspicion is not None:
                highest[member.id] = max(highest.get(member.id, 0), member.suspicion)
        if finding.id not in highest:
            return None
        return 1 + sum(value > highest[finding.id] for value in highest.values())

    def propagate_changes(self) -> None:
        """Extend the latest changes of single views to the study, in the same undo group."""
        # A state that changes without an undo entry was read from a scene or has moved with its image.
        previous_states = [
            self._propagated_states.get(review, review.state) if review.undo_stack else review.state
            for review in self.reviews
        ]
        changed = [
            review for review, state in zip(self.reviews, previous_states, strict=True) if review.state is not state
        ]
        if changed:
            images = list(map(self._get_image, self.reviews))
            states = study_links.propagate_changes(previous_states, self._get_states(), images)
            self._apply_states(states, max(review.undo_stack[-1][0] for review in changed))

    def link_findings(self) -> None:
        self._synchronize_reviews()
        sides = [review.image.load().source.side for review in self.reviews]
        finding_ids = [row.finding.id for row in self.selected_rows]
        self._apply_states(study_links.link_lesions(self._get_states(), finding_ids, sides), next(UNDO_GROUP_IDS))
        self.focus_rows(self.selected_rows)

    def unlink_finding(self) -> None:
        self._synchronize_reviews()
        if row := self.selected_row:
            self._apply_states(study_links.unlink_lesion(self._get_states(), row.finding.id), next(UNDO_GROUP_IDS))
            self.focus_rows([remaining for remaining in self.rows if remaining.finding.id == row.finding.id])

    def unlink_view(self, review: Session) -> None:
        """Detach the findings and the category of `review` from its breast, because the view shows the other one."""
        self._synchronize_reviews()
        states, index = self._get_states(), self.reviews.index(review)
        for finding in review.state.findings:
            if len(study_links.find_members(states, finding.id)) > 1:
                states = study_links.unlink_lesion(states, finding.id, index)
        states = list(states)
        states[index] = replace(states[index], view_record=replace(states[index].view_record, birads=""))
        self._apply_states(states, next(UNDO_GROUP_IDS))

    def delete_findings(self) -> None:
        """Delete what the reader marked. A detection in another view of the lesion stays."""
        self._apply_to_selection(
            lambda row: row.review.state.remove_findings(
                [] if row.finding.origin == "detected" else [row.finding.review.number]
            )
        )

    def set_breast_birads(self, side: str, category: str) -> None:
        reviews = [review for review in self.reviews if review.image.load().source.side == side]
        self._update_records(reviews, next(UNDO_GROUP_IDS), birads=category)

    def set_density(self, category: str) -> None:
        self._update_records(self.reviews, next(UNDO_GROUP_IDS), density=category)

    def move_nipple(self, review: Session, ras: ArrayLike) -> None:
        """Consecutive moves in one view are undone together. Existing links stay."""
        pixel = tuple(review.image.load().to_ijk(ras)[:2].round(1).tolist())
        undo_group_id = self._get_undo_group_id(("nipple", review))
        self._update_records([review], undo_group_id, nipple_pixel=pixel, is_nipple_moved=True)

    def _apply_history_steps(self, steps: list[Callable[[], None]]) -> None:
        super()._apply_history_steps(steps)
        self._store_propagated_states()  # an undo group holds its propagated changes already

    def _synchronize_reviews(self) -> None:
        super()._synchronize_reviews()
        self.propagate_changes()

    def _apply_to_selection(
        self, compute_state: Callable[[FindingRow[Session]], ReviewState], undo_group_id: int | None = None
    ) -> None:
        self._synchronize_reviews()
        undo_group_id = undo_group_id or next(UNDO_GROUP_IDS)
        for row in self.get_view_rows(self.selected_rows):
            row.review.apply_state(compute_state(row), undo_group_id)

    def _update_records(self, reviews: Sequence[Session], undo_group_id: int, **fields: Any) -> None:
        for review in reviews:
            state = review.synchronize_scene()
            review.apply_state(replace(state, view_record=replace(state.view_record, **fields)), undo_group_id)

    def _apply_states(self, states: Sequence[ReviewState], undo_group_id: int) -> None:
        """Apply a state to each review. The selection follows findings whose id or number changes."""
        selected_masks = [row.finding.outline for row in self._list_view_rows() if row.key in self.selection]
        for review, state in zip(self.reviews, states, strict=True):
            review.apply_state(state, undo_group_id)
        self._store_propagated_states()
        selected_rows = [row for row in self._list_view_rows() if row.finding.outline in selected_masks]
        self.selection = [row.key for row in self.get_view_rows(selected_rows)]

    def _store_propagated_states(self) -> None:
        self._propagated_states = {review: review.state for review in self.reviews}

    def _get_states(self) -> list[ReviewState]:
        return [review.state for review in self.reviews]

    def _list_view_rows(self) -> list[FindingRow[Session]]:
        return [FindingRow(review, finding) for review in self.reviews for finding in review.state.findings]
