"""Free-response ROC analysis: sensitivity against false positives per image, with intervals by patient."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

MISSED = -np.inf

_MIN_INTERVAL_PATIENTS = 3  # patients: resampling fewer would give a narrow interval, where nothing is known


@dataclass(frozen=True)
class ImageDetections:
    """What a detector did on one image."""

    patient: str
    lesion_scores: Sequence[float]  # for each true lesion, the best score of a detection on it, or MISSED
    false_scores: Sequence[float]

    @classmethod
    def from_hits(cls, patient: str, scores: ArrayLike, hits: np.ndarray) -> "ImageDetections":
        """`hits[detection, lesion]` is the match matrix. A second detection on a lesion is no false positive."""
        scores, hits = np.asarray(scores, float), np.asarray(hits, bool)
        best = np.where(hits, scores[:, None], MISSED).max(0, initial=MISSED)
        return cls(patient, best.tolist(), scores[~hits.any(1)].tolist())


def compute_sensitivity(images: Sequence[ImageDetections], false_positive_rates: ArrayLike) -> np.ndarray:
    """Return the fraction of lesions found at each rate of false positives. Ties count against the detector."""
    return _compute_weighted_sensitivities(images, false_positive_rates, np.ones((1, len(images))))[0]


def compute_sensitivity_interval(
    images: Sequence[ImageDetections], false_positive_rates: ArrayLike, resamples: int = 1000, seed: int = 0
) -> np.ndarray:
    """The (low, high) 95% limits of `compute_sensitivity`, by resampling patients."""
    patients = [image.patient for image in images]
    weights = _resample_patients(patients, resamples, seed)
    return _compute_limits(_compute_weighted_sensitivities(images, false_positive_rates, weights), patients)


def compute_mean_with_interval(patients: Sequence[str], values: ArrayLike) -> dict[str, float]:
    """The mean of a fraction for each lesion, such as Dice, with its 95% limits by resampling patients."""
    weights, values = _resample_patients(patients, 1000, 0), np.asarray(values, float)
    return _format_interval(values.mean(), *_compute_limits(weights @ values / weights.sum(1), patients))


def summarize_sensitivity(
    images: Sequence[ImageDetections], false_positive_rates: Sequence[float]
) -> dict[str, dict[str, float]]:
    """Return {"1": {"value": ..., "low": ..., "high": ...}, ...} by false positives per image."""
    columns = zip(
        compute_sensitivity(images, false_positive_rates),
        *compute_sensitivity_interval(images, false_positive_rates),
        strict=True,
    )
    return {f"{rate:g}": _format_interval(*column) for rate, column in zip(false_positive_rates, columns, strict=True)}


def find_threshold(images: Sequence[ImageDetections], false_positive_rate: float) -> float:
    """Return the lowest `min_score`, from 0 to 1, that keeps within the given false positives per image."""
    falling = np.sort(np.concatenate([image.false_scores for image in images]))[::-1]
    allowed = int(false_positive_rate * len(images) + 1e-9)
    return float(np.nextafter(falling[allowed], 1)) if allowed < len(falling) else 0.0


def tabulate_false_positives(images: Sequence[ImageDetections], *exact_at: float) -> list[list[float]]:
    """[score, false positives per image] by rising score, for the card, which is read by interpolation."""
    false = np.concatenate([image.false_scores for image in images])
    # Finer near 0, where most false positives lie and an easy data set puts its threshold.
    scores = [0, *np.geomspace(1e-4, 0.015, 15).round(5).tolist(), *(np.arange(1, 51) / 50).tolist()]
    return [[score, round(float((false >= score).sum()) / len(images), 3)] for score in sorted({*scores, *exact_at})]


def _compute_limits(resampled: np.ndarray, patients: Sequence[str]) -> np.ndarray:
    if len(set(patients)) < _MIN_INTERVAL_PATIENTS:
        return np.stack([np.zeros(resampled.shape[1:]), np.ones(resampled.shape[1:])])
    return np.nanpercentile(resampled, (2.5, 97.5), axis=0)


def _format_interval(value: float, low: float, high: float) -> dict[str, float]:
    return {"value": round(float(value), 3), "low": round(float(low), 3), "high": round(float(high), 3)}


def _resample_patients(patients: Sequence[str], resamples: int, seed: int) -> np.ndarray:
    """How often each entry is drawn in each resample."""
    names, owner = np.unique(patients, return_inverse=True)
    draws = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), resamples)
    return draws[:, owner]


def _compute_weighted_sensitivities(
    images: Sequence[ImageDetections], false_positive_rates: ArrayLike, weights: np.ndarray
) -> np.ndarray:
    lesions, lesion_image = _pool_scores([image.lesion_scores for image in images])
    false, false_image = _pool_scores([image.false_scores for image in images])
    rates = np.asarray(false_positive_rates, float)
    results = np.full((len(weights), *rates.shape), np.nan)
    for row, weight in enumerate(weights):
        first_too_many = np.searchsorted(weight[false_image].cumsum(), rates * weight.sum() + 1e-9, side="right")
        found = np.searchsorted(-lesions, -np.append(false, MISSED)[first_too_many], side="left")
        counts = np.append(0, weight[lesion_image].cumsum())
        if counts[-1]:
            results[row] = counts[found] / counts[-1]
    return results


def _pool_scores(scores: list[Sequence[float]]) -> tuple[np.ndarray, np.ndarray]:
    """All scores, falling, and the image of each."""
    values = np.concatenate(scores).astype(float)
    order = np.argsort(-values)
    return values[order], np.repeat(np.arange(len(scores)), [len(part) for part in scores])[order]
