"""findings.json: findings with their masks and reviews, and the settings that produced them."""

import base64
import json
import math
import uuid
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lesioncad import __version__
from lesioncad.atomic_write import StrPath, write_atomically
from lesioncad.errors import CorruptFileError, NewerFormatError
from lesioncad.findings.finding import Finding, Provenance, derive_finding_id
from lesioncad.findings.lesion_types import LESION_TYPES
from lesioncad.findings.measurement import Caliper, Measurement, to_point
from lesioncad.findings.review import Review, assign_display_numbers
from lesioncad.findings.stored_fields import from_stored_dict, to_stored_dict
from lesioncad.imaging.image import Image

FORMAT = 2
MAX_MASK_VOXEL_COUNT = 2**30


@dataclass(frozen=True)
class FindingsFile:
    findings: list[Finding]
    details: dict[str, Any] = field(default_factory=dict)  # every other entry of the file


def finding_to_dict(finding: Finding) -> dict[str, Any]:
    measurement = finding.measurement
    return {
        "id": finding.id,
        "kind": finding.kind,
        "score": float(finding.score),
        "in_region": finding.in_region,
        "is_scored": finding.provenance.score is not None,
        "suspicion": None if finding.suspicion is None else float(finding.suspicion),
        "region": finding.region,
        "suggested_station": finding.suggested_station,
        "origin": finding.origin,
        "match_uncertainty": finding.provenance.match_uncertainty,
        "ras": list(finding.ras),
        "short_axis_mm": finding.short_axis_mm,
        "long_axis_mm": finding.long_axis_mm,
        "recist_category": finding.recist_category,
        "count": None if finding.count is None else int(finding.count),
        "volume_mm3": measurement.volume_mm3,
        "mean_value": measurement.mean_value,
        "short_caliper": [list(endpoint) for endpoint in measurement.short_caliper],
        "long_caliper": [list(endpoint) for endpoint in measurement.long_caliper],
        "review": to_stored_dict(finding.review),
        "outline": {
            "shape": list(finding.outline.array.shape),
            "ijk_to_ras": finding.outline.ijk_to_ras.tolist(),
            "bits": base64.b64encode(zlib.compress(np.packbits(finding.outline.array).tobytes())).decode(),
        },
    }


def finding_from_dict(entry: Mapping[str, Any]) -> Finding:
    """Read a finding of format 1 or 2. The axes and the RECIST category follow from the calipers and are not read."""
    measurement = Measurement(
        long_caliper=_parse_caliper(entry["long_caliper"]),
        short_caliper=_parse_caliper(entry["short_caliper"]),
        volume_mm3=float(entry["volume_mm3"]),
        mean_value=float(entry["mean_value"]),
    )
    kind = LESION_TYPES[entry["kind"]].kind
    outline = _decode_mask(entry["outline"]["shape"], entry["outline"]["ijk_to_ras"], entry["outline"]["bits"])
    suspicion = entry.get("suspicion")
    return Finding(
        id=str(uuid.UUID(entry["id"])) if "id" in entry else derive_finding_id(kind, outline, measurement),
        kind=kind,
        provenance=_read_provenance(entry),
        ras=to_point(entry["ras"]),
        outline=outline,
        measurement=measurement,
        region=entry["region"],
        suggested_station=entry.get("suggested_station", ""),
        suspicion=None if suspicion is None else float(suspicion),
        count=entry["count"],
        review=from_stored_dict(Review, entry["review"]),
    )


def _read_provenance(entry: Mapping[str, Any]) -> Provenance:
    """Format 1 has no `is_scored`: it stores a drawn finding with a score of 1 and `in_region` false."""
    origin, score, in_region = entry["origin"], float(entry["score"]), bool(entry["in_region"])
    is_scored = entry.get("is_scored", (origin, score, in_region) != ("drawn", 1, False))
    provenance = Provenance(origin, score, in_region) if is_scored else Provenance(origin)
    return replace(provenance, match_uncertainty=str(entry.get("match_uncertainty", "")))


def write_findings(path: StrPath, findings: Iterable[Finding], **details: Any) -> None:
    """Write `findings` in the current format. `details` become further top-level entries."""
    entries = [{"number": number, **finding_to_dict(finding)} for number, finding in assign_display_numbers(findings)]
    contents = {"format": FORMAT, "lesioncad": __version__, **details, "findings": entries}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(json.dumps(contents, indent=2, allow_nan=False) + "\n")


def read_findings(path: StrPath) -> FindingsFile:
    path = Path(path)
    try:
        contents = dict(json.loads(path.read_bytes()))
        if contents["format"] > FORMAT:
            raise NewerFormatError(f"{path.name} was written by a newer LesionCAD. Update LesionCAD to read it.")
        return FindingsFile([finding_from_dict(entry) for entry in contents.pop("findings")], contents)
    except NewerFormatError:
        raise
    except (AttributeError, KeyError, OSError, TypeError, ValueError, zlib.error) as error:
        raise CorruptFileError(
            f"{path.name} cannot be read as LesionCAD's findings ({error}). Choose a file that LesionCAD wrote."
        ) from error


def _parse_caliper(endpoints: list[list[float]]) -> Caliper:
    first, second = endpoints
    return to_point(first), to_point(second)


def _decode_mask(shape: list[int], ijk_to_ras: list[list[float]], bits: str) -> Image:
    voxel_count = math.prod(map(int, shape))
    if not 0 < voxel_count <= MAX_MASK_VOXEL_COUNT:
        raise ValueError(f"a mask has the shape {shape}")
    packed = zlib.decompressobj().decompress(base64.b64decode(bits), (voxel_count + 7) // 8)
    return Image(np.unpackbits(np.frombuffer(packed, np.uint8))[:voxel_count].view(bool).reshape(shape), ijk_to_ras)
