"""Binds the decision buttons, the sensitivity slider and the selected finding's fields to the controller."""

from typing import Any

from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.shortcuts import Shortcuts
from lesioncad.review import edits
from lesioncad.review.state import DetectionRun
from lesioncad.scene.style import format_finding_name


class ReviewControls:
    def __init__(self, controller: Controller, ui: Any, shortcuts: Shortcuts, false_positive_unit: str) -> None:
        self._controller = controller
        self._ui = ui
        self._false_positive_unit = false_positive_unit
        for qt_signal, action in (
            (ui.previousButton.clicked, lambda: controller.move_selection(-1)),
            (ui.nextButton.clicked, lambda: controller.move_selection(1)),
            (ui.acceptButton.clicked, lambda: controller.toggle_status("accepted")),
            (ui.rejectButton.clicked, lambda: controller.toggle_status("rejected")),
            (ui.hideButton.clicked, controller.toggle_markups),
            (ui.undoButton.clicked, controller.undo),
            (ui.redoButton.clicked, controller.redo),
            (ui.mergeButton.clicked, controller.merge_findings),
            (ui.resetButton.clicked, controller.reset_calipers),
            (ui.deleteButton.clicked, controller.delete_findings),
            (ui.noteEdit.textEdited, lambda: controller.set_note(ui.noteEdit.text)),
            (ui.noteEdit.returnPressed, lambda: ui.table.setFocus()),
            (ui.sensitivitySlider.valueChanged, lambda: controller.set_operating_point(ui.sensitivitySlider.value)),
        ):
            connect_action(controller, qt_signal, action)
        # With auto-repeat, a held A or X would decide on findings that the user has not seen.
        for keys, button in (("A", ui.acceptButton), ("X", ui.rejectButton), ("H", ui.hideButton)):
            shortcuts.add_button(keys, button)
        for keys, button in (
            ("P", ui.previousButton),
            ("N", ui.nextButton),
            ("Ctrl+Z", ui.undoButton),
            ("Ctrl+Y", ui.redoButton),
            ("Ctrl+Shift+Z", ui.redoButton),
        ):
            shortcuts.add_button(keys, button, auto_repeat=True)

    def update(self) -> None:
        controller, ui = self._controller, self._ui
        selected_rows = controller.selected_rows
        ui.mergeButton.enabled = len(selected_rows) > 1
        ui.previousButton.enabled = ui.nextButton.enabled = ui.hideButton.enabled = bool(controller.rows)
        ui.hideButton.checked = controller.are_markups_hidden
        for button, status in ((ui.acceptButton, "accepted"), (ui.rejectButton, "rejected")):
            button.enabled = bool(selected_rows)
            button.checked = {row.finding.review.status for row in selected_rows} == {status}
        ui.undoButton.enabled, ui.redoButton.enabled = controller.can_undo, controller.can_redo
        self._update_sensitivity()
        self._update_finding_fields(row.finding if (row := controller.selected_row) else None)

    def _update_sensitivity(self) -> None:
        slider, reviews = self._ui.sensitivitySlider, (self._controller.current_review, *self._controller.reviews)
        run = next((review.state.detection_run for review in reviews if review and review.state.detection_run), None)
        slider.blockSignals(True)
        if run is not None and len(run.operating_points) > 1:
            slider.enabled, slider.maximum, slider.value = (
                True,
                len(run.operating_points) - 1,
                run.operating_point_index,
            )
        else:
            slider.enabled, slider.maximum, slider.value = False, 2, 1
        slider.blockSignals(False)
        self._ui.sensitivityLabel.text = _format_sensitivity(run, self._false_positive_unit)

    def _update_finding_fields(self, finding: Finding | None) -> None:
        ui = self._ui
        ui.findingBox.enabled = finding is not None
        ui.findingBox.title = format_finding_name(finding) if finding else "Selected finding"
        ui.measurementsLabel.text = _format_measurements(finding) if finding else "Select one in the table or a view."
        note = finding.review.note if finding else ""
        if ui.noteEdit.text != note:  # setting the text moves the cursor
            ui.noteEdit.text = note
        ui.resetButton.enabled = finding is not None and bool(edits.get_dragged_axes(finding))
        ui.deleteButton.enabled = finding is not None and finding.provenance.origin != "detected"


def _format_sensitivity(run: DetectionRun | None, unit: str) -> str:
    if run is None or not run.operating_points:
        return "after Detect" if run is None else "fixed for this run"
    operating_point = run.operating_points[run.operating_point_index]
    if (rate := operating_point.false_positive_rate) is None:
        return f"scores from {operating_point.min_score:.2f}"
    rounded_rate = f"{rate:.1g}" if rate < 1 else f"{round(rate, 1):g}"
    return f"about {rounded_rate} false positive{'s' * (rounded_rate != '1')} {unit}"


def _format_measurements(finding: Finding) -> str:
    measurement, provenance, parts = finding.measurement, finding.provenance, []
    for axis, length_mm in (("long", finding.long_axis_mm), ("short", finding.short_axis_mm)):
        shown_mm = min(round(length_mm, 1), round_half_up_mm(length_mm) + 0.4)  # 14.46 is 14.4 beside the table's 14
        parts.append(f"{axis} {shown_mm:.1f} mm{' (manual)' * (axis in edits.get_dragged_axes(finding))}")
    if finding.lesion_type.modality == "CT":
        parts += [f"{measurement.volume_mm3 / 1000:.2f} mL", f"{measurement.mean_value:.0f} HU"]
    else:
        parts.append(f"{finding.count} calcifications" if finding.count else f"{measurement.volume_mm3:.0f} mm²")
    if provenance.score is None:
        parts.append(f"{provenance.origin}, not scored")
    elif not provenance.in_region:
        parts.append("no score outside the trained regions")
    text = ", ".join(parts)
    return text[0].upper() + text[1:]
