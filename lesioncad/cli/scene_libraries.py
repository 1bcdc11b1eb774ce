"""A partial import of VTK and slicer-core, whose packages otherwise load 200 libraries to write one scene."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from threading import Lock
from types import ModuleType
from typing import Any

_SLICER_MODULES = ("vtkSegmentationCore", "MRMLCore", "MRMLLogic", "vtkSlicerMarkupsModuleMRML")
_VTK_MODULES = (
    "vtkCommonCore",
    "vtkCommonDataModel",
    "vtkCommonExecutionModel",
    "vtkCommonMath",
    "vtkCommonTransforms",
)
_IMPORT_LOCK = Lock()


def has_scene_extra() -> bool:
    """Look for `slicer_core`, because SHAP installs an unrelated package named `slicer`."""
    return find_spec("slicer_core") is not None


def import_scene_libraries() -> None:
    """Import `vtk` and `slicer`, unless they are imported, with only the libraries that a scene commonly needs.

    The first use of any other VTK or MRML class completes the import. It may be called from any thread.
    """
    with _IMPORT_LOCK:
        if "vtk" in sys.modules or "slicer_core" in sys.modules:
            return
        vtk = _import_partially("vtk", [f"vtkmodules.{name}" for name in _VTK_MODULES])
        vtk.__path__ = import_module("vtkmodules").__path__  # as vtk.py does, for `vtk.util`
        slicer_core = _import_partially("slicer_core", [f"slicer_core.{name}" for name in _SLICER_MODULES])
        vars(import_module("slicer"))["__getattr__"] = lambda name: getattr(slicer_core, name)


def _import_partially(name: str, member_names: list[str]) -> ModuleType:
    """Register the module `name` with the classes of the modules `member_names`, without executing it."""
    spec = find_spec(name)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    for member in map(import_module, member_names):
        vars(module).update({key: value for key, value in vars(member).items() if not key.startswith("_")})

    def complete_import(attribute: str) -> Any:
        if not attribute.lower().startswith("vtk"):
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        del vars(module)["__getattr__"]
        assert spec.loader is not None
        spec.loader.exec_module(module)
        return getattr(module, attribute)

    vars(module)["__getattr__"] = complete_import
    return module
