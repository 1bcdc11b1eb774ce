"""Installation tests. `./run test -m release` runs the slow ones, on the committed tree."""

import json
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path
from zipfile import ZipFile

import pytest

from lesioncad import samples
from lesioncad.worker.install import REQUIREMENTS

ROOT = Path(__file__).parents[2]
PLATFORMS = {
    "Windows": ["win_amd64"],
    "Linux": ["manylinux_2_28_x86_64", "manylinux_2_27_x86_64", "manylinux_2_17_x86_64", "manylinux2014_x86_64"],
    "Mac": ["macosx_13_0_x86_64"],
}


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture
def wheel(tmp_path):
    """The path of a wheel built from a copy of the source, which keeps build directories out of the checkout."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "lesioncad", source / "lesioncad", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE.txt"):
        shutil.copy(ROOT / name, source)
    run_command(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    return next(tmp_path.glob("lesioncad-*.whl"))


def test_wheel_contains_every_package_file(wheel, tmp_path):
    files = (path for path in (tmp_path / "source" / "lesioncad").rglob("*") if path.is_file())
    with ZipFile(wheel) as archive:
        wheel_members = {name for name in archive.namelist() if name.startswith("lesioncad/")}
    assert wheel_members == {path.relative_to(tmp_path / "source").as_posix() for path in files}


@pytest.mark.release
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_commands_run_in_new_virtual_environment(source, request, tmp_path):
    requirement = request.getfixturevalue("wheel") if source == "wheel" else f"git+{ROOT.as_uri()}"
    venv.create(tmp_path / "new", with_pip=True)
    bin_directory = tmp_path / "new" / "bin"
    run_command(bin_directory / "pip", "install", "--no-compile", requirement)
    mammogram_path = samples.sample_mammograms()["malignant_L_CC"]
    for arguments in (["nodes", samples.sample_ct()], ["mammo", mammogram_path, "--pixel-mm", "0.05", "--dicom"]):
        run_command(bin_directory / "lesioncad", *arguments, "--min-score", "0", "-o", "out", cwd=tmp_path)
    for name in ("chest-ct", "malignant_L_CC"):
        assert json.loads((tmp_path / "out" / name / "findings.json").read_text())["findings"]


@pytest.mark.release
@pytest.mark.parametrize("system", PLATFORMS)
def test_worker_requirements_resolve_to_wheels_for_slicer_python(system, tmp_path):
    options = ["--dry-run", "--only-binary=:all:", "--python-version=3.12", "--target", tmp_path]
    options += [f"--platform={tag}" for tag in PLATFORMS[system]]
    output = run_command(sys.executable, "-m", "pip", "install", *options, "-r", REQUIREMENTS)
    resolved_packages = re.search(r"Would install (.*)", output)[1]
    print(system, resolved_packages)
    assert "numba-" in resolved_packages and "onnxruntime-" in resolved_packages
    assert not re.search("vtk|simpleitk", resolved_packages, re.IGNORECASE)
