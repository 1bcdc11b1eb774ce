"""From clusters to whole regions: clusters on arteries lose score, and the others take in the particles near them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit, logit

from lesioncad.mammo.calcifications.candidate_pipeline.candidates import Candidates
from lesioncad.mammo.calcifications.candidate_pipeline.clustering import link_points
from lesioncad.mammo.calcifications.cluster import Cluster

_MIN_PROBABILITY = 0.02  # of a candidate that is considered at all


@dataclass(frozen=True)
class RegionParameters:
    """The wall fraction at a point is the vessel walls' share of the calcium within `wall_radius_mm` of it."""

    link_mm: float
    min_probability: float  # of a particle that joins a region
    min_relative_height: float  # of such a particle, to the median of the region's best cluster
    wall_radius_mm: float
    max_wall_fraction: float  # above it, a particle joins no region and a cluster loses score
    wall_fraction_weight: float  # logits for each unit of a cluster's excess
    max_wall_count: float  # the expected number of wall candidates in the breast, above which every cluster loses score
    wall_count_weight: float  # logits for each unit of the log of the excess


def grow_regions(
    clusters: Sequence[Cluster],
    candidates: Candidates,
    probabilities: np.ndarray,
    pixel_mm: float,
    parameters: RegionParameters,
) -> list[Cluster]:
    """Return one cluster for each region, with the score and center of its best cluster and all of its particles."""
    if not clusters:
        return []
    is_kept = probabilities[:, 0] <= 1 - _MIN_PROBABILITY
    candidates, (_, calcification, wall) = candidates[is_kept], probabilities[is_kept].T
    tree = KDTree(candidates.pixels)
    pairs = tree.sparse_distance_matrix(tree, parameters.wall_radius_mm / pixel_mm, output_type="ndarray")
    wall_fraction = np.divide(*(np.bincount(pairs["i"], values[pairs["j"]]) for values in (wall, wall + calcification)))
    members = [tree.query(cluster.particles)[1] for cluster in clusters]
    excess = np.array([wall_fraction[indices].mean() - parameters.max_wall_fraction for indices in members]).clip(0)
    logits = logit([cluster.score for cluster in clusters]) - parameters.wall_fraction_weight * excess
    logits -= parameters.wall_count_weight * np.log(max(1, wall.sum() / parameters.max_wall_count))

    # A candidate that cannot join a region keeps a label of its own.
    can_join = (calcification >= parameters.min_probability) & (wall_fraction <= parameters.max_wall_fraction)
    labels = -1 - np.arange(len(wall))
    labels[can_join] = link_points(pixel_mm * candidates.pixels[can_join], parameters.link_mm)
    regions, is_used = [], np.zeros(len(wall), bool)
    for index in np.argsort(-logits, kind="stable"):
        indices = members[index]
        if is_used[indices].any():
            continue
        is_linked = np.isin(labels, labels[indices])
        is_used |= is_linked
        is_linked &= candidates.height >= parameters.min_relative_height * np.median(candidates.height[indices])
        is_linked[indices] = True
        regions.append(Cluster(float(expit(logits[index])), candidates.pixels[is_linked], clusters[index].center))
    return regions
