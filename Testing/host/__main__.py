"""python -m Testing.host LymphNodeCAD|MammoChaosSeg [IMAGE-OR-SCENE ...]: try a panel, by default on the samples."""

import argparse
from pathlib import Path

import lesioncad
from lesioncad import samples
from lesioncad.scene import saving, volumes
from Testing.host.application import get_host


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module", choices=["LymphNodeCAD", "MammoChaosSeg"])
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    host = get_host()
    for path in arguments.paths or _fetch_sample_paths(arguments.module):
        if path.suffix == ".mrb":
            saving.load_scene(host.scene, path)
        elif path.is_dir():  # slicer-core has no DICOM module
            host.show_volume(volumes.add_volume(host.scene, lesioncad.read_ct(path), path.name))
        else:
            host.load_volume(path)
    host.select_module(arguments.module)
    host.qt_application.exec()
    host.unload_modules()


def _fetch_sample_paths(module):
    if module == "LymphNodeCAD":
        return [samples.sample_ct()]
    return [path for name, path in samples.sample_mammograms().items() if name.startswith("malignant")]


main()
