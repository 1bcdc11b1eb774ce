"""The operating points of the sensitivity slider, derived from a model card."""

import numpy as np

from lesioncad.models.card import ModelCard
from lesioncad.review.state import OperatingPoint

# False positive rates, as multiples of the rate at the model's default threshold.
_RATE_FACTORS = (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 1.5, 2, 3, 4)


def compute_operating_points(card: ModelCard) -> tuple[tuple[OperatingPoint, ...], int]:
    """Return the operating points of `card` by increasing sensitivity, and the index of its default threshold."""
    thresholds = sorted({_compute_threshold(card, factor) for factor in _RATE_FACTORS}, reverse=True)
    points = tuple(OperatingPoint(threshold, card.estimate_false_positive_rate(threshold)) for threshold in thresholds)
    return points, thresholds.index(card.threshold)


def _compute_threshold(card: ModelCard, rate_factor: float) -> float:
    """Return the score at which the false positive rate is `rate_factor` times the default one."""
    default_rate = card.estimate_false_positive_rate(card.threshold)
    if rate_factor == 1:
        return card.threshold
    if not default_rate:  # the card has no FROC curve, so scale the odds
        return card.threshold / (card.threshold + (1 - card.threshold) * rate_factor)
    scores, rates = np.transpose(card.false_positive_rates[::-1])
    score = float(np.interp(rate_factor * default_rate, rates, scores))
    return min(score, card.threshold) if rate_factor > 1 else max(score, card.threshold)
