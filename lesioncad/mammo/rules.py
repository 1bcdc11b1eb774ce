"""The paper's rules, which derive findings from the cluster map."""

from collections.abc import Iterator

import numpy as np
from scipy import ndimage as ndi
from skimage.measure import label

from lesioncad.findings.finding import Finding
from lesioncad.findings.lesion_types import Kind
from lesioncad.imaging.image import Image
from lesioncad.mammo.tile_clustering import EIGHT_CONNECTIVITY, TISSUE, TileClustering

MAX_ISOLATED_TILES = 4
MIN_DEPTH_MM = 6.0
_HALF_SCORE_DISTANCE = 10.0  # standard deviations


def find_rule_regions(
    clustering: TileClustering, theta: float | None = None
) -> Iterator[tuple[Kind, float, np.ndarray]]:
    """Yield each detection's kind, score and tile mask. The score rises with the distance from the mean tile."""
    labels = clustering.labels_at(theta)
    distance = np.zeros(labels.shape)
    distance.flat[clustering.tiles] = np.linalg.norm(clustering.points, axis=1)
    # A group that touches the strip or the muscle merges with it here, and so is not isolated.
    groups, _ = ndi.label(labels != TISSUE, EIGHT_CONNECTIVITY)
    regions = label(np.where(labels > TISSUE, labels, 0), connectivity=2)
    is_excluded = (labels < TISSUE) | (clustering.depth_mm - clustering.zones.spacing[:2].max() / 2 <= MIN_DEPTH_MM)
    rules: list[tuple[Kind, np.ndarray, np.ndarray]] = [
        ("mass", groups, np.bincount(groups.ravel()) <= MAX_ISOLATED_TILES),
        ("calcifications", regions, np.bincount(regions.ravel()) > MAX_ISOLATED_TILES),
    ]
    for kind, components, is_accepted in rules:
        is_accepted[0] = is_accepted[components[is_excluded]] = False
        for component in np.flatnonzero(is_accepted):
            tiles = components == component
            mean_distance = distance[tiles].mean()
            yield kind, float(mean_distance / (mean_distance + _HALF_SCORE_DISTANCE)), tiles


def detect_by_rules(
    mammogram: Image, clustering: TileClustering, theta: float | None = None, min_score: float = 0.0
) -> list[Finding]:
    """Return isolated small clusters as masses, and large internal clusters as calcification regions."""
    return [
        Finding.from_mask(kind, score, mammogram, clustering.to_pixel_mask(tiles))
        for kind, score, tiles in find_rule_regions(clustering, theta)
        if score >= min_score
    ]
