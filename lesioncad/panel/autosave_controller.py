"""Writes autosave files for unsaved reviews, and offers to restore one when its image is shown again."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.update_timer import UpdateTimer
from lesioncad.panel.widgets import ask_confirmation
from lesioncad.review.autosave import AutosaveFile, AutosaveStore
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic

_WRITE_DELAY_MS = 1000  # coalesces the keystrokes of a note


class AutosaveController:
    def __init__(self, controller: Controller, logic: ReviewLogic, ui: Any) -> None:
        self._controller = controller
        self._logic = logic
        self._ui = ui
        self._store = AutosaveStore()
        self._search_results: dict[ImageReview, AutosaveFile | None] = {}
        self._write_timer = UpdateTimer(self.write_autosaves)
        with self._report_os_errors():
            self._store.remove_expired()
        connect_action(controller, ui.restoreButton.clicked, self._restore_reviews)
        connect_action(controller, ui.discardButton.clicked, self._discard_files)

    def queue_changes(self) -> None:
        """Record the reviews' current state, so that it is written even if the scene is closed first."""
        self._store.queue_changes(self._logic.get_reviews())
        if self._store.has_pending_writes:
            self._write_timer.request(_WRITE_DELAY_MS)

    def write_autosaves(self) -> None:
        self._write_timer.cancel()
        with self._report_os_errors():
            self._store.write_pending()

    def on_scene_saved(self) -> None:
        with self._report_os_errors():
            self._store.remove_saved()

    def update_recovery_prompt(self) -> None:
        controller, previous_results = self._controller, self._search_results
        # Loading can reorder a CT's slices, which changes the checksum in the autosave file's name.
        self._search_results = {
            review: previous_results[review] if review in previous_results else self._find_recoverable_file(review)
            for review in controller.reviews
            if review.image.get_if_loaded() and review not in controller.synchronization_errors
        }
        files = self._get_recoverable_files()
        self._ui.recoveryRow.visible = bool(files)
        if files:
            modified_time = time.localtime(max(file.modified_time_s for file in files.values()))
            images = "this image" if len(controller.reviews) == 1 else f"{len(files)} of these images"
            date = time.strftime("%Y-%m-%d %H:%M", modified_time)
            self._ui.recoveryLabel.text = f"A review of {images} was left unsaved on {date}."

    def _find_recoverable_file(self, review: ImageReview) -> AutosaveFile | None:
        self.write_autosaves()  # the pending file of a scene that was just closed
        with self._report_os_errors():
            return next(iter(self._store.find_recoverable_files(review)), None)
        return None

    def _get_recoverable_files(self) -> dict[ImageReview, AutosaveFile]:
        return {review: file for review, file in self._search_results.items() if file is not None}

    def _restore_reviews(self) -> None:
        with self._report_os_errors():
            for review in self._get_recoverable_files():
                self._store.restore(review)
                self._search_results[review] = None
            self._controller.show_message("Restored, and not saved yet. Undo reverts it.")

    def _discard_files(self) -> None:
        if ask_confirmation(self._ui.recoveryRow, "Delete the unsaved review permanently?"):
            with self._report_os_errors():
                for review, file in self._get_recoverable_files().items():
                    file.path.unlink(missing_ok=True)
                    del self._search_results[review]

    @contextmanager
    def _report_os_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._controller.show_error(
                f"Autosave files cannot be written to {self._store.directory} ({error.strerror}). "
                "Save often, or set the environment variable LESIONCAD_UNSAVED to another directory."
            )
