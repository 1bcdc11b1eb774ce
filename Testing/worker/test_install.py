import tomllib
from pathlib import Path
from zipfile import ZipFile

import pytest

from lesioncad import InputError
from lesioncad.lazy_function import LazyFunction
from lesioncad.worker import install
from lesioncad.worker.client import Worker


@pytest.fixture
def packages_root(tmp_path, monkeypatch):
    """The parent of the private directory, for a worker that requires one small package."""
    (tmp_path / "requirements.txt").write_text("lesioncad-test-package>=1\n")
    (tmp_path / "wheels").mkdir()
    monkeypatch.setattr(install, "REQUIREMENTS", tmp_path / "requirements.txt")
    monkeypatch.setenv("LESIONCAD_PACKAGES", str(tmp_path / "privé packages"))
    return tmp_path / "privé packages"


def test_the_worker_runs_on_packages_installed_offline(packages_root, tmp_path):
    info = "lesioncad_test_package-1.dist-info"
    with ZipFile(tmp_path / "wheels" / "lesioncad_test_package-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "def where():\n    return __file__\n")
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: lesioncad-test-package\nVersion: 1\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    worker = Worker()
    with pytest.raises(InputError, match="not installed"):
        worker.submit(LazyFunction("tiny:where"))
    install.Installation(wheels=tmp_path / "wheels").wait()
    assert Path(worker.wait(worker.submit(LazyFunction("tiny:where")))).parent == install.get_packages_directory()
    worker.close()
    assert list(packages_root.iterdir()) == [install.get_packages_directory()]


def test_a_failed_installation_leaves_nothing_and_gives_a_remedy(packages_root, tmp_path):
    with pytest.raises(InputError, match=r"(?s)lesioncad-test-package.*Slicer is unchanged.*pip download"):
        install.Installation(wheels=tmp_path / "wheels").wait()
    assert list(packages_root.iterdir()) == [] and not install.is_ready()


def test_a_cancelled_installation_leaves_nothing(packages_root, tmp_path):
    installation = install.Installation(wheels=tmp_path / "wheels")
    installation.cancel()
    assert installation.poll() and "cancelled" in installation.error
    assert list(packages_root.iterdir()) == []


def test_an_uncreatable_directory_gives_a_remedy(packages_root, tmp_path):
    packages_root.write_text("not a directory")
    installation = install.Installation(wheels=tmp_path / "wheels")
    assert installation.poll() and "LESIONCAD_PACKAGES" in installation.error


def test_the_workers_requirements_are_among_the_packages_own():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert set(install.REQUIREMENTS.read_text().split()) <= set(project["dependencies"])
