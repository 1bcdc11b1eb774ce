"""A review's progress, as the ZIP comment of its .mrb file, which can be read without loading the scene."""

import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lesioncad.review.state import ReviewState

_COMMENT_PATTERN = re.compile(rb"LesionCAD undecided findings: (\d{1,9})")


def format_progress_comment(states: Sequence[ReviewState]) -> bytes:
    undecided_count = sum(finding.review.status == "unreviewed" for state in states for finding in state.findings)
    return b"LesionCAD undecided findings: %d" % undecided_count


def read_undecided_count(path: Path) -> int | None:
    """Return the number of unreviewed findings in a scene that a module saved, or None for any other file."""
    with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        if match := _COMMENT_PATTERN.fullmatch(archive.comment):
            return int(match[1])
    return None
