"""The current scan and its prior side by side, with linked scrolling, zoom and window.

The layout is Slicer's own "Side by side", so that a saved scene shows both scans without this extension too.
"""

from typing import Any

import numpy as np

from lesioncad.follow_up.positions import PositionMapping, get_lesion_position
from lesioncad.panel import views, window_level
from lesioncad.panel.bindings import Controller, Row, connect_action
from lesioncad.panel.caliper_labels import CaliperLabels
from lesioncad.review.controller import FindingRow
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.volumes import Node

from .follow_up_model import FollowUpModel

_CURRENT_VIEW, _PRIOR_VIEW = views.SliceView("Red"), views.SliceView("Yellow")


class ComparisonViews:
    def __init__(self, controller: Controller, model: FollowUpModel, scene: Node, module_ui: Any) -> None:
        self._prior_labels = CaliperLabels(controller, scene, self._get_prior_row)
        self._controller = controller
        self._model = model
        self._button = module_ui.compareButton
        self._is_requested = True  # False once the user has chosen another layout for this pair
        self._is_shown = False
        self._pair: tuple[ImageReview | None, ImageReview | None] = None, None
        self._previous_layout_id = views.FOUR_UP_LAYOUT_ID
        self._geometry_keys: dict[views.SliceView, object] = {}
        self._window_key: object = None
        connect_action(controller, self._button.clicked, self._toggle)

    def update(self) -> None:
        review, prior = pair = self._controller.current_review, self._model.prior
        layout_id = views.get_layout_node().GetViewArrangement()
        if pair != self._pair:
            self._pair, self._is_requested = pair, True
        elif self._is_shown and layout_id != views.SIDE_BY_SIDE_LAYOUT_ID:
            self._is_requested = False
        if review and prior and self._is_requested:
            self._show(review.volume, prior.volume)
            self._link_views(review.volume, prior.volume)
        elif self._is_shown:
            self._hide()
        self._button.enabled, self._button.checked = prior is not None, self._is_shown
        prior_row = self._get_prior_row()
        numbers = frozenset([prior_row.finding.review.number] if prior_row else [])
        self._controller.companion_selection = {prior: numbers} if prior and self._is_shown else {}
        self._prior_labels.update()

    def remove_labels(self) -> None:
        """Called when the module is left, after which the prior's view may show any volume."""
        self._prior_labels.remove()
        if self._is_shown:
            _PRIOR_VIEW.node.SetLayoutLabel("Y")

    def show_time_point(self, index: int) -> None:
        """Make the time point `index` the current scan, at the position that the views show now."""
        model, center = self._model, _CURRENT_VIEW.center
        for later_index in range(model.index + 1, index + 1):
            center = PositionMapping.from_timeline(model.timeline, later_index).map_point(center)
        for later_index in range(model.index, index, -1):
            center = PositionMapping.from_timeline(model.timeline, later_index).invert().map_point(center)
        window_level.copy_window(model.chain[model.index].volume, model.chain[index].volume)
        for view in views.get_all_views():
            if any(view.volume is review.volume for review in model.chain):
                view.show_volume(model.chain[index].volume)
                view.center_on(center)

    def _toggle(self) -> None:
        self._is_requested = not self._is_shown

    def _show(self, volume: Node, prior_volume: Node) -> None:
        layout = views.get_layout_node()
        if not self._is_shown:
            self._is_shown, self._geometry_keys, self._window_key = True, {}, None
            if layout.GetViewArrangement() != views.SIDE_BY_SIDE_LAYOUT_ID:
                self._previous_layout_id = layout.GetViewArrangement()
                layout.RemoveAllMaximizedViewNodes()
                layout.SetViewArrangement(views.SIDE_BY_SIDE_LAYOUT_ID)
        if _CURRENT_VIEW.volume is not volume:
            _CURRENT_VIEW.show_volume(volume)
            _CURRENT_VIEW.widget.fitSliceToBackground()
        if _PRIOR_VIEW.volume is not prior_volume:
            _PRIOR_VIEW.show_volume(prior_volume)
            self._geometry_keys, self._window_key = {}, None
        _PRIOR_VIEW.node.SetLayoutLabel("Prior")

    def _hide(self) -> None:
        self._is_shown, layout = False, views.get_layout_node()
        if layout.GetViewArrangement() == views.SIDE_BY_SIDE_LAYOUT_ID:
            layout.SetViewArrangement(self._previous_layout_id)
        _PRIOR_VIEW.node.SetLayoutLabel("Y")
        _PRIOR_VIEW.node.SetOrientationToSagittal()
        _PRIOR_VIEW.show_volume(_CURRENT_VIEW.volume)
        _PRIOR_VIEW.widget.fitSliceToBackground()
        _PRIOR_VIEW.node.JumpSliceByOffsetting(*_CURRENT_VIEW.center)

    def _link_views(self, volume: Node, prior_volume: Node) -> None:
        """Move the other view after one has moved. If both have, as after a resize, the current scan's view leads."""
        model = self._model
        if (window_key := window_level.get_window(volume)) != self._window_key:
            self._window_key = window_key
            window_level.copy_window(volume, prior_volume)
        keys = self._get_geometry_keys()
        if keys == self._geometry_keys:
            return
        mapping = PositionMapping.from_timeline(model.timeline, model.index)
        leader, follower, index = _PRIOR_VIEW, _CURRENT_VIEW, model.index - 1
        if keys[_CURRENT_VIEW] != self._geometry_keys.get(_CURRENT_VIEW):
            leader, follower, index, mapping = follower, leader, model.index, mapping.invert()
        # The mapping is not rigid, so it is evaluated where the reader looks: at the selected lesion if it is in view.
        pivot, lesion = leader.center, model.selected_lesion
        position = get_lesion_position(model.timeline, lesion, index) if lesion else None
        if position is not None and leader.contains(position):
            pivot = position + leader.normal * ((pivot - position) @ leader.normal)
        follower.copy_geometry(leader, leader.center + mapping.map_point(pivot) - pivot)
        self._geometry_keys = self._get_geometry_keys()

    def _get_geometry_keys(self) -> dict[views.SliceView, object]:
        """A change of the selected lesion, or of its position, counts as a movement of the current scan's view."""
        model, lesion = self._model, self._model.selected_lesion
        position = get_lesion_position(model.timeline, lesion, model.index) if lesion else None
        lesion_key = np.asarray(position, float).tobytes()
        return {_CURRENT_VIEW: (_CURRENT_VIEW.geometry_key, lesion_key), _PRIOR_VIEW: _PRIOR_VIEW.geometry_key}

    def _get_prior_row(self) -> Row | None:
        model, lesion = self._model, self._model.selected_lesion
        observation = lesion.observations[model.index - 1] if lesion and model.prior else None
        return (
            FindingRow(model.prior, observation.findings[0])
            if model.prior and observation and observation.findings
            else None
        )
