"""Each view's draggable nipple, and the band in which an unpaired lesion should lie. No scene file stores them."""

from collections.abc import Callable
from math import dist

import slicer

from lesioncad.findings.measurement import Point, to_point
from lesioncad.mammo.study.examination import BreastLesion, StudyView
from lesioncad.mammo.study.pairing import can_pair, compute_search_band
from lesioncad.panel.preview import Preview
from lesioncad.panel.views import SliceView, get_layout_views
from lesioncad.review.study_controller import StudyController
from lesioncad.scene import review_nodes
from lesioncad.scene.image_review import ImageReview
from lesioncad.scene.observers import NodeObserver
from lesioncad.scene.volumes import Node

_NIPPLE_COLOR = (1.0, 0.5, 0.8)
_POSITION_TOLERANCE_MM = 1e-3


class StudyOverlays:
    def __init__(
        self, controller: StudyController[ImageReview], scene: Node, request_update: Callable[[], None]
    ) -> None:
        """`request_update` is a bound method that schedules a call of `update`."""
        self._controller = controller
        self._scene = scene
        self._nipples: dict[tuple[SliceView, ImageReview], tuple[Node, Point]] = {}  # with the position last written
        self._arcs: list[Preview] = []
        self._arcs_key: object = None
        self._observer = NodeObserver(request_update)

    @property
    def band_views(self) -> set[str]:
        """The names of the slice views that show a band."""
        return {view.name for view, _ in self._list_arcs()}

    def update(self) -> None:
        for (_, review), (node, written_ras) in self._nipples.items():
            if review.is_open and node.GetNumberOfDefinedControlPoints() == 1:
                ras = node.GetNthControlPointPosition(0)
                if dist(ras, written_ras) > _POSITION_TOLERANCE_MM:
                    self._controller.move_nipple(review, ras)
        shown = self._get_shown_views()
        self._show_nipples({key: to_point(view.nipple) for key, view in shown.items() if view.nipple is not None})
        self._show_arcs(self._list_arcs())

    def remove(self) -> None:
        self._show_nipples({})
        self._show_arcs([])

    def _get_shown_views(self) -> dict[tuple[SliceView, ImageReview], StudyView]:
        if self._controller.are_markups_hidden:
            return {}
        views = {view.image: view for view in self._controller.study.views}
        return {
            (slice_view, review): views[image]
            for slice_view in get_layout_views()
            for review in self._controller.reviews
            if review.volume is slice_view.volume and (image := review.image.get_if_loaded()) in views
        }

    def _list_arcs(self) -> list[tuple[SliceView, list[Point]]]:
        row = self._controller.selected_row
        if (lesion := row and self._controller.get_lesion(row.finding)) is None:
            return []
        shown = self._get_shown_views().items()
        return [(slice_view, arc) for (slice_view, _), view in shown for arc in _compute_band_arcs(lesion, view)]

    def _show_nipples(self, positions: dict[tuple[SliceView, ImageReview], Point]) -> None:
        nipples = {}
        with self._observer.suspend_notifications():
            for key, (node, _) in self._nipples.items():
                if node.GetScene() is not None and key not in positions:
                    review_nodes.remove_node(node)
            for key, ras in positions.items():
                node, _ = self._nipples.get(key, (None, None))
                if node is None or node.GetScene() is None:
                    node = self._create_nipple_node(key[0])
                if node.GetNumberOfDefinedControlPoints() != 1:
                    node.RemoveAllControlPoints()
                    node.AddControlPoint(ras, "Nipple")
                elif dist(node.GetNthControlPointPosition(0), ras) > _POSITION_TOLERANCE_MM:
                    node.SetNthControlPointPosition(0, ras)
                nipples[key] = node, ras
        self._nipples = nipples
        self._observer.set_nodes(node for node, _ in nipples.values())

    def _show_arcs(self, arcs: list[tuple[SliceView, list[Point]]]) -> None:
        if arcs == self._arcs_key:
            return
        while self._arcs:
            self._arcs.pop().remove()
        self._arcs_key = arcs
        for slice_view, points in arcs:
            self._arcs.append(Preview(slice_view.node, has_handles=False))
            self._arcs[-1].show(points)

    def _create_nipple_node(self, slice_view: SliceView) -> Node:
        node, display = slicer.vtkMRMLMarkupsFiducialNode(), slicer.vtkMRMLMarkupsFiducialDisplayNode()
        for member in (display, node):
            member.SetHideFromEditors(True)
            member.SetSaveWithScene(False)
        display.SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Circle2D)
        display.SetGlyphScale(3)
        display.SetSelectedColor(_NIPPLE_COLOR)
        display.SetPointLabelsVisibility(False)
        node.SetAndObserveDisplayNodeID(self._scene.AddNode(display).GetID())
        display.AddViewNodeID(slice_view.node.GetID())
        with review_nodes.preserve_active_markups(self._scene):
            return self._scene.AddNode(node)


def _compute_band_arcs(lesion: BreastLesion, view: StudyView) -> list[list[Point]]:
    """Return the inner and outer edge of the band in `view`; none if it shows `lesion` or cannot."""
    partner = next((observation for observation in lesion.observations if can_pair(view, observation.view)), None)
    if partner is None or view.frame is None or any(member is view for member, _ in lesion.observations):
        return []
    return [list(map(to_point, edge)) for edge in compute_search_band(partner, view.frame)]
