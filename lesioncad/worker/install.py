"""Installs the worker's packages, from wheels, into a private directory. Slicer's own packages are never modified."""

import atexit
import hashlib
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
from importlib import metadata
from pathlib import Path

from lesioncad.atomic_write import StrPath, create_unique_directory
from lesioncad.errors import InputError
from lesioncad.progress import ProgressCallback, ignore_progress
from lesioncad.worker import process

REQUIREMENTS = Path(__file__).with_name("requirements.txt")

_EXPECTED_WHEEL_COUNT = 26
_DOWNLOAD_FRACTION = 0.8


def get_packages_directory() -> Path:
    """Return a directory specific to this Python and `REQUIREMENTS`, so that no update uses stale packages."""
    digest = hashlib.sha256(REQUIREMENTS.read_text().encode()).hexdigest()[:8]
    parent = Path(os.environ.get("LESIONCAD_PACKAGES") or Path.home() / ".lesioncad")
    return parent / f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}-{digest}"


def is_installed() -> bool:
    return get_packages_directory().is_dir()


def is_ready() -> bool:
    """Return whether the worker's packages are in the private directory or in this Python's own environment."""
    return is_installed() or all(_is_package_available(*line.split(">=")) for line in REQUIREMENTS.read_text().split())


def format_consent_text() -> str:
    return (
        "LesionCAD needs some Python packages for its analysis (Numba, ONNX Runtime, scikit-image and others; about "
        f"200 MB from PyPI, 600 MB unpacked). They go into a directory of their own:\n\n{get_packages_directory()}\n\n"
        "Slicer's own packages stay as they are, and no image leaves this computer. Install them now?"
    )


def format_offline_instructions() -> str:
    return (
        f"To install without a network, copy {REQUIREMENTS} to a connected computer with the same system and Slicer, "
        "and run there:\n\n"
        "    PythonSlicer -m pip download --only-binary=:all: -r requirements.txt -d wheels\n\n"
        "Bring the directory 'wheels' to this computer, and enter in Slicer's Python console:\n\n"
        "    from lesioncad.worker.install import Installation\n"
        '    Installation(wheels=r"PATH/TO/wheels").wait()'
    )


class Installation:
    """A background pip process. The private directory is created only once the installation is complete."""

    def __init__(self, wheels: StrPath | None = None) -> None:
        self.done = False
        self.error = ""
        self.progress = (0.0, "Looking for the packages")
        self._target = get_packages_directory()
        try:
            self._target.parent.mkdir(parents=True, exist_ok=True)
            self._staging_directory = create_unique_directory(self._target.parent)
        except OSError as error:
            self.done = True
            self.error = (
                f"{self._target.parent} cannot be written ({error.strerror}). "
                "Set the environment variable LESIONCAD_PACKAGES to a writable directory, and restart Slicer."
            )
            return
        self._log = self._staging_directory / "pip.log"
        self._pip = self._start_pip(wheels)
        atexit.register(self.cancel)

    def poll(self) -> bool:
        """Update `progress`. Returns whether the installation has ended; if it failed, `error` says why."""
        if self.done:
            return True
        exit_code = self._pip.poll()
        log = self._log.read_text(encoding="utf-8", errors="replace")
        self.progress = _parse_progress(log)
        if exit_code == 0:
            self._commit_packages()
        elif exit_code is not None:
            self._fail((re.findall(r"^ERROR: (.+)", log, re.MULTILINE) or log.splitlines() or ["pip stopped"])[-1])
        return self.done

    def wait(self, progress: ProgressCallback = ignore_progress) -> None:
        while not self.poll():
            progress(*self.progress)
            time.sleep(0.1)
        if self.error:
            raise InputError(self.error)

    def cancel(self) -> None:
        if not self.done:
            process.kill_process_tree(self._pip)
            self._pip.wait()
            self._fail("it was cancelled")

    def _start_pip(self, wheels: StrPath | None) -> subprocess.Popen[bytes]:
        options = ["--only-binary=:all:", "--no-compile", "--no-input", "--no-warn-conflicts", "--progress-bar=off"]
        options += ["--disable-pip-version-check", "--no-user", "--target", str(self._staging_directory / "packages")]
        options += ["--no-index", "--find-links", str(Path(wheels).absolute())] if wheels else ["--retries=2"]
        # pip's own temporary files go inside the staging directory, so that removing it removes everything.
        environment = {**os.environ, "TMPDIR": str(self._staging_directory), "PYTHONUNBUFFERED": "1", "PYTHONUTF8": "1"}
        with self._log.open("wb") as log:
            arguments = ["-m", "pip", "install", *options, "-r", str(REQUIREMENTS)]
            return process.start_python(*arguments, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _commit_packages(self) -> None:
        try:
            if not self._target.is_dir():  # another Slicer may have installed them meanwhile
                (self._staging_directory / "packages").rename(self._target)
        except OSError as error:
            self._fail(str(error))
        else:
            self.progress = (1.0, "Installed")
            self._clean_up()

    def _fail(self, cause: str) -> None:
        self.error = (
            f"The analysis packages were not installed: {cause.rstrip('.')}. Slicer is unchanged. "
            f"Check the network and the free disk space, and try again.\n\n{format_offline_instructions()}"
        )
        self._clean_up()

    def _clean_up(self) -> None:
        self.done = True
        atexit.unregister(self.cancel)
        shutil.rmtree(self._staging_directory, ignore_errors=True)


def _parse_progress(log: str) -> tuple[float, str]:
    if "Installing collected packages" in log:
        return _DOWNLOAD_FRACTION, "Unpacking the packages"
    names = re.findall(r"^(?:Collecting|Processing) (?:.*[/\\])?([A-Za-z][\w.]*(?:-[A-Za-z]\w*)*)", log, re.MULTILINE)
    step = f"Fetching {names[-1]}" if names else "Looking for the packages"
    return _DOWNLOAD_FRACTION * min(len(names) / _EXPECTED_WHEEL_COUNT, 1), step


def _is_package_available(name: str, minimum_version: str) -> bool:
    try:
        return _parse_version(metadata.version(name)) >= _parse_version(minimum_version)
    except metadata.PackageNotFoundError:
        return False


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
