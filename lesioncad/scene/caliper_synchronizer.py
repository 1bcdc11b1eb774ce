"""Synchronizes each finding's two calipers with draggable line markups."""

from collections.abc import Sequence
from dataclasses import dataclass

from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import Axis
from lesioncad.findings.measurement import Caliper, to_point
from lesioncad.review.edits import AXES, constrain_to_slice, get_caliper, replace_caliper
from lesioncad.review.state import ReviewState
from lesioncad.scene import revision_stamps, style
from lesioncad.scene.bundles import sanitize_text
from lesioncad.scene.node_synchronizer import NodeSynchronizer, is_same_position, set_control_points
from lesioncad.scene.review_nodes import ReviewNodes


@dataclass
class _LineState:
    finding: Finding  # as last written
    axis: Axis
    endpoints: Caliper  # as last written or read; any other position is a drag


class CaliperSynchronizer(NodeSynchronizer):
    def __init__(self, nodes: ReviewNodes) -> None:
        super().__init__(nodes)
        self._lines: dict[str, _LineState] = {}  # by node reference role

    def attach_existing_nodes(self, findings: Sequence[Finding]) -> None:
        """Stale lines stay unattached, so they are overwritten."""
        self._lines = {
            role: _LineState(finding, axis, get_caliper(finding, axis))
            for role, (finding, axis) in _index_by_role(findings).items()
            if not revision_stamps.is_stale([self._get_stamp(role)], _compute_checksum(finding, axis), self._nodes)
        }

    def discard_edits(self) -> None:
        for role, line_state in self._lines.items():
            line_state.endpoints = self._get_endpoints(role) or line_state.endpoints

    def read_edits(self, state: ReviewState) -> ReviewState:
        """Return `state` with the calipers that were dragged, each constrained to one slice."""
        for role, line_state in self._lines.items():
            endpoints, axis = self._get_endpoints(role), line_state.axis
            if endpoints is None or is_same_position(endpoints, line_state.endpoints):
                continue
            line_state.endpoints = endpoints
            if (finding := state.get_finding(line_state.finding.review.number)) is not None:
                caliper = constrain_to_slice(finding, axis, endpoints)
                if not is_same_position(caliper, get_caliper(finding, axis)):
                    state = state.replace_finding(replace_caliper(finding, axis, caliper))
        return state

    def update_next_node(self, findings: Sequence[Finding]) -> bool:
        selected_first = sorted(findings, key=lambda finding: not self.display_options.is_selected(finding))
        expected_lines = _index_by_role(selected_first)
        for role, (finding, axis) in expected_lines.items():
            if not self._is_up_to_date(role, finding):
                self._update_line(role, finding, axis)
                return True
        for role in self._lines.keys() - expected_lines.keys():
            self._nodes.remove_node(role)
            del self._lines[role]
            return True
        return False

    def update_display(self) -> None:
        for role in self._lines:
            self._update_line_display(role)

    def write_stamps(self, findings: Sequence[Finding]) -> None:
        for role, (finding, axis) in _index_by_role(findings).items():
            stamp = self._get_stamp(role)
            new_stamp = revision_stamps.update_stamp(stamp, _compute_checksum(finding, axis), self._nodes)
            if new_stamp != stamp and (line := self._nodes.get_node(role)) is not None:
                line.SetNthControlPointDescription(0, new_stamp)

    def _is_up_to_date(self, role: str, finding: Finding) -> bool:
        line_state = self._lines.get(role)
        if line_state is None or line_state.finding is not finding or self._get_endpoints(role) is None:
            return False
        caliper = get_caliper(finding, line_state.axis)
        return line_state.endpoints is caliper or is_same_position(line_state.endpoints, caliper)

    def _update_line(self, role: str, finding: Finding, axis: Axis) -> None:
        line, caliper = self._nodes.get_node(role), get_caliper(finding, axis)
        if line is None:
            line = self._nodes.add_node(role, "vtkMRMLMarkupsLineNode", f"{finding.review.number} {axis} axis")
            style.style_caliper(line.GetDisplayNode())
        self._lines[role] = _LineState(finding, axis, caliper)
        self._update_line_display(role)
        if (endpoints := self._get_endpoints(role)) is None:
            set_control_points(line, caliper)
            return
        for index, position in enumerate(caliper):  # replacing the control points would end a drag
            if not is_same_position(position, endpoints[index]):
                line.SetNthControlPointPosition(index, position)

    def _update_line_display(self, role: str) -> None:
        finding, axis = self._lines[role].finding, self._lines[role].axis
        if (line := self._nodes.get_node(role)) is not None:
            self._apply_display_options(line, self.display_options.are_calipers_visible(finding))
            line.GetDisplayNode().SetPropertiesLabelVisibility(self.display_options.is_label_visible(finding, axis))

    def _get_stamp(self, role: str) -> str:
        line = self._nodes.get_node(role)
        has_points = line is not None and line.GetNumberOfControlPoints()
        return sanitize_text(line.GetNthControlPointDescription(0)) if line and has_points else ""

    def _get_endpoints(self, role: str) -> Caliper | None:
        """Return None if the line or one of its points is missing."""
        line = self._nodes.get_node(role)
        if line is None or line.GetNumberOfDefinedControlPoints() != 2:
            return None
        return to_point(tuple(line.GetNthControlPointPosition(0))), to_point(tuple(line.GetNthControlPointPosition(1)))


def _compute_checksum(finding: Finding, axis: Axis) -> str:
    coordinates = [float(coordinate) for endpoint in get_caliper(finding, axis) for coordinate in endpoint]
    return revision_stamps.compute_checksum(coordinates)


def _index_by_role(findings: Sequence[Finding]) -> dict[str, tuple[Finding, Axis]]:
    return {f"{axis}-{finding.review.number}": (finding, axis) for finding in findings for axis in AXES}
