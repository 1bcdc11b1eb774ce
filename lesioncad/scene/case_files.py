"""The .mrb file that a scene was opened from and is saved back to, as the work list needs it."""

from functools import partial
from pathlib import Path

import slicer

from lesioncad.errors import OutputConflictError
from lesioncad.scene import review_nodes
from lesioncad.scene.coroutines import ProgressCoroutine, submit_to_thread, wait_for_future
from lesioncad.scene.saving import ExtractedScene
from lesioncad.scene.volumes import Node


class CaseFile:
    """A scene file that is being extracted on a thread from the moment of construction."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version = _get_version(path)
        self._extraction = submit_to_thread(partial(ExtractedScene, path))
        self._volumes: list[Node] = []

    @property
    def is_open(self) -> bool:
        """Whether a volume of the file is still in the scene. If not, saving would replace it by another case."""
        return any(volume.GetScene() and volume.GetScene().IsNodePresent(volume) for volume in self._volumes)

    def wait_until_extracted(self) -> ProgressCoroutine[None]:
        yield from wait_for_future(self._extraction, "")

    def replace_scene(self, scene: Node) -> ProgressCoroutine[None]:
        """Close `scene` in the first step, and import the extracted file in the second."""
        scene.Clear(False)
        slicer.vtkMRMLSubjectHierarchyNode.ResolveSubjectHierarchy(scene)
        yield 0.5, ""
        earlier_volumes = _get_image_volumes(scene)
        self._extraction.result().import_nodes(scene)
        self._volumes = [volume for volume in _get_image_volumes(scene) if volume not in earlier_volumes]

    def has_other_images(self, scene: Node) -> bool:
        """Return whether `scene` has an image that did not come from this file, such as another patient's."""
        return any(volume not in self._volumes for volume in _get_image_volumes(scene))

    def has_external_changes(self) -> bool:
        return _get_version(self.path) != self._version

    def check_unmodified(self) -> None:
        if self.has_external_changes():
            raise OutputConflictError(
                f"The scene of {self.path.parent.name} was changed by someone else after you opened it, so it was not "
                "replaced. Keep your review with Save scene, under another name."
            )

    def on_saved(self) -> None:
        self._version = _get_version(self.path)


def _get_image_volumes(scene: Node) -> list[Node]:
    volumes = review_nodes.get_nodes_by_class(scene, "vtkMRMLScalarVolumeNode")
    return [volume for volume in volumes if not volume.IsA("vtkMRMLLabelMapVolumeNode")]


def _get_version(path: Path) -> tuple[int, int] | None:
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mtime_ns)
