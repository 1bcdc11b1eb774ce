"""One scale of scores for masses and calcification clusters. Needs only NumPy and SciPy."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from lesioncad.atomic_write import StrPath
from lesioncad.imaging.image import Image
from lesioncad.models.card import ModelCard
from lesioncad.models.file import read_card

RULES_THRESHOLD = 0.6  # the paper's rules then make about one detection on a training image
MAX_CALCIFICATION_PIXEL_MM = 0.25


def format_calcification_note(mammogram: Image) -> str:
    """Return why `mammogram` is not searched for calcifications, or "" if it is."""
    pixel_mm = mammogram.spacing[:2].max()
    if pixel_mm <= MAX_CALCIFICATION_PIXEL_MM + 1e-6:
        return ""
    return (
        f"Calcifications were not searched for: pixels of {pixel_mm:.2f} mm are too coarse to show them. "
        "Use the image at full resolution."
    )


def rescale_score(score: float, old_threshold: float, new_threshold: float) -> float:
    """Multiply a score's odds by the factor that takes one threshold to the other."""
    old, new = logit(np.clip([old_threshold, new_threshold], 1e-6, 1 - 1e-6))
    return float(expit(logit(np.clip(score, 0, 1)) - old + new))


def joined_card(model: StrPath | None = None) -> ModelCard:
    """Return the mass model's card, with the calcification model's false positives, training and attributions.

    Clusters are scored on the masses' scale, such that each kind passes its own threshold at the same `min_score`.
    """
    masses, clusters = read_card("masses", model), read_card("calcifications")
    table = []
    for score, mass_rate in masses.false_positive_rates:
        cluster_rate = (
            clusters.estimate_false_positive_rate(rescale_score(score, masses.threshold, clusters.threshold)) or 0
        )
        table.append([score, round(mass_rate + cluster_rate, 3)])
    return replace(
        masses,
        training_description=f"{masses.training_description} {clusters.training_description}",
        attributions=list(dict.fromkeys(masses.attributions + clusters.attributions)),
        false_positive_rates=table,
    )
