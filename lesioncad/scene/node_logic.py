"""The Logic of LymphNodeCAD."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from lesioncad.detectors import NodeDetector
from lesioncad.errors import InputError, InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.follow_up.timeline import Timeline
from lesioncad.review import links
from lesioncad.review.saved_scan import SavedScan
from lesioncad.scene import follow_ups, saving
from lesioncad.scene.coroutines import ProgressCoroutine, run_to_completion, submit_to_thread, wait_for_future
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.volume_image import CtImage
from lesioncad.scene.volumes import Node
from lesioncad.worker.tasks import Task


class LymphNodeCADLogic(ReviewLogic):
    """`detect` takes the options of `lesioncad.detect_nodes`, such as `region` and `box`."""

    image_type = CtImage
    detector_type = NodeDetector

    def track(self, volume_node: Node, prior_volume_node: Node) -> Timeline:
        """Make `volume_node` the follow-up of the reviewed `prior_volume_node`, and return its timeline."""
        review = self.get_review(volume_node)
        run_to_completion(self.track_async(review, self.get_review(prior_volume_node)))
        review.synchronize_scene()
        return self.get_timeline(volume_node)

    def get_timeline(self, volume_node: Node) -> Timeline:
        """Return the lesions, sums and responses from the baseline to `volume_node`, as reviewed and edited."""
        return follow_ups.create_timeline(self._read_history(self.get_review(volume_node)))

    def track_async(self, review: ImageReview, prior: ImageReview) -> ProgressCoroutine[None]:
        """Track the lesions of the history of `prior` that `review` lacks, as one undoable change."""
        review.read_state()
        history = self._read_history(prior)
        if prior not in follow_ups.list_prior_candidates(self.get_reviews(), review):
            raise InvalidArgumentError("The prior must be another, earlier scan that has been reviewed.")
        earlier, earlier_states = follow_ups.create_timeline(history), [member.state for member in history]
        plan = links.plan_tracking(earlier, links.detach_other_prior(review.state, prior.scan_id))
        comparisons = {}
        for index, findings in plan.items():
            prior_ct = yield from history[index].image.load_async()
            comparisons[index] = yield from self.analyze_image_async(
                review, Task.COMPARE_SCANS, prior_ct, findings, model=self.model
            )
        if [member.read_state() for member in history] != earlier_states:
            raise InputError("An earlier scan's review was changed during the tracking. Choose the prior again.")
        prior.pin_scan_id(prior.scan_id)
        state = links.detach_other_prior(review.state, prior.scan_id)
        review.apply_state(links.apply_tracking(state, prior.scan_id, earlier, comparisons))

    def add_history_async(self, history: Sequence[SavedScan]) -> ProgressCoroutine[ImageReview]:
        """Add the scans of `history` that have no review in the scene yet, and return the review of the last.

        The volumes share the memory of the scans' images.
        """
        future = submit_to_thread(lambda: [saving.create_image_data(scan.image.array) for scan in history])
        for scan, data in zip(history, (yield from wait_for_future(future, "")), strict=True):
            reviews = self.get_reviews()
            review = next((other for other in reviews if other.scan_id == scan.scan_id and other.state.findings), None)
            if review is None:
                review = self.get_review(saving.add_shared_volume(self.scene, scan.image, data, scan.name))
                review.pin_scan_id(scan.scan_id)
                review.amend_state(scan.state)
                review.saved_state = review.state
        return review  # type: ignore[return-value]

    def segment_lesion_async(self, review: ImageReview, ras: ArrayLike) -> ProgressCoroutine[Finding | None]:
        """Segment a non-nodal lesion at `ras`, and list it unless it is listed already."""
        return self._add_clicked_finding_async(review, Task.SEGMENT_LESION, ras, model=self.model)

    def describe_search_async(
        self, review: ImageReview, region: str = "auto", box: np.ndarray | None = None
    ) -> ProgressCoroutine[str]:
        """Return the names of the body regions that `detect` searches with `region` and `box`."""
        return (yield from self.analyze_image_async(review, Task.DESCRIBE_SEARCH, region, box))

    def classify_views_async(
        self, review: ImageReview, finding: Finding
    ) -> ProgressCoroutine[tuple[np.ndarray, np.ndarray]]:
        """Return the 27 planar views through `finding`, and the score of each."""
        return (yield from self.analyze_image_async(review, Task.VIEWS_AT, finding.ras, model=self.model))

    @staticmethod
    def get_roi_corners(roi: Node | None) -> np.ndarray:
        """Return the (8, 3) RAS corners of the bounding box of a markups ROI, for `detect`'s `box`."""
        if roi is None or min(roi.GetSize()) <= 0:
            raise InputError("There is no ROI to search in. Draw one with the Markups toolbar, or choose a region.")
        bounds = [0.0] * 6
        roi.GetRASBounds(bounds)
        return np.array(list(product(*np.reshape(bounds, (3, 2)))))

    def _read_history(self, review: ImageReview) -> list[ImageReview]:
        reviews = self.get_reviews()
        for member in reviews:
            with suppress(InputError):  # an unreadable review of another scan must not block this one
                member.read_state()
        review.read_state()
        return follow_ups.get_history(reviews, review)
