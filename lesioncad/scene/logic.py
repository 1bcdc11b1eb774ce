"""The base of both modules' Logic classes. Methods that end in `_async` are coroutines, which the panels run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import slicer
from numpy.typing import ArrayLike

from lesioncad.atomic_write import StrPath
from lesioncad.detectors import Detector
from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Point, to_point
from lesioncad.imaging.image import Image
from lesioncad.models.card import ModelCard
from lesioncad.review.operating_points import compute_operating_points
from lesioncad.review.signal import Signal
from lesioncad.review.state import DetectionRun, ReviewState
from lesioncad.scene import review_nodes, saving, volumes
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.observers import NodeObserver
from lesioncad.scene.volume_image import VolumeImage
from lesioncad.scene.volumes import Node
from lesioncad.worker.client import get_shared_worker
from lesioncad.worker.tasks import Task


class ReviewLogic:
    image_type: ClassVar[type[VolumeImage]]
    detector_type: ClassVar[Callable[..., Detector]]

    def __init__(self, scene: Node | None = None) -> None:
        self.scene = scene or slicer.mrmlScene
        self.worker = get_shared_worker()
        self.awaited_call_count = 0  # of coroutines that are suspended in `call_worker_async`
        self.model: Path | None = None
        self.modified = Signal()  # emitted whenever a review may need `synchronize_once`
        self._reviews: list[ImageReview] = []
        saving.prepare_scene(self.scene)
        self._observer = NodeObserver(self._on_scene_modified)
        self._observer.set_nodes([self.scene])

    def detect(self, volume_node: Node, min_score: float | None = None, **options: Any) -> list[Finding]:
        """Detect lesions in `volume_node`, add them to its review and the scene, and return them.

        `min_score=None` is the model's threshold. `options` are passed to the detection function.
        """
        review = self.get_review(volume_node)
        detections = run_to_completion(self.detect_lesions_async(review, min_score, **options))
        review.synchronize_scene()
        return detections

    def detect_at(self, volume_node: Node, ras: ArrayLike) -> Finding | None:
        """Segment the lesion at the world position `ras` and return it. It is added unless it is already listed."""
        review = self.get_review(volume_node)
        finding = run_to_completion(self.segment_point_async(review, ras))
        review.synchronize_scene()
        return finding

    def findings(self, volume_node: Node) -> list[Finding]:
        """Return the listed findings of `volume_node`, as reviewed and edited. The scene is not modified."""
        return list(self.get_review(volume_node).read_state().findings)

    def save(self, path: StrPath) -> None:
        """Write the whole scene as an .mrb file. If that fails, an existing file is unchanged."""
        run_to_completion(saving.save_reviews_async(self.scene, self.get_reviews(), path))

    @property
    def has_unsaved_changes(self) -> bool:
        return any(review.has_unsaved_changes for review in self.get_reviews())

    def set_model(self, path: StrPath | None) -> None:
        """Use the model file at `path` for later calls; None selects the shipped model."""
        self._create_detector(path).read_card()  # validates the file
        self.model = Path(path).absolute() if path else None

    @property
    def detector(self) -> Detector:
        return self._create_detector(self.model)

    def get_card(self) -> ModelCard:
        return self.detector.read_card()

    def get_review(self, volume: Node) -> ImageReview:
        """Return the review of `volume`. A new one has no nodes until it is changed and synchronized."""
        self._remove_closed_reviews()
        review = next((review for review in self._reviews if review.volume is volume), None)
        if review is None:
            volumes.get_array(volume)
            if volume.GetScene() is not self.scene:
                raise InvalidArgumentError("volume_node is not in this Logic's scene. Add it to the scene first.")
            self._reviews.append(review := ImageReview(self.image_type(volume)))
            review.modified.connect(self.modified.emit)
        return review

    def get_reviews(self) -> list[ImageReview]:
        """Return the reviews of this modality, including those of a loaded scene."""
        self._remove_closed_reviews()
        for parameter_node in review_nodes.list_parameter_nodes(self.scene):
            volume = review_nodes.get_reviewed_volume(parameter_node)
            subject = review_nodes.get_review_subject(parameter_node)
            if subject == self.image_type.subject and volumes.is_scalar_image(volume):
                self.get_review(volume)
        return list(self._reviews)

    def preload_image(self, image: Image) -> None:
        """Send `image` to the worker and fill its caches, to shorten the first click."""
        self.worker.submit(self.detector.preload, image)

    def detect_all_levels_async(self, review: ImageReview, **options: Any) -> ProgressCoroutine[list[Finding]]:
        """Detect at the lowest threshold of the sensitivity slider, so that moving it needs no further run."""
        points, default_index = compute_operating_points(self.get_card())
        run = DetectionRun(operating_points=points, operating_point_index=default_index)
        return self._run_detection_async(review, run, points[-1].min_score, options)

    def detect_lesions_async(
        self, review: ImageReview, min_score: float | None = None, **options: Any
    ) -> ProgressCoroutine[list[Finding]]:
        """Detect at the single threshold `min_score`, as `detect` does."""
        return self._run_detection_async(review, DetectionRun(), min_score, options)

    def segment_point_async(self, review: ImageReview, ras: ArrayLike) -> ProgressCoroutine[Finding | None]:
        return self._add_clicked_finding_async(review, self.detector.segment_point, ras)

    def _add_clicked_finding_async(
        self, review: ImageReview, task: Callable[..., Finding | None], ras: ArrayLike, **options: Any
    ) -> ProgressCoroutine[Finding | None]:
        finding = yield from self.analyze_image_async(review, task, to_point(ras), **options)
        if finding is not None and review.state.find_duplicate(finding) is None:
            review.apply_state(review.state.add_finding(finding.with_provenance(origin="clicked")))
        return finding

    def refine_finding_async(
        self, review: ImageReview, finding: Finding, include: Sequence[Point], exclude: Sequence[Point]
    ) -> ProgressCoroutine[Finding]:
        """Return the result of `lesioncad.refine_finding`. The review is not changed."""
        return (
            yield from self.analyze_image_async(
                review, Task.REFINE_FINDING, finding, include, exclude, model=self.model
            )
        )

    def analyze_image_async(
        self, review: ImageReview, task: Callable[..., Any], *arguments: Any, **options: Any
    ) -> ProgressCoroutine[Any]:
        """Run `task` on the review's image in the worker. On return, `review.state` includes concurrent edits."""
        review.synchronize_scene()
        image: Image = yield from review.image.load_async()
        result = yield from self.call_worker_async(task, image, *arguments, **options)
        review.synchronize_scene()
        if review.image.get_if_loaded() is not image:
            raise InputError("The image was moved or changed while it was analyzed. Try again.")
        return result

    def call_worker_async(self, task: Callable[..., Any], *arguments: Any, **options: Any) -> ProgressCoroutine[Any]:
        call = self.worker.submit(task, *arguments, **options)
        self.awaited_call_count += 1
        try:
            while True:
                self.worker.poll()
                if call.done:
                    return call.result()
                yield self.worker.progress
        finally:
            self.awaited_call_count -= 1

    def _create_detector(self, model: StrPath | None, **settings: Any) -> Detector:
        return type(self).detector_type(model, **settings)

    def _run_detection_async(
        self, review: ImageReview, run: DetectionRun, min_score: float | None, options: dict[str, Any]
    ) -> ProgressCoroutine[list[Finding]]:
        """Detect with `options`, and merge the result into `review` under the operating points of `run`."""
        settings = {name: options[name] for name in ("method", "region") if name in options}
        detector = self._create_detector(options.get("model", self.model), **settings)
        model_name = detector.read_card().name if detector.uses_model else ""
        detections, state = yield from self._call_detector_async(review, detector, min_score, options)
        search_region = scope = detector.search_region
        if options.get("box") is not None:
            search_region, scope = "ROI", f"ROI {np.round(options['box'], 1).tolist()}"
        run = replace(run, model_name=model_name, method=detector.method, search_region=search_region)
        review.apply_state(state.replace_detections(detections, run, scope))
        return detections

    def _call_detector_async(
        self, review: ImageReview, detector: Detector, min_score: float | None, options: dict[str, Any]
    ) -> ProgressCoroutine[tuple[list[Finding], ReviewState]]:
        """Return the detections, and the state into which they are merged."""
        detections = yield from self.analyze_image_async(review, detector.detect, min_score, **options)
        return detections, review.state

    def _on_scene_modified(self) -> None:
        """Report added and removed nodes, because a loaded scene or another Logic may have added a review."""
        self.modified.emit()

    def _remove_closed_reviews(self) -> None:
        for review in self._reviews:
            if not review.is_open:
                review.remove_observers()
        self._reviews = [review for review in self._reviews if review.is_open]
