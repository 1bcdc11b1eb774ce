"""Autosave files of unsaved reviews, for recovery after a crash or a closed scene.

A file holds the serialized review, and its name starts with a hash of the image. Only saving the review, discarding
the file or its expiry removes it.
"""

import hashlib
import os
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from lesioncad.atomic_write import write_atomically
from lesioncad.review.state import ReviewState

RETENTION_DAYS = 30
_FILE_MODE = 0o600  # the files hold the reader's notes
_FILE_PATTERN = "*.lesioncad-review"


class AutosavedReview(Protocol):
    state: ReviewState

    @property
    def has_unsaved_changes(self) -> bool: ...

    @property
    def is_stored(self) -> bool:
        """Whether `stored_text` is the serialization of `state`."""

    @property
    def stored_text(self) -> str: ...

    def get_image_keys(self) -> list[str]:
        """Return the strings that identify the image's voxels: the current one first, then that of format 1."""

    def restore(self, text: str) -> None: ...


@dataclass(frozen=True)
class AutosaveFile:
    path: Path
    text: str
    modified_time_s: float  # since the epoch


@dataclass
class _AutosaveState:
    """The autosave bookkeeping of one open review."""

    path: Path | None = None
    text: str = ""
    owned_paths: set[Path] = field(default_factory=set)  # `path`, its predecessors, and files that were restored


class AutosaveStore:
    """Each open review writes its own file, so a new review of an image never overwrites an earlier one's."""

    def __init__(self) -> None:
        self.directory = Path(os.environ.get("LESIONCAD_UNSAVED") or Path.home() / ".lesioncad-unsaved")
        self._states: dict[AutosavedReview, _AutosaveState] = {}
        self._pending_texts: dict[Path, str] = {}

    @property
    def has_pending_writes(self) -> bool:
        return bool(self._pending_texts)

    def queue_changes(self, open_reviews: Iterable[AutosavedReview]) -> None:
        """Queue the text of each changed review for `write_pending`, without any file access."""
        self._states = {review: self._states.get(review) or _AutosaveState() for review in open_reviews}
        for review, autosave in self._states.items():
            # Unmodified detections need no file, because another run reproduces them.
            has_user_changes = review.has_unsaved_changes and review.state.has_reader_entries
            if has_user_changes and review.is_stored and review.stored_text != autosave.text:
                pattern = _get_file_pattern(review.get_image_keys()[0])
                if autosave.path is None or not autosave.path.match(pattern):
                    autosave.path = self.directory / pattern.replace("*", uuid.uuid4().hex)
                    autosave.owned_paths.add(autosave.path)
                self._pending_texts[autosave.path] = autosave.text = review.stored_text

    def write_pending(self) -> None:
        """Write the queued texts, and any file that another process removed. After an OSError they stay queued."""
        missing_texts = {
            autosave.path: autosave.text
            for autosave in self._states.values()
            if autosave.path and not autosave.path.exists()
        }
        for path, text in (missing_texts | self._pending_texts).items():
            self.directory.mkdir(0o700, parents=True, exist_ok=True)
            with write_atomically(path) as temporary_path:
                temporary_path.touch(_FILE_MODE)
                temporary_path.write_text(text, encoding="utf-8")
            _restrict_mode(path)  # `write_atomically` copies the mode of the file that it replaces
            self._pending_texts.pop(path, None)

    def remove_saved(self) -> None:
        """Remove the files of all open reviews. Call it after the scene was saved."""
        paths, self._states = self._get_owned_paths(), {}
        for path in paths:
            self._pending_texts.pop(path, None)
            path.unlink(missing_ok=True)

    def restore(self, review: AutosavedReview) -> None:
        """Apply the newest recoverable file to `review`. The file of its previous state is kept."""
        if files := self.find_recoverable_files(review):
            review.restore(files[0].text)
            restored_paths = {file.path for file in files if file.text == files[0].text}
            self._states[review] = _AutosaveState(owned_paths=self._states[review].owned_paths | restored_paths)

    def find_recoverable_files(self, review: AutosavedReview) -> list[AutosaveFile]:
        """Return the files of closed reviews of the same image, newest first.

        A file that equals the saved `review` is removed, because File > Save has stored its contents.
        """
        paths = {path for key in review.get_image_keys() for path in self._list_files(_get_file_pattern(key))}
        files = []
        for path in paths - self._get_owned_paths():
            file = AutosaveFile(path, path.read_text("utf-8", "replace"), path.stat().st_mtime)
            if file.text == review.stored_text and not review.has_unsaved_changes:
                path.unlink()
            else:
                files.append(file)
        return sorted(files, key=lambda file: -file.modified_time_s)

    def remove_expired(self) -> None:
        """Remove the files older than RETENTION_DAYS, and restrict the mode of the others."""
        for path in self._list_files(_FILE_PATTERN):
            _restrict_mode(path)
            if time.time() - path.stat().st_mtime > RETENTION_DAYS * 24 * 3600:
                path.unlink(missing_ok=True)

    def _get_owned_paths(self) -> set[Path]:
        return {path for autosave in self._states.values() for path in autosave.owned_paths}

    def _list_files(self, pattern: str) -> list[Path]:
        """List the current user's files. A shared directory may hold those of others."""
        return [path for path in self.directory.glob(pattern) if os.access(path, os.R_OK | os.W_OK)]


def _restrict_mode(path: Path) -> None:
    with suppress(OSError):  # some file systems have no modes
        path.chmod(_FILE_MODE)


def _get_file_pattern(image_key: str) -> str:
    return f"{hashlib.sha256(image_key.encode()).hexdigest()[:16]}-{_FILE_PATTERN}"
