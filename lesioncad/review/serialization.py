"""The versioned JSON text of a review, which scenes and autosave files store."""

import json
import zlib
from dataclasses import dataclass
from math import prod
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lesioncad.errors import CorruptFileError, LimitExceededError, NewerFormatError
from lesioncad.findings.finding import Finding
from lesioncad.findings.json_file import MAX_MASK_VOXEL_COUNT, finding_from_dict, finding_to_dict
from lesioncad.findings.stored_fields import to_stored_dict
from lesioncad.findings.view_record import ViewRecord
from lesioncad.follow_up.record import FollowUpRecord
from lesioncad.review.state import DetectionRun, OperatingPoint, ReviewState

FORMAT = 2
MAX_FINDING_COUNT = 10_000

# Format 1 stores a method other than the default as a suffix of `model_name`.
_FORMAT_1_METHOD_SUFFIXES = {
    "paper": ", by the paper's method",
    "chaos": "the paper's rules, on chaotic maps",
    "distance": "the paper's rules, on distance",
}

# The text is rewritten after every action, and most findings are then unchanged.
_entry_cache: WeakKeyDictionary[Finding, dict[str, Any]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class ReferencePoints:
    """The image's geometry at each of a state's n `all_findings`, from which a later movement is estimated."""

    checksum: str  # of the image's voxels
    ijk: np.ndarray  # (n, 3): the voxel of each finding
    world: np.ndarray  # (n, 4, 3): the RAS positions of that voxel and of its neighbors along i, j and k


def serialize_review(state: ReviewState, points: ReferencePoints) -> str:
    """Return the JSON text. Its keys are the stored format, independent of the field names."""
    return json.dumps(
        {
            "format": FORMAT,
            "findings": list(map(_serialize_finding, state.findings)),
            "reserve": list(map(_serialize_finding, state.below_threshold_findings)),
            "analysis": state.detection_run and _serialize_detection_run(state.detection_run),
            "search_scopes": dict(state.search_scopes),
            "last_number": state.last_number,
            "view": to_stored_dict(state.view_record),
            "follow_up": state.follow_up and state.follow_up.to_stored(),
            "anchors": {"checksum": points.checksum, "ijk": points.ijk.tolist(), "world": points.world.tolist()},
        }
    )


def deserialize_review(text: str) -> tuple[ReviewState, ReferencePoints]:
    """Parse a review of format 1 or 2. Raises CorruptFileError, NewerFormatError or LimitExceededError."""
    try:
        document = json.loads(text)
        if document["format"] > FORMAT:
            raise NewerFormatError("This review was made by a newer LesionCAD and is unchanged. Update LesionCAD.")
        _check_size([*document["findings"], *document["reserve"]])
        return _parse_review(_migrate_format_1(document) if document["format"] == 1 else document)
    except (LimitExceededError, NewerFormatError):
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error) as error:
        raise CorruptFileError(
            f"This image's review is corrupt ({error}), so LesionCAD leaves it unchanged. Open an earlier copy."
        ) from error


def _check_size(entries: list[dict[str, Any]]) -> None:
    """Check the number of findings and their total mask size, before any mask is decompressed."""
    voxel_count = sum(abs(prod(map(int, entry["outline"]["shape"]))) for entry in entries)
    if len(entries) > MAX_FINDING_COUNT or voxel_count > MAX_MASK_VOXEL_COUNT:
        raise LimitExceededError(
            f"This image's review has {len(entries):,} findings with {voxel_count:,} mask voxels; the limits are "
            f"{MAX_FINDING_COUNT:,} and {MAX_MASK_VOXEL_COUNT:,}. Open an earlier copy."
        )


def _migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Add the keys of format 2. In format 1, every unmodified detection is of the latest run."""
    run = document["analysis"] and {"searched": "", "method": "", **document["analysis"]}
    for method, suffix in _FORMAT_1_METHOD_SUFFIXES.items():
        if run and run["model_name"].endswith(suffix):
            run |= {"model_name": run["model_name"].removesuffix(suffix), "method": method}
    entries = [*document["findings"], *document["reserve"]] if run and run["searched"] else []
    search_scopes = {finding_from_dict(entry).id: run["searched"] for entry in entries}
    return {**document, "analysis": run, "last_number": 0, "search_scopes": search_scopes}


def _parse_review(document: dict[str, Any]) -> tuple[ReviewState, ReferencePoints]:
    state = ReviewState(
        findings=tuple(map(finding_from_dict, document["findings"])),
        below_threshold_findings=tuple(map(finding_from_dict, document["reserve"])),
        detection_run=_deserialize_detection_run(document["analysis"]) if document["analysis"] else None,
        search_scopes=dict(document["search_scopes"]),
        last_number=int(document["last_number"]),
        view_record=ViewRecord.from_stored(document.get("view", {})),
        follow_up=FollowUpRecord.from_stored(document["follow_up"]) if document.get("follow_up") else None,
    )
    if len({finding.review.number for finding in state.findings}) < len(state.findings):
        raise ValueError("two findings have the same number")
    entry, finding_count = document["anchors"], len(state.all_findings)
    ijk = np.array(entry["ijk"], float).reshape(finding_count, 3)
    world = np.array(entry["world"], float).reshape(finding_count, 4, 3)
    return state, ReferencePoints(entry["checksum"], ijk, world)


def _serialize_detection_run(run: DetectionRun) -> dict[str, Any]:
    return {
        "model_name": run.model_name,
        "method": run.method,
        "levels": [
            {"min_score": point.min_score, "false_marks": point.false_positive_rate} for point in run.operating_points
        ],
        "level": run.operating_point_index,
        "searched": run.search_region,
    }


def _deserialize_detection_run(entry: dict[str, Any]) -> DetectionRun:
    points = tuple(OperatingPoint(point["min_score"], point["false_marks"]) for point in entry["levels"])
    if not 0 <= entry["level"] < max(len(points), 1):
        raise ValueError(f"level {entry['level']} is out of range for {len(points)} operating points")
    return DetectionRun(entry["model_name"], points, entry["level"], entry["searched"], entry["method"])


def _serialize_finding(finding: Finding) -> dict[str, Any]:
    if finding not in _entry_cache:
        _entry_cache[finding] = finding_to_dict(finding)
    return _entry_cache[finding]
