"""Dispatches mouse gestures in the slice views to the active tool."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import dist
from typing import Any

import numpy as np
import slicer

from lesioncad.errors import GeometryError, InvalidArgumentError
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Caliper, Point
from lesioncad.panel.bindings import Controller, Row, connect_action
from lesioncad.panel.image_loader import ImageLoader
from lesioncad.panel.job_runner import PROGRESS_DELAY_S, Job, JobRunner
from lesioncad.panel.mouse_observer import Gesture, MouseObserver
from lesioncad.panel.preview import Preview
from lesioncad.panel.refinement import MaskRefiner
from lesioncad.panel.views import SliceView
from lesioncad.panel.widgets import Widget
from lesioncad.review import drawing
from lesioncad.review.controller import FindingRow
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

_COPLANAR_TOLERANCE_MM = 0.01


@dataclass(frozen=True, eq=False)
class Tool:
    """A click tool has `segment_async`, which lists a finding at a point. A drag tool has `apply_drag`."""

    button: Widget
    hint: str
    segment_async: Callable[[ImageReview, Point], ProgressCoroutine[Finding | None]] | None = None
    apply_drag: Callable[[ImageReview, Gesture], None] | None = None
    is_brush: bool = False


class Tools:
    def __init__(
        self,
        controller: Controller,
        runner: JobRunner,
        image_loader: ImageLoader,
        refiner: MaskRefiner,
        ui: Any,
        on_finding_clicked: Callable[[Row, SliceView], None],
    ) -> None:
        self.active_tool: Tool | None = None
        self.mouse_observer = MouseObserver(
            self._on_mouse_pressed, self._on_mouse_moved, partial(controller.run_action, self._on_mouse_released)
        )
        self._controller = controller
        self._runner = runner
        self._image_loader = image_loader
        self._refiner = refiner
        self._row_at_press: Row | None = None
        self._brush_spin = ui.brushSpin
        self._on_finding_clicked = on_finding_clicked
        self._tools: list[Tool] = []
        self._previews: list[Preview] = []
        self._first_caliper: tuple[SliceView, Caliper] | None = None
        controller.case_closed.connect(self.cancel_gesture)
        for button, hint, apply_drag in (
            (ui.calipersButton, "Drag along the lesion's long axis, then across it.", self._draw_caliper),
            (ui.splitButton, "Drag a line across the selected finding.", self._split_finding),
        ):
            self.add_tool(Tool(button, hint, apply_drag=apply_drag))
        for button, hint, apply_drag in (
            (ui.paintButton, "Drag to paint a new finding, or to add to the selected one.", self._paint_stroke),
            (ui.eraseButton, "Drag over a finding to erase part of it.", self._erase_stroke),
        ):
            self.add_tool(Tool(button, hint, apply_drag=apply_drag, is_brush=True))

    def add_tool(self, tool: Tool) -> None:
        self._tools.append(tool)
        connect_action(self._controller, tool.button.clicked, partial(self._toggle_tool, tool))

    def set_active_tool(self, tool: Tool | None) -> None:
        self.active_tool = tool
        self.cancel_gesture()
        if tool:
            _get_interaction_node().SwitchToViewTransformMode()
            self._controller.are_markups_hidden = False

    def cancel_gesture(self) -> None:
        self._first_caliper = None
        self._remove_previews()

    def update_buttons(self) -> None:
        for tool in self._tools:
            tool.button.checked = tool is self.active_tool

    def _toggle_tool(self, tool: Tool) -> None:
        if tool is self.active_tool or (tool.segment_async and not self._runner.confirm_installation()):
            self.set_active_tool(None)
            return
        if tool.segment_async:
            self._image_loader.preload_worker()
        self.set_active_tool(tool)

    def _on_mouse_pressed(self, gesture: Gesture) -> None:
        tool, self._row_at_press = self.active_tool, self._controller.selected_row
        # Ctrl corrects the selected finding, and must not also start Slicer's blending of the layers.
        gesture.is_consumed = gesture.has_control and self._row_at_press is not None
        if self._is_over_companion(gesture):  # a dragged caliper would edit a review that Undo does not reach
            interaction_node = _get_interaction_node()
            is_default_mode = interaction_node.GetCurrentInteractionMode() == interaction_node.ViewTransform
            gesture.is_consumed = is_default_mode and not gesture.has_modifier and not gesture.is_double_click
            return
        # Any other drag with a modifier is Slicer's: it pans, or moves the crosshair.
        if tool is None or gesture.has_modifier or self._get_target_review(gesture) is None:
            return
        if tool.apply_drag:
            self._previews.append(Preview(gesture.view.node, self._brush_spin.value if tool.is_brush else None))
        gesture.is_consumed = bool(tool.apply_drag) or gesture.is_double_click  # which would maximize the view
        self._on_mouse_moved(gesture)

    def _on_mouse_moved(self, gesture: Gesture) -> None:
        if gesture.is_consumed and not gesture.has_modifier and self._previews and self.active_tool:
            self._previews[-1].show(gesture.path if self.active_tool.is_brush else (gesture.path[0], gesture.path[-1]))

    def _on_mouse_released(self, gesture: Gesture) -> None:
        review, tool = self._get_target_review(gesture), self.active_tool
        try:
            if review is None:
                if tool and self._is_over_companion(gesture):
                    self._controller.show_message("That is the prior. To edit it, choose it under Time point.")
                return
            self._controller.current_review = review
            review.synchronize_scene()
            review.end_drag()
            if gesture.is_consumed and not gesture.has_modifier and tool and tool.apply_drag:
                tool.apply_drag(review, gesture)
            elif row := self._find_dragged_row():
                self._refiner.fit_mask_to_calipers(row, undo_group_id=row.review.undo_stack[-1][0])
            elif gesture.is_click and not gesture.is_double_click and not self._controller.are_markups_hidden:
                self._handle_click(review, gesture)
        finally:
            if self._first_caliper is None:
                self._remove_previews()

    def _find_dragged_row(self) -> Row | None:
        """Return the selected row if a caliper of it, and not its mask, has changed since the button was pressed."""
        before, after = self._row_at_press, self._controller.selected_row
        if before is None or after is None or before.finding.outline is not after.finding.outline:
            return None
        return after if before.finding.measurement != after.finding.measurement and after.review.undo_stack else None

    def _handle_click(self, review: ImageReview, gesture: Gesture) -> None:
        ras, select_finding = gesture.path[0], partial(self._select_finding, review, gesture.view)
        if gesture.has_modifier:
            self._refiner.add_click(review, ras, is_included=not gesture.has_control)
        elif listed_finding := review.state.find_at_point(ras):
            select_finding(listed_finding)
        elif self.active_tool and self.active_tool.segment_async:
            coroutine = self.active_tool.segment_async(review, ras)
            self._runner.start_job(
                Job(review, coroutine, select_finding, title="Segmenting", progress_delay_s=PROGRESS_DELAY_S)
            )

    def _select_finding(self, review: ImageReview, clicked_view: SliceView, finding: Finding | None) -> None:
        if finding is None:
            self._controller.show_message("Nothing to segment there. To mark it yourself, use Calipers or Paint.")
        elif listed_finding := finding if finding in review.state.findings else review.state.find_duplicate(finding):
            row = FindingRow(review, listed_finding)
            self._controller.select_rows([row])
            self._runner.start_job(Job(review, self._center_views_async(row, clicked_view)))

    def _center_views_async(self, row: Row, clicked_view: SliceView) -> ProgressCoroutine[None]:
        """Wait one update, so that the contour is rendered before the views reslice the volume."""
        yield 0, ""
        self._on_finding_clicked(row, clicked_view)

    def _draw_caliper(self, review: ImageReview, gesture: Gesture) -> None:
        previous, self._first_caliper = self._first_caliper, None
        if not gesture.view.is_axial and not review.image.load().is_mammogram:
            raise GeometryError("RECIST measures in the axial plane. Draw the calipers in an axial view.")
        if gesture.is_click:
            raise InvalidArgumentError("Keep the button down and drag from one edge of the lesion to the other.")
        caliper = gesture.path[0], gesture.path[-1]
        if previous is None:
            self._first_caliper = gesture.view, caliper
            self._controller.show_message("Now drag across it, for the short axis.")
            return
        first_view, first_caliper = previous
        center_offset = np.mean(caliper, axis=0) - np.mean(first_caliper, axis=0)
        is_coplanar = first_view == gesture.view and abs(center_offset @ first_view.normal) < _COPLANAR_TOLERANCE_MM
        if not is_coplanar or np.linalg.norm(center_offset) > max(dist(*caliper), dist(*first_caliper)) / 2:
            raise GeometryError("The two calipers must cross, on one slice. Start again with the long axis.")
        drawing.add_caliper_finding(self._controller, review, first_caliper, caliper)

    def _paint_stroke(self, review: ImageReview, gesture: Gesture) -> None:
        drawing.paint_stroke(self._controller, review, gesture.path, self._brush_spin.value / 2)

    def _erase_stroke(self, review: ImageReview, gesture: Gesture) -> None:
        drawing.erase_stroke(review, gesture.path, self._brush_spin.value / 2)

    def _split_finding(self, review: ImageReview, gesture: Gesture) -> None:
        if gesture.is_click:
            raise InvalidArgumentError("Keep the button down and drag a line across the finding.")
        drawing.split_along_line(self._controller, review, gesture.path[0], gesture.path[-1], gesture.view.normal)

    def _is_over_companion(self, gesture: Gesture) -> bool:
        return any(review.volume is gesture.view.volume for review in self._controller.companion_selection)

    def _get_target_review(self, gesture: Gesture) -> ImageReview | None:
        """Return the review of the view's volume, or None while Slicer places markups, which then gets the click."""
        interaction_node = _get_interaction_node()
        if interaction_node.GetCurrentInteractionMode() == interaction_node.Place:
            return None
        return next((review for review in self._controller.reviews if review.volume is gesture.view.volume), None)

    def _remove_previews(self) -> None:
        while self._previews:
            self._previews.pop().remove()


def _get_interaction_node() -> Node:
    return slicer.app.applicationLogic().GetInteractionNode()
