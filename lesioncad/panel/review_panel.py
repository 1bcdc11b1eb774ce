"""The base class of both panels. It creates the parts around one controller and updates them on changes."""

from functools import partial
from pathlib import Path
from typing import ClassVar

from lesioncad.findings.finding import Finding
from lesioncad.panel import status, widgets
from lesioncad.panel.autosave_controller import AutosaveController
from lesioncad.panel.bindings import Controller, Row, connect_action
from lesioncad.panel.caliper_labels import CaliperLabels
from lesioncad.panel.case_tracker import CaseTracker
from lesioncad.panel.file_actions import FileActions
from lesioncad.panel.image_loader import ImageLoader
from lesioncad.panel.job_runner import Job, JobRunner
from lesioncad.panel.refinement import MaskRefiner
from lesioncad.panel.review_controls import ReviewControls
from lesioncad.panel.segmentation_import import SegmentationImport
from lesioncad.panel.shortcuts import Shortcuts
from lesioncad.panel.table import Columns, FindingsTable
from lesioncad.panel.tools import Tool, Tools
from lesioncad.panel.update_timer import UpdateTimer
from lesioncad.panel.views import SliceView
from lesioncad.panel.window_level import WindowControls, WindowPresets
from lesioncad.panel.work_list import WorkList
from lesioncad.review.controller import ReviewController
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.logic import ReviewLogic
from lesioncad.scene.observers import NodeObserver
from lesioncad.scene.review_nodes import get_nodes_by_class
from lesioncad.scene.volumes import Node

_JOB_INTERVAL_MS = 4
_WORKER_POLL_INTERVAL_MS = 40  # for the warm-up and other long calls, from which frequent updates would take a core
_REFINEMENT_HINT = "\nShift-click adds to the selected finding, Ctrl-click removes."
_ERROR_STYLE = "QLabel { color: rgb(225, 60, 50); }"
# These decide where markups are shown, so they are observed even while the module is closed.
_LAYOUT_CLASSES = ("vtkMRMLLayoutNode", "vtkMRMLSliceCompositeNode")
_CONTROL_CLASSES = ("vtkMRMLSliceNode", "vtkMRMLMarkupsROINode")


class ReviewPanel:
    """`module_form_path` is a .ui file with the widgets `imageControls`, `findingControls` and `extraControls`."""

    image_description: ClassVar[str]  # completes "Load a ... to begin"
    false_positive_unit: ClassVar[str]
    window_presets: ClassVar[WindowPresets]
    file_actions_type: ClassVar[type[FileActions]] = FileActions

    def __init__(self, logic: ReviewLogic, module_form_path: Path) -> None:
        self.logic = logic
        self.form, self.ui = widgets.load_form(Path(__file__).with_name("review_panel.ui"))
        self._module_form, self.module_ui = widgets.load_form(module_form_path)
        for part in ("image", "finding", "extra"):
            getattr(self.ui, f"{part}Slot").layout().addWidget(getattr(self.module_ui, f"{part}Controls"))
        self.is_open = False
        self.status = status.Status("empty", "")
        self._model_description = ""
        self._controls_key: object = None  # of what the controls show; None forces an update

        self.controller: Controller = self.create_controller()
        controller, ui = self.controller, self.ui
        self.shortcuts = Shortcuts(self.form)
        self.case_tracker = CaseTracker(controller, logic, self.get_case_volumes)
        self.runner = JobRunner(controller, logic, self.form)
        self.image_loader = ImageLoader(controller, logic, self.runner)
        self.tools = Tools(
            controller,
            self.runner,
            self.image_loader,
            MaskRefiner(controller, logic, self.runner),
            ui,
            self.center_on_finding,
        )
        self.window_controls = WindowControls(controller, ui, self.shortcuts, self.window_presets)
        self._files = self.file_actions_type(controller, logic, self.runner, self.form)
        self._table = FindingsTable(controller, ui.table, self.get_columns())
        self._review_controls = ReviewControls(controller, ui, self.shortcuts, self.false_positive_unit)
        self._caliper_labels = CaliperLabels(controller, logic.scene, lambda: controller.selected_row)
        self._autosave = AutosaveController(controller, logic, ui)
        self._files.scene_saving.connect(self.case_tracker.prepare_display_for_saving)
        self._files.scene_saved.connect(self._autosave.on_scene_saved)
        self.segmentation_import = SegmentationImport(controller, logic, self.runner)
        self.work_list = WorkList(controller, logic, self.runner, self._files, self.shortcuts)
        layout = self.form.layout()
        layout.insertWidget(layout.indexOf(ui.recoveryRow), self.segmentation_import.form)
        layout.insertWidget(layout.indexOf(ui.settingsToggle), self.work_list.form)

        self._timer = UpdateTimer(self._process_updates)
        self._observer = NodeObserver(self._timer.request)
        logic.modified.connect(self._timer.request)  # also emitted when the scene gains or loses a node
        controller.message_changed.connect(self._timer.request)
        controller.action_finished.connect(self._on_action_finished)
        controller.finding_focused.connect(self._on_finding_focused)
        self._connect_controls()
        self._set_model(None)

    @property
    def is_idle(self) -> bool:
        """Whether all jobs have ended and the controls show the current scene."""
        return not self.runner.jobs and self._timer.pending_delay_ms in (None, _WORKER_POLL_INTERVAL_MS)

    # Implemented by each module.

    def get_columns(self) -> Columns:
        """Return the module's columns of the findings table."""
        raise NotImplementedError

    def get_case_volumes(self, volume: Node) -> list[Node]:
        """Return the volumes that are reviewed together with `volume`, or none if the module does not support it."""
        raise NotImplementedError

    def center_on_finding(self, row: Row, clicked_view: SliceView | None = None) -> None:
        """Bring the calipers of `row` into view. `clicked_view` is the view in which the user selected it, if any."""
        raise NotImplementedError

    def detect_async(self, review: ImageReview) -> ProgressCoroutine[list[Finding]]:
        raise NotImplementedError

    def create_controller(self) -> Controller:
        return ReviewController()

    def update_views(self) -> None:
        """Called in every update while the module is open, before the controls are updated."""

    def update_module_controls(self, selected_row: Row | None) -> None:
        """Called whenever the shared controls are updated."""

    def get_image_status(self) -> status.Status | None:
        """Return a question that must be answered before the images can be analyzed."""
        return None

    # Called by Slicer.

    def enter(self) -> None:
        self.is_open = True
        self.shortcuts.set_enabled(True)
        self.case_tracker.invalidate_display_options()
        self.runner.warm_up()
        self._on_action_finished()

    def exit(self) -> None:
        self.is_open = False
        self.shortcuts.set_enabled(False)
        self._caliper_labels.remove()
        self.tools.set_active_tool(None)
        self.tools.mouse_observer.remove_observers()
        self.controller.are_markups_hidden = False
        self._timer.request()

    def cleanup(self) -> None:
        self.exit()
        self.shortcuts.delete_all()
        self._observer.set_nodes([])
        self.logic.modified.disconnect(self._timer.request)
        self.runner.close()
        self._autosave.queue_changes()
        self._autosave.write_autosaves()
        self._timer.cancel()

    def start_detection(self, reviews: list[ImageReview]) -> None:
        if not self.runner.confirm_installation():
            return
        self.controller.are_markups_hidden = False
        for review in reviews:
            self.controller.analysis_errors.pop(review, None)
            title = "Detecting" if len(reviews) == 1 else f"Detecting in {review.volume.GetName()}"
            on_error = partial(self._on_detection_failed, review)
            self.runner.start_job(Job(review, self.detect_async(review), on_error=on_error, title=title))

    def _connect_controls(self) -> None:
        controller, ui = self.controller, self.ui
        for button, action in (
            (ui.detectButton, lambda: self.start_detection(list(filter(None, [controller.current_review])))),
            (ui.cancelButton, self._cancel_jobs),
            (ui.saveButton, self._files.save_scene),
            (ui.copyTextButton, self._files.copy_report_text),
            (ui.importButton, self.segmentation_import.import_file),
            (ui.reportButton, self._files.export_report),
            (ui.csvButton, self._files.export_table),
            (ui.dicomButton, self._files.export_dicom),
            (ui.modelButton, self._load_model),
            (ui.shippedModelButton, lambda: self._set_model(None)),
        ):
            connect_action(controller, button.clicked, action)
        hint = "Click a lesion in a view to segment and measure it."
        self.tools.add_tool(Tool(ui.clickButton, hint, segment_async=self.logic.segment_point_async))
        self.shortcuts.add_button("D", ui.detectButton)
        self.shortcuts.add_button("C", ui.clickButton)
        self.shortcuts.add("Esc", partial(controller.run_action, self.tools.set_active_tool, None))
        ui.readerEdit.textChanged.connect(partial(setattr, self._files, "reader_name"))
        ui.readerEdit.returnPressed.connect(lambda: ui.table.setFocus())
        widgets.make_collapsible(ui.settingsToggle, ui.settings)

    def _cancel_jobs(self) -> None:
        self.runner.cancel()
        self.controller.show_message("Cancelled. The review is unchanged.")

    def _load_model(self) -> None:
        if path := self._files.ask_model_path():
            self._set_model(path)

    def _set_model(self, path: Path | None) -> None:
        self.logic.set_model(path)
        card = self.logic.get_card()
        self._model_description = f"Model: {card.name}. {card.training_description}"

    def _on_detection_failed(self, review: ImageReview, message: str) -> None:
        self.controller.analysis_errors[review] = message

    def _on_finding_focused(self) -> None:
        if row := self.controller.selected_row:
            self.center_on_finding(row)

    def _on_action_finished(self) -> None:
        """Update synchronously, so that the next key finds the buttons enabled as the action left them."""
        self._controls_key = None
        self._process_updates()

    def _process_updates(self) -> None:
        self._timer.cancel()
        if self.logic.scene.IsBatchProcessing():  # the scene is incomplete; the observers report the end
            return
        earlier_jobs, has_work = list(self.runner.jobs), False
        class_names = _LAYOUT_CLASSES + _CONTROL_CLASSES if self.is_open else _LAYOUT_CLASSES
        self._observer.set_nodes(node for name in class_names for node in get_nodes_by_class(self.logic.scene, name))
        try:
            self.case_tracker.update_case()
            if self.is_open:
                self.update_views()
            self.runner.advance_jobs()
            has_work = self.case_tracker.synchronize_reviews()
            self._autosave.queue_changes()
            if self.is_open:
                self.case_tracker.hide_unrelated_markups()
                self.tools.mouse_observer.add_observers()
                self.image_loader.load_changed_images()
                self._caliper_labels.update()
                self._autosave.update_recovery_prompt()
                self.segmentation_import.update_offer()
                self.work_list.update()
                self._update_banner()
                self._update_controls()
        finally:
            has_work |= self.runner.jobs != earlier_jobs  # the result of a job that ended needs one more update
            if has_work or self.runner.jobs:
                self._timer.cancel()  # an observer's request for 0 ms would leave no time for rendering
                can_wait = not has_work and self.runner.is_awaiting_long_calls
                self._timer.request(_WORKER_POLL_INTERVAL_MS if can_wait else _JOB_INTERVAL_MS)
            elif self.logic.worker.is_busy:
                self._timer.request(_WORKER_POLL_INTERVAL_MS)

    def _update_banner(self) -> None:
        ui, job = self.ui, self.runner.visible_job
        new_status = status.get_job_status(self.runner) or self.get_image_status()
        if new_status is None and self.controller.reviews:
            new_status = status.get_case_status(self.controller)
        elif new_status is None:
            has_unsupported_volume = self.case_tracker.unsupported_volume is not None
            new_status = status.get_empty_status(self.image_description, has_unsupported_volume)
        if new_status.state != self.status.state or not self.status.text:
            ui.statusLabel.styleSheet = new_status.style_sheet
        self.status, ui.statusLabel.text = new_status, new_status.text
        ui.runStack.currentIndex = int(job is not None)
        ui.progressBar.value = round(100 * job.progress[0]) if job else 0
        ui.cancelButton.enabled = self.runner.can_cancel

    def _update_controls(self) -> None:
        controller, ui = self.controller, self.ui
        review, is_modified = controller.current_review, self.logic.has_unsaved_changes
        case_key = [
            (member, member.state, member.volume.GetName(), member.image.get_if_loaded())
            for member in controller.reviews
        ]
        key = case_key, review, controller.selection, controller.message, self.status.state, is_modified
        if key == self._controls_key:
            return
        self._controls_key = key
        is_usable = review is not None and review not in controller.synchronization_errors
        can_start_job = self.runner.visible_job is None
        has_results = any(member.state.detection_run or member.state.findings for member in controller.reviews)
        image = review and review.image.get_if_loaded()
        ui.imageLabel.text = review.volume.GetName() if review else "No image"
        ui.notesLabel.text = " ".join(image.source.notes) if image else ""
        ui.notesLabel.visible = bool(ui.notesLabel.text)
        ui.imageSlot.enabled = ui.extraSlot.enabled = ui.saveButton.enabled = is_usable
        ui.toolRow.enabled = is_usable and self.status.state != "question"
        ui.detectButton.enabled = ui.toolRow.enabled and can_start_job
        ui.messageLabel.text = controller.message.text or self._get_hint()
        ui.messageLabel.styleSheet = _ERROR_STYLE if controller.message.is_error else ""
        ui.saveButton.text = "Save scene… *" if is_modified else "Save scene…"
        ui.reportButton.enabled = ui.csvButton.enabled = ui.dicomButton.enabled = has_results and can_start_job
        ui.copyTextButton.enabled = has_results
        ui.importButton.enabled = ui.detectButton.enabled
        ui.modelLabel.text = self._format_model_text()
        ui.shippedModelButton.enabled = self.logic.model is not None
        self.tools.update_buttons()
        self._table.update()
        self._review_controls.update()
        self.update_module_controls(controller.selected_row)

    def _get_hint(self) -> str:
        if self.controller.are_markups_hidden:
            return "The marks are hidden. H shows them."
        row, tool = self.controller.selected_row, self.tools.active_tool
        refinement_hint = _REFINEMENT_HINT if row and not row.finding.lesion_type.is_scattered else ""
        if tool:
            return f"{tool.hint} Esc ends.{refinement_hint if tool.segment_async else ''}"
        if self.status.state == "reviewed" and self.logic.has_unsaved_changes:
            return "Not saved yet. Press Save scene before you close this case."
        if self.controller.rows:
            window_keys = f"1-{len(self.window_presets)} window"
            return f"Keys: N next, P previous, A accept, X reject, H hide, {window_keys}.{refinement_hint}"
        return "Keys: D detect, C click."

    def _format_model_text(self) -> str:
        run = self.controller.current_review and self.controller.current_review.state.detection_run
        if run and run.description and not self._model_description.startswith(f"Model: {run.description}."):
            return f"{self._model_description}\nThis image's findings were detected by: {run.description}."
        return self._model_description
