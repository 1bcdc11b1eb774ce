import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import slicer

import lesioncad.scene
from lesioncad.findings import codes
from Testing.scene.phantoms import create_small_ct, create_sphere_findings

ROOT = Path(lesioncad.__file__).parents[1]
MODULES = ("LymphNodeCAD", "MammoChaosSeg")


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    build, prefix = tmp_path_factory.mktemp("build"), tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={ROOT / 'Testing/host/cmake'}"], check=True)
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, stdout=subprocess.DEVNULL)
    return prefix / "qt-scripted-modules"


def test_the_installed_directory_holds_the_modules_and_every_file_of_the_package(installed):
    assert sorted(path.stem for path in installed.glob("*.py")) == ["DICOMMammogramPlugin", *MODULES]
    assert list_files(installed / "lesioncad") == list_files(ROOT / "lesioncad") - {Path("py.typed")}
    for module in MODULES:
        assert list_files(ROOT / module) - {Path("CMakeLists.txt")} <= list_files(installed)


@pytest.mark.release
def test_the_end_to_end_tests_pass_from_the_installed_directory(installed, tmp_path):
    # Keep the sources' modification times, so that the kernels need not be compiled a second time.
    for name in list_files(installed / "lesioncad"):
        shutil.copystat(ROOT / "lesioncad" / name, installed / "lesioncad" / name)
    for cache in ROOT.glob("lesioncad/**/__pycache__"):
        shutil.copytree(cache, installed / cache.relative_to(ROOT), ignore=shutil.ignore_patterns("*.pyc"))
    shutil.copytree(ROOT / "Testing", tmp_path / "Testing")
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "--import-mode=importlib", "Testing/panels/test_end_to_end.py"],
        cwd=tmp_path,
        env={**os.environ, "LESIONCAD_MODULES": str(installed), "PYTHONPATH": str(installed)},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert re.search(r"= 2 passed", result.stdout), result.stdout


def test_an_installed_module_and_its_worker_use_the_installed_package(installed):
    script = (
        "from Testing.host.application import get_host\n"
        "worker = get_host().load_module('LymphNodeCAD').LymphNodeCADLogic().worker\n"
        "from lesioncad.lazy_function import LazyFunction\n"
        "print(worker.wait(worker.submit(LazyFunction('lesioncad.models.file:get_shipped_model_path'), 'nodes')))"
    )
    environment = {**os.environ, "LESIONCAD_MODULES": str(installed), "QT_QPA_PLATFORM": "offscreen"}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment, text=True)
    assert Path(printed.strip()) == installed / "lesioncad/models/shipped/nodes.npz"


@pytest.mark.parametrize("name", MODULES)
def test_a_module_exposes_its_logic_and_passes_its_self_test(host, name):
    module = host.load_module(name)
    assert getattr(module, f"{name}Logic") is getattr(lesioncad.scene, f"{name}Logic")
    getattr(module, f"{name}Test")().runTest()


def test_slicer_knows_the_segments_terminology(host):
    host.select_module("LymphNodeCAD")
    entry, text = (
        slicer.vtkSlicerTerminologyEntry(),
        codes.format_terminology_entry(create_sphere_findings(create_small_ct())[0]),
    )
    assert host.logics["Terminologies"].DeserializeTerminologyEntry(text, entry)
    assert entry.GetTypeObject().GetCodeValue() == "59441001"


def test_the_index_entry_is_named_after_the_project_and_its_images_exist():
    cmake = (ROOT / "CMakeLists.txt").read_text()
    (project,) = re.findall(r"^project\((\w+)\)", cmake, re.MULTILINE)
    assert {"$schema", "category", "scm_url"} <= json.loads((ROOT / f"Resources/{project}.json").read_text()).keys()
    assert [(ROOT / name).is_file() for name in re.findall(r"Resources/[\w/]+\.png", cmake)] == [True] * 3
