"""Candidates: the local maxima of the forest's probability map."""

import numpy as np

from lesioncad.kernels import compile_kernel
from lesioncad.models.random_forest import RandomForest
from lesioncad.nodes.localizer import SearchRegion, compute_station_distance
from lesioncad.nodes.paper.filters import apply_gaussian_filter
from lesioncad.nodes.paper.voxel_features import VoxelFeatures

_MIN_PROBABILITY = 0.04
_CENTROID_LEVEL = 0.6  # voxels above this fraction of their peak contribute to its centroid
_CANDIDATES_PER_100_MM = 14  # of the search region's height: about 40 for a chest or an abdomen
_MIN_BUDGET = 30


def find_candidates(forest: RandomForest, features: VoxelFeatures, search: SearchRegion) -> np.ndarray:
    """Return the RAS positions (N, 3) of the highest peaks, at most `compute_candidate_budget(search)`."""
    probability = np.zeros_like(features.grid.array)
    probability.flat[features.indices] = forest.predict_probability(features.values, _MIN_PROBABILITY)
    centroids, peak_values = group_voxels(apply_gaussian_filter(probability, 0.8), _MIN_PROBABILITY)
    ras = features.grid.to_ras(centroids[:, ::-1])
    # Peaks far from the nodal stations rank lower, so that bowel loops do not exhaust the budget.
    ras = ras[np.argsort(-peak_values * np.exp(-0.5 * compute_station_distance(search.anatomy, ras)), kind="stable")]
    return ras[search.contains(ras)][: compute_candidate_budget(search)]


def compute_candidate_budget(search: SearchRegion) -> int:
    return max(_MIN_BUDGET, round(_CANDIDATES_PER_100_MM * float((search.high - search.low)[2]) / 100))


def group_voxels(probability: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Group the voxels above `threshold` by the local maximum that they ascend to, which separates touching nodes.

    Returns each group's [k, j, i] centroid and peak value.
    """
    voxels = np.argwhere(probability > threshold)
    peaks, group = np.unique(_ascend_to_peaks(probability, np.ascontiguousarray(voxels)), return_inverse=True)
    peak_values = probability.take(peaks).astype(float)
    weight = (probability[tuple(voxels.T)] - _CENTROID_LEVEL * peak_values[group]).clip(0)
    sums = np.column_stack([np.bincount(group, weight * coordinate) for coordinate in voxels.T])
    return sums / np.bincount(group, weight)[:, None], peak_values


@compile_kernel
def _ascend_to_peaks(values: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Return the flat index of the peak that steepest ascent reaches from each of `voxels`."""
    depth, rows, columns = values.shape
    peaks = np.empty(len(voxels), np.int64)
    for n in range(len(voxels)):
        best, current = (voxels[n, 0], voxels[n, 1], voxels[n, 2]), (-1, -1, -1)
        while best != current:
            current = best
            for k in range(max(current[0] - 1, 0), min(current[0] + 2, depth)):
                for j in range(max(current[1] - 1, 0), min(current[1] + 2, rows)):
                    for i in range(max(current[2] - 1, 0), min(current[2] + 2, columns)):
                        if values[k, j, i] > values[best]:
                            best = (k, j, i)
        peaks[n] = (current[0] * rows + current[1]) * columns + current[2]
    return peaks
