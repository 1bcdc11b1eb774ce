"""A plugin for Slicer's DICOM module that loads each mammogram of a series as a separate volume."""

from pathlib import Path
from typing import Any

import slicer
from DICOMLib import DICOMPlugin

_MODALITY_TAG = "0008,0060"
_CONFIDENCE = 1.01  # the multivolume importer claims a series of images at one position with up to 1.0


class DICOMMammogramPluginClass(DICOMPlugin):
    """Passes one file at a time to Slicer's scalar volume plugin, which would stack all files of a series."""

    def __init__(self) -> None:
        super().__init__()
        self.loadType = "Mammogram"
        self.tags["modality"] = _MODALITY_TAG

    def examineForImport(self, fileLists: list[list[str]]) -> list[Any]:
        """Return a loadable for each file of each series in `fileLists` that consists of several mammograms."""
        return [loadable for files in fileLists for loadable in self._examine_series(files)]

    def load(self, loadable: Any) -> Any:
        return _create_scalar_volume_plugin().load(loadable)

    def _examine_series(self, files: list[str]) -> list[Any]:
        if len(files) < 2 or slicer.dicomDatabase.fileValue(files[0], _MODALITY_TAG) != "MG":
            return []
        # Slicer runs this file at every start, before MammoChaosSeg.py has put the package on sys.path.
        from lesioncad.errors import InputError
        from lesioncad.imaging.dicom.mammogram_metadata import read_mammogram_metadata

        try:
            metadata_by_file = {file: read_mammogram_metadata(Path(file)) for file in files}
        except InputError:  # tomosynthesis, or a corrupt file: the other plugins handle the series
            return []
        scalar_volume_plugin, loadables = _create_scalar_volume_plugin(), []
        for file, metadata in metadata_by_file.items():
            for loadable in scalar_volume_plugin.examineFiles([file]):
                loadable.name = f"{loadable.name} {metadata.side}{metadata.view}".strip()
                loadable.selected, loadable.confidence = True, _CONFIDENCE
                loadables.append(loadable)
        return loadables


def _create_scalar_volume_plugin() -> Any:
    return slicer.modules.dicomPlugins["DICOMScalarVolumePlugin"]()


class DICOMMammogramPlugin:
    """The hidden module that registers the plugin."""

    def __init__(self, parent: Any) -> None:
        parent.title = "DICOM Mammogram Plugin"
        parent.categories = ["Developer Tools.DICOM Plugins"]
        parent.contributors = ["The LesionCAD developers"]
        parent.dependencies = ["DICOM", "MammoChaosSeg"]
        parent.hidden = True
        if not hasattr(slicer.modules, "dicomPlugins"):  # module load order is arbitrary
            slicer.modules.dicomPlugins = {}
        slicer.modules.dicomPlugins["DICOMMammogramPlugin"] = DICOMMammogramPluginClass
