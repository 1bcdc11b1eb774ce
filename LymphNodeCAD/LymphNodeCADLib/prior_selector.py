"""The choice of the current scan's prior, from the scene or from a saved review, and the tracking that follows."""

from functools import partial
from pathlib import Path
from typing import Any

from lesioncad.errors import InvalidArgumentError
from lesioncad.follow_up.pairing import list_pairing_warnings
from lesioncad.imaging.image import SourceMetadata
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.job_runner import Job, JobRunner
from lesioncad.review import links
from lesioncad.review.saved_scan import SavedScan
from lesioncad.scene import LymphNodeCADLogic, follow_up_files, follow_ups, volumes
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview

from .follow_up_model import FollowUpModel

_SAVED_REVIEW_ITEM = "A saved review (.mrb)…"


class PriorSelector:
    def __init__(
        self, controller: Controller, logic: LymphNodeCADLogic, runner: JobRunner, model: FollowUpModel, module_ui: Any
    ) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._model = model
        self._combo, self._button = module_ui.priorCombo, module_ui.trackButton
        self._candidates: list[ImageReview] = []
        self._pending_prior: ImageReview | None = None  # of the running job
        self._job: Job | None = None
        self._directory = Path.home()
        connect_action(controller, self._combo.activated, self._on_item_activated)
        connect_action(controller, self._button.clicked, self._track_again)

    def update(self) -> None:
        review, is_tracking = self._controller.current_review, self._job in self._runner.jobs
        self._candidates = follow_ups.list_prior_candidates(self._logic.get_reviews(), review) if review else []
        prior = self._pending_prior if is_tracking else self._model.prior
        names = [_format_scan(candidate) for candidate in self._candidates]
        items = ["Not in the scene" if self._model.error else "None", *names, _SAVED_REVIEW_ITEM]
        widgets.set_combo_items(
            self._combo, items, self._candidates.index(prior) + 1 if prior in self._candidates else 0
        )
        self._combo.enabled = self._runner.visible_job is None
        self._button.enabled = self._combo.enabled and self._has_untracked_lesions()

    def _has_untracked_lesions(self) -> bool:
        review, lesions = self._controller.current_review, self._model.prior_lesions
        return review is not None and any(links.is_untracked(lesion, review.state) for lesion in lesions)

    def _on_item_activated(self) -> None:
        review, index = self._controller.current_review, self._combo.currentIndex
        if review is None:
            return
        if index == 0:
            if review.state.follow_up is not None:
                review.apply_state(links.remove_prior(review.synchronize_scene()))
        elif index > len(self._candidates):
            self._choose_saved_review(review)
        elif (prior := self._candidates[index - 1]) is not self._model.prior:
            source = volumes.load_source_metadata(prior.volume)
            if self._confirm_pairing(review, source, prior):
                self._start_tracking(review, prior)

    def _track_again(self) -> None:
        if (review := self._controller.current_review) and self._model.prior and self._runner.confirm_installation():
            self._start_tracking(review, self._model.prior)

    def _choose_saved_review(self, review: ImageReview) -> None:
        path = widgets.ask_open_path(self._combo, "Choose the reviewed prior", self._directory, "Slicer scene (*.mrb)")
        if path is None:
            return
        self._directory = path.parent
        coroutine = _read_earlier_scans_async(review, path)
        on_success = partial(self._on_history_read, review)
        self._runner.start_job(
            Job(review, coroutine, on_success, title="Reading", can_cancel=False, needs_worker=False)
        )

    def _on_history_read(self, review: ImageReview, history: list[SavedScan]) -> None:
        """Continue from the event loop, because a dialog would start another update inside the running one."""
        widgets.call_from_event_loop(partial(self._controller.run_action, self._pair_with_history, review, history))

    def _pair_with_history(self, review: ImageReview, history: list[SavedScan]) -> None:
        loaded_prior = next((other for other in self._candidates if other.scan_id == history[-1].scan_id), None)
        if review.is_open and self._confirm_pairing(review, history[-1].image.source, loaded_prior):
            self._start_job(review, self._add_and_track_async(review, history))

    def _add_and_track_async(self, review: ImageReview, history: list[SavedScan]) -> ProgressCoroutine[None]:
        self._pending_prior = None
        self._pending_prior = prior = yield from self._logic.add_history_async(history)
        yield from self._logic.track_async(review, prior)

    def _confirm_pairing(self, review: ImageReview, prior_source: SourceMetadata, prior: ImageReview | None) -> bool:
        """`prior` is None if it is not in the scene yet."""
        warnings = list_pairing_warnings(prior_source, review.image.load().source)
        reviews = self._logic.get_reviews()
        warnings += [
            f"The prior already has a follow-up, {_format_scan(other)}. The nadir will not include that scan."
            for other in reviews
            if prior and other is not review and follow_ups.find_prior(reviews, other) is prior
        ]
        question = "\n\n".join([*warnings, "Compare these scans?"])
        return (not warnings or widgets.ask_confirmation(self._combo, question)) and self._runner.confirm_installation()

    def _start_tracking(self, review: ImageReview, prior: ImageReview) -> None:
        self._pending_prior = prior
        self._start_job(review, self._logic.track_async(review, prior))

    def _start_job(self, review: ImageReview, coroutine: ProgressCoroutine[None]) -> None:
        self._controller.are_markups_hidden = False
        self._job = Job(review, coroutine, self._on_tracked, title="Comparing")
        self._runner.start_job(self._job)

    def _on_tracked(self, _: None) -> None:
        self._controller.show_message("Check each match with N, then A or X. Detect proposes what is new.")


def _read_earlier_scans_async(review: ImageReview, path: Path) -> ProgressCoroutine[list[SavedScan]]:
    """Return the time points in the .mrb file `path` that precede the scan of `review`. There is at least one."""
    yield from review.image.load_async()
    history = yield from follow_up_files.read_history_async(path)
    own_ids = review.scan_id, volumes.compute_checksum(review.volume)
    history = history[: next((index for index, scan in enumerate(history) if scan.scan_id in own_ids), None)]
    if not history:
        raise InvalidArgumentError(f"{path.name} has no scan before this one. Choose the review of an earlier scan.")
    return history


def _format_scan(review: ImageReview) -> str:
    name, study_date = follow_ups.get_name_and_date(review)
    return f"{study_date}, {name}" if study_date else name
