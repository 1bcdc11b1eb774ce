"""The selected node's 27 views with their scores, as in Figure 1 of Seff et al."""

from typing import Any

import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from lesioncad.imaging.windows import SOFT_TISSUE_WINDOW
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.job_runner import Job, JobRunner
from lesioncad.scene import LymphNodeCADLogic

_TILE_PIXELS, _GAP_PIXELS, _CAPTION_PIXELS = 42, 2, 15
_NEGATIVE_COLOR, _POSITIVE_COLOR = (170, 170, 170), (255, 190, 25)


class MontageSection:
    """The views are computed only while the section is expanded."""

    def __init__(self, controller: Controller, logic: LymphNodeCADLogic, runner: JobRunner, module_ui: Any) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._button, self._label = module_ui.viewsToggle, module_ui.viewsLabel
        self._requested_key: object = None
        self._job: Job | None = None
        widgets.make_collapsible(self._button, self._label)
        connect_action(controller, self._button.clicked, self.update)

    def update(self) -> None:
        """Request one montage at a time, so that moving quickly through the table queues no obsolete requests."""
        row = self._controller.selected_row if self._runner.is_ready else None
        key = row and (row.review, row.finding.ras, self._logic.model)
        if not self._button.checked or key == self._requested_key or self._job in self._runner.jobs:
            return
        self._requested_key = key
        if row is None:
            self._label.text = "Select a node to see its views."
            return
        self._job = Job(row.review, self._logic.classify_views_async(row.review, row.finding), self._show_montage)
        self._runner.start_job(self._job)

    def _show_montage(self, views_and_scores: tuple[np.ndarray, np.ndarray]) -> None:
        self._label.setPixmap(widgets.create_pixmap(render_view_montage(*views_and_scores)))


def render_view_montage(views_hu: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return an RGBA image of `views_hu` (27, rows, columns), with one row each for axial, coronal and sagittal."""
    width, level = SOFT_TISSUE_WINDOW
    tiles = (np.clip((views_hu - level) / width + 0.5, 0, 1) * 255).astype(np.uint8)
    step_x, step_y = _TILE_PIXELS + _GAP_PIXELS, _TILE_PIXELS + _CAPTION_PIXELS + _GAP_PIXELS
    montage = PIL.Image.new("RGBA", (9 * step_x + _GAP_PIXELS, 3 * step_y + _GAP_PIXELS), (25, 25, 25))
    draw, font = ImageDraw.Draw(montage), ImageFont.load_default(11)
    for index, (tile, score) in enumerate(zip(tiles, scores, strict=True)):
        x, y = _GAP_PIXELS + index % 9 * step_x, _GAP_PIXELS + index // 9 * step_y
        montage.paste(PIL.Image.fromarray(tile).resize((_TILE_PIXELS, _TILE_PIXELS)), (x, y))
        caption_center = x + _TILE_PIXELS / 2, y + _TILE_PIXELS + _CAPTION_PIXELS / 2
        draw.text(
            caption_center, f"{score:.2f}", _POSITIVE_COLOR if score >= 0.5 else _NEGATIVE_COLOR, font, anchor="mm"
        )
    return np.asarray(montage)
