"""The table and the plot of all time points, and the choice of the one to read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lesioncad.follow_up.positions import get_lesion_position
from lesioncad.follow_up.timeline import AssessedScan, Lesion, Observation, Timeline
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.grid_table import Cell, GridTable
from lesioncad.scene.style import UNCERTAIN_COLOR

from .follow_up_model import FollowUpModel
from .sum_plot import render_sum_plot


class TimelineSection:
    def __init__(
        self,
        controller: Controller,
        model: FollowUpModel,
        module_ui: Any,
        show_time_point: Callable[[int], None],
        center_on_position: Callable[[np.ndarray], None],
    ) -> None:
        self._controller = controller
        self._model = model
        self._ui = module_ui
        self._center_on_position = center_on_position
        self._table = GridTable(module_ui.timelineTable, lambda index: controller.run_action(self._focus_lesion, index))
        self._shown_key: tuple[Timeline | None, int] = None, 0
        combo = module_ui.timePointCombo
        connect_action(controller, combo.activated, lambda: show_time_point(combo.currentIndex))

    def update(self) -> None:
        ui, model, timeline = self._ui, self._model, self._model.timeline
        ui.timelineBox.visible = ui.timePointRow.visible = len(model.chain) > 1
        if len(model.chain) < 2:
            return
        if self._shown_key[0] is not timeline or self._shown_key[1] != model.index:
            self._shown_key = timeline, model.index
            titles = [_format_title(time_point, ", ") for time_point in timeline.time_points]
            widgets.set_combo_items(ui.timePointCombo, titles, model.index)
            headers = ["mm", *(_format_title(time_point, "\n") for time_point in timeline.time_points)]
            self._table.set_cells(headers, _build_rows(timeline), bold_column_index=model.index + 1)
            ui.plotLabel.setPixmap(widgets.create_pixmap(render_sum_plot(timeline, model.index)))
        lesion = model.selected_lesion
        self._table.select_row(timeline.lesions.index(lesion) if lesion else None)

    def _focus_lesion(self, row_index: int) -> None:
        model = self._model
        if row_index >= len(model.timeline.lesions):
            return
        lesion = model.timeline.lesions[row_index]
        observation = lesion.observations[model.index]
        if observation and observation.findings:
            self._controller.focus_rows(
                [row for row in self._controller.rows if row.finding is observation.findings[0]]
            )
            return
        model.select_absent_lesion(lesion)
        if (position := get_lesion_position(model.timeline, lesion, model.index)) is not None:
            self._center_on_position(position)


def _format_title(time_point: AssessedScan, separator: str) -> str:
    study_date = time_point.scan.study_date
    return f"{time_point.label}{separator}{study_date}" if study_date else time_point.label


def _build_rows(timeline: Timeline) -> list[list[Cell]]:
    """Return a row for each lesion, and then the rows of the sum and the response."""
    rows = [[Cell(_format_lesion(lesion)), *map(_create_cell, lesion.observations)] for lesion in timeline.lesions]
    formatters: dict[str, Callable[[AssessedScan], str]] = {
        "Sum of targets": lambda point: _format_mm(point.response.sum_mm),
        "From baseline": lambda point: (
            _format_percent(point.response.percent_from_baseline) if point.scan.record else ""
        ),
        "From nadir": _format_change_from_nadir,
        "Response": lambda point: (
            (point.confirmed_response or f"{point.response.category}?") if point.scan.record else ""
        ),
    }
    for title, format_cell in formatters.items():
        rows.append([Cell(title), *(Cell(format_cell(time_point)) for time_point in timeline.time_points)])
    return rows


def _format_lesion(lesion: Lesion) -> str:
    return lesion.name + (", target" if lesion.is_target else ", new" if lesion.first_index else "")


def _create_cell(observation: Observation | None) -> Cell:
    if observation is None:
        return Cell("")
    color = UNCERTAIN_COLOR if observation.is_uncertain or observation.diameter_mm is None else None
    return Cell(observation.text + "?" * observation.is_uncertain, color, observation.reason)


def _format_mm(length_mm: int | None) -> str:
    return "\N{EN DASH}" if length_mm is None else str(length_mm)


def _format_percent(percent: float | None) -> str:
    return "" if percent is None else f"{percent:+.1f}%"


def _format_change_from_nadir(time_point: AssessedScan) -> str:
    percent = _format_percent(time_point.response.percent_from_nadir)
    return percent and f"{percent} of {time_point.response.nadir_sum_mm}"
