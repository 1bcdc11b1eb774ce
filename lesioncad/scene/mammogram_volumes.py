"""Corrections of mammogram volumes that Slicer's DICOM readers treat as CT: acquisition transforms and stacking."""

import os
from pathlib import Path

import numpy as np
import slicer

from lesioncad.errors import InputError
from lesioncad.imaging.dicom.headers import is_dicom
from lesioncad.imaging.dicom.mammogram_metadata import read_mammogram_metadata
from lesioncad.imaging.image import Image, SourceMetadata
from lesioncad.imaging.mammogram import read_mammogram
from lesioncad.scene import transforms, volumes
from lesioncad.scene.volumes import Node

_MAX_VIEW_COUNT = 16  # a stack with more slices is tomosynthesis
_PLACEHOLDER_PIXEL_MM = 0.05


def remove_acquisition_transform(volume: Node) -> None:
    """Detach `volume` from the grid transform with which the DICOM module scales it to its PixelSpacing.

    The scale moves into the volume's spacing, unless a reader or the user has already set that.
    A transform above the acquisition transform is the user's, and stays.
    """
    parent = volume.GetParentTransformNode()
    if not _is_acquisition_transform(parent) or not volumes.is_scalar_image(volume):
        return
    if not volumes.load_source_metadata(volume).pixel_size_origin:
        columns, rows, _ = volume.GetImageData().GetDimensions()
        corners = volumes.get_matrix(volume.GetIJKToRASMatrix) @ [[0, columns, 0], [0, 0, rows], [0, 0, 0], [1, 1, 1]]
        origin, *ends = transforms.transform_points(parent.GetTransformToParent(), corners[:3].T)
        volume.SetSpacing(*np.linalg.norm(np.subtract(ends, origin), axis=1) / (columns, rows), 1)
    volume.SetAndObserveTransformNodeID(parent.GetTransformNodeID())


def _is_acquisition_transform(node: Node | None) -> bool:
    """Return whether `node` displaces only the four corners of one slice. Its name can be edited, so is not used."""
    if node is None or not node.IsA("vtkMRMLGridTransformNode"):
        return False
    transform = node.GetTransformToParentAs("vtkOrientedGridTransform", False, True)
    grid = transform and transform.GetDisplacementGrid()
    return bool(grid and grid.GetDimensions() == (2, 2, 1))


def split_mammogram_stack(volume: Node) -> list[Node]:
    """Replace a volume that Slicer stacked from several DICOM mammograms by one volume for each file.

    Return the new volumes. If `volume` is not such a stack, return an empty list and leave the scene unchanged.
    Each file is read again, because Slicer applies the first file's size, spacing and polarity to all slices.
    """
    if not volumes.is_scalar_image(volume) or not 1 < len(volumes.get_array(volume)) <= _MAX_VIEW_COUNT:
        return []
    files = list(dict.fromkeys(volumes.get_source_files(volume)))
    try:
        if len(files) != len(volumes.get_array(volume)) or not all(map(is_dicom, files)):
            return []
        images = [_read_view(file) for file in files]
    except InputError:
        return []
    scene = volume.GetScene()
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(scene)
    stack_item = hierarchy.GetItemByDataNode(volume)
    views = [_add_view(volume, file, image) for file, image in zip(files, images, strict=True)]
    for view in views if stack_item else []:
        hierarchy.CreateItem(hierarchy.GetItemParent(stack_item), view)
    scene.RemoveNode(volume)
    return views


def _read_view(file: Path) -> Image:
    """Read `file` with its stated pixel size, or else with 1 mm, which marks the size as unknown."""
    pixel_mm = read_mammogram_metadata(file).pixel_mm
    image = read_mammogram(file, pixel_mm or _PLACEHOLDER_PIXEL_MM)
    return Image(image.array, image.ijk_to_ras if pixel_mm else np.diag([-1, -1, 1, 1]), image.source)


def _add_view(stack: Node, file: Path, image: Image) -> Node:
    """Add a volume for `image` that refers to `file` in the same way as `stack` does."""
    scene, source = stack.GetScene(), image.source
    name = scene.GenerateUniqueName(f"{stack.GetName()} {source.side}{source.view}".strip())
    view = volumes.add_volume(
        scene, Image(image.array, image.ijk_to_ras, SourceMetadata(study_date=image.study_date)), name
    )
    if stack.GetAttribute("DICOM.instanceUIDs"):
        view.SetAttribute("DICOM.instanceUIDs", source.dicom_frames[0][0])
    if stack.GetStorageNode() is not None:
        view.AddDefaultStorageNode()
        view.GetStorageNode().SetFileName(os.fsencode(file))
        view.GetStorageNode().SetSingleFile(True)
    return view
