"""Advances a panel's coroutines from the event loop, and installs the worker's packages on first use."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from lesioncad.errors import InputError
from lesioncad.panel.bindings import Controller
from lesioncad.panel.widgets import Widget, ask_confirmation
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.worker import install
from lesioncad.worker.call import CancelledError, WorkerError

PROGRESS_DELAY_S = 0.4  # for jobs that usually end sooner, so that the progress bar does not flicker


@dataclass(eq=False)
class Job:
    review: ImageReview | None  # the job is discarded when this review's volume leaves the scene
    coroutine: ProgressCoroutine[Any]
    on_success: Callable[[Any], None] | None = None
    on_error: Callable[[str], None] | None = None  # by default the controller shows the message
    title: str = ""  # without one, the job shows no progress
    can_cancel: bool = True  # False for an export, which would leave a temporary file
    needs_worker: bool = True  # if False, it neither waits for the installation nor ends when that fails
    progress_delay_s: float = 0
    progress: tuple[float, str] = (0, "")  # the fraction done and the stage
    start_time_s: float = 0  # by time.monotonic()


class JobRunner:
    def __init__(self, controller: Controller, logic: ReviewLogic, dialog_parent: Widget) -> None:
        self.jobs: list[Job] = []
        self.installation_error = ""
        self.is_ready = False  # whether the worker's packages are installed
        self._controller = controller
        self._logic = logic
        self._dialog_parent = dialog_parent
        self._installation_job: Job | None = None

    @property
    def visible_job(self) -> Job | None:
        """The job whose progress the panel shows."""
        now = time.monotonic()
        return next((job for job in self.jobs if job.title and now >= job.start_time_s + job.progress_delay_s), None)

    @property
    def can_cancel(self) -> bool:
        return self.visible_job is not None and all(job.can_cancel for job in self.jobs)

    @property
    def is_awaiting_long_calls(self) -> bool:
        """Whether every job waits for the worker, and has run for longer than a click does."""
        now = time.monotonic()
        is_long = all(now > job.start_time_s + PROGRESS_DELAY_S for job in self.jobs)
        return is_long and 0 < len(self.jobs) <= self._logic.awaited_call_count

    def warm_up(self) -> None:
        self.is_ready = self.is_ready or install.is_ready()
        if self.is_ready:
            self.installation_error = ""
            self._logic.worker.warm_up(self._logic.detector.warm_up)

    def confirm_installation(self) -> bool:
        """Return whether worker jobs may be started. If packages are missing, ask for consent and install them."""
        self.warm_up()
        if self.is_ready or self._installation_job in self.jobs:
            return True
        if not ask_confirmation(self._dialog_parent, install.format_consent_text()):
            declined = "Nothing was installed, so nothing can be analysed yet. Press Detect to be asked again."
            self.installation_error = f"{declined}\n\n{install.format_offline_instructions()}"
            return False
        self.installation_error = ""
        self._installation_job = Job(
            None, _install_packages_async(), lambda _: self.warm_up(), self._on_installation_failed, "Installing"
        )
        self.jobs.insert(0, self._installation_job)
        return True

    def start_job(self, job: Job) -> None:
        """Queue `job`. The caller is a user action or an update, both of which are followed by `advance_jobs`."""
        job.start_time_s = time.monotonic()
        self.jobs.append(job)

    def advance_jobs(self) -> None:
        """Resume each job once. During the installation, those that need the worker wait."""
        self._discard_jobs([job for job in self.jobs if job.review and not job.review.is_open])
        if not self.jobs:
            self._logic.worker.poll(timeout_s=0)
        is_installing = self._installation_job in self.jobs
        for job in list(self.jobs):
            is_waiting = is_installing and job.needs_worker and job is not self._installation_job
            if job in self.jobs and not is_waiting:
                self._advance_job(job)

    def cancel(self) -> None:
        self._discard_jobs([job for job in self.jobs if job.title and job.needs_worker])

    def close(self) -> None:
        self._discard_jobs(list(self.jobs))

    def _discard_jobs(self, jobs: list[Job]) -> None:
        for job in jobs:
            self.jobs.remove(job)
            job.coroutine.close()
        is_worker_needed = any(job.title for job in self.jobs) or not all(job.can_cancel for job in jobs)
        if any(job.title for job in jobs) and not is_worker_needed:
            self._logic.worker.cancel()

    def _advance_job(self, job: Job) -> None:
        index = self.jobs.index(job)
        self.jobs.remove(job)  # first, so that an unexpected exception also ends the job
        try:
            job.progress = next(job.coroutine)
        except StopIteration as stop:
            if job.on_success:
                job.on_success(stop.value)
        except CancelledError:
            pass
        except (InputError, WorkerError) as error:
            if isinstance(error, WorkerError):
                logging.getLogger(__name__).error("%s\n%s", error, error.details)
            (job.on_error or self._controller.show_error)(str(error))
        else:
            self.jobs.insert(index, job)

    def _on_installation_failed(self, message: str) -> None:
        self.installation_error = message
        self.cancel()


def _install_packages_async() -> ProgressCoroutine[None]:
    installation = install.Installation()
    try:
        while not installation.poll():
            yield installation.progress
    finally:
        installation.cancel()
    if installation.error:
        raise InputError(installation.error)
