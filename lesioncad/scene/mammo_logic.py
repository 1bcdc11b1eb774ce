"""The Logic of MammoChaosSeg."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.detectors import Detector, MammoDetector
from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.view_record import ViewRecord
from lesioncad.mammo.study.examination import Study, StudyView
from lesioncad.mammo.tile_clustering import TileClustering
from lesioncad.review import edits
from lesioncad.review.history import UNDO_GROUP_IDS
from lesioncad.review.operating_points import compute_operating_points
from lesioncad.review.state import DetectionRun, ReviewState
from lesioncad.review.study_controller import StudyController
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion, submit_to_thread, wait_for_future
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.volume_image import MammogramImage
from lesioncad.scene.volumes import Node
from lesioncad.worker.tasks import Task


class MammoChaosSegLogic(ReviewLogic):
    """`detect` takes the options of `lesioncad.detect_breast_lesions`, such as `method` and `theta`."""

    image_type = MammogramImage
    detector_type = MammoDetector

    def get_mammogram(self, volume_node: Node) -> MammogramImage:
        image = self.get_review(volume_node).image
        assert isinstance(image, MammogramImage)
        return image

    def set_pixel_size(self, volume_node: Node, column_mm: float, row_mm: float | None = None) -> None:
        """Set the pixel size in mm. Existing findings stay on their pixels and are measured again."""
        review = self.get_review(volume_node)
        review.synchronize_scene()
        self.get_mammogram(volume_node).set_pixel_size(column_mm, row_mm or column_mm)
        review.synchronize_scene()

    def detect_study(self, volume_nodes: Sequence[Node], min_score: float | None = None) -> Study:
        """Analyze the views of one examination as `lesioncad.analyze_study` does, and add the lesions to the scene."""
        reviews = list(map(self.get_review, volume_nodes))
        for review in reviews:
            review.synchronize_scene()
        controller = StudyController[ImageReview](lambda review: review.image.get_if_loaded())
        controller.set_case(reviews, None)
        min_score = self.get_card().threshold if min_score is None else min_score
        errors = run_to_completion(self._run_study_detection_async(reviews, DetectionRun(), min_score))
        controller.propagate_changes()
        for review in reviews:
            review.synchronize_scene()
        for error in errors.values():
            raise error
        return controller.study

    def detect_study_async(self, reviews: Sequence[ImageReview]) -> ProgressCoroutine[dict[ImageReview, InputError]]:
        """Detect for all positions of the sensitivity slider. Return the errors of the views that failed."""
        points, default_index = compute_operating_points(self.get_card())
        run = DetectionRun(operating_points=points, operating_point_index=default_index)
        return self._run_study_detection_async(reviews, run, points[-1].min_score)

    def find_landmarks_async(self, review: ImageReview) -> ProgressCoroutine[None]:
        """Find the nipple and the chest wall without a detection, and without an undo step."""
        landmarks: ViewRecord = yield from self.analyze_image_async(review, Task.FIND_LANDMARKS)
        earlier = review.state.view_record
        record = replace(
            landmarks.with_reader_entries(earlier),
            suspicion=earlier.suspicion,
            density_probabilities=earlier.density_probabilities,
        )
        review.amend_state(replace(review.state, view_record=record))

    def _run_study_detection_async(
        self, reviews: Sequence[ImageReview], run: DetectionRun, min_score: float
    ) -> ProgressCoroutine[dict[ImageReview, InputError]]:
        """Change all reviews in one undo group. A StudyController then pairs and numbers the new findings."""
        detector, views, errors = MammoDetector(self.model), {}, {}
        for review in reviews:
            try:
                findings, record = yield from self.analyze_image_async(review, detector.analyze_view, min_score)
            except InputError as error:
                errors[review] = error
            else:
                record = record.with_reader_entries(review.state.view_record)
                views[review] = StudyView(review.image.load(), findings, record)
        if any(not review.is_open or review.image.get_if_loaded() is not view.image for review, view in views.items()):
            raise InputError("An image was moved, changed or closed while the study was analyzed. Try again.")
        run, undo_group_id = replace(run, model_name=self.get_card().name, method=detector.method), next(UNDO_GROUP_IDS)
        for review, view in views.items():
            state = review.synchronize_scene()
            state = replace(state, view_record=view.record.with_reader_entries(state.view_record))
            review.apply_state(state.replace_detections(view.findings, run), undo_group_id)
        return errors

    def _call_detector_async(
        self, review: ImageReview, detector: Detector, min_score: float | None, options: dict[str, Any]
    ) -> ProgressCoroutine[tuple[list[Finding], ReviewState]]:
        assert isinstance(detector, MammoDetector)
        detections, record = yield from self.analyze_image_async(review, detector.analyze_view, min_score, **options)
        return detections, replace(review.state, view_record=record.with_reader_entries(review.state.view_record))

    def cluster_tiles_async(self, review: ImageReview, **options: Any) -> ProgressCoroutine[TileClustering]:
        """Run `lesioncad.cluster_tiles` with `options` in the worker."""
        return (yield from self.analyze_image_async(review, Task.CLUSTER_TILES, **options))

    def plot_stability_async(self, clustering: TileClustering) -> ProgressCoroutine[tuple[np.ndarray, np.ndarray]]:
        """Return the result of `rasterize_stability_plots`."""
        return (yield from self.call_worker_async(Task.PLOT_STABILITY, clustering))

    def create_cluster_finding_async(
        self, review: ImageReview, clustering: TileClustering, ras: ArrayLike, theta: float
    ) -> ProgressCoroutine[Finding | None]:
        """Add the connected component of the cluster at `ras`, for the threshold `theta`, as a manual finding."""
        image = yield from review.image.load_async()

        def measure_region() -> Finding | None:
            mask = clustering.get_region(ras, theta)
            return edits.create_manual_finding(review.image.default_kind, image, mask) if mask else None

        finding = yield from wait_for_future(submit_to_thread(measure_region), "Measuring the cluster")
        if finding is not None and review.synchronize_scene().find_duplicate(finding) is None:
            review.apply_state(review.state.add_finding(finding))
        return finding
