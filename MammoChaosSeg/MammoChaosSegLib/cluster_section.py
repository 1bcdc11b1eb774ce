"""The cluster map of the current mammogram, with its threshold slider and stability plots."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lesioncad.errors import InputError, UnsupportedInputError
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Point
from lesioncad.mammo.tile_clustering import TileClustering
from lesioncad.panel import views, widgets
from lesioncad.panel.bindings import Controller, connect_action
from lesioncad.panel.job_runner import Job, JobRunner
from lesioncad.panel.tools import Tool, Tools
from lesioncad.scene import MammoChaosSegLogic
from lesioncad.scene.cluster_map import get_cluster_map, set_cluster_map
from lesioncad.scene.coroutines import ProgressCoroutine
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

# In the order of the form's items.
_FEATURES = ("learned", "paper")
_METHODS = ("chaos", "distance")
_SLIDER_STEPS_PER_UNIT = 1000
_OPACITY = 0.45
_THETA_LINE_RGBA = (179, 38, 30, 255)


@dataclass(eq=False)
class _Entry:
    """The clustering of one image. It stays None if its job fails or is cancelled, and is not retried."""

    key: object
    clustering: TileClustering | None = None
    plot: tuple[np.ndarray, np.ndarray] | None = None  # see `rasterize_stability_plots`
    manual_theta: float | None = None


class ClusterSection:
    """The map is computed and shown only while the section is expanded."""

    def __init__(
        self, controller: Controller, logic: MammoChaosSegLogic, runner: JobRunner, tools: Tools, module_ui: Any
    ) -> None:
        self._controller = controller
        self._logic = logic
        self._runner = runner
        self._tools = tools
        self._ui = ui = module_ui
        self._entries: dict[ImageReview, _Entry] = {}
        self._display_key: object = None
        self._tool = Tool(
            ui.clusterToolButton, "Click a coloured cluster to make it a finding.", self._create_finding_async
        )
        tools.add_tool(self._tool)
        widgets.make_collapsible(ui.clustersToggle, ui.clusters)
        for qt_signal, action in (
            (ui.clustersToggle.clicked, self._on_section_toggled),
            (
                ui.thetaSlider.valueChanged,
                lambda: self._set_manual_theta(ui.thetaSlider.value / _SLIDER_STEPS_PER_UNIT),
            ),
            (ui.automaticButton.clicked, lambda: self._set_manual_theta(None)),
            (ui.methodCombo.activated, self.update_cluster_map),
            (ui.featuresCombo.activated, self.update_cluster_map),
            (ui.rulesCheck.clicked, self._on_rules_toggled),
        ):
            connect_action(controller, qt_signal, action)

    def get_clustering(self, review: ImageReview) -> TileClustering | None:
        """Return the clustering of `review` with the selected options, if it is computed."""
        entry = self._get_entry(review)
        return entry.clustering if entry else None

    def get_detection_options(self, review: ImageReview) -> dict[str, Any]:
        """Return the options that apply the paper's rules to the clusters that are shown."""
        entry = self._get_entry(review) or _Entry(None)
        return {"method": self._get_method(), "theta": entry.manual_theta, "clustering": entry.clustering}

    def update_cluster_map(self) -> None:
        controller = self._controller
        self._entries = {review: entry for review, entry in self._entries.items() if review.is_open}
        review = controller.current_review if self._ui.clustersToggle.checked else None
        if review and not self._get_entry(review) and review.image.get_if_loaded() and self._runner.is_ready:
            self._entries[review] = _Entry(self._get_cache_key(review))
            self._runner.start_job(Job(review, self._cluster_async(review, self._entries[review]), title="Clustering"))
        entry = self._get_entry(review) or _Entry(None)
        shown_views = views.get_views_showing(review.volume) if review and not controller.are_markups_hidden else []
        display_key = review, entry.clustering, entry.manual_theta, shown_views
        if display_key == self._display_key:
            return
        self._display_key = display_key
        self._update_controls(entry)
        label_map = None
        if review and entry.clustering:
            label_map = set_cluster_map(review.nodes, entry.clustering.map_at(entry.manual_theta))
        self._set_label_layers(label_map, shown_views)

    def hide_cluster_map(self) -> None:
        self._display_key = None
        self._set_label_layers(None, [])

    def _get_method(self) -> str:
        return _METHODS[self._ui.methodCombo.currentIndex]

    def _get_clustering_options(self) -> dict[str, str]:
        return {"features": _FEATURES[self._ui.featuresCombo.currentIndex], "method": self._get_method()}

    def _get_cache_key(self, review: ImageReview) -> object:
        return review.image.get_cache_key(), self._get_clustering_options()

    def _get_entry(self, review: ImageReview | None) -> _Entry | None:
        entry = self._entries.get(review) if review else None
        return entry if review and entry and entry.key == self._get_cache_key(review) else None

    def _cluster_async(self, review: ImageReview, entry: _Entry) -> ProgressCoroutine[None]:
        options = self._get_clustering_options()
        try:
            clustering = yield from self._logic.cluster_tiles_async(review, **options)
        except UnsupportedInputError:
            if options["features"] == "paper":
                raise
            self._ui.featuresCombo.currentIndex = _FEATURES.index("paper")  # the next update clusters again
            self._controller.show_message("The mass model has no tile embeddings, so the paper's features are used.")
            return
        entry.plot = yield from self._logic.plot_stability_async(clustering)
        entry.clustering = clustering

    def _update_controls(self, entry: _Entry) -> None:
        ui, clustering = self._ui, entry.clustering
        ui.thetaSlider.enabled = ui.automaticButton.enabled = ui.clusterToolButton.enabled = clustering is not None
        if clustering is None or entry.plot is None:
            ui.plotLabel.text, ui.thetaNote.text, ui.thetaLabel.text = "No cluster map yet.", "", ""
            return
        theta = clustering.theta if entry.manual_theta is None else entry.manual_theta
        ui.thetaSlider.blockSignals(True)
        ui.thetaSlider.maximum = int(clustering.theta_range[1] * _SLIDER_STEPS_PER_UNIT)
        ui.thetaSlider.value = round(theta * _SLIDER_STEPS_PER_UNIT)
        ui.thetaSlider.blockSignals(False)
        ui.thetaLabel.text = f"{theta:.3f}"
        rgba, axes_boxes = entry.plot[0].copy(), entry.plot[1]
        for left, top, right, bottom in axes_boxes:
            rgba[top:bottom, round(np.interp(theta, clustering.theta_range, (left, right)))] = _THETA_LINE_RGBA
        ui.plotLabel.setPixmap(widgets.create_pixmap(rgba))
        widgets.set_wrapped_text(
            ui.thetaNote, clustering.theta_note if entry.manual_theta is None else "Your threshold."
        )

    def _set_label_layers(self, label_map: Node | None, shown_views: list[views.SliceView]) -> None:
        """Show `label_map` in `shown_views`, and remove cluster maps from all other views."""
        map_ids = {node.GetID() for review in self._logic.get_reviews() if (node := get_cluster_map(review.nodes))}
        for view in views.get_all_views():
            if label_map is not None and view in shown_views:
                view.composite_node.SetLabelVolumeID(label_map.GetID())
                view.composite_node.SetLabelOpacity(_OPACITY)
            elif view.composite_node.GetLabelVolumeID() in map_ids:
                view.composite_node.SetLabelVolumeID(None)

    def _on_section_toggled(self) -> None:
        self._entries = {review: entry for review, entry in self._entries.items() if entry.clustering}
        if self._ui.clustersToggle.checked:
            self._runner.confirm_installation()
        elif self._tools.active_tool is self._tool:
            self._tools.set_active_tool(None)

    def _on_rules_toggled(self) -> None:
        """The paper's rules apply only to clusters of the paper's features."""
        self._ui.featuresCombo.enabled = not self._ui.rulesCheck.checked
        if self._ui.rulesCheck.checked:
            self._ui.featuresCombo.currentIndex = _FEATURES.index("paper")

    def _set_manual_theta(self, theta: float | None) -> None:
        if entry := self._get_entry(self._controller.current_review):
            entry.manual_theta = theta

    def _create_finding_async(self, review: ImageReview, ras: Point) -> ProgressCoroutine[Finding | None]:
        entry = self._get_entry(review)
        if entry is None or entry.clustering is None:
            raise InputError("This image's cluster map is not computed yet. Click again when it is shown.")
        theta = entry.clustering.theta if entry.manual_theta is None else entry.manual_theta
        return self._logic.create_cluster_finding_async(review, entry.clustering, ras, theta)
