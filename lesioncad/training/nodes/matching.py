"""Matching points and findings with a scan's annotations."""

from collections.abc import Sequence

import numpy as np

from lesioncad.findings.finding import Finding
from lesioncad.imaging.masks import contains_point, contains_points
from lesioncad.nodes.scoring import ENLARGED_MM
from lesioncad.training.nodes.data.conversion import Annotation
from lesioncad.training.nodes.data.shard_format import PointKind

BACKGROUND, IGNORED = -1, -2

_MIN_HIT_RADIUS_MM = 7.5
_MIN_IGNORED_RADIUS_MM = 10
_NEGATIVE_RADIUS_MM = 6


def is_enlarged_node(annotation: Annotation) -> bool:
    """A node whose short axis is NaN, because its data set gives none, counts as enlarged."""
    return annotation.kind == PointKind.NODE and not annotation.short_axis_mm < ENLARGED_MM


def label_points(points: np.ndarray, annotations: Sequence[Annotation], is_fully_annotated: bool) -> np.ndarray:
    """Return for each RAS point (N, 3) the index in `annotations` of its enlarged node, or BACKGROUND or IGNORED.

    An enlarged node takes precedence over an ignored annotation. Of two nodes, the one with the nearer center does.
    """
    labels = np.full(len(points), BACKGROUND if is_fully_annotated else IGNORED)
    is_ignored, node_distance_mm = np.zeros(len(points), bool), np.full(len(points), np.inf)
    for index, annotation in enumerate(annotations):
        distance_mm = np.linalg.norm(points - annotation.ras, axis=1)
        if annotation.kind in (PointKind.NEGATIVE, PointKind.LESION):
            labels[(distance_mm <= _NEGATIVE_RADIUS_MM) & (labels < 0)] = BACKGROUND
            continue
        if annotation.mask is not None:
            is_inside = distance_mm <= np.linalg.norm(annotation.mask.get_corners() - annotation.ras, axis=1).max()
            is_inside[is_inside] = contains_points(annotation.mask, points[is_inside])
            is_ignored |= is_inside
        else:
            radius_mm = np.fmax(annotation.short_axis_mm / 2, _MIN_HIT_RADIUS_MM)
            is_inside = distance_mm <= radius_mm
            min_radius_mm = 2 * radius_mm if is_enlarged_node(annotation) else _MIN_IGNORED_RADIUS_MM
            is_ignored |= distance_mm <= np.fmax(annotation.short_axis_mm, min_radius_mm)
        if is_enlarged_node(annotation):
            is_nearest = is_inside & (distance_mm < node_distance_mm)
            labels[is_nearest], node_distance_mm[is_nearest] = index, distance_mm[is_nearest]
    return np.where(is_ignored & (labels < 0), IGNORED, labels)


def match_findings(
    findings: Sequence[Finding], annotations: Sequence[Annotation], is_fully_annotated: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return `hits[finding, annotation]`, set only for enlarged nodes, and whether each finding is a false positive.

    A finding matches by `label_points` of its position, and also every point annotation that its mask contains.
    """
    labels = label_points(np.reshape([finding.ras for finding in findings], (-1, 3)), annotations, is_fully_annotated)
    hits, is_false_positive = labels[:, None] == np.arange(len(annotations)), labels == BACKGROUND
    for index, annotation in enumerate(annotations):
        if annotation.mask is None and annotation.kind in (PointKind.NODE, PointKind.IGNORED):
            is_covering = np.array([contains_point(finding.outline, annotation.ras) for finding in findings], bool)
            hits[:, index] |= is_covering & is_enlarged_node(annotation)
            is_false_positive &= ~is_covering
    return hits, is_false_positive
