"""Logistic models and thresholds, fitted on the validation patients."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from lesioncad.training import froc
from lesioncad.training.mammo.metrics import ImageResult

_MIN_NORMAL_COUNT = 30
_MIN_CLASS_COUNT = 5


def fit_platt_scaling(images: Sequence[froc.ImageDetections]) -> tuple[float, float]:
    """Return the slope and intercept for the scores' logits; the identity if no increasing fit exists."""
    true = [score for image in images for score in image.lesion_scores if np.isfinite(score)]
    false = [score for image in images for score in image.false_scores]
    if true and false:
        logits = logit(np.clip(true + false, 1e-12, 1 - 1e-12))
        slope, intercept = _fit_logistic(logits[:, None], np.arange(len(logits)) < len(true))
        if slope > 0:
            return slope, intercept
    return 1.0, 0.0


def fit_suspicion_weights(features: ArrayLike, is_malignant: Sequence[bool]) -> list[float]:
    """Return a weight for each column of `features` and an intercept; none if either pathology has too few lesions."""
    if min(sum(is_malignant), len(is_malignant) - sum(is_malignant)) < _MIN_CLASS_COUNT:
        return []
    return _fit_logistic(np.asarray(features), np.asarray(is_malignant))


def choose_threshold(
    results: Sequence[ImageResult], per_image: float, per_normal: float
) -> tuple[float, list[list[float]]]:
    """Return the default threshold, and the card's table of false positives by score.

    The threshold allows `per_image` false positives on all images and, if there are enough normal images,
    `per_normal` on those. The table is that of the group with more false positives at the threshold, since a few
    normal images can understate the rate.
    """
    groups = [([result.detections for result in results], per_image)]
    if len(normal := [result.detections for result in results if result.is_normal]) >= _MIN_NORMAL_COUNT:
        groups.append((normal, per_normal))
    threshold = float(np.ceil(100 * max(froc.find_threshold(images, rate) for images, rate in groups)) / 100)
    tables = [froc.tabulate_false_positives(images, threshold) for images, _ in groups]
    return threshold, max(tables, key=lambda table: next(rate for score, rate in table if score == threshold))


def _fit_logistic(features: np.ndarray, labels: np.ndarray) -> list[float]:
    model = LogisticRegression(alpha=1 / len(labels)).fit(features, labels)
    return [*model.coef_[0].tolist(), model.intercept_.item()]
