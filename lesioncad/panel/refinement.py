"""Corrects a finding's mask from Shift-clicks, Ctrl-clicks and dragged calipers."""

from weakref import WeakKeyDictionary

from lesioncad.errors import InvalidArgumentError, UnsupportedInputError
from lesioncad.findings.measurement import Point
from lesioncad.imaging.image import Image
from lesioncad.panel.bindings import Controller, Row
from lesioncad.panel.job_runner import PROGRESS_DELAY_S, Job, JobRunner
from lesioncad.review import edits
from lesioncad.review.controller import FindingRow
from lesioncad.review.prompts import ReviewPrompts, compute_caliper_prompts
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic


class MaskRefiner:
    def __init__(self, controller: Controller, logic: ReviewLogic, runner: JobRunner) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        # Keyed by the mask that they produced, so that undo restores the earlier clicks and any other edit drops them.
        self._clicks_by_mask: WeakKeyDictionary[Image, ReviewPrompts] = WeakKeyDictionary()
        self._last_job: Job | None = None

    def add_click(self, review: ImageReview, ras: Point, is_included: bool) -> None:
        """Refine the selected finding, or without a selection in `review` the finding at `ras`."""
        row = self._controller.selected_row
        finding = row.finding if row and row.review is review else review.state.find_at_point(ras)
        if finding is None:
            raise InvalidArgumentError(
                "Select a finding of this image first. Shift-click adds to it, Ctrl-click removes."
            )
        if finding.lesion_type.is_scattered:
            raise UnsupportedInputError(f"Clicks cannot correct {finding.kind}. Use Paint or Erase.")
        if self._runner.confirm_installation():
            self._controller.select_rows([row := FindingRow(review, finding)])
            self._start_job(row, ReviewPrompts(include=(ras,)) if is_included else ReviewPrompts(exclude=(ras,)), None)

    def fit_mask_to_calipers(self, row: Row, undo_group_id: int) -> None:
        """Refine after a caliper drag, in its undo group. A mask that the user drew, edited or imported is kept."""
        finding = row.finding
        is_model_mask = finding.provenance.origin not in ("drawn", "imported") and not finding.review.outline_edited
        is_refinable = is_model_mask or finding.outline in self._clicks_by_mask
        if is_refinable and self._runner.is_ready and not finding.lesion_type.is_scattered:
            self._start_job(row, ReviewPrompts(), undo_group_id)

    def _start_job(self, row: Row, new_clicks: ReviewPrompts, undo_group_id: int | None) -> None:
        coroutine = self._refine_async(row, new_clicks, undo_group_id, self._last_job)
        self._last_job = Job(row.review, coroutine, title="Refining", progress_delay_s=PROGRESS_DELAY_S)
        self._runner.start_job(self._last_job)

    def _refine_async(
        self, row: Row, new_clicks: ReviewPrompts, undo_group_id: int | None, previous_job: Job | None
    ) -> ProgressCoroutine[None]:
        while previous_job in self._runner.jobs:  # its mask is this job's input
            yield 0, ""
        review, number = row.key
        if (finding := review.state.get_finding(number)) is None:
            return
        clicks = self._clicks_by_mask.get(finding.outline, ReviewPrompts()).merge(new_clicks)
        prompts = (
            compute_caliper_prompts(finding).merge(clicks)
            if any(new_clicks)
            else clicks.merge(compute_caliper_prompts(finding))
        )
        if not any(prompts):
            return
        refined = yield from self._logic.refine_finding_async(review, finding, *prompts)
        current = review.state.get_finding(number)
        if current is not None and current.outline is finding.outline and current.measurement == finding.measurement:
            updated = edits.replace_mask(current, review.image.load(), refined.outline)
            self._clicks_by_mask[updated.outline] = clicks
            review.apply_state(review.state.replace_finding(updated), undo_group_id)
