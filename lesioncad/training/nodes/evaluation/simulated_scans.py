"""Variants of a labeled scan with simulated nodes. The scan's own nodes count as neither hits nor false positives."""

from dataclasses import replace

import numpy as np

from lesioncad.nodes.localizer import create_search_region
from lesioncad.nodes.resampling import LPS
from lesioncad.training.nodes.blending_insertion import insert_blended_nodes
from lesioncad.training.nodes.data.conversion import Annotation, LabeledScan, convert_points
from lesioncad.training.nodes.data.shard_format import PointKind, ScanShard
from lesioncad.training.nodes.synthesis.whole_scan import insert_nodes

_NODES_PER_VARIANT = 14
_BLENDED_SHORT_AXES_MM = (10, 11, 12, 14, 16, 20)


def create_deformed_variant(
    scan: LabeledScan, shard: ScanShard, seed: int, region: str = "auto"
) -> tuple[LabeledScan, list[str]]:
    """Insert nodes with the training's simulator into `shard`, which is `convert_scan(scan)`.

    Returns the variant, and the anatomical group of each inserted node. Those are its first annotations.
    """
    ijk_to_ras = np.array(shard.metadata["ijk_to_ras"])
    if region != "auto":
        is_searched = create_search_region(scan.ct, region).contains(ijk_to_ras[:3, 3] + shard.sites[:, :3] @ LPS)
        shard = replace(shard, sites=shard.sites[is_searched])
    occupied = np.nan_to_num(convert_points(scan.annotations, ijk_to_ras), nan=15)
    ct, nodes = insert_nodes(shard, _NODES_PER_VARIANT, seed, occupied)
    variant = replace(scan, ct=ct, annotations=[*(node for _, node in nodes), *_ignore_nodes(scan)])
    return variant, [group.name.lower() for group, _ in nodes]


def create_blended_variant(scan: LabeledScan, seed: int, region: str = "auto") -> LabeledScan:
    """Insert nodes with the second simulator, which no network is trained on."""
    occupied = [annotation.ras for annotation in scan.annotations if annotation.kind == PointKind.NODE]
    ct, findings = insert_blended_nodes(scan.ct, _BLENDED_SHORT_AXES_MM, seed, region, occupied)
    nodes = [Annotation(PointKind.NODE, np.array(node.ras), node.short_axis_mm, node.outline) for node in findings]
    return replace(scan, ct=ct, annotations=[*nodes, *_ignore_nodes(scan)])


def _ignore_nodes(scan: LabeledScan) -> list[Annotation]:
    return [
        annotation._replace(kind=PointKind.IGNORED) if annotation.kind == PointKind.NODE else annotation
        for annotation in scan.annotations
    ]
