"""Slicer 5.12's File > Save with its default choices, as in qSlicerSaveDataDialog. It fires no scene event."""

import re
from pathlib import Path

import slicer

from lesioncad.scene import review_nodes


def save_with_dialog(scene, output_directory, suffix=".mrml"):
    """Save `scene` into `output_directory` and return the scene file's path.

    As .mrml, the dialog's default, only the nodes modified since they were last read or written get a data file.
    """
    path = Path(output_directory, "scene").with_suffix(suffix)
    scene.SetRootDirectory(str(output_directory))
    if suffix == ".mrb":
        assert scene.WriteToMRB(str(path))
        scene.SetStorableNodesModifiedSinceRead()
        return path
    for node in review_nodes.get_nodes_by_class(scene, "vtkMRMLStorableNode"):
        if node.GetHideFromEditors() or not node.GetSaveWithScene() or not node.AddDefaultStorageNode():
            continue
        if (storage := node.GetStorageNode()) is not None and node.GetModifiedSinceRead():
            stem = re.sub(r"[^A-Za-z0-9 \-_.()$!~#'%^{}]", "", node.GetName())
            storage.SetFileName(str(path.with_name(f"{stem}.{storage.GetDefaultWriteFileExtension()}")))
            assert storage.WriteData(node)
    scene.SetURL(str(path))
    assert scene.Commit()
    return path


def open_without_extension(path):
    """Return a new scene with the contents of an .mrml or .mrb file, read by Slicer's own code alone."""
    scene = slicer.vtkMRMLScene()
    scene.RegisterNodeClass(slicer.vtkMRMLMarkupsJsonStorageNode())
    if path.suffix == ".mrb":
        cache_manager, io_manager = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
        cache_manager.SetRemoteCacheDirectory(str(path.parent))
        io_manager.SetCacheManager(cache_manager)
        scene.SetCacheManager(cache_manager)
        scene.SetDataIOManager(io_manager)
        assert scene.ReadFromMRB(str(path), True)
    else:
        scene.SetURL(str(path))
        assert scene.Import()
    return scene
