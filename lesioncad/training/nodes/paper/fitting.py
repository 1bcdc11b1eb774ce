"""Fitting both stages of the paper's method, and its threshold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.localizer import SearchRegion, locate_anatomy
from lesioncad.nodes.paper import PaperModel, detect_points
from lesioncad.nodes.paper.candidates import find_candidates
from lesioncad.nodes.paper.view_classifier import get_region_indices
from lesioncad.nodes.paper.views import extract_views
from lesioncad.nodes.paper.voxel_features import compute_voxel_features
from lesioncad.training import froc
from lesioncad.training.config import TrainingConfig
from lesioncad.training.nodes.data.conversion import LabeledScan
from lesioncad.training.nodes.data.shard_format import list_scan_paths, read_points, read_scan_shard
from lesioncad.training.nodes.data.shard_scans import to_labeled_scan
from lesioncad.training.nodes.matching import BACKGROUND, IGNORED, label_points
from lesioncad.training.nodes.paper.forest import fit_forest, sample_voxels
from lesioncad.training.nodes.paper.view_svm import ViewSample, fit_view_classifier
from lesioncad.training.nodes.synthesis.whole_scan import insert_nodes
from lesioncad.training.shards import read_shard_metadata

MIN_PATIENT_COUNT = 5
_FALSE_POSITIVES_PER_SCAN = 3
_SIMULATED_NODES_PER_SCAN = 16
_MAX_VIEW_SAMPLES = 1600  # bounds the SVM's memory


@dataclass(frozen=True)
class FirstStage:
    """The forest, and the labeled candidates that the view SVM is fitted on."""

    forest: RandomForest
    view_samples: list[ViewSample]


def can_fit_paper_model(shard_directory: Path) -> bool:
    return len(_group_by_patient(shard_directory, "train")) >= MIN_PATIENT_COUNT


def fit_paper_model(config: TrainingConfig, shard_directory: Path) -> tuple[PaperModel, float]:
    """Return the model and its threshold at 3 false positives a validation scan, or a train scan if there is none.

    It reads the options `paper_patient_count` (default: all) and `paper_simulated_nodes` (for each scan) of `config`.
    """
    first_stage = fit_first_stage(config, shard_directory)
    model = PaperModel(first_stage.forest, fit_view_classifier(first_stage.view_samples))
    patients = _group_by_patient(shard_directory, "validation") or _group_by_patient(shard_directory, "train")
    detections = []
    for scan, search in _read_scans(shard_directory, patients):
        ras, scores = detect_points(model, scan.ct, search)
        is_false_positive = label_points(ras, scan.annotations, True) == BACKGROUND
        detections.append(froc.ImageDetections(scan.patient, [], scores[is_false_positive].tolist()))
    return model, froc.find_threshold(detections, _FALSE_POSITIVES_PER_SCAN)


def fit_first_stage(config: TrainingConfig, shard_directory: Path) -> FirstStage:
    """The view samples come from half of the patients, by a preliminary forest that was fitted on the other half."""
    rng = np.random.default_rng(config.seed)
    patients = _group_by_patient(shard_directory, "train")
    if len(patients) < MIN_PATIENT_COUNT:
        raise InputError(f"The paper's method needs {MIN_PATIENT_COUNT} fully annotated patients, not {len(patients)}.")
    patients = [patients[index] for index in rng.permutation(len(patients))]
    patients = patients[: config.options.get("paper_patient_count")]
    node_count = config.options.get("paper_simulated_nodes", _SIMULATED_NODES_PER_SCAN)
    first_half, second_half = patients[1::2], patients[::2]

    voxel_samples = [
        sample_voxels(scan, compute_voxel_features(scan.ct, search), rng)
        for scan, search in _read_scans(shard_directory, first_half, node_count, config.seed)
    ]
    if not any(samples.is_node.any() for samples in voxel_samples):
        raise InputError("Too few patients have an enlarged node for the paper's method. Add cases, or --simulate 1.")
    preliminary_forest = fit_forest(voxel_samples, rng)
    samples_per_scan = max(1, _MAX_VIEW_SAMPLES // sum(map(len, second_half)))
    view_samples = []
    for scan, search in _read_scans(shard_directory, second_half, node_count, config.seed):
        features = compute_voxel_features(scan.ct, search)
        voxel_samples.append(sample_voxels(scan, features, rng))
        ras = find_candidates(preliminary_forest, features, search)
        labels, region_indices = label_points(ras, scan.annotations, True), get_region_indices(search.anatomy, ras)
        view_samples += [
            ViewSample(extract_views(scan.ct, ras[index]).astype(np.float16), region_indices[index], labels[index] >= 0)
            for index in rng.permutation(np.flatnonzero(labels != IGNORED))[:samples_per_scan]
        ]
    if len({sample.is_node for sample in view_samples}) < 2:
        raise InputError("The forest's candidates include no node, or only nodes. Add cases, or --simulate 1.")
    return FirstStage(fit_forest(voxel_samples, rng), view_samples)


def _group_by_patient(shard_directory: Path, split: str) -> list[list[Path]]:
    """Return the paths of each patient's fully annotated shards."""
    paths: dict[str, list[Path]] = {}
    for path in list_scan_paths(shard_directory, split):
        if (metadata := read_shard_metadata(path))["is_fully_annotated"]:
            paths.setdefault(metadata["patient"], []).append(path)
    return list(paths.values())


def _read_scans(
    shard_directory: Path, patients: Sequence[list[Path]], node_count: int = 0, seed: int = 0
) -> Iterator[tuple[LabeledScan, SearchRegion]]:
    """Yield each scan, with up to `node_count` simulated nodes, and its whole torso as the search region."""
    points = read_points(shard_directory)
    for index, path in enumerate(path for paths in patients for path in paths):
        shard = read_scan_shard(path)
        rows = points.get(shard.metadata["name"], np.empty((0, 6)))
        scan = to_labeled_scan(shard, rows)
        if node_count and len(shard.sites):
            ct, nodes = insert_nodes(shard, node_count, seed + index, rows)
            scan = replace(scan, ct=ct, annotations=[*scan.annotations, *(node for _, node in nodes)])
        corners = scan.ct.get_corners()
        # Not `create_search_region`: its input validation applies to original scans.
        yield scan, SearchRegion(locate_anatomy(scan.ct), corners.min(0), corners.max(0), "auto")
