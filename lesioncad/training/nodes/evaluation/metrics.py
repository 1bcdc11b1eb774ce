"""The metrics of a group of scans, with the keys of `figures.json` and of a model card."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from lesioncad.training import froc
from lesioncad.training.nodes.evaluation.records import NodeRecord, PromptRecord, ScanRecord
from lesioncad.training.nodes.matching import ENLARGED_MM

FALSE_POSITIVE_RATES = (1, 3, 6, 10)
_METHOD_SUFFIXES = {"full": "", "paper": "_paper_method"}
_SIZE_RANGES_MM = {"10 to 14 mm": (0, 14.5), "15 to 24 mm": (14.5, 24.5), "25 mm and more": (24.5, np.inf)}
_CLICK_RANGES_MM = {"": (ENLARGED_MM, np.inf), "_5_to_9_mm": (4.5, ENLARGED_MM)}


def compute_metrics(records: Sequence[ScanRecord], threshold: float | None = None) -> dict[str, Any]:
    """Sensitivities come from the fully annotated scans alone. `threshold` adds the counts at that score."""
    candidate_counts = [record["detections"]["full"]["candidate_count"] for record in records]
    metrics = _count_cases(records) | {"candidates_a_scan": round(float(np.mean(candidate_counts)), 1)}
    countable = select_countable(records)
    if countable:
        metrics["fully_annotated"] = _count_cases(countable)
    for method, suffix in _METHOD_SUFFIXES.items():
        if method in records[0]["detections"]:
            scores = np.array([node["score"] for node in list_nodes(records, method)])
            metrics[f"among_candidates{suffix}"] = round(float((scores > froc.MISSED).sum() / max(len(scores), 1)), 3)
            metrics |= _compute_sensitivities(countable, method, f"sensitivity{suffix}") if countable else {}
    if threshold is not None:
        metrics["at_default_threshold"] = _count_at_threshold(records, threshold)
    for suffix, (low, high) in _CLICK_RANGES_MM.items():
        prompts = [
            (record["patient"], prompt)
            for record in records
            for prompt in record["prompts"]
            if low <= prompt["short_axis_mm"] < high
        ]
        metrics |= {f"click{suffix}": summarize_prompts(prompts)} if prompts else {}
    return metrics


def select_countable(records: Sequence[ScanRecord]) -> list[ScanRecord]:
    """Return the fully annotated scans, or none if they have no enlarged node, so that a FROC curve exists."""
    fully_annotated = [record for record in records if record["is_fully_annotated"]]
    return fully_annotated if list_nodes(fully_annotated) else []


def list_nodes(records: Sequence[ScanRecord], method: str = "full") -> list[NodeRecord]:
    return [node for record in records for node in record["detections"][method]["nodes"]]


def to_froc_inputs(
    records: Sequence[ScanRecord], method: str, is_selected: Callable[[NodeRecord], bool] = bool
) -> list[froc.ImageDetections]:
    """`is_selected` restricts the nodes, and all false positives still count."""
    return [
        froc.ImageDetections(
            record["patient"],
            [node["score"] for node in filter(is_selected, record["detections"][method]["nodes"])],
            record["detections"][method]["false_positive_scores"],
        )
        for record in records
    ]


def summarize_prompts(prompts: Sequence[tuple[str, PromptRecord]]) -> dict[str, Any]:
    """`prompts` pairs each record with its patient."""
    patients, records = zip(*prompts, strict=True)
    errors_mm = np.abs([record["short_axis_errors_mm"] for record in records])
    return {
        "lesions": len(records),
        "dice": froc.compute_mean_with_interval(patients, [np.mean(record["random_dice"]) for record in records]),
        "median_short_axis_error_mm": round(float(np.median(errors_mm)), 2),
        "center_dice": froc.compute_mean_with_interval(patients, [record["center_dice"] for record in records]),
        "corrected_dice": froc.compute_mean_with_interval(patients, [record["corrected_dice"] for record in records]),
    }


def _count_cases(records: Sequence[ScanRecord]) -> dict[str, Any]:
    patient_count = len({record["patient"] for record in records})
    return {"patients": patient_count, "scans": len(records), "enlarged_nodes": len(list_nodes(records))}


def _count_at_threshold(records: Sequence[ScanRecord], threshold: float) -> dict[str, Any]:
    counts: dict[str, Any] = {"nodes_found": sum(node["score"] >= threshold for node in list_nodes(records))}
    false_positive_counts = [
        sum(score >= threshold for score in record["detections"]["full"]["false_positive_scores"])
        for record in records
        if record["is_fully_annotated"]
    ]
    if false_positive_counts:
        counts["false_positives_a_scan"] = round(float(np.mean(false_positive_counts)), 2)
    return counts


def _compute_sensitivities(records: Sequence[ScanRecord], method: str, key: str) -> dict[str, Any]:
    def select_size(low: float, high: float) -> list[froc.ImageDetections]:
        return to_froc_inputs(records, method, lambda node: low <= node["short_axis_mm"] < high)

    def summarize_subsets(subsets: dict[str, list[froc.ImageDetections]]) -> dict[str, Any]:
        return {
            name: froc.summarize_sensitivity(scans, FALSE_POSITIVE_RATES)
            for name, scans in subsets.items()
            if any(scan.lesion_scores for scan in scans)
        }

    by_region = {
        region: to_froc_inputs([record for record in records if record["region"] == region], method)
        for region in ("mediastinum", "abdomen")
    }
    return {
        key: froc.summarize_sensitivity(to_froc_inputs(records, method), FALSE_POSITIVE_RATES),
        f"{key}_by_size": summarize_subsets({name: select_size(*limits) for name, limits in _SIZE_RANGES_MM.items()}),
        f"{key}_by_region": summarize_subsets(by_region),
    }
