"""The MRML nodes of one review. Its parameter node references them by role, so the user may rename them."""

from collections.abc import Iterator
from contextlib import contextmanager

import slicer

from lesioncad.scene.bundles import sanitize_text
from lesioncad.scene.volumes import Node

LEGACY_MARKUPS_STORAGE = "vtkMRMLMarkupsFiducialStorageNode"

_REVIEW_ATTRIBUTE = "LesionCAD.review"
_IMAGE_ROLE = "image"


def list_parameter_nodes(scene: Node) -> list[Node]:
    """Return the parameter node of each review whose volume is in `scene`."""
    return [node for node in _list_all_parameter_nodes(scene) if get_reviewed_volume(node) is not None]


def hide_unrelated_markups(scene: Node, subject: str, visible_volumes: list[Node]) -> None:
    """Hide the markups of deleted volumes, and of volumes that are not in `visible_volumes` and not of `subject`.

    They would otherwise be drawn over an unrelated image.
    """
    for parameter_node in _list_all_parameter_nodes(scene):
        volume = get_reviewed_volume(parameter_node)
        if volume is None or (get_review_subject(parameter_node) != subject and volume not in visible_volumes):
            for node in _list_markups_and_segmentations(parameter_node):
                node.SetDisplayVisibility(False)


def _list_markups_and_segmentations(parameter_node: Node) -> list[Node]:
    roles = map(parameter_node.GetNthNodeReferenceRole, range(parameter_node.GetNumberOfNodeReferenceRoles()))
    nodes = map(parameter_node.GetNodeReference, roles)
    return [node for node in nodes if node is not None and not node.IsA("vtkMRMLVolumeNode")]


def _list_all_parameter_nodes(scene: Node) -> list[Node]:
    nodes = get_nodes_by_class(scene, "vtkMRMLScriptedModuleNode")
    return [node for node in nodes if node.GetAttribute(_REVIEW_ATTRIBUTE)]


def get_nodes_by_class(scene: Node, class_name: str) -> list[Node]:
    return [scene.GetNthNodeByClass(index, class_name) for index in range(scene.GetNumberOfNodesByClass(class_name))]


def get_node_name(node: Node) -> str:
    """Return the name of a node or a segment as valid text, whatever bytes it holds."""
    return sanitize_text(node.GetName())


def get_reviewed_volume(parameter_node: Node) -> Node:
    return parameter_node.GetNodeReference(_IMAGE_ROLE)


def get_review_subject(parameter_node: Node) -> str:
    """Return "ct" or "mammogram"."""
    return parameter_node.GetAttribute(_REVIEW_ATTRIBUTE)


@contextmanager
def preserve_active_markups(scene: Node) -> Iterator[None]:
    """Restore the active markups node on exit. Slicer makes each added one the target of the next placed point."""
    selection = scene.GetFirstNodeByClass("vtkMRMLSelectionNode")
    with slicer.util.NodeModify(selection):
        class_name, node_id = selection.GetActivePlaceNodeClassName(), selection.GetActivePlaceNodeID()
        yield
        selection.SetActivePlaceNodeClassName(class_name)
        selection.SetActivePlaceNodeID(node_id)


def remove_node(node: Node) -> None:
    """Remove a displayable node with its display and storage nodes, which a bare scene would keep."""
    scene = node.GetScene()
    dependent_nodes = [*map(node.GetNthDisplayNode, range(node.GetNumberOfDisplayNodes())), node.GetStorageNode()]
    hierarchy = scene.GetSubjectHierarchyNode()
    if item := hierarchy.GetItemByDataNode(node):
        hierarchy.RemoveItem(item, False, False)
    for removed_node in (node, *dependent_nodes):
        if removed_node is not None and scene.IsNodePresent(removed_node):
            scene.RemoveNode(removed_node)


class ReviewNodes:
    def __init__(self, volume: Node, subject: str) -> None:
        self.volume = volume
        self.scene = volume.GetScene()
        self._subject = subject
        self._parameter_node: Node | None = None

    def get_parameter_node(self) -> Node | None:
        if self._parameter_node is None or self._parameter_node.GetScene() is None:
            nodes = (node for node in list_parameter_nodes(self.scene) if get_review_subject(node) == self._subject)
            self._parameter_node = next((node for node in nodes if get_reviewed_volume(node) is self.volume), None)
        return self._parameter_node

    def list_nodes(self) -> list[Node]:
        """Return the parameter node, the markups and the segmentation, as far as they exist."""
        parameter_node = self.get_parameter_node()
        return [parameter_node, *_list_markups_and_segmentations(parameter_node)] if parameter_node else []

    def get_or_create_parameter_node(self) -> Node:
        parameter_node = self.get_parameter_node()
        if parameter_node is None:
            parameter_node = self.scene.AddNewNodeByClass(
                "vtkMRMLScriptedModuleNode", f"{get_node_name(self.volume)} review"
            )
            parameter_node.SetAttribute(_REVIEW_ATTRIBUTE, self._subject)
            parameter_node.SetNodeReferenceID(_IMAGE_ROLE, self.volume.GetID())
        return parameter_node

    def get_node(self, role: str) -> Node | None:
        parameter_node = self.get_parameter_node()
        return parameter_node and parameter_node.GetNodeReference(role)

    def add_node(self, role: str, class_name: str, name: str) -> Node:
        """Create a node in the volume's findings folder, and reference it under `role`."""
        with preserve_active_markups(self.scene):
            node = self.scene.AddNewNodeByClass(class_name, name)
        node.CreateDefaultDisplayNodes()
        self.get_or_create_parameter_node().SetNodeReferenceID(role, node.GetID())
        hierarchy = self.scene.GetSubjectHierarchyNode()
        hierarchy.SetItemParent(self._get_hierarchy_item(node), self._get_or_create_folder())
        return node

    def remove_node(self, role: str) -> None:
        if (node := self.get_node(role)) is not None:
            self.get_or_create_parameter_node().RemoveNodeReferenceIDs(role)
            remove_node(node)

    def remove_legacy_storage(self) -> None:
        """Remove the .fcsv storage nodes of a scene from `write_scene`, because Slicer warns when it saves one."""
        for node in self.list_nodes():
            storage = node.GetStorageNode() if node.IsA("vtkMRMLMarkupsNode") else None
            if storage is not None and storage.GetClassName() == LEGACY_MARKUPS_STORAGE:
                self.scene.RemoveNode(storage)

    def set_folder_visibility(self, is_visible: bool) -> None:
        """Show or hide the findings folder through a display node that is never saved.

        Slicer 5.12 fires no event before File > Save, so a temporary state must not be written into saved nodes.
        """
        hierarchy = self.scene.GetSubjectHierarchyNode()
        folder = self._find_folder()
        display = hierarchy.GetItemDataNode(folder) if folder else None
        if folder and not is_visible:
            display = slicer.vtkMRMLFolderDisplayNode.AddDisplayNodeForItem(hierarchy, folder)
            display.SetSaveWithScene(False)
        if display is not None and not display.GetSaveWithScene() and display.GetVisibility() != is_visible:
            display.SetVisibility(is_visible)

    def _get_hierarchy_item(self, node: Node) -> int:
        hierarchy = self.scene.GetSubjectHierarchyNode()
        return hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(hierarchy.GetSceneItemID(), node)

    def _find_folder(self) -> int:
        """Return the subject hierarchy item of the findings folder, or 0 if there is none."""
        hierarchy = self.scene.GetSubjectHierarchyNode()
        volume_item = hierarchy.GetItemByDataNode(self.volume)
        for index in range(hierarchy.GetNumberOfItemChildren(volume_item) if volume_item else 0):
            child = hierarchy.GetItemByPositionUnderParent(volume_item, index)
            if hierarchy.HasItemAttribute(child, _REVIEW_ATTRIBUTE):
                return child
        return 0

    def _get_or_create_folder(self) -> int:
        hierarchy = self.scene.GetSubjectHierarchyNode()
        if not (folder := self._find_folder()):
            folder = hierarchy.CreateFolderItem(self._get_hierarchy_item(self.volume), "LesionCAD findings")
            hierarchy.SetItemAttribute(folder, _REVIEW_ATTRIBUTE, self._subject)
        return folder
