"""Reads the images of the case in the background, and sends them to the worker before the first request."""

from functools import partial

from lesioncad.panel.bindings import Controller
from lesioncad.panel.job_runner import Job, JobRunner
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic


class ImageLoader:
    def __init__(self, controller: Controller, logic: ReviewLogic, runner: JobRunner) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._requested_keys: dict[ImageReview, object] = {}  # each image's cache key when its loading started

    def load_changed_images(self) -> None:
        self._requested_keys = {review: self._requested_keys.get(review) for review in self._controller.reviews}
        for review, key in self._requested_keys.items():
            if key != review.image.get_cache_key() and not any(job.review is review for job in self._runner.jobs):
                self._requested_keys[review] = review.image.get_cache_key()
                self._controller.analysis_errors.pop(review, None)
                self._runner.start_job(Job(review, self._load_async(review), on_error=partial(self._on_error, review)))

    def invalidate(self, review: ImageReview) -> None:
        """Load the image of `review` again, even if its cache key is unchanged."""
        self._requested_keys.pop(review, None)

    def preload_worker(self) -> None:
        """Send the case's images to a worker that lacks them, as it does after an installation or a cancellation."""
        for review in self._controller.reviews:
            self._runner.start_job(Job(review, self._load_async(review)))

    def _load_async(self, review: ImageReview) -> ProgressCoroutine[None]:
        image = yield from review.image.load_async()
        if self._runner.is_ready and not self._logic.worker.is_cached(image):
            self._logic.preload_image(image)

    def _on_error(self, review: ImageReview, message: str) -> None:
        self._controller.analysis_errors[review] = message
