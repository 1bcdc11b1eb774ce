"""The files of one case, and reading them."""

import hashlib
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from lesioncad.errors import InputError
from lesioncad.findings.measurement import measure_mask
from lesioncad.imaging.ct import read_ct
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import (
    compute_overlap_mm3,
    compute_volume_mm3,
    contains_point,
    find_interior_point,
    get_foreground_positions,
)
from lesioncad.imaging.volume_files import list_data_files
from lesioncad.training.nodes.datasets.case import NodeCase, ReferenceNode
from lesioncad.training.nodes.datasets.dicom_seg import read_referenced_ct, read_seg_masks
from lesioncad.training.nodes.datasets.label_maps import (
    create_outside_scan_error,
    read_label_map_masks,
    split_components,
)
from lesioncad.training.nodes.datasets.nih_annotations import read_node_points, read_points
from lesioncad.training.nodes.datasets.public_datasets import PublicCase

_MAX_MASK_DISTANCE_MM = 4


@dataclass(frozen=True)
class CaseFiles:
    ct: tuple[Path, ...]
    public: PublicCase | None = None
    is_fully_annotated: bool = False
    segs: tuple[Path, ...] = ()
    label_map: Path | None = None
    label_names: Path | None = None
    points: Path | None = None
    sizes: Path | None = None
    negatives: Path | None = None
    rejection_reason: str = ""  # raised by `load`, so that the case is reported as skipped

    def reject_if_unannotated(self, rejection_reason: str) -> "CaseFiles":
        """Return a copy with `rejection_reason` if there is no annotation and no earlier reason."""
        if self.segs or self.label_map or self.points or self.rejection_reason:
            return self
        return replace(self, rejection_reason=rejection_reason)

    def compute_fingerprint(self) -> str:
        files = (*self.ct, *self.segs, self.label_map, self.label_names, self.points, self.sizes, self.negatives)
        paths = [path for file in files if file for path in (file, *list_data_files(file))]
        states = [(path.absolute(), (state := path.stat()).st_size, state.st_mtime_ns) for path in paths]
        return hashlib.sha256(repr((states, self.rejection_reason)).encode()).hexdigest()[:32]

    def load(self) -> NodeCase:
        if self.rejection_reason:
            raise InputError(self.rejection_reason)
        point_nodes = read_node_points(self.points, self.sizes) if self.points else []
        ct = read_referenced_ct(self.ct, self.segs) if self.segs else read_ct(self.ct)
        if self.points and any(ct.find_voxel_index(point.ras) is None for point in point_nodes):
            raise create_outside_scan_error(self.points)
        masks, has_unannotated_part = self._read_masks(ct)
        if has_unannotated_part and not masks:
            raise InputError("It has an ignore label and no node, so it may hold nodes that nobody marked.")
        negatives = read_points(self.negatives) if self.negatives else []
        return NodeCase(
            ct,
            _match_points_to_masks(ct, masks, point_nodes),
            is_fully_annotated=self.is_fully_annotated and not has_unannotated_part,
            negatives=[
                point for point in negatives if ct.find_voxel_index(point) and _find_nearest_mask(masks, point) is None
            ],
            region=self.public.region if self.public else "auto",
        )

    def _read_masks(self, ct: Image) -> tuple[list[Image], bool]:
        """Return a mask for each node, and whether part of the scan is labelled as not annotated."""
        is_nih = bool(self.public and self.public.is_nih)  # which gives each node a label of its own
        if self.segs or not self.label_map:
            nodes: list[Image] = []
            for seg in reversed(self.segs):
                segments = read_seg_masks(seg, ct, all_are_nodes=self.public is not None)
                nodes += [
                    node for node in (segments if is_nih else _split_masks(segments)) if not _overlaps_any(node, nodes)
                ]
            return nodes, False
        labels, has_unannotated_part = read_label_map_masks(self.label_map, ct, self.label_names)
        return labels if is_nih and len(labels) > 1 else _split_masks(labels), has_unannotated_part


def _split_masks(masks: list[Image]) -> list[Image]:
    return [part for mask in masks for part in split_components(mask)]


def _overlaps_any(mask: Image, others: list[Image]) -> bool:
    """Return whether `mask` duplicates one of `others`, as when two readers segmented one node."""
    return any(
        2 * compute_overlap_mm3(mask, other) > min(compute_volume_mm3(mask), compute_volume_mm3(other))
        for other in others
    )


def _match_points_to_masks(ct: Image, masks: list[Image], point_nodes: list[ReferenceNode]) -> list[ReferenceNode]:
    """Match by position, because NIH's masks and points were made separately and differ in number and order."""
    unmatched_masks = [mask for mask in masks if not any(contains_point(mask, point.ras) for point in point_nodes)]
    # A point near a mask that contains another point belongs to a different node.
    matched_masks = [
        next((mask for mask in masks if contains_point(mask, point.ras)), None)
        or _find_nearest_mask(unmatched_masks, point.ras)
        for point in point_nodes
    ]
    if masks and point_nodes and not any(matched_masks):
        raise InputError("None of its marks lies in an outline, so the masks may be flipped or another scan's.")
    nodes = []
    for mask in masks:
        matched_points = [point for point, match in zip(point_nodes, matched_masks, strict=True) if match is mask]
        annotated_mm = matched_points[0].short_axis_mm if len(matched_points) == 1 else None
        nodes.append(
            ReferenceNode(find_interior_point(mask), mask, annotated_mm or measure_mask(ct, mask).short_axis_mm)
        )
    return nodes + [point for point, match in zip(point_nodes, matched_masks, strict=True) if match is None]


def _find_nearest_mask(masks: list[Image], ras: np.ndarray) -> Image | None:
    corners = ras + _MAX_MASK_DISTANCE_MM * np.array(list(product((-1, 1), repeat=3)))
    distances = {}
    for mask in masks:
        box = mask.compute_bounding_box(corners)
        if mask.array[box].any():
            cropped_mask = mask.crop(box)
            distances[mask] = np.linalg.norm(get_foreground_positions(cropped_mask) - ras, axis=1).min()
    return min(distances, key=distances.__getitem__, default=None)
