"""Construction of the cluster hierarchy, from map synchronization or, as the paper's control, from distance."""

from typing import Literal, get_args

import numpy as np
from scipy.spatial import KDTree

from lesioncad.chaos.coupling import Neighbors, compute_coupling, find_neighbors
from lesioncad.chaos.dynamics import LANE_COUNT, compute_sign_bits
from lesioncad.chaos.hierarchy import MAX_THETA, THETAS, Hierarchy, Stability
from lesioncad.chaos.mutual_information import compute_mutual_information
from lesioncad.errors import InvalidArgumentError
from lesioncad.kernels import compile_kernel

Method = Literal["chaos", "distance"]

_GROUP_COUNT = 2
_BURN_IN_STEPS = 64
_RECORDED_STEPS = 64  # per lane and group, which gives 2,048 signs per map
_MIN_STRENGTH = 1e-12
_MIN_LARGE_CLUSTER_FRACTION = 0.01
_MIN_LARGE_CLUSTER_SIZE = 3


def link_points(points: np.ndarray, neighbor_count: int, method: Method, rng: np.random.Generator) -> Hierarchy:
    """Build the hierarchy of `points`, shape (point_count, feature_count). The clusters do not depend on the row order.

    Each point is linked to its `neighbor_count` nearest neighbors. `rng` draws the initial states of the maps.
    """
    if method not in get_args(Method):
        raise InvalidArgumentError(f"method must be 'chaos' or 'distance', but is {method!r}.")
    if not isinstance(neighbor_count, int | np.integer) or neighbor_count < 1:
        raise InvalidArgumentError(f"n_neighbors must be a positive integer, but is {neighbor_count!r}.")
    if len(points) == 1:
        return build_hierarchy(np.empty((1, 0), np.uint32), np.empty((1, 0)), np.zeros(1, int))
    lexicographic_order = np.lexsort(points.T[::-1])
    # The k-d tree's leaf order puts neighbors close together in memory.
    leaf_order = KDTree(points[lexicographic_order], balanced_tree=False).indices
    order = lexicographic_order[leaf_order]
    neighbors = find_neighbors(points[order], neighbor_count)
    if method == "distance":
        return build_hierarchy(neighbors.indices, MAX_THETA * np.exp(-neighbors.distances), order)
    initial_states = rng.uniform(-1, 1, (_GROUP_COUNT, len(points), LANE_COUNT))[:, leaf_order]
    bits = compute_sign_bits(*compute_coupling(neighbors), initial_states, _BURN_IN_STEPS, _RECORDED_STEPS)
    return build_hierarchy(neighbors.indices, compute_synchronization(bits, neighbors), order)


def compute_synchronization(bits: np.ndarray, neighbors: Neighbors) -> np.ndarray:
    """Return the link strengths, shape (point_count, K): the mutual information of the sign sequences in `bits`.

    Duplicate points, and a constant sequence and its nearest neighbor, are linked with MAX_THETA.
    """
    information = compute_mutual_information(bits, neighbors.indices)
    # A constant sign sequence has zero entropy, and therefore zero mutual information with every map.
    is_constant = ~bits.any(1) | ~(~bits).any(1)
    information[is_constant, 0] = MAX_THETA
    information[neighbors.distances == 0] = MAX_THETA
    return information


def build_hierarchy(neighbor_indices: np.ndarray, strengths: np.ndarray, point_indices: np.ndarray) -> Hierarchy:
    """Build the maximum spanning tree of the links in `neighbor_indices` and `strengths`, both (point_count, K).

    Both arrays refer to points by row. In the result, row i becomes the point `point_indices[i]`.
    """
    point_count, neighbor_count = neighbor_indices.shape
    strengths = np.clip(strengths.ravel(), _MIN_STRENGTH, MAX_THETA)
    # Keys with the strength in the high 32 bits and the link index in the low 32 bits are unique, and sort quickly.
    keys = (~strengths.astype(np.float32).view(np.uint32)).astype(np.uint64) << np.uint64(32)
    order = np.sort(keys | np.arange(len(keys), dtype=np.uint64)).astype(np.uint32)
    # A chain of minimum-strength links connects the components of the neighbor graph.
    sources = np.concatenate([order // max(neighbor_count, 1), np.arange(1, point_count, dtype=np.uint32)])
    targets = np.concatenate([neighbor_indices.ravel()[order], np.arange(point_count - 1, dtype=np.uint32)])
    strengths = np.minimum.accumulate(np.concatenate([strengths[order], np.full(point_count - 1, _MIN_STRENGTH)]))
    is_in_tree = np.zeros(len(sources), bool)
    statistics = np.zeros((len(THETAS), 6), np.int64)
    link_counts = np.searchsorted(-strengths, -THETAS)
    min_large_size = max(_MIN_LARGE_CLUSTER_SIZE, round(_MIN_LARGE_CLUSTER_FRACTION * point_count))
    _merge_clusters(
        sources,
        targets,
        link_counts,
        min_large_size,
        np.arange(point_count),
        np.ones(point_count, np.int64),
        is_in_tree,
        statistics,
    )
    links = point_indices[np.column_stack([sources[is_in_tree], targets[is_in_tree]])].astype(np.int32)
    stability = Stability(THETAS, statistics[:, 0], statistics[:, 3:])
    return Hierarchy(links, strengths[is_in_tree], stability, statistics[:, 1], statistics[:, 2] / point_count)


@compile_kernel
def _merge_clusters(
    sources: np.ndarray,
    targets: np.ndarray,
    link_counts: np.ndarray,
    min_large_size: int,
    parents: np.ndarray,
    sizes: np.ndarray,
    is_in_tree: np.ndarray,
    statistics: np.ndarray,
) -> None:
    """Run Kruskal's algorithm on links sorted by decreasing strength, with the union-find arrays `parents` and `sizes`.

    Sets `is_in_tree` for each link of the tree. After the first `link_counts[row]` links, `statistics[row]` receives
    the cluster count, the large cluster count, the number of points in large clusters, and the three largest sizes.
    """
    merged_count = 0
    for row in range(len(link_counts) - 1, -1, -1):
        for link_index in range(merged_count, link_counts[row]):
            root, other_root = parents[sources[link_index]], parents[targets[link_index]]
            while parents[root] != root:
                root = parents[root]
            while parents[other_root] != other_root:
                other_root = parents[other_root]
            parents[sources[link_index]], parents[targets[link_index]] = root, other_root
            if root != other_root:
                if sizes[root] < sizes[other_root]:
                    root, other_root = other_root, root
                parents[other_root], sizes[root], sizes[other_root], is_in_tree[link_index] = (
                    root,
                    sizes[root] + sizes[other_root],
                    0,
                    True,
                )
        merged_count = link_counts[row]
        for cluster_size in sizes:
            if cluster_size > 0:
                statistics[row, 0] += 1
                statistics[row, 1] += cluster_size >= min_large_size
                statistics[row, 2] += cluster_size * (cluster_size >= min_large_size)
                for column in range(3, 6):
                    if cluster_size > statistics[row, column]:
                        statistics[row, column], cluster_size = cluster_size, statistics[row, column]
