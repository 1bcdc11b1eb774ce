"""Evaluation of a mass model, or of the paper's rules, through the functions that users call."""

import json
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lesioncad.atomic_write import write_atomically
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import measure_mask
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_dice, compute_volume_mm3, crop_to_bounding_box, find_interior_point
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.detect import Method, detect_breast_lesions
from lesioncad.mammo.masses.detect import detect_masses
from lesioncad.mammo.masses.model import load_mass_model
from lesioncad.mammo.point_prompt import mass_at
from lesioncad.mammo.scores import RULES_THRESHOLD
from lesioncad.training import froc
from lesioncad.training.froc_plot import plot_froc
from lesioncad.training.mammo import metrics
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import CaseFiles
from lesioncad.training.mammo.ground_truth import Case, LesionKind
from lesioncad.training.mammo.metrics import ClickResult, ImageResult, PathologyResult

FORMAT = 1


def evaluate_datasets(
    cases: Sequence[CaseFiles],
    output_directory: Path,
    executor: CaseExecutor,
    *,
    model: Path | None = None,
    method: Method = "learned",
    excluded_patients: Collection[str] = (),
) -> dict[str, Any]:
    """Write evaluation.json and froc.png. Of a data set with a test split, only that split is used."""
    card = load_mass_model(model).card if method == "learned" else None
    threshold = card.threshold if card else RULES_THRESHOLD
    output_directory.mkdir(parents=True, exist_ok=True)
    split_datasets = {case.dataset for case in cases if case.is_test}
    selected = [
        case
        for case in cases
        if (case.is_test or case.dataset not in split_datasets) and case.patient not in excluded_patients
    ]
    results = executor.map_cases(partial(evaluate_case, model=model, method=method), selected, "Analysing")
    groups = metrics.group_by_dataset(results)
    name = card.name if card else f"The paper's rules ({method})"
    figures = {dataset: metrics.compute_metrics(group, threshold) for dataset, group in groups.items()}
    training_datasets = card.settings.get("datasets", []) if card else []
    report = {
        "format": FORMAT,
        "model": name,
        "figures": figures,
        "also_trained_on": [key for key in groups if key in training_datasets and key not in split_datasets],
        "skipped": executor.skipped,
    }
    with write_atomically(output_directory / "evaluation.json") as temporary_path:
        temporary_path.write_text(json.dumps(report, indent=2), encoding="utf-8")
    curves = {key: [result.detections for result in group] for key, group in groups.items() if figures[key]["masses"]}
    plot_froc(output_directory / "froc.png", curves, title=name, max_rate=max(metrics.FALSE_POSITIVE_RATES))
    return report


def evaluate_case(files: CaseFiles, model: Path | None, method: Method = "learned") -> ImageResult:
    case = files.read_case()
    if method != "learned":
        return match_findings(files, case, "mass", detect_breast_lesions(case.image, 0, method=method))
    findings = detect_masses(case.image, find_breast(case.image), 0, model=model)
    masks = [mass.mask for mass in case.select_lesions("mass") if mass.mask is not None and mass.has_contour]
    return match_findings(files, case, "mass", findings, [evaluate_click(case.image, mask, model) for mask in masks])


def match_findings(
    files: CaseFiles, case: Case, kind: LesionKind, findings: Sequence[Finding], clicks: Sequence[ClickResult] = ()
) -> ImageResult:
    """Score `findings` against the lesions of `kind`. A hit is a finding's point inside a lesion's box."""
    lesions, ignored = case.select_lesions(kind), case.compute_ignored_mask(kind)
    points = case.image.to_ijk(np.reshape([finding.ras for finding in findings], (-1, 3)))[:, :2] + 0.5
    hits, scores = metrics.find_hits(points, [lesion.box for lesion in lesions]), [item.score for item in findings]
    columns, rows = np.clip(points.astype(int), 0, np.subtract(ignored.shape[::-1], 1)).T
    is_counted = hits.any(1) | ~ignored[rows, columns]
    pathology = [
        PathologyResult(is_malignant, scores[index], findings[index].suspicion or 0)
        for index, is_malignant in metrics.match_pathology(hits, scores, [lesion.is_malignant for lesion in lesions])
    ]
    return ImageResult(
        files.dataset,
        froc.ImageDetections.from_hits(files.patient, np.array(scores)[is_counted], hits[is_counted]),
        [lesion.diameter_mm for lesion in lesions],
        not (case.lesions or files.has_unlisted_findings),
        pathology,
        clicks,
    )


def evaluate_click(image: Image, mask: np.ndarray, model: Path | None) -> ClickResult:
    """Click at the center of `mask`, and halfway to its contour in a direction that depends only on `mask`."""
    truth = crop_to_bounding_box(image.with_array(mask[None]))
    center, long_axis_mm = find_interior_point(truth), measure_mask(image, truth).long_axis_mm
    angle = np.random.default_rng(mask.sum()).uniform(0, 2 * np.pi)
    offset = np.sqrt(compute_volume_mm3(truth) / np.pi) / 2 * np.array([np.cos(angle), np.sin(angle), 0])
    centered, moved = (mass_at(image, point, model=model) for point in (center, center + offset))
    return ClickResult(
        compute_dice(centered.outline, truth) if centered else 0,
        abs(centered.long_axis_mm - long_axis_mm) if centered else long_axis_mm,
        compute_dice(moved.outline, truth) if moved else 0,
        compute_dice(moved.outline, centered.outline) if centered and moved else 0,
    )
