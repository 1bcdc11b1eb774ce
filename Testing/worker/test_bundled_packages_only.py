"""The client in a Python that has only what Slicer bundles, with the worker's packages really installed."""

import os
import subprocess
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUNDLED = ["numpy", "scipy", "pydicom", "SimpleITK", "pillow", "highdicom", "pyjpegls", "typing_extensions"]
BUNDLED += ["vtk", "slicer-core", "pip", "packaging"]
TEST_PACKAGES = ["PySide6-Essentials", "shiboken6", "pytest", "pluggy", "iniconfig", "pygments", "platformdirs"]

INSTALL_SCRIPT = """
import importlib.util, sys, tempfile
import numpy, lesioncad
from lesioncad import samples
from lesioncad.detectors import MammoDetector
from lesioncad.worker import client, install, tasks

assert not install.is_ready() and importlib.util.find_spec("numba") is None
steps = []
install.Installation().wait(lambda fraction, step: steps.append(step))
assert "Unpacking the packages" in steps and any(step.startswith("Fetching") for step in steps), steps

worker = client.get_shared_worker()
film = lesioncad.read_mammogram(samples.sample_mammograms()["malignant_L_CC"], samples.MAMMOGRAM_PIXEL_MM)
clustering = worker.wait(worker.submit(tasks.Task.CLUSTER_TILES, film))
findings = worker.wait(worker.submit(MammoDetector().detect, film, 0))[:2]
worker.wait(worker.submit(tasks.Task.WRITE_REPORT, sys.argv[1], film, findings, clustering=clustering))
assert findings[0].mask_on(film).any() and clustering.labels_at(0.3).max() > clustering.labels_at(0).max()
assert not (install.get_packages_directory() / f"numpy-{numpy.__version__}.dist-info").exists()
"""


def create_minimal_environment(directory):
    """A new environment with links to some of this one's packages."""
    venv.create(directory, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
    sources = {
        top: distribution.locate_file(top)
        for distribution in map(metadata.distribution, BUNDLED + TEST_PACKAGES)
        for top in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}
    }
    for top, source in sources.items():
        (packages / top).symlink_to(source)
    return directory / "bin" / "python", packages


@pytest.mark.release
def test_a_panel_works_with_the_workers_packages_in_their_private_directory(tmp_path):
    python, packages = create_minimal_environment(tmp_path / "slicer")
    before = {*packages.iterdir(), packages / "__pycache__"}
    # An older NumPy than Slicer's, as on the Mac; and this Numba, so that the compiled kernels are reused.
    (tmp_path / "constraints.txt").write_text(f"numpy<2.4\nnumba=={metadata.version('numba')}\n")
    settings = {"LESIONCAD_PACKAGES": str(tmp_path / "private"), "PIP_CONSTRAINT": str(tmp_path / "constraints.txt")}
    panel_test = "Testing/panels/test_installation_prompt.py::test_a_first_click_outlines_a_node"
    for arguments in (
        ["-c", INSTALL_SCRIPT, tmp_path / "report.html"],
        ["-m", "pytest", "-pno:cacheprovider", panel_test],
    ):
        result = subprocess.run(
            [python, *arguments], cwd=ROOT, env=os.environ | settings, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
    assert "1 passed" in result.stdout
    assert "Cluster map" in (tmp_path / "report.html").read_text("utf-8")
    assert set(packages.iterdir()) <= before
