"""The score's weights, the threshold and the card's metrics, from the validation scans."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression

from lesioncad.findings.finding import Finding
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import find_interior_point
from lesioncad.nodes.detect import EvaluatedCandidate, evaluate_candidates
from lesioncad.nodes.localizer import create_search_region
from lesioncad.nodes.model import NodeModel
from lesioncad.nodes.scoring import compute_score
from lesioncad.nodes.suppression import suppress_duplicates
from lesioncad.training.froc import ImageDetections
from lesioncad.training.nodes.data.conversion import Annotation
from lesioncad.training.nodes.data.shard_format import PointKind, read_scan_shard
from lesioncad.training.nodes.data.shard_scans import to_labeled_scan
from lesioncad.training.nodes.matching import BACKGROUND, is_enlarged_node, label_points, match_findings
from lesioncad.training.nodes.synthesis.whole_scan import insert_nodes

DETECTION_FEATURES = ("detector", "segmenter", "classifier", "size", "station_distance")
CLICK_FEATURES = ("segmenter", "classifier")

_SIMULATED_NODE_COUNT = 12
_SIMULATED_NODE_WEIGHT = 0.25  # they are many, and easier than real ones


@dataclass(frozen=True)
class ScanPrediction:
    patient: str
    ct: Image
    annotations: Sequence[Annotation]  # simulated nodes first
    simulated_count: int
    candidates: list[EvaluatedCandidate]


def predict_scans(model: NodeModel, paths: Sequence[Path], points: dict[str, np.ndarray]) -> Iterator[ScanPrediction]:
    """Evaluate the candidates of each shard as it is, and again with simulated nodes."""
    for seed, shard in enumerate(map(read_scan_shard, paths)):
        rows = points[shard.metadata["name"]]
        scan = to_labeled_scan(shard, rows)
        search = create_search_region(scan.ct)
        variants: list[tuple[Image, list[Annotation]]] = [(scan.ct, [])]
        if len(shard.sites):
            ct, nodes = insert_nodes(shard, _SIMULATED_NODE_COUNT, seed, rows[rows[:, 4] != PointKind.NEGATIVE])
            variants.append((ct, [node for _, node in nodes]))
        for ct, simulated in variants:
            candidates = evaluate_candidates(model, ct, search, DETECTION_FEATURES)
            yield ScanPrediction(scan.patient, ct, [*simulated, *scan.annotations], len(simulated), candidates)


def fit_weights(predictions: Sequence[ScanPrediction], names: Sequence[str], is_any_size: bool) -> dict[str, float]:
    """Fit the probability that a candidate is an enlarged node or, with `is_any_size`, any node."""
    rows, targets, weights = [], [], []
    for prediction in predictions:
        # Every node is matched as if it were enlarged, so that small ones can teach the weight of the size.
        annotations = [
            annotation._replace(short_axis_mm=max(annotation.short_axis_mm, 10))
            for annotation in prediction.annotations
        ]
        points = np.reshape([find_interior_point(candidate.mask) for candidate in prediction.candidates], (-1, 3))
        for candidate, label in zip(prediction.candidates, label_points(points, annotations, True), strict=True):
            is_simulated = 0 <= label < prediction.simulated_count
            if is_simulated or (label >= BACKGROUND and not prediction.simulated_count):
                rows.append([candidate.features[name] for name in names])
                targets.append(label >= 0 and (is_any_size or is_enlarged_node(prediction.annotations[label])))
                weights.append(_SIMULATED_NODE_WEIGHT if is_simulated else 1)
    scale = np.std(rows, 0) + 1e-6
    # A click points at a node far more often than a candidate does.
    regression = LogisticRegression(alpha=2, class_weight="balanced" if is_any_size else None).fit(
        rows / scale, targets, weights
    )
    return dict(
        zip([*names, "bias"], [*(regression.coef_[0] / scale).tolist(), regression.intercept_.item()], strict=True)
    )


def match_detections(prediction: ScanPrediction, weights: dict[str, float]) -> ImageDetections:
    """Return the scores of the false positives, and of the enlarged nodes: the simulated ones if there are any."""
    scores = [compute_score(weights, candidate.features) for candidate in prediction.candidates]
    nodes = suppress_duplicates([candidate.mask for candidate in prediction.candidates], scores)
    findings = [Finding.from_mask("node", score, prediction.ct, mask) for mask, score in nodes]
    hits, is_false_positive = match_findings(findings, prediction.annotations, True)
    counted = prediction.annotations[: prediction.simulated_count or None]
    hits = hits[:, [index for index, annotation in enumerate(counted) if is_enlarged_node(annotation)]]
    is_counted = hits.any(1) | is_false_positive
    return ImageDetections.from_hits(
        prediction.patient, np.array([score for _, score in nodes])[is_counted], hits[is_counted]
    )
