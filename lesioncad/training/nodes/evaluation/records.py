"""What an evaluation keeps of each scan. Records are plain JSON, so that they can be cached."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.training.froc import MISSED
from lesioncad.training.nodes.data.conversion import LabeledScan
from lesioncad.training.nodes.matching import BACKGROUND, is_enlarged_node, label_points, match_findings


class NodeRecord(TypedDict):
    """An enlarged reference node."""

    short_axis_mm: float  # NaN if unknown
    group: str  # its station or anatomical group, or ""
    score: float  # of the best detection on it, or MISSED
    suggested_station: str  # of that detection


class DetectionRecord(TypedDict):
    nodes: list[NodeRecord]
    false_positive_scores: list[float]
    candidate_count: int


class PromptRecord(TypedDict):
    """Point prompts in one reference mask. A click that returns nothing has Dice 0 and a short axis of 0 mm."""

    short_axis_mm: float
    center_dice: float
    corrected_dice: float  # after the corrective clicks that follow the center click
    random_dice: list[float]  # of clicks on random voxels
    short_axis_errors_mm: list[float]  # of the same clicks


class ScanRecord(TypedDict):
    patient: str
    region: str
    is_fully_annotated: bool
    detections: dict[str, DetectionRecord]  # by method, or by setting of the paper's method
    prompts: list[PromptRecord]


def record_findings(scan: LabeledScan, findings: Sequence[Finding], groups: Sequence[str] = ()) -> DetectionRecord:
    """`groups` names the station or anatomical group of the first annotations of `scan`."""
    scores = np.array([finding.score for finding in findings])
    hits, is_false_positive = match_findings(findings, scan.annotations, scan.is_fully_annotated)
    stations = [finding.suggested_station for finding in findings]
    return _create_record(scan, scores, hits, is_false_positive, stations, groups)


def record_points(scan: LabeledScan, ras: np.ndarray, scores: np.ndarray) -> DetectionRecord:
    """As `record_findings`, for detections without masks."""
    labels = label_points(ras, scan.annotations, scan.is_fully_annotated)
    hits = labels[:, None] == np.arange(len(scan.annotations))
    return _create_record(scan, scores, hits, labels == BACKGROUND, [""] * len(ras), ())


def create_scan_record(
    scan: LabeledScan,
    detections: dict[str, DetectionRecord],
    prompts: Sequence[PromptRecord] = (),
    region: str = "auto",
) -> ScanRecord:
    return ScanRecord(
        patient=scan.patient,
        region=region,
        is_fully_annotated=scan.is_fully_annotated,
        detections=detections,
        prompts=list(prompts),
    )


def _create_record(
    scan: LabeledScan,
    scores: np.ndarray,
    hits: np.ndarray,
    is_false_positive: np.ndarray,
    stations: Sequence[str],
    groups: Sequence[str],
) -> DetectionRecord:
    nodes = []
    for index, annotation in enumerate(scan.annotations):
        if is_enlarged_node(annotation):
            best = max(np.flatnonzero(hits[:, index]), key=scores.__getitem__, default=None)
            nodes.append(
                NodeRecord(
                    short_axis_mm=float(annotation.short_axis_mm),
                    group=groups[index] if index < len(groups) else "",
                    score=MISSED if best is None else float(scores[best]),
                    suggested_station="" if best is None else stations[int(best)],
                )
            )
    false_positive_scores = scores[is_false_positive].tolist()
    return DetectionRecord(nodes=nodes, false_positive_scores=false_positive_scores, candidate_count=len(scores))
