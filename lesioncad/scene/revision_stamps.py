"""Revision stamps: a checksum of a node's contents, with the ID and revision of the review that wrote it.

A scene saved as .mrml stores each node in its own file. It can reopen with an older file, or with another image's file
of the same name, and neither must be taken for an edit.
"""

import json
import re
import uuid
import zlib
from collections.abc import Iterable

from lesioncad.scene.bundles import sanitize_text
from lesioncad.scene.review_nodes import ReviewNodes

_REVISION_PARAMETER = "revision"
_REVISION_PATTERN = re.compile(r"(\w+) (\d{1,18})")
_STAMP_PATTERN = re.compile(r"LesionCAD (\w+) (\w+) (\d{1,18})")


def increment_revision(nodes: ReviewNodes) -> tuple[str, int]:
    """Store and return the review's ID and its next revision. Call it whenever the review is stored."""
    review_id, revision = _get_revision(nodes) or (uuid.uuid4().hex[:8], 0)
    nodes.get_or_create_parameter_node().SetParameter(_REVISION_PARAMETER, f"{review_id} {revision + 1}")
    return review_id, revision + 1


def update_stamp(stamp: str, checksum: str, nodes: ReviewNodes) -> str:
    """Return `stamp` if it has `checksum`, or else a new one. Modifying a segment clears the editor's redo stack."""
    if stamp.startswith(f"LesionCAD {checksum} "):
        return stamp
    review_id, revision = _get_revision(nodes) or increment_revision(nodes)
    return f"LesionCAD {checksum} {review_id} {revision}"


def is_stale(stamps: Iterable[str], checksum: str, nodes: ReviewNodes) -> bool:
    """Return whether the nodes that carry `stamps` are older than the stored review, or belong to another review.

    False if no stamp parses, if one has `checksum`, or if one has this review's ID and at least its current revision.
    """
    matches = [match for match in map(_STAMP_PATTERN.fullmatch, stamps) if match]
    if not matches or any(match[1] == checksum for match in matches):
        return False
    review_id, revision = _get_revision(nodes) or ("", 0)
    return not any(match[2] == review_id and int(match[3]) >= revision for match in matches)


def compute_checksum(contents: object) -> str:
    """Return the CRC-32 of the JSON of `contents`, in hexadecimal."""
    return f"{zlib.crc32(json.dumps(contents).encode()):08x}"


def _get_revision(nodes: ReviewNodes) -> tuple[str, int] | None:
    parameter_node = nodes.get_parameter_node()
    text = sanitize_text(parameter_node.GetParameter(_REVISION_PARAMETER)) if parameter_node else ""
    return (match[1], int(match[2])) if (match := _REVISION_PATTERN.fullmatch(text)) else None
