"""Importing findings from a segmentation file, and the offer to import one that is loaded in the scene."""

from pathlib import Path

import numpy as np
import qt

from lesioncad.errors import GeometryError
from lesioncad.findings.finding import Finding
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.job_runner import PROGRESS_DELAY_S, Job, JobRunner
from lesioncad.review import edits
from lesioncad.review.segment_conversion import add_imported_findings, convert_segments
from lesioncad.scene import loaded_segmentations, review_nodes, transforms
from lesioncad.scene.coroutines import ProgressCoroutine, submit_to_thread, wait_for_future
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.volumes import Node
from lesioncad.worker.tasks import Task

_NAME_FILTER = "Segmentations (*.dcm *.nrrd *.nii *.nii.gz *.mha *.mhd *.png);;All files (*)"


class SegmentationImport:
    def __init__(self, controller: Controller, logic: ReviewLogic, runner: JobRunner) -> None:
        self.form, self.ui = widgets.load_form(Path(__file__).with_name("import_offer.ui"))
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._offered_node: Node | None = None
        connect_action(controller, self.ui.acceptOfferButton.clicked, self._import_offered_node)
        connect_action(
            controller, self.ui.declineOfferButton.clicked, lambda: loaded_segmentations.set_offered(self._offered_node)
        )

    def update_offer(self) -> None:
        review = self._controller.current_review
        can_offer = review is not None and not any(job.title for job in self._runner.jobs)
        node = loaded_segmentations.find_importable_node(review.volume) if review and can_offer else None
        self._offered_node, self.form.visible = node, node is not None
        if node is not None:
            self.ui.offerLabel.text = f"Import the segmentation “{review_nodes.get_node_name(node)}” as findings?"

    def import_file(self) -> None:
        review = self._controller.current_review
        if review is None or not self._runner.confirm_installation():
            return
        if chosen := qt.QFileDialog.getOpenFileName(self.form.parentWidget(), "Import findings", "", _NAME_FILTER):
            self._start_job(review, self._read_file_async(review, Path(chosen)))

    def _import_offered_node(self) -> None:
        if (review := self._controller.current_review) and self._offered_node is not None:
            self._start_job(review, self._read_node_async(review, self._offered_node))

    def _start_job(self, review: ImageReview, coroutine: ProgressCoroutine[list[Finding]]) -> None:
        def add_findings(findings: list[Finding]) -> None:
            state = review.synchronize_scene()
            review.apply_state(add_imported_findings(state, findings))
            added_count = sum(finding not in state.findings for finding in review.state.findings)
            known = f" Already listed: {len(findings) - added_count}." * (added_count < len(findings))
            self._controller.show_message(f"Imported findings: {added_count}.{known}")

        self._runner.start_job(
            Job(review, coroutine, add_findings, title="Importing", progress_delay_s=PROGRESS_DELAY_S)
        )

    def _read_node_async(self, review: ImageReview, node: Node) -> ProgressCoroutine[list[Finding]]:
        image = yield from review.image.load_async()
        read_segments = loaded_segmentations.create_segment_reader(node, image)
        findings = yield from wait_for_future(submit_to_thread(lambda: convert_segments(read_segments(), image)), "")
        loaded_segmentations.set_offered(node)
        node.SetDisplayVisibility(False)  # its contours would hide the findings'
        return findings

    def _read_file_async(self, review: ImageReview, path: Path) -> ProgressCoroutine[list[Finding]]:
        """A file's coordinates are those of the image before the user transformed it."""
        image = yield from review.image.load_async()
        local_image = review.image.local_image
        assert local_image is not None
        parent = review.image.get_parent_transform(local_image)
        if not transforms.is_linear(parent):
            raise GeometryError("A segmentation file refers to the acquired geometry. Remove the image's warp first.")
        findings = yield from self._logic.call_worker_async(Task.IMPORT_FINDINGS, path, local_image)
        matrix = transforms.get_matrix_to_world(parent)
        is_moved = not np.allclose(matrix, np.eye(4))
        return [edits.transform_finding(finding, image, matrix) if is_moved else finding for finding in findings]
