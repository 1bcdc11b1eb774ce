"""Displays one mammogram, or all views of a study with the chest walls adjacent.

The slice views belong to this module: mirroring Slicer's Red view would also mirror a CT that is shown there later.
Their layout overrides the description of "Red slice only", because a scene stores only the layout's ID, and opens
without any view if Slicer does not know that ID.
"""

from itertools import batched
from math import ceil

import numpy as np
import slicer

from lesioncad.findings.finding import Finding
from lesioncad.mammo.study.location import get_center
from lesioncad.panel.views import SliceView, get_all_views, get_layout_node, get_layout_views, reveal_view
from lesioncad.scene import mammography_study
from lesioncad.scene.volumes import Node

from .study import ViewPair, arrange_in_pairs, get_study_volumes

_LAYOUT_ID = slicer.vtkMRMLLayoutNode.SlicerLayoutOneUpRedSliceView
_DEFAULT_LAYOUT_ID = slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView
_RED_VIEW, _SINGLE_VIEW = SliceView("Red"), SliceView("Mammogram")
_MIN_ZOOM_FIELD_MM = 70


class HangingProtocol:
    def __init__(self) -> None:
        self.is_study_layout_requested = True
        self._volumes_by_view: dict[SliceView, Node | None] = {}
        self._alignments: dict[SliceView, int] = {}  # -1 aligns the image with the view's right edge, 1 with its left
        self._module_views: set[SliceView] = set()
        self._fitted_geometry_key: object = None
        self._zoom_targets: dict[Node, Finding] = {}
        self._previous_layout_id = _DEFAULT_LAYOUT_ID
        self._original_description = get_layout_node().GetLayoutDescription(_LAYOUT_ID)

    @property
    def is_active(self) -> bool:
        """Whether the current layout is the one that `display_volume` set."""
        return bool(self._volumes_by_view) and set(get_layout_views()) == self._volumes_by_view.keys()

    @property
    def is_study_layout_shown(self) -> bool:
        return self.is_active and len(self._volumes_by_view) > 1

    def display_volume(self, volume: Node) -> None:
        """Set a layout that shows `volume`, with the rest of its study if that is requested."""
        pairs = self._arrange_study(volume)
        self._volumes_by_view = _assign_views(volume, pairs)
        self._alignments = {
            SliceView(name): sign for pair in pairs for (name, _), sign in zip(pair, (-1, 1), strict=True)
        }
        self._module_views.update(self._volumes_by_view)
        layout = get_layout_node()
        # A scene that this module saved opens with _LAYOUT_ID, which is not the user's choice.
        if layout.GetViewArrangement() != _LAYOUT_ID and get_layout_views():
            self._previous_layout_id = layout.GetViewArrangement()
        layout.RemoveAllMaximizedViewNodes()
        layout.SetLayoutDescription(_LAYOUT_ID, _build_layout_xml(pairs))
        layout.SetViewArrangement(_LAYOUT_ID)
        backgrounds = {**dict.fromkeys(self._module_views), **self._volumes_by_view, _RED_VIEW: volume}
        for view in get_all_views():
            if view in backgrounds:
                view.composite_node.SetBackgroundVolumeID(backgrounds[view] and backgrounds[view].GetID())
        self._fitted_geometry_key, self._zoom_targets = None, {}

    def update_layout(self, volume: Node | None) -> None:
        """Display `volume` if the views or its study have changed. Restore the layout if no mammogram is shown."""
        shown = {view: view.volume for view in get_layout_views()}
        module_volumes = [shown[view] for view in shown if view in self._module_views and shown[view]]
        if other_volume := next((node for node in module_volumes if not mammography_study.is_single_slice(node)), None):
            self.release_views(other_volume)
            return
        if not module_volumes:
            self._restore_layout()
        if volume is not None:
            if self.is_active:
                is_stale = shown != _assign_views(volume, self._arrange_study(volume))
            else:  # a layout that the user chose stays until another image is shown
                is_stale = volume not in self._volumes_by_view.values()
            if is_stale:
                self.display_volume(volume)
        if self.is_active and self._get_geometry_key() != self._fitted_geometry_key:
            self._apply_view_geometry()

    def release_views(self, volume: Node | None) -> None:
        """Restore the previous layout, with `volume` in Slicer's own views."""
        self._volumes_by_view = {}
        self._restore_layout()
        for view in get_all_views():
            if view in self._module_views:
                view.composite_node.SetBackgroundVolumeID(None)
                view.node.SetOrientationToAxial()
            elif volume is not None and view.volume is not volume:
                view.composite_node.SetBackgroundVolumeID(volume.GetID())
                view.widget.fitSliceToBackground()

    def fit_views(self) -> None:
        self._zoom_targets = {}
        self._apply_view_geometry()

    def zoom_to_findings(self, volume: Node, findings: dict[Node, Finding]) -> None:
        """Zoom each volume's view to its finding at one scale, and make sure that `volume` is visible."""
        if not any(view.volume is volume for view in get_layout_views()):
            self.display_volume(volume)
        for view in get_layout_views():
            if view.volume is volume:
                reveal_view(view)
        self._zoom_targets = findings
        self._apply_view_geometry()

    def _apply_view_geometry(self) -> None:
        self._fitted_geometry_key = self._get_geometry_key()
        _RED_VIEW.widget.fitSliceToBackground()  # for a Slicer that opens the saved scene without this module
        self._fit_at_common_scale()
        side_mm = max([_MIN_ZOOM_FIELD_MM, *(2 * finding.long_axis_mm for finding in self._zoom_targets.values())])
        for view in get_layout_views():
            if finding := self._zoom_targets.get(view.volume):
                size_pixels, slice_to_ras = _get_size_pixels(view), view.slice_to_ras
                slice_to_ras[:3, 3] = get_center(finding)
                _set_view_geometry(view, slice_to_ras, size_pixels / size_pixels.min() * side_mm)

    def _fit_at_common_scale(self) -> None:
        """Use one scale for all visible views, so that sizes are comparable between them."""
        volumes = {view: volume for view, volume in self._get_open_volumes().items() if view.node.IsMappedInLayout()}
        axes = {view: np.array(mammography_study.compute_screen_axes(volume)) for view, volume in volumes.items()}
        bounds = {view: _get_ras_bounds(volume) for view, volume in volumes.items()}
        extents_mm = {view: np.abs(axes[view]) @ np.ptp(bounds[view], axis=1) for view in volumes}
        mm_per_pixel = max(((extents_mm[view] / _get_size_pixels(view)).max() for view in volumes), default=1)
        for view, (right, up) in axes.items():
            field_mm, slice_to_ras = _get_size_pixels(view) * mm_per_pixel, np.eye(4)
            offset = self._alignments.get(view, 0) * right * (field_mm[0] - extents_mm[view][0]) / 2
            slice_to_ras[:3] = np.column_stack([right, up, np.cross(right, up), bounds[view].mean(1) + offset])
            _set_view_geometry(view, slice_to_ras, field_mm)

    def _arrange_study(self, volume: Node) -> list[ViewPair]:
        study_volumes = get_study_volumes(volume) if self.is_study_layout_requested else []
        return arrange_in_pairs(study_volumes) if len(study_volumes) > 1 else []

    def _restore_layout(self) -> None:
        layout = get_layout_node()
        if layout.GetLayoutDescription(_LAYOUT_ID) != self._original_description:
            for view in self._module_views:
                if view.node is not None and layout.IsMaximizedViewNode(view.node):
                    layout.RemoveMaximizedViewNode(view.node)
            if layout.GetViewArrangement() == _LAYOUT_ID:
                layout.SetViewArrangement(self._previous_layout_id)
            layout.SetLayoutDescription(_LAYOUT_ID, self._original_description)

    def _get_open_volumes(self) -> dict[SliceView, Node]:
        return {view: volume for view, volume in self._volumes_by_view.items() if volume and volume.GetScene()}

    def _get_geometry_key(self) -> object:
        return [
            (
                view.node.GetDimensions(),
                view.node.IsMappedInLayout(),
                _get_ras_bounds(volume).tobytes(),
                mammography_study.get_side_and_view(volume),
            )
            for view, volume in self._get_open_volumes().items()
        ]


def _get_size_pixels(view: SliceView) -> np.ndarray:
    return np.maximum(view.node.GetDimensions()[:2], 1)


def _get_ras_bounds(volume: Node) -> np.ndarray:
    """Return the minimum and the maximum along each axis, as (3, 2)."""
    bounds = [0.0] * 6
    volume.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))


def _set_view_geometry(view: SliceView, slice_to_ras: np.ndarray, field_mm: np.ndarray) -> None:
    node = view.node
    with slicer.util.NodeModify(node):
        node.GetSliceToRAS().DeepCopy(slice_to_ras.ravel())
        node.SetXYZOrigin(0, 0, 0)
        node.SetFieldOfView(*field_mm, node.GetFieldOfView()[2])
        node.UpdateMatrices()


def _assign_views(volume: Node, pairs: list[ViewPair]) -> dict[SliceView, Node | None]:
    return {SliceView(name): member for pair in pairs for name, member in pair} or {_SINGLE_VIEW: volume}


def _build_layout_xml(pairs: list[ViewPair]) -> str:
    """Return a layout with `pairs` in at most two rows, or with a single view if there are none."""
    cells = ["".join(_build_view_xml(name, name) for name, _ in pair) for pair in pairs]
    cells = cells or [_build_view_xml(_SINGLE_VIEW.name, "MG")]
    rows = ("".join(row) for row in batched(cells, ceil(len(cells) / 2)))
    items = "".join(f'<item><layout type="horizontal">{row}</layout></item>' for row in rows)
    return f'<layout type="vertical">{items}</layout>'


def _build_view_xml(name: str, label: str) -> str:
    return (
        f'<item><view class="vtkMRMLSliceNode" singletontag="{name}">'
        '<property name="orientation" action="default">Axial</property>'
        f'<property name="viewlabel" action="default">{label}</property>'
        '<property name="viewcolor" action="default">#B8A9C9</property></view></item>'
    )
