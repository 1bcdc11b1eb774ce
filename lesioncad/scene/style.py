"""Names, colors and visibility of the markups and segments."""

from dataclasses import dataclass

import slicer

from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import Axis
from lesioncad.scene.volumes import Node

STATUS_COLORS = {"unreviewed": (1.0, 0.75, 0.1), "accepted": (0.25, 0.85, 0.4), "rejected": (0.65, 0.65, 0.65)}
UNCERTAIN_COLOR = (1.0, 0.3, 0.2)
_CALIPER_COLOR = (0.3, 0.8, 1.0)


@dataclass(frozen=True)
class DisplayOptions:
    """The default shows every node in every view, for a scene without a panel."""

    selected: frozenset[int] | None = None  # the display numbers selected in the panel; None without a panel
    view_ids: tuple[str, ...] | None = None  # of the views that show the image; None is all, () is none
    is_hidden: bool = False  # hides the nodes temporarily; they are still saved as visible

    def is_selected(self, finding: Finding) -> bool:
        return self.selected is not None and finding.review.number in self.selected

    def is_visible(self, finding: Finding) -> bool:
        return finding.review.status != "rejected" or self.is_selected(finding)

    def are_calipers_visible(self, finding: Finding) -> bool:
        """In a panel, only a selected finding shows its calipers, because their handles occlude a small lesion."""
        return self.is_visible(finding) if self.selected is None else self.is_selected(finding)

    def is_label_visible(self, finding: Finding, axis: Axis) -> bool:
        """A length label occludes the lesion, so only the primary axis has one, and only without a panel."""
        return self.selected is None and axis == finding.lesion_type.primary_axis

    def is_filled(self, finding: Finding) -> bool:
        """A mammographic lesion is never filled, because the fill would change its contrast."""
        return self.is_selected(finding) and finding.lesion_type.modality == "CT"

    def apply_visibility(self, display_node: Node, is_visible: bool = True) -> None:
        display_node.SetVisibility(is_visible and self.view_ids != ())
        if display_node.GetViewNodeIDs() != (self.view_ids or ()):
            display_node.SetViewNodeIDs(self.view_ids or ())


def format_finding_name(finding: Finding) -> str:
    suffix = " (rejected)" if finding.review.status == "rejected" else ""
    return f"{finding.lesion_type.display_name} {finding.review.number}{suffix}"


def style_fiducials(display_node: Node) -> None:
    display_node.SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Cross2D)
    display_node.SetGlyphScale(1)
    display_node.SetTextScale(3)
    display_node.SetColor(STATUS_COLORS["unreviewed"])
    display_node.SetSelectedColor(STATUS_COLORS["accepted"])


def style_caliper(display_node: Node) -> None:
    display_node.SetGlyphType(slicer.vtkMRMLMarkupsDisplayNode.Circle2D)
    display_node.SetGlyphScale(1.6)
    display_node.SetLineThickness(0.35)
    display_node.SetTextScale(3)
    display_node.SetSelectedColor(_CALIPER_COLOR)


def style_segmentation(display_node: Node) -> None:
    display_node.SetSliceIntersectionThickness(2)
    display_node.SetOpacity2DFill(0.12)
