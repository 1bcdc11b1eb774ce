"""Fitting the candidate forest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from lesioncad.kernels import get_thread_count
from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.paper.voxel_features import VoxelFeatures
from lesioncad.training.nodes.data.conversion import LabeledScan
from lesioncad.training.nodes.matching import BACKGROUND, label_points

_TREE_COUNT, _MAX_DEPTH = 50, 12
_POSITIVES_PER_NODE, _NEGATIVES_PER_SCAN = 30, 3000
_MAX_SAMPLES, _MAX_SAMPLES_PER_TREE = 160_000, 40_000


class VoxelSamples(NamedTuple):
    features: np.ndarray  # [voxel, feature]
    is_node: np.ndarray


def sample_voxels(scan: LabeledScan, features: VoxelFeatures, rng: np.random.Generator) -> VoxelSamples:
    labels = label_points(features.ras, scan.annotations, scan.is_fully_annotated)
    groups = [rng.permutation(np.flatnonzero(labels == BACKGROUND))[:_NEGATIVES_PER_SCAN]]
    for label in np.unique(labels[labels >= 0]):
        # Every node gets the same number of samples, weighted toward its center so that it yields one peak.
        indices = np.flatnonzero(labels == label)
        distance_mm = np.linalg.norm(features.ras[indices] - scan.annotations[label].ras, axis=1) + 1e-3
        weight = np.exp(-1.5 * (distance_mm / np.median(distance_mm)) ** 2)
        groups.append(rng.choice(indices, _POSITIVES_PER_NODE, p=weight / weight.sum()))
    indices = np.concatenate(groups)
    return VoxelSamples(features.values[:, indices].T, labels[indices] >= 0)


def fit_forest(samples: Sequence[VoxelSamples], rng: np.random.Generator) -> RandomForest:
    features, is_node = map(np.concatenate, zip(*samples, strict=True))
    indices = rng.permutation(len(is_node))[:_MAX_SAMPLES]
    forest = RandomForestClassifier(
        _TREE_COUNT,
        criterion="entropy",
        max_depth=_MAX_DEPTH,
        min_samples_leaf=5,
        max_samples=min(len(indices), _MAX_SAMPLES_PER_TREE),
        n_jobs=get_thread_count(),
        random_state=int(rng.integers(2**31)),
    )
    return RandomForest.from_scikit_learn(forest.fit(features[indices], is_node[indices]))
