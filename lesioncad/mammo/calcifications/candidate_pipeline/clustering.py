"""Clusters of likely calcifications, scored by logistic regression on their features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from scipy.special import expit, logit

from lesioncad.mammo.calcifications.candidate_pipeline.candidates import Candidates
from lesioncad.mammo.calcifications.candidate_pipeline.contrast import Contrast
from lesioncad.mammo.calcifications.cluster import MIN_PARTICLE_COUNT, Cluster


@dataclass(frozen=True)
class ClusteringParameters:
    weights: Sequence[float]  # of the features in `cluster_candidates`, and then the intercept
    radius_mm: float
    link_mm: float
    min_probability: float  # of a candidate that is considered at all
    member_probability: float
    clear_probability: float  # of a member that is counted
    min_relative_height: float  # of a member that is counted


def cluster_candidates(
    contrast: Contrast, candidates: Candidates, probabilities: np.ndarray, parameters: ClusteringParameters
) -> list[Cluster]:
    """Link the likely calcifications among `candidates`, and score each connected component."""
    is_kept = probabilities[:, 0] <= 1 - parameters.min_probability
    candidates, (_, calcification, vessel) = candidates[is_kept], probabilities[is_kept].T
    positions_mm = candidates.pixels * contrast.pixel_mm
    members = np.flatnonzero(calcification >= parameters.member_probability)
    if len(members) < MIN_PARTICLE_COUNT:
        return []
    labels = link_points(positions_mm[members], parameters.link_mm)
    tree = KDTree(positions_mm)
    background_density = _compute_background_density(positions_mm, calcification, contrast.area_cm2)
    clusters = []
    for label in np.flatnonzero(np.bincount(labels) >= MIN_PARTICLE_COUNT):
        indices = members[labels == label]
        densest_index = indices[_find_densest(positions_mm[indices], calcification[indices], parameters.radius_mm)]
        neighbors = np.array(tree.query_ball_point(positions_mm[densest_index], 2 * parameters.radius_mm))
        distances = np.linalg.norm(positions_mm[neighbors] - positions_mm[densest_index], axis=1) / parameters.radius_mm
        second_to_fifth = np.pad(np.sort(calcification[neighbors[distances <= 1]])[::-1], (0, 5))[1:5]
        covariance = np.cov(positions_mm[indices].T, aweights=calcification[indices], bias=True)
        minor, major = np.sqrt(np.linalg.eigvalsh(covariance).clip(0))
        features = [
            *logit(second_to_fifth.clip(parameters.min_probability, 1 - parameters.min_probability)),
            *(np.log1p(calcification[neighbors[distances <= limit]].sum()) for limit in (0.5, 1)),
            -np.log1p(vessel[neighbors].sum()),
            -background_density,
            -np.log(max(1, major / (2 * minor + 1))),
            -max(0, 1 - contrast.depth_mm[candidates.cells][densest_index] / 8),
        ]
        is_counted = _select_counted(calcification[indices], candidates.height[indices], parameters)
        particles = candidates.pixels[indices[is_counted | (indices == densest_index)]]
        score = float(expit(np.dot([*features, 1], parameters.weights)))
        clusters.append(Cluster(score, particles, candidates.pixels[densest_index]))
    return clusters


def link_points(positions_mm: np.ndarray, link_mm: float) -> np.ndarray:
    """Return each point's connected component, where points within `link_mm` of each other are linked."""
    first, second = KDTree(positions_mm).query_pairs(link_mm, output_type="ndarray").T
    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(len(positions_mm),) * 2)
    return connected_components(links, directed=False)[1]


def _select_counted(probability: np.ndarray, height: np.ndarray, parameters: ClusteringParameters) -> np.ndarray:
    """Return the members to count. Among bright particles the classifier also accepts noise, so height matters."""
    is_clear = probability >= parameters.clear_probability
    if is_clear.any():
        is_clear &= height >= parameters.min_relative_height * np.median(height[is_clear])
    is_clear[np.argsort(-probability, kind="stable")[:MIN_PARTICLE_COUNT]] = True
    return is_clear


def _find_densest(positions_mm: np.ndarray, probability: np.ndarray, radius_mm: float) -> int:
    tree = KDTree(positions_mm)
    pairs = tree.sparse_distance_matrix(tree, radius_mm, output_type="ndarray")
    weights = probability[pairs["j"]] * (1 - (pairs["v"] / radius_mm) ** 2) ** 2
    return int(np.bincount(pairs["i"], weights).argmax())


def _compute_background_density(positions_mm: np.ndarray, probability: np.ndarray, area_cm2: float) -> float:
    """Return the fraction of square centimeters with a particle. Where it is high, a few together mean little."""
    _, square = np.unique((positions_mm // 10) @ [1, 10_000], return_inverse=True)
    return float(np.minimum(np.bincount(square, probability), 1).sum() / max(area_cm2, 30))
