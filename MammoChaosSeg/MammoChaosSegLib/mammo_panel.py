"""The MammoChaosSeg panel: hanging protocol, pixel size, the study's lesions and the cluster map."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from lesioncad.errors import InputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.panel import views, widgets
from lesioncad.panel.bindings import Row, connect_action
from lesioncad.panel.job_runner import Job
from lesioncad.panel.review_panel import ReviewPanel
from lesioncad.panel.status import Status
from lesioncad.panel.table import Columns
from lesioncad.panel.window_level import WindowPresets
from lesioncad.review.study_controller import StudyController
from lesioncad.scene import MammoChaosSegLogic, mammography_study, volumes
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.mammogram_volumes import split_mammogram_stack
from lesioncad.scene.volumes import Node

from . import study
from .cluster_section import ClusterSection
from .hanging_protocol import HangingProtocol
from .pixel_size_controls import PixelSizeControls
from .study_controls import StudyControls
from .study_files import StudyFileActions
from .study_overlays import StudyOverlays
from .tissue_window import WINDOW_PERCENTILES, compute_tissue_window

_SIDES = ("", "R", "L")  # in the order of the form's items
_KIND_COLUMN_CHARACTERS = 4


def _compute_window(review: ImageReview, preset: str) -> tuple[float, float]:
    stored, image = volumes.get_array(review.volume), review.image.local_image
    # While the pixel size is unknown there is no converted image, so the first stored channel is used.
    converted = image.array if image else stored.reshape(*stored.shape[:3], -1)[..., 0]
    return compute_tissue_window(stored, converted, preset)


def _format_kind(row: Row) -> str:
    name = row.finding.lesion_type.display_name
    return name if len(name) <= _KIND_COLUMN_CHARACTERS else f"{name[:_KIND_COLUMN_CHARACTERS]}."


def _format_rank(rank: int | None) -> str:
    """Use an ordinal, because a plain digit would read as a BI-RADS category."""
    if rank is None:
        return ""
    suffix = "th" if rank % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(rank % 10, "th")
    return f"{rank}{suffix}"


class MammoPanel(ReviewPanel):
    image_description = "mammogram"
    false_positive_unit = "per image"
    window_presets: ClassVar[WindowPresets] = {
        name: partial(_compute_window, preset=name) for name in WINDOW_PERCENTILES
    }
    file_actions_type = StudyFileActions
    logic: MammoChaosSegLogic
    controller: StudyController[ImageReview]

    def __init__(self, module_form_path: Path) -> None:
        super().__init__(MammoChaosSegLogic(), module_form_path)
        controller, ui = self.controller, self.module_ui
        self.clusters = ClusterSection(controller, self.logic, self.runner, self.tools, ui)
        self._hanging_protocol = HangingProtocol()
        self._pixel_size = PixelSizeControls(controller, self.logic, self.image_loader, ui)
        self._study_controls = StudyControls(controller, ui, self.shortcuts)
        self.overlays = StudyOverlays(controller, self.logic.scene, self._timer.request)
        self._checked_stack: Node | None = None
        self._landmark_requests: dict[ImageReview, object] = {}  # what each review was like at its latest request
        self.ui.detectRow.layout().addWidget(ui.detectAllButton)
        self.ui.table.toolTip += " Rank orders the study's findings by suspicion, and is no BI-RADS category."
        for qt_signal, action in (
            (ui.detectAllButton.clicked, self._detect_all_views),
            (ui.studyButton.clicked, self._toggle_study_layout),
            (ui.fitButton.clicked, self._show_whole_breast),
            (ui.sideCombo.activated, lambda: self._set_view_metadata(side=_SIDES[ui.sideCombo.currentIndex])),
            (ui.viewCombo.activated, lambda: self._set_view_metadata(view=ui.viewCombo.currentText)),
        ):
            connect_action(controller, qt_signal, action)
        self.shortcuts.add_button("W", ui.fitButton)

    def create_controller(self) -> StudyController[ImageReview]:
        return StudyController(lambda review: review.image.get_if_loaded())

    def get_columns(self) -> Columns:
        return {
            "Score": self._format_score,
            "mm": self._format_size,
            "View": self._format_views,
            "Kind": _format_kind,
            "Rank": lambda row: _format_rank(self.controller.get_suspicion_rank(row.finding)),
            "BI-RADS": lambda row: row.finding.review.birads,
        }

    def get_case_volumes(self, volume: Node) -> list[Node]:
        return study.get_study_volumes(volume) if mammography_study.is_single_slice(volume) else []

    def exit(self) -> None:
        if self.is_open:
            self.clusters.hide_cluster_map()
            self.overlays.remove()
            self._hanging_protocol.release_views(self._get_current_volume())
        super().exit()

    def center_on_finding(self, row: Row, clicked_view: views.SliceView | None = None) -> None:
        if clicked_view is None:
            findings = {review.volume: finding for review, finding in self.controller.get_view_rows([row])}
            self._hanging_protocol.zoom_to_findings(row.review.volume, findings)

    def start_detection(self, reviews: list[ImageReview]) -> None:
        if len(reviews) < 2 or self.module_ui.rulesCheck.checked:
            super().start_detection(reviews)
        elif self.runner.confirm_installation():
            self.controller.are_markups_hidden = False
            self.controller.analysis_errors.clear()
            coroutine = self.logic.detect_study_async(reviews)
            self.runner.start_job(Job(None, coroutine, self._on_study_detected, title="Detecting"))

    def detect_async(self, review: ImageReview) -> ProgressCoroutine[list[Finding]]:
        if not self.module_ui.rulesCheck.checked:
            return self.logic.detect_all_levels_async(review)
        options = self.clusters.get_detection_options(review)
        return self.logic.detect_lesions_async(review, **options)

    def update_views(self) -> None:
        self._split_stack()
        self._hanging_protocol.update_layout(self._get_current_volume())
        self.case_tracker.update_case()
        self.window_controls.initialize_windows(keep_explicit_window=True)
        self.clusters.update_cluster_map()
        self._request_landmarks()
        self.overlays.update()

    def get_image_status(self) -> Status | None:
        if self._pixel_size.find_reviews_without_pixel_size():
            return Status("question", "The pixel size is not in the file. Enter it above, so that sizes are true.")
        return None

    def update_module_controls(self, selected_row: Row | None) -> None:
        ui, volume = self.module_ui, self._get_current_volume()
        side, view = mammography_study.get_side_and_view(volume) if volume else ("", "")
        ui.sideCombo.currentIndex = _SIDES.index(side)
        widgets.select_combo_text(ui.viewCombo, view)
        ui.studyButton.checked = self._hanging_protocol.is_study_layout_shown
        ui.detectAllButton.enabled = self.ui.detectButton.enabled
        self._pixel_size.update()
        self._study_controls.update(selected_row)

    def _on_study_detected(self, errors: dict[ImageReview, InputError]) -> None:
        self.controller.analysis_errors.update({review: str(error) for review, error in errors.items()})
        self.controller.propagate_changes()

    def _get_view_findings(self, row: Row) -> list[Finding]:
        return [finding for _, finding in self.controller.get_view_rows([row])]

    def _format_score(self, row: Row) -> str:
        scores = [finding.score for finding in self._get_view_findings(row) if finding.in_region]
        return f"{max(scores):.2f}" if scores else "\N{EN DASH}"

    def _format_size(self, row: Row) -> str:
        largest = max(self._get_view_findings(row), key=lambda finding: finding.long_axis_mm)
        return " \N{MULTIPLICATION SIGN} ".join(
            str(round_half_up_mm(mm)) for mm in (largest.long_axis_mm, largest.short_axis_mm)
        )

    def _format_views(self, row: Row) -> str:
        labels = [
            mammography_study.get_side_and_view(review.volume) for review, _ in self.controller.get_view_rows([row])
        ]
        return f"{labels[0][0]} {'+'.join(view for _, view in labels)}".strip()

    def _request_landmarks(self) -> None:
        """Find missing landmarks once the reader has marked something. A review that is only opened stays unchanged."""
        reviews = self.controller.reviews
        self._landmark_requests = {review: self._landmark_requests.get(review) for review in reviews}
        is_edited = any(review.undo_stack and review.state.findings for review in reviews)
        for review in reviews if is_edited and self.runner.is_ready and not self.runner.jobs else ():
            image, record = review.image.get_if_loaded(), review.state.view_record
            key = image, review.state
            if image and not record.has_landmarks(image.array.shape) and self._landmark_requests[review] != key:
                self._landmark_requests[review] = key
                # Without a breast there is no location, which needs no message.
                self.runner.start_job(Job(review, self.logic.find_landmarks_async(review), on_error=lambda _: None))

    def _get_current_volume(self) -> Node | None:
        review = self.controller.current_review
        return review.volume if review and review.is_open else None

    def _split_stack(self) -> None:
        """Separate the mammograms of one series, which Slicer loads as the slices of one volume."""
        volume = self.case_tracker.unsupported_volume
        if volume is not self._checked_stack:
            self._checked_stack = volume
            if volume is not None and (mammograms := split_mammogram_stack(volume)):
                self._display_volume(mammograms[0])

    def _display_volume(self, volume: Node) -> None:
        self._hanging_protocol.display_volume(volume)
        self.case_tracker.update_case()
        self.controller.current_review = self.logic.get_review(volume)

    def _toggle_study_layout(self) -> None:
        if volume := self._get_current_volume():
            is_requested = not self._hanging_protocol.is_study_layout_shown
            if is_requested and len(study.get_study_volumes(volume)) < 2:
                study.assign_common_study(self.logic.scene)
            self._hanging_protocol.is_study_layout_requested = is_requested
            self._display_volume(volume)

    def _show_whole_breast(self) -> None:
        if self._hanging_protocol.is_active:
            self._hanging_protocol.fit_views()
        elif volume := self._get_current_volume():
            self._display_volume(volume)

    def _set_view_metadata(self, **metadata: str) -> None:
        if volume := self._get_current_volume():
            review, (side, _) = self.logic.get_review(volume), mammography_study.get_side_and_view(volume)
            if side and metadata.get("side", side) != side:
                self.controller.unlink_view(review)
            self.logic.get_mammogram(volume).update_metadata(**metadata)
            if (record := review.state.view_record).chest_wall_pixels:  # it depends on the projection
                review.amend_state(replace(review.state, view_record=replace(record, chest_wall_pixels=())))
            self._display_volume(volume)

    def _detect_all_views(self) -> None:
        """Search the known study only: other loaded images may be the previous patient's."""
        if (volume := self._get_current_volume()) and len(study.get_study_volumes(volume)) > 1:
            self._hanging_protocol.is_study_layout_requested = True
            self._display_volume(volume)
        else:
            self.controller.show_message(
                "No other view is known to be of this study. If one is loaded, press Four views."
            )
        self.start_detection(self.controller.reviews)
