"""Detection, segmentation and suspicion metrics, for model cards and evaluation.json."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import roc_auc_score

from lesioncad.training import froc

FALSE_POSITIVE_RATES = (0.25, 0.5, 1, 2, 4)
_SIZE_CLASSES_MM = {"under 10 mm": (0, 10), "10 to 20 mm": (10, 20), "20 mm and over": (20, np.inf)}


class ClickResult(NamedTuple):
    dice: float
    long_axis_error_mm: float
    moved_dice: float  # of a click halfway to the contour
    agreement: float  # the Dice between the two clicks' masks


class PathologyResult(NamedTuple):
    """The best detection on a lesion of known pathology."""

    is_malignant: bool
    score: float
    suspicion: float


@dataclass(frozen=True)
class ImageResult:
    dataset: str
    detections: froc.ImageDetections
    diameters_mm: Sequence[float]  # of the annotated lesions
    is_normal: bool
    pathology: Sequence[PathologyResult] = field(default_factory=list)
    clicks: Sequence[ClickResult] = field(default_factory=list)


def find_hits(points: ArrayLike, boxes: ArrayLike) -> np.ndarray:
    """Return [point, box]: whether each (x, y) lies in each (left, top, right, bottom)."""
    points, boxes = np.reshape(points, (-1, 1, 2)), np.reshape(boxes, (-1, 4))
    return np.asarray(((points >= boxes[:, :2]) & (points <= boxes[:, 2:])).all(2))


def match_pathology(
    hits: np.ndarray, scores: Sequence[float], malignancy: Sequence[bool | None]
) -> list[tuple[int, bool]]:
    """Return the index of the best detection on each detected lesion of known pathology, and that pathology."""
    return [
        (int(np.where(column, scores, -np.inf).argmax()), is_malignant)
        for column, is_malignant in zip(hits.T, malignancy, strict=True)
        if is_malignant is not None and column.any()
    ]


def group_by_dataset(results: Iterable[ImageResult]) -> dict[str, list[ImageResult]]:
    groups: dict[str, list[ImageResult]] = {}
    for result in results:
        groups.setdefault(result.dataset, []).append(result)
    return groups


def compute_metrics(results: Sequence[ImageResult], threshold: float, count_key: str = "masses") -> dict[str, Any]:
    """Summarize one data set. `threshold` is the model's default, and `count_key` names the number of lesions."""
    images = [result.detections for result in results]
    scores = np.concatenate([image.lesion_scores for image in images])
    diameters = np.concatenate([result.diameters_mm for result in results])
    patients = {image.patient for image in images}
    metrics: dict[str, Any] = {"patients": len(patients), "images": len(images), count_key: len(scores)}
    default = {"threshold": threshold, "false_marks": _count_false_positives(images, threshold)}
    if normal := [result.detections for result in results if result.is_normal]:
        default["marks_on_a_normal_image"] = _count_false_positives(normal, threshold)
    if len(scores):
        default["sensitivity"] = round(float((scores >= threshold).mean()), 3)
        metrics["sensitivity_at_false_marks"] = froc.summarize_sensitivity(images, FALSE_POSITIVE_RATES)
        metrics["among_candidates"] = round(float(np.isfinite(scores).mean()), 3)
        is_found = scores >= froc.find_threshold(images, 1)
        classes = {name: (diameters >= low) & (diameters < high) for name, (low, high) in _SIZE_CLASSES_MM.items()}
        metrics["found_at_1_false_mark"] = {
            name: [int(is_found[members].sum()), int(members.sum())] for name, members in classes.items()
        }
    metrics |= _compute_pathology_metrics([entry for result in results for entry in result.pathology])
    if clicked := [result.detections.patient for result in results for _ in result.clicks]:
        dice, errors, moved_dice, agreement = np.transpose([click for result in results for click in result.clicks])
        metrics["clicks"] = len(clicked)
        metrics["click_dice"] = froc.compute_mean_with_interval(clicked, dice)
        metrics["moved_click_dice"] = froc.compute_mean_with_interval(clicked, moved_dice)
        metrics["moved_click_agreement"] = round(float(agreement.mean()), 3)
        metrics["median_long_axis_error_mm"] = round(float(np.median(errors)), 1)
    return metrics | {"at_default_threshold": default}


def _compute_pathology_metrics(entries: Sequence[PathologyResult]) -> dict[str, Any]:
    if len({entry.is_malignant for entry in entries}) < 2:
        return {}
    is_malignant, scores, suspicions = np.transpose(entries)
    counts = {"malignant": int(is_malignant.sum()), "benign": int((1 - is_malignant).sum())}
    columns = {"score": scores, "suspicion": suspicions}
    areas = {name: round(float(roc_auc_score(is_malignant, values)), 3) for name, values in columns.items()}
    return {"malignancy_auc": counts | areas}


def _count_false_positives(images: Sequence[froc.ImageDetections], threshold: float) -> float:
    """Return the mean number an image."""
    return round(sum(score >= threshold for image in images for score in image.false_scores) / len(images), 2)
