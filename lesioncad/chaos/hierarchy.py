"""The single-linkage hierarchy and the automatic selection of its threshold. Needs only NumPy and SciPy."""

from dataclasses import dataclass
from math import isnan, log
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lesioncad.errors import InvalidArgumentError

MAX_THETA = log(2)
# Mutual information is roughly quadratic in the correlation of the signs, so these are uniform in that correlation.
THETAS = MAX_THETA * np.linspace(0, 1, 101) ** 2

_NOISE_THETA = 0.005  # the mutual information that independent maps reach over 2,048 signs
# Plateau lengths are measured on a log scale. The offset compresses the range below _NOISE_THETA.
_LOG_THETAS = np.log(THETAS + _NOISE_THETA / 2)
_MIN_PLATEAU_LENGTH = log(2)
_SIZE_TOLERANCE = 0.05
_MIN_LARGE_CLUSTER_FRACTION = 0.9
_FALLBACK_FRACTION = 0.99


class Stability(NamedTuple):
    """Cluster statistics as a function of the threshold."""

    thetas: np.ndarray  # (theta_count,)
    counts: np.ndarray  # (theta_count,): the number of clusters
    largest: np.ndarray  # (theta_count, 3): the sizes of the three largest clusters


class Threshold(NamedTuple):
    """An automatically selected `theta`, the stable range that contains it, and an explanation for the user."""

    theta: float
    plateau: tuple[float, float] | None
    note: str


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A maximum spanning tree of the links. Thresholding it gives the same clusters as thresholding all links."""

    links: np.ndarray  # (point_count - 1, 2): point indices, by decreasing strength
    strengths: np.ndarray  # (point_count - 1,): in (0, ln 2]
    stability: Stability
    large_cluster_counts: np.ndarray  # for each of THETAS, the number of clusters above the outlier size
    large_cluster_fractions: np.ndarray  # for each of THETAS, the fraction of the points in those clusters

    def labels_at(self, theta: float) -> np.ndarray:
        """Return each point's cluster label at `theta`, numbered from 0 by decreasing cluster size.

        `theta` = 0 gives one cluster, and `theta` = ln 2 gives one cluster per point.
        """
        if isnan(theta) or theta < 0:
            raise InvalidArgumentError(f"theta must be from 0 to {MAX_THETA:.3f} (ln 2), but is {theta}.")
        point_count = len(self.links) + 1
        sources, targets = self.links[: np.count_nonzero(self.strengths > theta)].T
        graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(point_count, point_count))
        labels = connected_components(graph, directed=False)[1]
        return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]

    def select_threshold(self) -> Threshold:
        """Select the midpoint of the longest plateau.

        Without a plateau, select the highest theta at which the largest cluster retains _FALLBACK_FRACTION of its size
        at _NOISE_THETA.
        """
        first_index, last_index = self._find_longest_plateau()
        if _LOG_THETAS[last_index] - _LOG_THETAS[first_index] >= _MIN_PLATEAU_LENGTH:
            low, high = THETAS[[first_index, last_index]].tolist()
            note = (
                f"The {self.large_cluster_counts[first_index]} large clusters keep their number and sizes "
                f"from theta {low:.3f} to {high:.3f}; the threshold lies within that plateau."
            )
            return Threshold(float(THETAS[(first_index + last_index) // 2]), (low, high), note)
        largest_sizes = self.stability.largest[:, 0]
        noise_index = np.searchsorted(THETAS, _NOISE_THETA)
        fallback_index = np.flatnonzero(largest_sizes[:-1] >= _FALLBACK_FRACTION * largest_sizes[noise_index])[-1]
        note = (
            "The clusters have no plateau of stable number and sizes, so the threshold is the highest "
            f"at which the largest cluster keeps {_FALLBACK_FRACTION:.0%} of its members."
        )
        return Threshold(float(THETAS[fallback_index]), None, note)

    def _find_longest_plateau(self) -> tuple[int, int]:
        """Return the first and last index into THETAS of the longest plateau, or (0, 0).

        On a plateau, two or more large clusters contain most of the points, their count is constant, and their sizes
        vary by at most _SIZE_TOLERANCE.
        """
        sizes, counts = self.stability.largest, self.large_cluster_counts
        is_eligible = (counts >= 2) & (self.large_cluster_fractions >= _MIN_LARGE_CLUSTER_FRACTION)
        longest = (0, 0)
        for first_index in np.flatnonzero(is_eligible).tolist():
            size_changes = np.abs(sizes[first_index:] - sizes[first_index])[:, : counts[first_index]]
            has_stable_sizes = (size_changes <= _SIZE_TOLERANCE * sizes[first_index, : counts[first_index]]).all(1)
            is_stable = is_eligible[first_index:] & has_stable_sizes & (counts[first_index:] == counts[first_index])
            last_index = first_index + int(np.logical_and.accumulate(is_stable).sum()) - 1
            longest = max(
                longest, (first_index, last_index), key=lambda bounds: _LOG_THETAS[bounds[1]] - _LOG_THETAS[bounds[0]]
            )
        return longest
