"""A candidate's score: logistic regression on the networks' logits and a few other features."""

from collections.abc import Collection, Mapping

import numpy as np
from scipy.special import expit, logit

from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.nodes.candidate_detector import Candidate
from lesioncad.nodes.localizer import Anatomy, compute_station_distance
from lesioncad.nodes.model import NodeModel
from lesioncad.nodes.paper import score_views
from lesioncad.nodes.preprocessing import PatchNetwork
from lesioncad.nodes.segmenter import PatchPrediction

ENLARGED_MM = 9.5  # displayed as 10


def compute_features(
    model: NodeModel, ct: Image, anatomy: Anatomy, prediction: PatchPrediction, names: Collection[str]
) -> dict[str, float]:
    """Return those of `names` that follow from a segmentation; only the detector's logit does not."""
    center = compute_centroid(prediction.mask)
    extractors = {
        "segmenter": lambda: prediction.node_logit,
        "classifier": lambda: classify_mask(model.classifier, ct, prediction.mask),
        "size": lambda: compute_size_feature(prediction.mask),
        "station_distance": lambda: compute_station_distance(anatomy, center[None])[0],
        "views": lambda: logit(np.clip(score_views(model.paper, ct, anatomy, center), 1e-3, 1 - 1e-3)),
    }
    return {name: float(extract()) for name, extract in extractors.items() if name in names}


def compute_screening_features(model: NodeModel, ct: Image, anatomy: Anatomy, candidate: Candidate) -> dict[str, float]:
    """Return the features that need no segmentation: the classifier sees one view, at the detector's diameter."""
    steps = model.classifier.fit_spacing(candidate.diameter_mm or 0, 0) * model.classifier.views[0]
    return {
        "detector": candidate.logit,
        "classifier": model.classifier.predict(ct, candidate.ras, steps)[0].item(),
        "station_distance": compute_station_distance(anatomy, candidate.ras[None]).item(),
    }


def compute_score(weights: Mapping[str, float], features: Mapping[str, float]) -> float:
    values = {"bias": 1, **features}
    return float(expit(sum(weight * values[name] for name, weight in weights.items())))


def classify_mask(classifier: PatchNetwork, ct: Image, mask: Image) -> float:
    """Return the false-positive classifier's logit that `mask` is a node, averaged over its views."""
    center, spacing = compute_centroid(mask), classifier.fit_spacing_to_mask(mask)
    return float(np.mean([classifier.predict(ct, center, spacing * view)[0] for view in classifier.views]))


def compute_size_feature(mask: Image) -> float:
    """Return the log of the short axis over ENLARGED_MM, or 0 for an enlarged node. `mask` has axial slices."""
    largest_slice = mask.array[mask.array.sum((1, 2)).argmax()]
    covariance = np.cov(np.argwhere(largest_slice).T, bias=True) + np.eye(2) / 12
    short_axis_mm = 4 * np.sqrt(np.linalg.eigvalsh(covariance)[0]) * mask.spacing[0]
    return float(min(0, np.log(short_axis_mm / ENLARGED_MM)))
