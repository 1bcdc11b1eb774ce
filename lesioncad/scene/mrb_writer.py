"""Writes a scene as an .mrb file that Slicer can read, whatever characters its names contain."""

import os
import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from xml.parsers import expat

import numpy as np
import slicer
import vtk

from lesioncad.atomic_write import write_atomically
from lesioncad.scene import bundles, review_nodes, volumes, voxel_files
from lesioncad.scene.volumes import Node

_MAX_ROOT_NAME_LENGTH = 50


class StagedScene:
    """A snapshot of a scene: the files that Slicer wrote into a temporary directory, and the voxels of its images.

    `WriteToMRB` is not used, because it lists the files to pack by a glob pattern, which brackets in a path break,
    and because it blocks until every voxel is written twice.
    """

    def __init__(self, scene: Node, path: Path) -> None:
        """Stage `scene` for the .mrb file `path`. Raises OSError unless the files are complete."""
        self._path = path
        with ExitStack() as cleanup:
            directory = cleanup.enter_context(bundles.create_bundle_directory(path.parent, tempfile.gettempdir()))
            self._root = directory / re.sub(r"[^\w-]+", "_", path.stem, flags=re.ASCII)[:_MAX_ROOT_NAME_LENGTH]
            with _withhold_voxels(scene) as self._voxels_by_storage_id:
                _write_directory(scene, self._root)
            self._cleanup = cleanup.pop_all()

    def write_archive(self, comment: bytes) -> None:
        """Write the .mrb file atomically, and delete the staged files. It accesses no MRML node."""
        with self._cleanup, write_atomically(self._path) as temporary_path:
            scene_file = self._root / f"{self._root.name}.mrml"
            try:
                bundles.repair_scene_file(scene_file)
            except expat.ExpatError as error:  # Slicer does not notice a full disk
                raise OSError("the scene's XML is incomplete") from error
            files_by_storage_id = voxel_files.list_volume_files(scene_file)
            if not files_by_storage_id.keys() >= self._voxels_by_storage_id.keys():
                raise OSError("Slicer did not write an image")
            voxels_by_file = {files_by_storage_id[key]: array for key, array in self._voxels_by_storage_id.items()}
            with zipfile.ZipFile(temporary_path, "w", strict_timestamps=False) as archive:
                archive.comment = comment
                for file in sorted(self._root.parent.rglob("*")):
                    _add_entry(archive, file, file.relative_to(self._root.parent), voxels_by_file.get(file))


def _add_entry(archive: zipfile.ZipFile, file: Path, name: Path, voxels: np.ndarray | None) -> None:
    if voxels is None:
        archive.write(file, name)
        return
    entry = zipfile.ZipInfo.from_file(file, name, strict_timestamps=False)
    entry.file_size += voxels.nbytes  # determines whether the entry needs ZIP64
    with archive.open(entry, "w") as output:
        voxel_files.write_voxels(output, file, voxels)


def _write_directory(scene: Node, root: Path) -> None:
    root.mkdir()
    messages = slicer.vtkMRMLMessageCollection()
    try:
        with _use_distinct_file_names(scene):
            is_written = scene.SaveSceneToSlicerDataBundleDirectory(root.as_posix(), None, messages)
    finally:
        # Writing marks the nodes as stored. File > Save would then skip them and refer to files that do not exist.
        scene.SetStorableNodesModifiedSinceRead()
    errors = [
        bundles.sanitize_text(messages.GetNthMessageText(index)).strip()
        for index in range(messages.GetNumberOfMessages())
        if messages.GetNthMessageType(index) == vtk.vtkCommand.ErrorEvent
    ]
    if errors or not is_written:
        raise OSError(" ".join(errors) or "Slicer could not write the scene")


@contextmanager
def _use_distinct_file_names(scene: Node) -> Iterator[None]:
    """Temporarily rename data files whose names differ only in case, which collide on Windows and macOS."""
    stems_by_lowercase: dict[str, str] = {}
    with ExitStack() as exit_stack:
        for node in review_nodes.get_nodes_by_class(scene, "vtkMRMLStorableNode"):
            file_name = (node.GetStorageNode() and node.GetStorageNode().GetFileName()) or ""
            stem = Path(os.fsdecode(file_name)).name.split(".")[0] if file_name else review_nodes.get_node_name(node)
            has_collision = stems_by_lowercase.setdefault(stem.lower(), stem) != stem
            if has_collision and node.AddDefaultStorageNode() and (storage := node.GetStorageNode()):
                storage.SetFileName(f"{node.GetID()}.{storage.GetDefaultWriteFileExtension()}")
                exit_stack.callback(storage.SetFileName, file_name)
        yield


@contextmanager
def _withhold_voxels(scene: Node) -> Iterator[dict[str, np.ndarray]]:
    """Make Slicer write each image as an uncompressed NRRD placeholder, and yield the voxels by storage node ID.

    Compression would halve the size and take ten times longer.
    """
    voxels_by_storage_id = {}
    with ExitStack() as exit_stack:
        for volume in review_nodes.get_nodes_by_class(scene, "vtkMRMLScalarVolumeNode"):
            is_image = volumes.is_scalar_image(volume) and volume.GetClassName() == "vtkMRMLScalarVolumeNode"
            if not (is_image and volume.GetSaveWithScene() and volume.AddDefaultStorageNode()):
                continue
            storage = volume.GetStorageNode()
            exit_stack.callback(storage.SetUseCompression, storage.GetUseCompression())
            storage.SetUseCompression(False)
            if storage.IsA("vtkMRMLVolumeArchetypeStorageNode") and volumes.get_array(volume).ndim == 3:
                _use_nrrd_format(volume, exit_stack)
                voxels = exit_stack.enter_context(voxel_files.substitute_placeholder(volume))
                voxels_by_storage_id[storage.GetID()] = voxels
        yield voxels_by_storage_id


def _use_nrrd_format(volume: Node, exit_stack: ExitStack) -> None:
    """Slicer keeps the format of the file that a volume was read from, unless it cannot write that format."""
    storage = volume.GetStorageNode()
    if (file_name := storage.GetFileName()) and not os.fsdecode(file_name).endswith(".nrrd"):
        exit_stack.callback(storage.SetFileName, file_name)
        storage.SetFileName(f"{volume.GetID()}.nrrd")
    exit_stack.callback(storage.SetDefaultWriteFileExtension, storage.GetDefaultWriteFileExtension())
    storage.SetDefaultWriteFileExtension("nrrd")
