"""The nearest-neighbor graph of the points and its coupling weights."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lesioncad.kernels import get_thread_count

# Normalizing by the total coupling C_i would couple an outlier to its neighbors at any distance. A map whose C_i is
# below this value is therefore uncoupled.
MIN_COUPLING = 1e-6


@dataclass(frozen=True, eq=False)
class Neighbors:
    """The K nearest neighbors of each point, nearest first."""

    indices: np.ndarray  # (point_count, K), uint32
    distances: np.ndarray  # (point_count, K), divided by their mean, which is the paper's length scale a


def find_neighbors(points: np.ndarray, neighbor_count: int) -> Neighbors:
    """Find the `neighbor_count` nearest neighbors of each row of `points`, shape (point_count >= 2, feature_count).

    `neighbor_count` is limited to point_count - 1.
    """
    neighbor_count = min(neighbor_count, len(points) - 1)
    points = points / (np.abs(points).max() or 1)  # prevents overflow and underflow of squared distances
    distances, indices = KDTree(points, leafsize=24, balanced_tree=False).query(
        points, neighbor_count + 1, workers=get_thread_count()
    )
    # Remove each point from its own row. Among duplicates it may be in any column, which then receives column 0.
    indices = np.where(indices == np.arange(len(points))[:, None], indices[:, :1], indices)[:, 1:]
    distances = distances[:, 1:]
    return Neighbors(indices.astype(np.uint32), distances / (distances.mean() or 1))


def compute_coupling(neighbors: Neighbors) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the maps coupled to each map, and their weights J_ij / C_i, both (point_count, K).

    Each row of the float32 weights sums to 1. A map with C_i below MIN_COUPLING is coupled only to itself.
    """
    weights = np.exp(-0.5 * neighbors.distances**2)
    source_indices = neighbors.indices.copy()
    isolated_indices = np.flatnonzero(weights.sum(1) < MIN_COUPLING)
    source_indices[isolated_indices], weights[isolated_indices] = isolated_indices[:, None], 1
    weights /= weights.sum(1, keepdims=True)
    weights[weights < 1e-12] = 0  # multiplying subnormal floats is slow
    return source_indices, weights.astype(np.float32)
