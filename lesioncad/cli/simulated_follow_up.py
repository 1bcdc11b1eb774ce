"""The demo's patient: the sample CT as a baseline, and later scans in which its lesions are rescaled."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
from scipy import ndimage as ndi

import lesioncad
from lesioncad.findings.finding import Finding
from lesioncad.findings.recist import MAX_NODAL_TARGETS
from lesioncad.findings.review import Review
from lesioncad.follow_up.sampling import get_voxel_positions
from lesioncad.imaging.image import Image
from lesioncad.imaging.masks import compute_centroid
from lesioncad.review.state import ReviewState
from lesioncad.training.nodes.blending_insertion import insert_demo_nodes

NODULE_RAS = (-55.0, -86.0, -117.5)  # the sample's real lung nodule
SCALES_BY_WEEK = {8: 0.6, 16: 0.9}  # of the lesions' baseline diameters

_BASELINE_DATE = date(2020, 1, 6)
_NOTE = "For this demonstration, simulated nodes were inserted into a real CT, and the later scans are warped copies."
_WARP_EXTENT = 2.5  # the radius of the warped tissue, in lesion radii
_SHIFT_MM_PER_WEEK = np.array([1.5, -1, 20])


def create_baseline(sample: Image) -> tuple[Image, list[Finding]]:
    """Return `sample` with simulated nodes, and its lesions: the lung nodule, then the nodes by descending size."""
    ct, nodes = insert_demo_nodes(sample)
    ct = Image(ct.array, ct.ijk_to_ras, replace(sample.source, notes=(_NOTE,), study_date=_BASELINE_DATE))
    clicked = [lesioncad.segment_lesion(ct, NODULE_RAS), *(lesioncad.node_at(ct, node.ras) for node in nodes)]
    return ct, [finding for finding in clicked if finding]


def create_baseline_review(lesions: Sequence[Finding]) -> ReviewState:
    """Return a review that accepts `lesions`, and has the nodule and two measurable nodes as targets."""
    state = ReviewState()
    for index, lesion in enumerate(lesions):
        organ = "" if lesion.lesion_type.is_nodal else "Lung"
        review = Review(
            "accepted", organ=organ, is_target=index <= MAX_NODAL_TARGETS and lesion.recist_category == "measurable"
        )
        state = state.add_finding(replace(lesion, review=review))
    return state


def simulate_follow_up(baseline: Image, lesions: Sequence[Finding], week: int) -> Image:
    """Return the scan of a key of `SCALES_BY_WEEK`, with another origin and fewer slices than `baseline`."""
    ct = baseline.with_array(baseline.array.copy())
    for lesion in lesions:
        _rescale_lesion(ct, lesion, SCALES_BY_WEEK[week])
    ct = ct.crop((slice(week // 4, None), slice(None), slice(None)))
    matrix = ct.ijk_to_ras.copy()
    matrix[:3, 3] += week * _SHIFT_MM_PER_WEEK
    return Image(ct.array, matrix, replace(baseline.source, study_date=_BASELINE_DATE + timedelta(weeks=week)))


def _rescale_lesion(ct: Image, lesion: Finding, scale: float) -> None:
    """Scale `lesion` about its centroid in place. The tissue around it stretches to fill the space."""
    center, radius_mm = compute_centroid(lesion.outline), lesion.long_axis_mm / 2
    extent_mm = _WARP_EXTENT * radius_mm
    block = ct.crop(ct.compute_bounding_box([center - extent_mm, center + extent_mm]))
    offsets = get_voxel_positions(block) - center
    distances_mm = np.linalg.norm(offsets, axis=-1, keepdims=True).clip(1e-6, extent_mm)
    source_distances_mm = np.interp(distances_mm, (0, scale * radius_mm, extent_mm), (0, radius_mm, extent_mm))
    indices = np.moveaxis(block.to_ijk(center + offsets * source_distances_mm / distances_mm), -1, 0)[::-1]
    block.array[:] = ndi.map_coordinates(block.array, indices, order=1, mode="nearest")
