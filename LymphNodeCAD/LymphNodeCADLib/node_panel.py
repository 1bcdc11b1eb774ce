"""The LymphNodeCAD panel: search region, sites, RECIST targets, follow-up and the 27 views."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.imaging.windows import LIVER_WINDOW, LUNG_WINDOW, SOFT_TISSUE_WINDOW
from lesioncad.panel import status, views, widgets
from lesioncad.panel.bindings import Row
from lesioncad.panel.review_panel import ReviewPanel
from lesioncad.panel.table import Columns
from lesioncad.panel.tools import Tool
from lesioncad.panel.window_level import WindowPresets
from lesioncad.scene import LymphNodeCADLogic, follow_ups, mammography_study, volumes
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

from .comparison_views import ComparisonViews
from .follow_up_model import FollowUpModel
from .link_controls import LinkControls
from .prior_selector import PriorSelector
from .response_controls import ResponseControls
from .search_region_selector import SearchRegionSelector
from .site_controls import SiteControls, format_site
from .timeline_section import TimelineSection
from .view_montage import MontageSection

_MAX_FIELD_OF_VIEW_MM = 160  # in a wider one, the caliper handles of a small node overlap


class NodePanel(ReviewPanel):
    image_description = "CT"
    false_positive_unit = "per scan"
    window_presets: ClassVar[WindowPresets] = {
        "Soft tissue": lambda _: SOFT_TISSUE_WINDOW,
        "Lung": lambda _: LUNG_WINDOW,
        "Bone": lambda _: (1800, 400),
        "Liver": lambda _: LIVER_WINDOW,
    }
    logic: LymphNodeCADLogic

    def __init__(self, module_form_path: Path) -> None:
        super().__init__(LymphNodeCADLogic(), module_form_path)
        controller, ui = self.controller, self.module_ui
        self.follow_up = model = FollowUpModel(controller, self.logic)
        self._search_region = SearchRegionSelector(controller, self.logic, ui)
        self._montage = MontageSection(controller, self.logic, self.runner, ui)
        self._site_controls = SiteControls(controller, model, ui)
        self._comparison = ComparisonViews(controller, model, self.logic.scene, ui)
        self._prior_selector = PriorSelector(controller, self.logic, self.runner, model, ui)
        self._link_controls = LinkControls(controller, model, ui)
        self._response_controls = ResponseControls(controller, model, ui)
        self._timeline = TimelineSection(
            controller, model, ui, self._comparison.show_time_point, self._zoom_to_position
        )
        self.ui.toolRow.layout().insertWidget(1, ui.lesionButton)
        hint = "Click a lesion that is not a lymph node, to segment and measure it."
        self.tools.add_tool(Tool(ui.lesionButton, hint, segment_async=self.logic.segment_lesion_async))
        for keys, button in (("L", ui.lesionButton), ("S", ui.confirmSiteButton), ("T", ui.targetCheck)):
            self.shortcuts.add_button(keys, button)

    def exit(self) -> None:
        self._comparison.remove_labels()
        super().exit()

    def get_columns(self) -> Columns:
        return {"RECIST": self._format_recist_category, "Site": format_site}

    def get_case_volumes(self, volume: Node) -> list[Node]:
        """A prior that is shown beside its follow-up is not part of the case."""
        if not volumes.is_scalar_image(volume) or mammography_study.is_single_slice(volume):
            return []
        reviews, shown_volumes = self.logic.get_reviews(), [view.volume for view in views.get_layout_views()]
        priors = (follow_ups.find_prior(reviews, review) for review in reviews if review.volume in shown_volumes)
        return [] if any(prior and prior.volume is volume for prior in priors) else [volume]

    def center_on_finding(self, row: Row, clicked_view: views.SliceView | None = None) -> None:
        """Go to the slice of the calipers. After a click, keep the zoom, and pan only if they are out of view."""
        measurement = row.finding.measurement
        center = np.mean(measurement.long_caliper, axis=0)
        if clicked_view is None:
            _zoom_views(row.review, center)
            return
        for view in views.get_views_showing(row.review.volume):
            if view != clicked_view or view.is_axial:
                is_in_view = all(map(view.contains, (*measurement.long_caliper, *measurement.short_caliper)))
                (view.node.JumpSliceByOffsetting if is_in_view else view.node.JumpSliceByCentering)(*center)

    def detect_async(self, review: ImageReview) -> ProgressCoroutine[list[Finding]]:
        return self._search_region.detect_async(review)

    def get_image_status(self) -> status.Status | None:
        """Keep the banner amber until a follow-up's response is confirmed."""
        model = self.follow_up
        if model.error or (model.prior and model.time_point and not model.time_point.confirmed_response):
            case_status = status.get_case_status(self.controller)
            if case_status.state in ("reviewed", "unmarked"):
                request = "Choose the prior again." if model.error else "Confirm the response."
                return status.Status("marked", f"{case_status.text} {request}")
        return None

    def update_views(self) -> None:
        self.window_controls.initialize_windows(keep_explicit_window=False)
        self.follow_up.update()
        self._search_region.update()
        self._montage.update()
        self._comparison.update()
        self._prior_selector.update()
        self._link_controls.update()
        self._timeline.update()
        self._response_controls.update()
        label, text = self.module_ui.sumLabel, self._format_sum()
        label.visible = self.follow_up.prior is None
        if text != label.text:
            widgets.set_wrapped_text(label, text)

    def update_module_controls(self, selected_row: Row | None) -> None:
        self._site_controls.update(selected_row)

    def _zoom_to_position(self, ras: np.ndarray) -> None:
        if review := self.controller.current_review:
            _zoom_views(review, ras)

    def _format_recist_category(self, row: Row) -> str:
        finding, model = row.finding, self.follow_up
        if finding.review.is_target:
            return "Target"
        is_new = model.prior is not None and model.timeline.get_lesion(finding) not in model.prior_lesions
        if is_new and finding.recist_category != "normal":
            return "New"
        return (
            "Non-target"
            if model.prior and finding.recist_category == "measurable"
            else str(finding.recist_category).capitalize()
        )

    def _format_sum(self) -> str:
        model = self.follow_up
        if model.error:
            return model.error
        names = [lesion.name.lower() for lesion in model.timeline.lesions if lesion.is_target]
        if not names or model.time_point is None:
            return "Sum of diameters: no target chosen"
        return f"Sum of diameters: {model.time_point.response.sum_mm} mm ({', '.join(names)})"


def _zoom_views(review: ImageReview, center: np.ndarray) -> None:
    for view in views.get_views_showing(review.volume):
        width, height, depth = view.node.GetFieldOfView()
        zoom = max(1, min(width, height) / _MAX_FIELD_OF_VIEW_MM)
        view.node.SetFieldOfView(width / zoom, height / zoom, depth)
        view.node.SetXYZOrigin(0, 0, 0)
        view.node.JumpSliceByCentering(*center)
