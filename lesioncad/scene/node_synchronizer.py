"""The base class of the segment, fiducial and caliper synchronizers. Their nodes are in world coordinates."""

from collections.abc import Sequence

import numpy as np
import slicer
from numpy.typing import ArrayLike

from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import Point
from lesioncad.scene.review_nodes import ReviewNodes
from lesioncad.scene.style import DisplayOptions
from lesioncad.scene.volumes import Node

_POSITION_TOLERANCE_MM = 1e-3


class NodeSynchronizer:
    """Only `update_next_node`, `update_display` and `write_stamps` write to the scene."""

    def __init__(self, nodes: ReviewNodes) -> None:
        self.display_options = DisplayOptions()
        self._nodes = nodes

    def attach_existing_nodes(self, findings: Sequence[Finding]) -> None:
        """Associate the nodes of a loaded scene with its stored `findings`."""

    def discard_edits(self) -> None:
        """Treat the nodes' current contents as read, so that they are overwritten and not taken for an edit."""

    def update_next_node(self, findings: Sequence[Finding]) -> bool:
        """Write one outdated node and return whether there was one. One node a call keeps the GUI responsive."""
        raise NotImplementedError

    def update_display(self) -> None:
        """Apply `display_options` to all nodes."""
        raise NotImplementedError

    def write_stamps(self, findings: Sequence[Finding]) -> None:
        """Update the nodes' revision stamps, after `findings` were written and stored."""

    def _apply_display_options(self, node: Node, is_visible: bool = True) -> None:
        node.SetAndObserveTransformNodeID(None)
        node.CreateDefaultDisplayNodes()
        if self.display_options.is_hidden:
            self._nodes.set_folder_visibility(False)
            # The folder cannot hide a node that the user has moved out of it.
            is_visible = is_visible and not slicer.vtkMRMLFolderDisplayNode.GetHierarchyVisibility(node)
        self.display_options.apply_visibility(node.GetDisplayNode(), is_visible)


def set_control_points(node: Node, points: Sequence[Point]) -> None:
    """Replace all control points of a markups node."""
    with slicer.util.NodeModify(node):
        node.SetControlPointLabelFormat("%d")  # the default passes the node's name to printf, where "50% s" crashes
        node.RemoveAllControlPoints()
        for point in points:
            node.AddControlPoint(point)


def is_same_position(first: ArrayLike, second: ArrayLike) -> bool:
    """Return whether two RAS points, or two arrays of them, are equal within the precision of a markups file."""
    return bool(np.abs(np.subtract(first, second)).max() < _POSITION_TOLERANCE_MM)
