"""Slicer's slice views: their background volumes, geometry and layout."""

from dataclasses import dataclass
from functools import lru_cache
from xml.etree import ElementTree

import numpy as np
import slicer

from lesioncad.findings.measurement import Caliper, Point, to_point
from lesioncad.panel.widgets import Widget
from lesioncad.scene.volumes import Node

FOUR_UP_LAYOUT_ID = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
SIDE_BY_SIDE_LAYOUT_ID = slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView

_MAX_PARALLEL_SINE = 0.5  # allows for a gantry tilt of 30 degrees


@dataclass(frozen=True)
class SliceView:
    name: str

    @property
    def widget(self) -> Widget:
        return slicer.app.layoutManager().sliceWidget(self.name)

    @property
    def node(self) -> Node:
        return self.widget.mrmlSliceNode()

    @property
    def composite_node(self) -> Node:
        return self.widget.mrmlSliceCompositeNode()

    @property
    def volume(self) -> Node | None:
        volume_id = self.composite_node and self.composite_node.GetBackgroundVolumeID()
        return slicer.mrmlScene.GetNodeByID(volume_id) if volume_id else None

    @property
    def slice_to_ras(self) -> np.ndarray:
        return slicer.util.arrayFromVTKMatrix(self.node.GetSliceToRAS())

    @property
    def normal(self) -> np.ndarray:
        return self.slice_to_ras[:3, 2]

    @property
    def is_axial(self) -> bool:
        """Whether axial is the nearest of the three anatomical orientations."""
        return int(np.abs(self.normal).argmax()) == 2

    @property
    def center(self) -> np.ndarray:
        """The RAS position in the middle of the view."""
        return self.slice_to_ras[:3] @ (*self.node.GetXYZOrigin()[:2], 0, 1)

    @property
    def geometry_key(self) -> object:
        """A value that changes whenever the view is scrolled, panned, zoomed or rotated."""
        return self.slice_to_ras.tobytes(), self.node.GetXYZOrigin(), self.node.GetFieldOfView()[:2]

    def show_volume(self, volume: Node | None) -> None:
        self.composite_node.SetBackgroundVolumeID(volume and volume.GetID())

    def center_on(self, ras: np.ndarray) -> None:
        """Center the view on `ras`, at the nearest slice of its volume."""
        self.node.SetXYZOrigin(0, 0, 0)
        self.node.JumpSliceByCentering(*ras)
        self.widget.sliceLogic().SnapSliceOffsetToIJK()

    def copy_geometry(self, source: "SliceView", center: np.ndarray) -> None:
        """Take the orientation and the scale of `source`, and center the view on `center`."""
        mm_per_pixel = source.node.GetFieldOfView()[1] / max(source.node.GetDimensions()[1], 1)
        width_mm, height_mm = np.maximum(self.node.GetDimensions()[:2], 1) * mm_per_pixel
        self.node.GetSliceToRAS().DeepCopy(source.node.GetSliceToRAS())
        self.node.SetFieldOfView(width_mm, height_mm, self.node.GetFieldOfView()[2])
        self.node.UpdateMatrices()
        self.center_on(center)

    def is_parallel_to(self, caliper: Caliper) -> bool:
        direction = np.subtract(*caliper)
        return bool(abs(direction @ self.normal) <= _MAX_PARALLEL_SINE * np.linalg.norm(direction))

    def contains(self, ras: Point | np.ndarray) -> bool:
        """Whether the projection of `ras` onto the slice lies inside the field of view."""
        xy = np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])[:2]
        return bool(((xy >= 0) & (xy < self.node.GetDimensions()[:2])).all())

    def to_ras(self, x: int, y: int) -> Point:
        return to_point(self.node.GetXYToRAS().MultiplyPoint((x, y, 0, 1))[:3])


def get_all_views() -> list[SliceView]:
    manager = slicer.app.layoutManager()
    return [view for view in map(SliceView, manager.sliceViewNames() if manager else ()) if view.node is not None]


def get_layout_views() -> list[SliceView]:
    """Return the slice views of the current layout, including those that a maximized view covers."""
    names = _parse_slice_view_names(get_layout_node().GetCurrentLayoutDescription() or "<layout/>")
    return [view for view in get_all_views() if view.name in names]


def get_layout_node() -> Node:
    return slicer.mrmlScene.GetFirstNodeByClass("vtkMRMLLayoutNode")


def reveal_view(view: SliceView) -> None:
    """If another view is maximized, maximize `view` in its place."""
    layout = get_layout_node()
    if layout.GetNumberOfMaximizedViewNodes() and not layout.IsMaximizedViewNode(view.node):
        with slicer.util.NodeModify(layout):
            layout.RemoveAllMaximizedViewNodes()
            layout.AddMaximizedViewNode(view.node)


@lru_cache(maxsize=8)
def _parse_slice_view_names(layout_description: str) -> frozenset[str | None]:
    elements = ElementTree.fromstring(layout_description).iterfind(".//view[@class='vtkMRMLSliceNode']")
    return frozenset(element.get("singletontag") for element in elements)


def get_views_showing(volume: Node) -> list[SliceView]:
    return [view for view in get_all_views() if view.volume is volume]
