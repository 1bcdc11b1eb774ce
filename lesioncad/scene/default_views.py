"""The initial slice views of a scene that is written outside the application."""

import slicer

from lesioncad.findings.measurement import Point
from lesioncad.imaging.image import Image
from lesioncad.scene.volumes import Node

_ORIENTATIONS_BY_VIEW = {"Red": "Axial", "Green": "Coronal", "Yellow": "Sagittal"}


def add_default_views(scene: Node, volume: Node, image: Image, focus_ras: Point | None) -> None:
    """Add Slicer's three slice views, fitted to `image` and passing through `focus_ras` if it is given."""
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    corners = image.get_corners()
    field_of_view_mm = float((corners.max(0) - corners.min(0)).max())
    for name, orientation in _ORIENTATIONS_BY_VIEW.items():
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLScene(scene)
        view = logic.AddSliceNode(name)
        view.SetLayoutLabel(name[0])
        view.SetLayoutColor(getattr(slicer.vtkMRMLAbstractViewNode, f"Get{name}Color")())
        view.SetOrientation(orientation)
        view.SetFieldOfView(field_of_view_mm, field_of_view_mm, 1)
        view.JumpSliceByCentering(*corners.mean(0))
        if focus_ras is not None:
            view.JumpSliceByOffsetting(*focus_ras)
        composite = logic.GetSliceCompositeNode()
        logic.SetMRMLScene(None)
        composite.SetBackgroundVolumeID(volume.GetID())
