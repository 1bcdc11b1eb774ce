"""MRML observers that report changes of a review's nodes."""

import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import slicer
import vtk

from lesioncad.scene.volumes import Node

_DEFAULT_EVENTS = (vtk.vtkCommand.ModifiedEvent,)
# Display events are omitted, because hovering and window changes fire them continuously.
_EVENTS_BY_CLASS = {
    "vtkMRMLScene": (
        slicer.vtkMRMLScene.NodeAddedEvent,
        slicer.vtkMRMLScene.NodeRemovedEvent,
        slicer.vtkMRMLScene.EndBatchProcessEvent,
    ),
    "vtkMRMLMarkupsROINode": _DEFAULT_EVENTS,
    "vtkMRMLVolumeNode": (
        vtk.vtkCommand.ModifiedEvent,
        slicer.vtkMRMLVolumeNode.ImageDataModifiedEvent,
        slicer.vtkMRMLTransformableNode.TransformModifiedEvent,
    ),
    "vtkMRMLMarkupsNode": (
        slicer.vtkMRMLMarkupsNode.PointAddedEvent,
        slicer.vtkMRMLMarkupsNode.PointRemovedEvent,
        slicer.vtkMRMLMarkupsNode.PointModifiedEvent,
        slicer.vtkMRMLMarkupsNode.PointPositionUndefinedEvent,
    ),
    "vtkMRMLSegmentationNode": (
        slicer.vtkMRMLSegmentationNode.SegmentationChangedEvent,
        slicer.vtkSegmentation.SegmentAdded,
        slicer.vtkSegmentation.SegmentRemoved,
        slicer.vtkSegmentation.SegmentModified,
        slicer.vtkSegmentation.SourceRepresentationModified,
        slicer.vtkSegmentation.RepresentationModified,
    ),
}


class NodeObserver:
    """Calls a bound method without arguments whenever an observed node or scene changes.

    The method is referenced weakly, so that a scene does not keep a discarded Logic and its images in memory.
    """

    def __init__(self, method: Callable[[], None]) -> None:
        self._method = weakref.WeakMethod(method)
        self._tags_by_node: dict[Node, list[int]] = {}
        self._suspension_count = 0
        weakref.finalize(self._method().__self__, self.set_nodes, ()).atexit = False  # type: ignore[union-attr]

    def set_nodes(self, nodes: Iterable[Node]) -> bool:
        """Observe exactly `nodes`, and return whether any of them was not observed before."""
        requested_nodes = set(nodes)
        for node in self._tags_by_node.keys() - requested_nodes:
            for tag in self._tags_by_node.pop(node):
                node.RemoveObserver(tag)
        added_nodes = requested_nodes - self._tags_by_node.keys()
        for node in added_nodes:
            events = next((events for name, events in _EVENTS_BY_CLASS.items() if node.IsA(name)), _DEFAULT_EVENTS)
            self._tags_by_node[node] = [node.AddObserver(event, self._on_event) for event in events]
        return bool(added_nodes)

    @contextmanager
    def suspend_notifications(self) -> Iterator[None]:
        """Ignore the events that the owner's own writes cause."""
        self._suspension_count += 1
        try:
            yield
        finally:
            self._suspension_count -= 1

    def _on_event(self, *_: object) -> None:
        if not self._suspension_count and (method := self._method()) is not None:
            method()
