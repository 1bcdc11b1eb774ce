"""Segmentations and label maps that the user has loaded, as segments on the grid of a reviewed image."""

from collections.abc import Callable

import numpy as np

from lesioncad.errors import GeometryError
from lesioncad.imaging.image import Image
from lesioncad.imaging.segments import Segment, merge_on_grid
from lesioncad.review.segment_conversion import create_label_segments, parse_terminology_meanings
from lesioncad.scene import review_nodes, segments, transforms, volumes
from lesioncad.scene.volumes import Node

_OFFERED_ATTRIBUTE = "LesionCAD.offered"


def find_importable_node(volume: Node) -> Node | None:
    """Return a segmentation or label map that overlaps `volume`, belongs to no review and was not offered before."""
    scene = volume.GetScene()
    candidates = [
        node
        for class_name in ("vtkMRMLSegmentationNode", "vtkMRMLLabelMapVolumeNode")
        for node in review_nodes.get_nodes_by_class(scene, class_name)
        if not node.GetAttribute(_OFFERED_ATTRIBUTE) and not node.GetHideFromEditors()
    ]
    parameter_nodes = review_nodes.get_nodes_by_class(scene, "vtkMRMLScriptedModuleNode") if candidates else []
    owned_ids = {
        node.GetNodeReferenceID(node.GetNthNodeReferenceRole(index))
        for node in filter(review_nodes.get_review_subject, parameter_nodes)
        for index in range(node.GetNumberOfNodeReferenceRoles())
    }
    return next((node for node in candidates if node.GetID() not in owned_ids and _has_overlap(node, volume)), None)


def set_offered(node: Node) -> None:
    node.SetAttribute(_OFFERED_ATTRIBUTE, "1")


def create_segment_reader(node: Node, image: Image) -> Callable[[], list[Segment]]:
    """Copy the masks of `node`, and return a function that resamples them to `image` without accessing MRML.

    Hidden segments are omitted, so that the user can choose among them.
    """
    name, parent = review_nodes.get_node_name(node), node.GetParentTransformNode()
    if not transforms.is_linear(parent):
        raise GeometryError(f"{name} is under a non-linear transform. Harden that transform, then import it.")
    to_world = transforms.get_matrix_to_world(parent)
    if node.IsA("vtkMRMLLabelMapVolumeNode"):
        matrix = to_world @ volumes.get_matrix(node.GetIJKToRASMatrix)
        labels = Image(volumes.get_voxels(node.GetImageData()).copy(), matrix)
        return lambda: create_label_segments(labels, image, name)
    display = node.GetDisplayNode()
    entries = [
        (number, review_nodes.get_node_name(segment), mask, parse_terminology_meanings(str(segment.GetTerminology())))
        for number, (segment_id, segment) in enumerate(segments.iterate_segments(node), 1)
        if (display is None or display.GetSegmentVisibility(segment_id))
        and (mask := segments.read_segment_mask(node, segment))
    ]
    return lambda: [
        Segment(
            number,
            segment_name,
            merge_on_grid([Image(mask.array, to_world @ mask.ijk_to_ras)], image, f"Segment {number} of {name}"),
            meanings,
        )
        for number, segment_name, mask, meanings in entries
    ]


def _has_overlap(node: Node, volume: Node) -> bool:
    """Return whether the bounds intersect, and `node` is not known to have been drawn on another volume."""
    if node.IsA("vtkMRMLSegmentationNode"):
        reference = node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
        if reference not in (None, volume):
            return False
    bounds = np.zeros((2, 6))
    for member, member_bounds in zip((node, volume), bounds, strict=True):
        member.GetRASBounds(member_bounds)
    return bool((bounds[:, ::2].max(0) < bounds[:, 1::2].min(0)).all())
