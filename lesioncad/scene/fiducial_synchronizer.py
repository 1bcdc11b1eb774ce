"""Writes a locked point list with one numbered control point for each finding."""

from collections.abc import Sequence

import slicer

from lesioncad.findings.finding import Finding
from lesioncad.scene import style
from lesioncad.scene.node_synchronizer import NodeSynchronizer, is_same_position, set_control_points
from lesioncad.scene.review_nodes import get_node_name
from lesioncad.scene.volumes import Node

_ROLE = "fiducials"


class FiducialSynchronizer(NodeSynchronizer):
    def update_next_node(self, findings: Sequence[Finding]) -> bool:
        node = self._nodes.get_node(_ROLE)
        if self._is_up_to_date(node, findings) if node else not findings:
            return False
        if node is None:
            name = f"{get_node_name(self._nodes.volume)} findings"
            node = self._nodes.add_node(_ROLE, "vtkMRMLMarkupsFiducialNode", name)
            node.SetLocked(True)
            style.style_fiducials(node.GetDisplayNode())
            self.update_display()
        with slicer.util.NodeModify(node):
            set_control_points(node, [finding.ras for finding in findings])
            for index, finding in enumerate(findings):
                node.SetNthControlPointLabel(index, str(finding.review.number))
                node.SetNthControlPointDescription(index, style.format_finding_name(finding))
                node.SetNthControlPointSelected(index, finding.review.status == "accepted")  # selects the color
                node.SetNthControlPointVisibility(index, self.display_options.is_visible(finding))
        return True

    def update_display(self) -> None:
        if (node := self._nodes.get_node(_ROLE)) is not None:
            self._apply_display_options(node)

    def _is_up_to_date(self, node: Node, findings: Sequence[Finding]) -> bool:
        return node.GetNumberOfControlPoints() == len(findings) and all(
            is_same_position(tuple(node.GetNthControlPointPosition(index)), finding.ras)
            and node.GetNthControlPointDescription(index) == style.format_finding_name(finding)
            and node.GetNthControlPointSelected(index) == (finding.review.status == "accepted")
            and node.GetNthControlPointVisibility(index) == self.display_options.is_visible(finding)
            for index, finding in enumerate(findings)
        )
