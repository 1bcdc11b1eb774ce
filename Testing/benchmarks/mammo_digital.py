"""Accuracy of the learned models on the test splits of CMMD, CDD-CESM and CBIS-DDSM, and on mini-MIAS."""

import argparse
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from skimage.measure import label

import lesioncad
from lesioncad.imaging.masks import compute_dice, crop_to_bounding_box, find_interior_point
from lesioncad.mammo.breast import find_breast
from lesioncad.mammo.calcifications.detect import detect_calcifications
from lesioncad.mammo.masses.detect import detect_masses
from lesioncad.models.file import read_card
from lesioncad.training import froc
from lesioncad.training.calcifications.build import create_crop_breast
from lesioncad.training.mammo.case_executor import CaseExecutor
from lesioncad.training.mammo.dataset import find_cases
from lesioncad.training.mammo.metrics import compute_metrics
from lesioncad.training.masses.evaluation import evaluate_click, match_findings

MIN_MASS_SCORE = 0.02  # weaker candidates lie beyond 1 false positive per image
CLUSTERINGS = [("learned", "chaos"), ("learned", "distance"), ("paper", "chaos")]
TASKS = ["masses", "calcifications", "clicks", "cluster-map"]
SAMPLE_PATIENTS = ("P_00173", "P_00820")  # of CBIS-DDSM; the demo and the tests use them


@dataclass
class CaseResult:
    dataset: str
    by_kind: dict = field(default_factory=dict)  # an ImageResult for "mass" and for "calcifications"
    region_dices: list = field(default_factory=list)
    cluster_dices: dict = field(default_factory=dict)  # by (features, method)


def select_cases(data_directory):
    """Return CMMD's views and calcification crops, CDD-CESM's clean normals, CBIS-DDSM's masses and mini-MIAS."""
    crops = [
        files
        for files in find_cases(data_directory / "cmmd-crops")
        if any(row["kind"] == "calcifications" for row in files.lesion_rows)
    ]
    normals = [files for files in find_cases(data_directory / "cdd-cesm") if not files.has_unlisted_findings]
    films = [files for files in find_cases(data_directory / "cbis-masses") if files.patient not in SAMPLE_PATIENTS]
    cases = [*find_cases(data_directory / "cmmd"), *crops, *normals, *films]
    return [*(files for files in cases if files.is_test), *find_cases(data_directory / "mini-mias", 0.2)]


def evaluate_case(files, tasks=TASKS, mass_model=None, calcification_model=None):
    case, result = files.read_case(), CaseResult(files.dataset)
    image, is_crop = case.image, files.dataset == "cmmd-crops"
    breast = create_crop_breast(image) if is_crop else find_breast(image)
    if "calcifications" in tasks and files.dataset != "cbis-masses":  # whose pixels are too coarse
        clusters = detect_calcifications(image, breast, 0, model=calcification_model)
        result.by_kind["calcifications"] = match_findings(files, case, "calcifications", clusters)
        threshold = read_card("calcifications", calcification_model).threshold
        for region in case.select_lesions("calcifications") if is_crop else ():
            truth = image.with_array(region.mask[None])
            dices = [compute_dice(cluster.outline, truth) for cluster in clusters if cluster.score >= threshold]
            result.region_dices += [max(dices)] if any(dices) else []
    if is_crop:
        return result
    masks = [mass.mask for mass in case.select_lesions("mass") if mass.has_contour and files.dataset == "cmmd"]
    if "masses" in tasks:
        masses = detect_masses(image, breast, MIN_MASS_SCORE, model=mass_model)
        clicks = [evaluate_click(image, mask, mass_model) for mask in masks if "clicks" in tasks]
        result.by_kind["mass"] = match_findings(files, case, "mass", masses, clicks)
    for features, method in CLUSTERINGS if masks and "cluster-map" in tasks else ():
        clustering = lesioncad.cluster_tiles(image, features=features, method=method, model=mass_model, breast=breast)
        result.cluster_dices[features, method] = [compute_cluster_dice(clustering, image, mask) for mask in masks]
    return result


def compute_cluster_dice(clustering, image, mask):
    """Return the Dice of `mask` with the connected cluster at its center, at the automatic threshold."""
    truth = crop_to_bounding_box(image.with_array(mask[None]))
    index = clustering.zones.find_voxel_index(find_interior_point(truth))
    components = label(clustering.labels_at(), connectivity=2)
    if index is None or not components[index[1:]]:
        return 0.0
    return compute_dice(clustering.to_pixel_mask(components == components[index[1:]]), truth)


def print_metrics(results, mass_model=None, calcification_model=None):
    def select(dataset, kind):
        return [result.by_kind[kind] for result in results if result.dataset == dataset and kind in result.by_kind]

    cards = {
        "mass": read_card("masses", mass_model),
        "calcifications": read_card("calcifications", calcification_model),
    }
    for kind, card in cards.items():
        for dataset in dict.fromkeys(result.dataset for result in results):
            if group := select(dataset, kind):
                print(f"{dataset}, {kind}: {compute_metrics(group, card.threshold, 'lesions')}")
        print(f"The card expects {card.estimate_false_positive_rate(card.threshold):.2f} false positives per image")
        if normals := [result.detections for result in select("cdd-cesm", kind)]:
            counts = [sum(score >= card.threshold for score in image.false_scores) for image in normals]
            print(f"On a normal image: {froc.compute_mean_with_interval([image.patient for image in normals], counts)}")
    if normals := [result.detections for result in select("cdd-cesm", "calcifications")]:
        threshold = froc.find_threshold(normals, 0.1)
        for dataset in ("cmmd-crops", "cmmd"):
            if scores := [s for result in select(dataset, "calcifications") for s in result.detections.lesion_scores]:
                count = sum(score >= threshold for score in scores)
                print(f"{dataset}: {count} of {len(scores)} regions at 0.1 clusters on a normal image")
    if dices := [dice for result in results for dice in result.region_dices]:
        print(f"Mean Dice of {len(dices)} detected regions: {np.mean(dices):.2f}")
    for key in CLUSTERINGS:
        if dices := [dice for result in results for dice in result.cluster_dices.get(key, [])]:
            match_count = sum(dice >= 0.6 for dice in dices)
            print(f"{key}: Dice 0.6 in {match_count} of {len(dices)}, median {np.median(dices):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m Testing.benchmarks.mammo_digital", description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains a directory for each data set")
    parser.add_argument("--mass-model", type=Path)
    parser.add_argument("--calcification-model", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--datasets", nargs="+", help="default: all")
    arguments = parser.parse_args()
    models = {"mass_model": arguments.mass_model, "calcification_model": arguments.calcification_model}
    cases = select_cases(arguments.data_directory)
    cases = [files for files in cases if not arguments.datasets or files.dataset in arguments.datasets]
    evaluate = partial(evaluate_case, tasks=arguments.tasks, **models)
    print_metrics(CaseExecutor().map_cases(evaluate, cases, "Analysing"), **models)
