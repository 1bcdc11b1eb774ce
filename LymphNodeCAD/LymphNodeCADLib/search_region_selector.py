"""The list of what Detect can search: the anatomical regions, then the scene's ROIs."""

from typing import Any
from weakref import WeakKeyDictionary

from lesioncad.findings.finding import Finding
from lesioncad.panel import widgets
from lesioncad.panel.bindings import Controller
from lesioncad.scene import LymphNodeCADLogic, review_nodes
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

_REGIONS = ("auto", "mediastinum", "abdomen")  # in the order of the form's items


class SearchRegionSelector:
    def __init__(self, controller: Controller, logic: LymphNodeCADLogic, module_ui: Any) -> None:
        self._controller = controller
        self._logic = logic
        self._combo, self._label = module_ui.regionCombo, module_ui.searchedLabel
        self._roi_names: dict[Node, str] = {}
        self._descriptions: WeakKeyDictionary[ImageReview, str] = WeakKeyDictionary()  # of each one's last search
        # Otherwise the next scan would be searched only in part.
        controller.case_closed.connect(lambda: self._combo.setCurrentIndex(0))

    def detect_async(self, review: ImageReview) -> ProgressCoroutine[list[Finding]]:
        """Detect in the selected region or ROI."""
        if (roi := self._get_selected_roi()) is not None:
            return self._detect_async(review, box=self._logic.get_roi_corners(roi))
        return self._detect_async(review, region=_REGIONS[self._combo.currentIndex])

    def update(self) -> None:
        self._update_roi_items()
        review = self._controller.current_review
        description = self._descriptions.get(review, "") if review and review.state.detection_run else ""
        text = f"Last search: {description[0].lower()}{description[1:]}." if description else ""
        self._label.visible = bool(text)
        if text != self._label.text:
            widgets.set_wrapped_text(self._label, text)

    def _detect_async(self, review: ImageReview, **options: Any) -> ProgressCoroutine[list[Finding]]:
        description = yield from self._logic.describe_search_async(review, **options)
        findings = yield from self._logic.detect_all_levels_async(review, **options)
        self._descriptions[review] = description
        return findings

    def _update_roi_items(self) -> None:
        """List the scene's ROIs. If the selected one was removed, select the first region."""
        rois = review_nodes.get_nodes_by_class(self._logic.scene, "vtkMRMLMarkupsROINode")
        roi_names = {roi: roi.GetName() for roi in rois}
        if roi_names == self._roi_names:
            return
        index = self._combo.currentIndex
        if (selected_roi := self._get_selected_roi()) is not None:
            index = len(_REGIONS) + rois.index(selected_roi) if selected_roi in roi_names else 0
        while self._combo.count > len(_REGIONS):
            self._combo.removeItem(len(_REGIONS))
        self._combo.addItems([f"Inside the ROI {name}" for name in roi_names.values()])
        self._combo.currentIndex, self._roi_names = index, roi_names

    def _get_selected_roi(self) -> Node | None:
        roi_index = self._combo.currentIndex - len(_REGIONS)
        return list(self._roi_names)[roi_index] if roi_index >= 0 else None
