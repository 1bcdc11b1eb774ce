"""Slicer's DICOM module, which slicer-core lacks: its database, series stacking and acquisition transforms."""

import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import slicer
import vtk

from lesioncad import Image
from lesioncad.scene import volumes

PLUGIN_PATH = Path(__file__).parents[2] / "MammoChaosSeg" / "DICOMMammogramPlugin.py"


class DicomDatabase:
    def __init__(self, files):
        self.headers = {str(file): pydicom.dcmread(file, stop_before_pixels=True) for file in files}

    def fileForInstance(self, uid):
        return next((file for file, header in self.headers.items() if header.SOPInstanceUID == uid), "")

    def fileValue(self, file, tag):
        element = self.headers[file].get(int(tag.replace(",", ""), 16))
        return str(element.value) if element else ""


class DICOMPlugin:
    def __init__(self):
        self.tags = {}


def load_series(scene, files):
    """Stack `files` into one volume, as the scalar volume plugin does. GDCM reads only ImagerPixelSpacing."""
    datasets = [pydicom.dcmread(file) for file in files]
    row_mm, column_mm = map(float, datasets[0].get("ImagerPixelSpacing", (1, 1)))
    image = Image([dataset.pixel_array for dataset in datasets], np.diag([-column_mm, -row_mm, 1, 1]))
    volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "1: Series")
    volumes.set_image(volume, image)
    volume.CreateDefaultDisplayNodes()
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(dataset.SOPInstanceUID for dataset in datasets))
    if all(keyword in datasets[0] for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")):
        add_acquisition_transform(volume, image, datasets)
    return volume


def add_acquisition_transform(volume, image, datasets):
    """Put `volume` under a grid transform that moves each slice's corners to where its header puts them."""
    slice_count, rows, columns = image.array.shape
    grid = vtk.vtkImageData()
    grid.SetDimensions(2, 2, slice_count)
    grid.SetSpacing(image.spacing * (columns, rows, 1))
    grid.AllocateScalars(vtk.VTK_DOUBLE, 3)
    for k, row, column in np.ndindex(slice_count, 2, 2):
        dataset, ij = datasets[k], np.array([column * columns, row * rows])
        directions = np.array(dataset.ImageOrientationPatient, float).reshape(2, 3)
        offset = (ij * np.array(dataset.PixelSpacing, float)[::-1]) @ directions
        ras = (np.array(dataset.ImagePositionPatient, float) + offset) * (-1, -1, 1)
        volumes.get_voxels(grid)[k, row, column] = ras - image.to_ras((*ij, k))
    transform = slicer.vtkOrientedGridTransform()
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(np.diag([-1.0, -1, 1, 1])))
    transform.SetDisplacementGridData(grid)
    node = volume.GetScene().AddNewNodeByClass("vtkMRMLGridTransformNode", f"{volume.GetName()} acquisition transform")
    node.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(node.GetID())


def install_database(monkeypatch, files):
    monkeypatch.setattr(slicer, "dicomDatabase", DicomDatabase(files), raising=False)


def load_with_plugins(monkeypatch, scene, files):
    """Import `files` as one series, and load the loadables with the highest confidence. Return the volumes."""

    class ScalarVolumePlugin(DICOMPlugin):
        def examineFiles(self, files):
            return [SimpleNamespace(files=files, name="1: Series", selected=True, confidence=0.5)]

        def examineForImport(self, file_lists):
            return [loadable for files in file_lists for loadable in self.examineFiles(files)]

        def load(self, loadable):
            volume = load_series(scene, loadable.files)
            volume.SetName(loadable.name)
            return volume

    install_database(monkeypatch, files)
    plugin_classes = {"DICOMScalarVolumePlugin": ScalarVolumePlugin}
    monkeypatch.setattr(slicer, "modules", SimpleNamespace(dicomPlugins=plugin_classes), raising=False)
    monkeypatch.setitem(sys.modules, "DICOMLib", SimpleNamespace(DICOMPlugin=DICOMPlugin))
    spec = importlib.util.spec_from_file_location(PLUGIN_PATH.stem, PLUGIN_PATH)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.DICOMMammogramPlugin(SimpleNamespace())
    plugins = [plugin_class() for plugin_class in plugin_classes.values()]
    offers = [(plugin, loadable) for plugin in plugins for loadable in plugin.examineForImport([list(map(str, files))])]
    confidence = max(loadable.confidence for _, loadable in offers)
    return [plugin.load(loadable) for plugin, loadable in offers if loadable.confidence == confidence]
