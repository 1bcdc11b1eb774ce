"""Metrics of the anatomy model: landmark error, detection of misoriented scans, and station agreement."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from lesioncad.imaging.image import Image
from lesioncad.nodes.localizer.coordinates import predict_anatomy
from lesioncad.nodes.localizer.model import AnatomyModel, load_anatomy_model
from lesioncad.nodes.localizer.stations import suggest_station

# Each matrix maps true RAS coordinates to those that a faulty header states.
HEADER_FAULTS = {
    "none": np.eye(4),
    "left_right": np.diag([-1.0, 1, 1, 1]),
    "front_back": np.diag([1.0, -1, 1, 1]),
    "head_foot": np.diag([1.0, 1, -1, 1]),
    "rotated_180": np.diag([-1.0, -1, 1, 1]),
    "transposed": np.eye(4)[[1, 0, 2, 3]],
    "coronal_as_axial": np.eye(4)[[0, 2, 1, 3]],
}

StationLabel = tuple[np.ndarray, str]
"""A node's RAS position and its entry of `STATIONS`."""


def evaluate_anatomy(
    scans: Iterable[tuple[Image, Sequence[StationLabel]]], model: AnatomyModel | None = None
) -> dict[str, Any]:
    """Return the orientation and station metrics of `model`, or of the shipped model, on correctly oriented scans."""
    model = model or load_anatomy_model()
    rejections: Counter[str] = Counter()
    station_pairs = []
    for ct, labels in scans:
        rejections.update(evaluate_orientation(model, [ct]))
        if labels:
            anatomy = predict_anatomy(ct, model)
            station_pairs += [(station, suggest_station(anatomy, ras)) for ras, station in labels]
    disagreements = Counter(f"{label} -> {suggestion}" for label, suggestion in station_pairs if label != suggestion)
    stations = {
        "node_count": len(station_pairs),
        "agreement_count": len(station_pairs) - disagreements.total(),
        "disagreements": dict(disagreements.most_common()),
    }
    return {"orientation": dict(rejections), "stations": stations}


def evaluate_orientation(model: AnatomyModel, scans: Iterable[Image]) -> dict[str, int]:
    """Count `scans`, and those that are rejected with each of `HEADER_FAULTS`. "none" counts false rejections."""
    counts = dict.fromkeys(["scan_count", *HEADER_FAULTS], 0)
    for ct in scans:
        counts["scan_count"] += 1
        for fault, matrix in HEADER_FAULTS.items():
            counts[fault] += bool(predict_anatomy(Image(ct.array, matrix @ ct.ijk_to_ras), model).misoriented_axes)
    return counts


def evaluate_landmarks(
    model: AnatomyModel,
    scans: Mapping[str, Image],
    landmarks: Mapping[str, Mapping[str, np.ndarray]],
    canonical_positions: Mapping[str, Sequence[float]],
) -> dict[str, dict[str, float]]:
    """Return, for each landmark, the count, median and maximum of its errors in canonical mm."""
    errors = defaultdict(list)
    for scan_name, ct in scans.items():
        anatomy = predict_anatomy(ct, model)
        for name, ras in landmarks[scan_name].items():
            errors[name].append(float(np.linalg.norm(anatomy.to_canonical(ras)[0] - canonical_positions[name])))
    return {
        name: {"count": len(values), "median": round(float(np.median(values)), 1), "maximum": round(max(values), 1)}
        for name, values in errors.items()
    }
