"""Calcification clusters as findings."""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from lesioncad.atomic_write import StrPath
from lesioncad.findings.finding import Finding
from lesioncad.findings.measurement import to_point
from lesioncad.imaging.image import Image
from lesioncad.mammo.breast import Breast
from lesioncad.mammo.calcifications.cluster import Cluster
from lesioncad.mammo.calcifications.model import load_calcification_model
from lesioncad.mammo.scores import format_calcification_note

_MAX_CLUSTERS = 30  # applies only below the model's threshold
_MARGIN_MM = 0.4  # from the outermost particle centers to the contour


def detect_calcifications(
    mammogram: Image, breast: Breast, min_score: float | None = None, *, model: StrPath | None = None
) -> list[Finding]:
    """Return clusters by falling score; none if the pixels are too coarse to show calcifications."""
    if format_calcification_note(mammogram):
        return []
    loaded = load_calcification_model(model)
    min_score = loaded.card.threshold if min_score is None else min_score
    matrix, clusters = loaded.detector.find_clusters(mammogram, breast)
    grid = Image(np.zeros((1, 1, 1)), matrix)
    return [
        _create_finding(mammogram, breast, grid, cluster)
        for rank, cluster in enumerate(sorted(clusters, key=lambda cluster: -cluster.score))
        if cluster.score >= min_score and (rank < _MAX_CLUSTERS or cluster.score >= loaded.card.threshold)
    ]


def _create_finding(mammogram: Image, breast: Breast, grid: Image, cluster: Cluster) -> Finding:
    """The mask is the particles' convex hull, drawn with the chest wall on the left so that it mirrors exactly."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    circle = np.column_stack([np.sin(angles), np.cos(angles)]) * _MARGIN_MM / grid.spacing[0].round(9)
    points = (cluster.particles[:, None] + circle).reshape(-1, 2)
    hull = grid.to_ras(np.pad(points[ConvexHull(points).vertices, ::-1], ((0, 0), (0, 1))))
    source = breast.orient_chest_left(mammogram)
    block = source.crop((slice(0, 1), *source.compute_bounding_box(hull)[1:]))
    inside = _fill_convex_polygon(block.array.shape[1:], block.to_ijk(hull)[:, 1::-1].round(4))
    mask = breast.orient_chest_left(block.with_array(inside[None]))
    count = len(cluster.particles)
    finding = Finding.from_mask("calcifications", cluster.score, mammogram, mask, count=count)
    return replace(finding, ras=to_point(grid.to_ras([*cluster.center[::-1], 0])), suspicion=cluster.suspicion)


def _fill_convex_polygon(shape: tuple[int, ...], vertices: np.ndarray) -> np.ndarray:
    """Return the pixels whose centers lie in the polygon of (row, column) `vertices`.

    Each row is one interval. Testing every pixel, as scikit-image does, takes 0.1 s for a region of 50 mm.
    """
    rows, start, stop = np.arange(shape[0])[:, None], vertices, np.roll(vertices, -1, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        fractions = (rows - start[:, 0]) / (stop - start)[:, 0]
        crossings = start[:, 1] + fractions * (stop - start)[:, 1]
    is_crossed, columns = (fractions >= 0) & (fractions <= 1), np.arange(shape[1])
    left, right = np.where(is_crossed, crossings, np.inf).min(1), np.where(is_crossed, crossings, -np.inf).max(1)
    return (columns >= left[:, None]) & (columns <= right[:, None])
