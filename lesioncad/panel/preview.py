"""The line or brush stroke that follows the mouse during a drag."""

from collections.abc import Sequence

import slicer

from lesioncad.findings.measurement import Point
from lesioncad.scene import review_nodes
from lesioncad.scene.style import style_caliper
from lesioncad.scene.volumes import Node


class Preview:
    """A curve that no node selector lists and no scene file stores. `width_mm` is the diameter of a brush."""

    def __init__(self, view_node: Node, width_mm: float | None = None, has_handles: bool = True) -> None:
        scene = view_node.GetScene()
        self._curve = slicer.vtkMRMLMarkupsCurveNode()
        self._display = slicer.vtkMRMLMarkupsDisplayNode()
        for node in (self._display, self._curve):
            node.SetHideFromEditors(True)
            node.SetSaveWithScene(False)
        self._curve.SetCurveTypeToLinear()
        self._curve.SetNumberOfPointsPerInterpolatingSegment(1)
        self._curve.SetLocked(True)
        self._apply_style(width_mm)
        if not has_handles:
            self._display.SetGlyphScale(0.4)
            self._display.SetLineThickness(1)
        self._curve.SetAndObserveDisplayNodeID(scene.AddNode(self._display).GetID())
        self._display.AddViewNodeID(view_node.GetID())
        with review_nodes.preserve_active_markups(scene):
            scene.AddNode(self._curve)

    def show(self, points: Sequence[Point]) -> None:
        with slicer.util.NodeModify(self._curve):
            for index, point in enumerate(points):
                if index < self._curve.GetNumberOfControlPoints():
                    self._curve.SetNthControlPointPosition(index, point)
                else:
                    self._curve.AddControlPoint(point)

    def remove(self) -> None:
        if self._curve.GetScene() is not None:
            review_nodes.remove_node(self._curve)

    def _apply_style(self, width_mm: float | None) -> None:
        display = self._display
        style_caliper(display)
        display.SetPropertiesLabelVisibility(False)
        if width_mm:
            display.SetUseGlyphScale(False)
            display.SetGlyphSize(width_mm)
            display.SetLineThickness(1)
            display.SetOpacity(0.6)
