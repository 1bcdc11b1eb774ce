"""The partial import of VTK, and the process that writes a scene. Each runs in a new process, which has neither."""

import subprocess
import sys

import pytest

from lesioncad.cli.scene_libraries import has_scene_extra

pytestmark = pytest.mark.skipif(not has_scene_extra(), reason="needs slicer-core")

PARTIAL_IMPORT_SCRIPT = """
import sys
from lesioncad.cli.scene_libraries import import_scene_libraries
import_scene_libraries()
import slicer, vtk
from lesioncad.scene import saving
from Testing.scene.phantoms import create_small_ct, create_sphere_findings
saving.write_scene(sys.argv[1], create_small_ct(), create_sphere_findings(create_small_ct()))
assert len(saving.read_reviews(sys.argv[1])[0][1]) == 2
assert not hasattr(slicer, "app")
assert not {"vtkmodules.vtkWebCore", "slicer_core.vtkSlicerUnitsModuleLogic"} & set(sys.modules)
assert slicer.vtkSlicerUnitsLogic() and vtk.vtkGridTransform()
"""

SCENE_PROCESS_SCRIPT = """
import os, sys
from functools import partial
import pytest
from lesioncad.cli.scene_process import run_scene_writer, start_scene_process
for write_scene, error_type in ((partial(int, "x"), ValueError), (partial(os._exit, 1), RuntimeError)):
    start_scene_process()
    with pytest.raises(error_type):
        run_scene_writer(write_scene)
assert "vtk" not in sys.modules
"""

KILLED_PARENT_SCRIPT = """
import os
from lesioncad.cli.scene_process import start_scene_process
start_scene_process()
os._exit(0)
"""

PRELOADING_SCRIPT = """
import sys
from lesioncad.cli.preloading import preload_libraries
with preload_libraries("CT", with_scene=False):
    pass
assert hasattr(sys.modules["numba"], "njit") and hasattr(sys.modules["lesioncad.nodes.detect"], "detect_nodes")
"""


def test_the_analysis_is_completely_imported_before_the_command_can_use_it():
    subprocess.run([sys.executable, "-c", PRELOADING_SCRIPT], check=True, timeout=120)


def test_a_scene_needs_only_the_partial_import_and_any_other_class_completes_it(tmp_path):
    subprocess.run([sys.executable, "-c", PARTIAL_IMPORT_SCRIPT, tmp_path / "scene.mrb"], check=True)


def test_an_error_or_a_crash_of_the_scene_process_is_raised_in_the_command():
    subprocess.run([sys.executable, "-c", SCENE_PROCESS_SCRIPT], check=True, timeout=120)


def test_the_scene_process_ends_with_a_killed_command():
    """`run` returns only when every process has closed the captured output."""
    result = subprocess.run([sys.executable, "-c", KILLED_PARENT_SCRIPT], capture_output=True, check=True, timeout=120)
    assert result.stderr == b""
