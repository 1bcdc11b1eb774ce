"""Length labels at the ends of the selected finding's calipers."""

from collections.abc import Callable
from math import dist

import numpy as np
import slicer

from lesioncad.findings.measurement import Caliper, Point
from lesioncad.findings.recist import round_half_up_mm
from lesioncad.panel.bindings import Controller, Row
from lesioncad.panel.views import SliceView, get_layout_views
from lesioncad.scene import review_nodes, style
from lesioncad.scene.volumes import Node

_LABEL_SIZE_FRACTIONS = np.array([0.1, 0.03])  # the width and the height of a label, relative to the view's diagonal


class CaliperLabels:
    """A locked point list that no node selector lists and no scene file stores.

    Slicer draws a line's own length at its midpoint, where the two labels would cover each other and the lesion.
    """

    def __init__(self, controller: Controller, scene: Node, get_row: Callable[[], Row | None]) -> None:
        """`get_row` returns the finding to label."""
        self._get_row = get_row
        self._controller = controller
        self._scene = scene
        self._points: Node | None = None
        self._shown_key: object = None

    def update(self) -> None:
        """Label the finding's calipers in the views that are parallel to them."""
        row = None if self._controller.are_markups_hidden else self._get_row()
        calipers = (row.finding.measurement.long_caliper, row.finding.measurement.short_caliper) if row else ()
        views = [
            view
            for view in get_layout_views()
            if row and view.volume is row.review.volume and all(map(view.is_parallel_to, calipers))
        ]
        if not views:
            self.remove()
            return
        labels = _arrange_labels(calipers, views[0])
        if self._points is None or self._points.GetScene() is None:
            self._points, self._shown_key = self._create_points(), None
        if (labels, views) != self._shown_key:
            self._shown_key = labels, views
            self._points.GetDisplayNode().SetViewNodeIDs([view.node.GetID() for view in views])
            with slicer.util.NodeModify(self._points):
                self._points.RemoveAllControlPoints()
                for ras, text in labels:
                    self._points.AddControlPoint(ras, text)

    def remove(self) -> None:
        points, self._points = self._points, None
        if points is not None and points.GetScene() is not None:
            review_nodes.remove_node(points)

    def _create_points(self) -> Node:
        points, display = slicer.vtkMRMLMarkupsFiducialNode(), slicer.vtkMRMLMarkupsFiducialDisplayNode()
        for node in (display, points):
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
        style.style_caliper(display)
        display.SetPointLabelsVisibility(True)
        points.SetLocked(True)
        points.SetAndObserveDisplayNodeID(self._scene.AddNode(display).GetID())
        with review_nodes.preserve_active_markups(self._scene):
            return self._scene.AddNode(points)


def _arrange_labels(calipers: tuple[Caliper, ...], view: SliceView) -> list[tuple[Point, str]]:
    """Return the position and the text of each caliper's label, or one label for both if they would overlap."""
    # Slicer draws a label above and to the right of its point, so that end of a caliper keeps it off the lesion.
    axes = view.slice_to_ras[:3, :2]
    ends = [max(caliper, key=lambda end: float(np.dot(end, axes.sum(1)))) for caliper in calipers]
    lengths_mm = [round_half_up_mm(dist(*caliper)) for caliper in calipers]
    label_size_mm = _LABEL_SIZE_FRACTIONS * np.hypot(*view.node.GetFieldOfView()[:2])
    if (np.abs(np.subtract(ends[0], ends[1]) @ axes) < label_size_mm).all():
        return [(max(ends, key=lambda end: float(np.dot(end, axes[:, 0]))), "{} x {} mm".format(*lengths_mm))]
    return [(end, f"{length_mm} mm") for end, length_mm in zip(ends, lengths_mm, strict=True)]
