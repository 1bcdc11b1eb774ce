"""A case's output directory: its owner, whether it is up to date, and replacing its results without losing any.

A hidden manifest in the directory holds digests of the input's path (the owner) and of the files that the command
wrote. A file that no longer matches the manifest has been edited, and may hold a review.

Runs may share an output directory. Each holds its lock while it reserves a case's name or moves files into place.
"""

import hashlib
import json
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from lesioncad.atomic_write import copy_file_mode, create_unique_directory, write_atomically
from lesioncad.errors import OutputConflictError
from lesioncad.imaging.case_discovery import InputCase, reserve_unique_name
from lesioncad.review.key_findings import KEY_IMAGE_FILES

RESULT_FILES = (
    *("labels.nrrd", "report.html", "findings.csv", "scene.mrb", "seg.dcm", "sr.dcm"),
    *KEY_IMAGE_FILES,
    *("cad_sr.dcm", "report.txt", "study.json"),
    "findings.json",
)
SUMMARY_FILES = ("summary.csv", "index.html", "studies.csv")
STUDIES_DIRECTORY = "studies"  # holds a directory for each mammographic study of several views

_MANIFEST_NAME = ".lesioncad.json"
_LOCK_FILE = ".lesioncad.lock"
_STAGING_PREFIX = ".draft-"
_RESERVATION_FILE = "reservation.json"


def compute_digest(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:24]


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def compute_output_digest(path: Path) -> str:
    """Return the digest of a result file. For a scene, it covers the entries' CRCs, to avoid reading every voxel."""
    if path.suffix == ".mrb":
        with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            entries = [(entry.filename, entry.CRC) for entry in archive.infolist()]
            return compute_digest(entries, archive.comment, path.stat().st_size)
    return compute_file_digest(path)


def is_unmodified_output(path: Path) -> bool:
    """Return whether the file at `path` is as the command wrote it. A manifest may hold either kind of digest."""
    stored_digest = read_manifest(path.parent).get("files", {}).get(path.name)
    if not isinstance(stored_digest, str):
        return False
    is_whole_file_digest = len(stored_digest) == 2 * hashlib.sha256().digest_size
    return stored_digest == (compute_file_digest if is_whole_file_digest else compute_output_digest)(path)


def lock_directory(directory: Path) -> FileLock:
    """Return the lock of `directory`. The system releases it if its process dies, and any user may take it."""
    return FileLock(directory / _LOCK_FILE, mode=0o666)


@dataclass(frozen=True)
class OutputDirectory:
    path: Path
    owner: str
    input_name: str

    def is_current(self, fingerprint: str) -> bool:
        manifest = read_manifest(self.path)
        is_same_run = (manifest.get("owner"), manifest.get("fingerprint")) == (self.owner, fingerprint)
        return is_same_run and all((self.path / name).exists() for name in manifest["files"])

    def check_results_unmodified(self) -> None:
        if read_manifest(self.path).get("owner") == self.owner:
            check_files_unmodified(self.path, RESULT_FILES)

    @contextmanager
    def stage_outputs(self, fingerprint: str, overwrite: bool) -> Iterator[tuple[Path, Path]]:
        """Yield an empty staging directory, and the case directory that receives its files if the block succeeds.

        The case directory differs from `path` if another run has taken that name for another input.
        """
        output_directory = self.path.parent
        output_directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as cleanup:
            with lock_directory(output_directory):
                case_directory = self._choose_available_path()
                parent = create_unique_directory(output_directory, f"{_STAGING_PREFIX}{self.owner}-")
                cleanup.callback(shutil.rmtree, parent, ignore_errors=True)
                cleanup.enter_context(lock_directory(parent))
                copy_file_mode(output_directory, parent)  # so that other users' runs can read the reservation
                (parent / _RESERVATION_FILE).write_text(json.dumps({self.owner: case_directory.name}))
            staging_directory = parent / "case"
            staging_directory.mkdir()
            yield staging_directory, case_directory
            entries = {"owner": self.owner, "name": compute_digest(case_directory.name), "fingerprint": fingerprint}
            with lock_directory(output_directory):
                commit_outputs(staging_directory, case_directory, RESULT_FILES, overwrite, **entries)
                cleanup.close()

    def _choose_available_path(self) -> Path:
        """Return `path`, unless a run has stored or reserved a case since it was assigned. Needs the lock."""
        output_directory = self.path.parent
        reserved_names = _collect_reservations(output_directory)
        if read_manifest(self.path).get("owner") == self.owner:
            return self.path
        stored_names, used_names = _list_directory_names(output_directory)
        used_names |= {name.casefold() for name in reserved_names.values()}
        preferred_name = self.input_name if self.path.name.casefold() in used_names else self.path.name
        own_name = (stored_names | reserved_names).get(self.owner)
        return output_directory / (own_name or reserve_unique_name(preferred_name, used_names))


def assign_output_directories(output_directory: Path, sources: Sequence[InputCase]) -> list[OutputDirectory]:
    """Give each input its earlier directory, or else its name, or else that name with the first unused number."""
    stored_names, used_names = _list_directory_names(output_directory)
    directories = []
    for source in sources:
        owner = compute_digest(str(source.path), source.name)
        name = stored_names.get(owner) or reserve_unique_name(source.name, used_names)
        directories.append(OutputDirectory(output_directory / name, owner, source.name))
    return directories


def _list_directory_names(output_directory: Path) -> tuple[dict[str, str], set[str]]:
    """Return the name of each owner's case directory, and all names that are in use, in folded case."""
    paths = sorted(output_directory.iterdir()) if output_directory.is_dir() else []
    stored_names: dict[str, str] = {}
    for path in paths:
        manifest = read_manifest(path)
        # A directory that the user renames or copies keeps its manifest, but belongs to the user.
        if "owner" in manifest and manifest.get("name") in (None, compute_digest(path.name)):
            stored_names.setdefault(manifest["owner"], path.name)
    used_names = [path.name for path in paths if not path.is_dir() or any(path.glob("*"))]
    return stored_names, {name.casefold() for name in (*used_names, *SUMMARY_FILES, STUDIES_DIRECTORY)}


def _collect_reservations(output_directory: Path) -> dict[str, str]:
    """Return the case names that running processes have reserved, by owner, and delete killed ones' staging files."""
    reserved_names: dict[str, str] = {}
    for parent in output_directory.glob(f"{_STAGING_PREFIX}*-*/"):
        try:
            with lock_directory(parent).acquire(blocking=False):
                pass
        except (Timeout, OSError):
            reserved_names |= _read_json_object(parent / _RESERVATION_FILE)
        else:
            shutil.rmtree(parent, ignore_errors=True)
    return reserved_names


def check_files_unmodified(directory: Path, file_names: Sequence[str]) -> None:
    for file in _find_modified_files(directory, file_names):
        raise OutputConflictError(
            f"{file} has changed since LesionCAD wrote it, or is your own, and may hold a review, so nothing was "
            "replaced. Move it, give another -o directory, or add --overwrite, which keeps it under another name."
        )


def commit_outputs(
    staging_directory: Path, directory: Path, file_names: Sequence[str], overwrite: bool, **entries: Any
) -> None:
    """Replace `file_names` in `directory` by the staged files, and store `entries` in its manifest."""
    files = {
        name: compute_output_digest(staging_directory / name)
        for name in file_names
        if (staging_directory / name).exists()
    }
    with write_atomically(staging_directory / _MANIFEST_NAME) as manifest:
        manifest.write_text(json.dumps({**entries, "files": files}))
    if not directory.exists():
        staging_directory.rename(directory)
        return
    if not overwrite:
        check_files_unmodified(directory, file_names)  # again, for a review that was saved during the analysis
    for name in files:
        copy_file_mode(directory / name, staging_directory / name)
    # In this order, the files that are present match the manifest, at whatever point the run is killed.
    _move_previous_outputs(directory, file_names, staging_directory)
    for name in (_MANIFEST_NAME, *files):
        (staging_directory / name).replace(directory / name)


def _move_previous_outputs(directory: Path, file_names: Sequence[str], trash_directory: Path) -> None:
    """Move all `file_names` or none, since another program may hold one open. A modified file is only renamed."""
    destinations = {
        directory / name: trash_directory / f"old-{name}" for name in file_names if (directory / name).exists()
    }
    for file in _find_modified_files(directory, file_names):
        used_stems = {sibling.stem.casefold() for sibling in directory.glob(f"*{file.suffix}")}
        destinations[file] = file.with_stem(reserve_unique_name(f"{file.stem}-edited", used_stems))
    with ExitStack() as rollback:
        for file, destination in destinations.items():
            file.rename(destination)
            rollback.callback(destination.rename, file)
        rollback.pop_all()


def _find_modified_files(directory: Path, file_names: Sequence[str]) -> list[Path]:
    files = (directory / name for name in file_names)
    return [file for file in files if file.exists() and not is_unmodified_output(file)]


def read_manifest(directory: Path) -> dict[str, Any]:
    """Return the hidden manifest of `directory`, or an empty one if it is missing or corrupt."""
    return _read_json_object(directory / _MANIFEST_NAME)


def _read_json_object(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, TypeError, ValueError):
        return {}
