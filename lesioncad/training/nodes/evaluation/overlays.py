"""A contact sheet of one scan's hits, misses and false positives."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lesioncad.atomic_write import write_atomically
from lesioncad.findings.finding import Finding
from lesioncad.training.nodes.data.conversion import LabeledScan
from lesioncad.training.nodes.evaluation.prompts import rasterize_masks
from lesioncad.training.nodes.matching import is_enlarged_node, match_findings

_HALF_WIDTH_MM = 55
_WINDOW_HU = (-160, 240)
_COLUMN_COUNT, _MAX_TILE_COUNT = 6, 36
_REFERENCE_COLOR, _FINDING_COLOR = "lime", "orange"


def write_overlay(path: Path, scan: LabeledScan, findings: Sequence[Finding], threshold: float) -> None:
    """Draw an axial tile for each enlarged node and each false positive, or delete `path` if there are none.

    References are green. The contours of the findings that reach `threshold` are orange.
    """
    hits, is_false_positive = match_findings(findings, scan.annotations, scan.is_fully_annotated)
    scores = np.array([finding.score for finding in findings])
    tiles = []
    for index, annotation in enumerate(scan.annotations):
        if is_enlarged_node(annotation):
            score = scores[hits[:, index]].max(initial=-1)
            outcome = "no candidate" if score < 0 else f"score {score:.2f}"
            title = f"{'Hit' if score >= threshold else 'Miss'}, {annotation.short_axis_mm:.0f} mm, {outcome}"
            tiles.append((annotation.ras, title))
    for finding in (findings[int(index)] for index in np.flatnonzero(is_false_positive & (scores >= threshold))):
        tiles.append((np.array(finding.ras), f"False positive, {finding.short_axis_mm:.0f} mm, {finding.score:.2f}"))
    if not (tiles := tiles[:_MAX_TILE_COUNT]):
        path.unlink(missing_ok=True)
        return
    column_count, row_count = min(len(tiles), _COLUMN_COUNT), -(-len(tiles) // _COLUMN_COUNT)
    figure = Figure(figsize=(2.4 * column_count, 2.6 * row_count), dpi=100)
    figure.subplots_adjust(0, 0, 1, 1 - 0.1 / row_count, 0.02, 0.12)
    shown_findings = [finding for finding in findings if finding.score >= threshold]
    for index, (center, title) in enumerate(tiles, 1):
        axes = figure.add_subplot(row_count, column_count, index)
        axes.set_title(title, fontsize=9)
        _draw_tile(axes, scan, shown_findings, center)
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, format="png")


def _draw_tile(axes: Axes, scan: LabeledScan, findings: Sequence[Finding], center: np.ndarray) -> None:
    ct = scan.ct.to_canonical()
    _, rows, columns = ct.compute_bounding_box([center - _HALF_WIDTH_MM, center + _HALF_WIDTH_MM])
    slice_index = int(np.clip(round(ct.to_ijk(center)[2]), 0, len(ct.array) - 1))
    tile = ct.crop((slice(slice_index, slice_index + 1), rows, columns))
    aspect = tile.spacing[1] / tile.spacing[0]
    axes.imshow(tile.array[0], "gray", vmin=_WINDOW_HU[0], vmax=_WINDOW_HU[1], aspect=aspect)
    reference_masks = [annotation.mask for annotation in scan.annotations if annotation.mask is not None]
    finding_masks = [finding.outline for finding in findings]
    for masks, color in ((reference_masks, _REFERENCE_COLOR), (finding_masks, _FINDING_COLOR)):
        if (union := rasterize_masks(masks, tile)[0]).any():
            axes.contour(union, [0.5], colors=color, linewidths=0.8)
    for annotation in scan.annotations:
        if annotation.mask is None and is_enlarged_node(annotation) and tile.find_voxel_index(annotation.ras):
            axes.plot(*tile.to_ijk(annotation.ras)[:2], "+", color=_REFERENCE_COLOR)
    axes.set_axis_off()
