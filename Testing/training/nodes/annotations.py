"""Writing a DICOM SEG, and comparing the outlines that were read with their labels."""

import highdicom as hd
import numpy as np
import pytest
from pydicom import uid
from pydicom.sr.codedict import codes

from lesioncad.imaging.masks import compute_dice, contains_point, crop_to_bounding_box


def create_seg(slices, array, description="Lymph node segmentations", label="node", kind="BINARY", jitter_mm=0.0):
    segments = [
        hd.seg.SegmentDescription(n, f"{label} {n}", codes.SCT.Tissue, codes.SCT.Tissue, "MANUAL")
        for n in range(1, array.max() + 1)
    ]
    segmentation = hd.seg.Segmentation(
        slices, array, kind, segments, uid.generate_uid(), 300, uid.generate_uid(), 1, "a", "b", "c", "d"
    )
    segmentation.SeriesDescription = description
    for groups in segmentation.PerFrameFunctionalGroupsSequence:
        position = groups.PlanePositionSequence[0]
        position.ImagePositionPatient = [round(value + jitter_mm, 7) for value in position.ImagePositionPatient]
    return segmentation


def assert_masks(case, labels, *groups):
    nodes = [node for node in case.nodes if node.mask is not None]
    assert len(nodes) == len(groups)
    for values in groups:
        expected = crop_to_bounding_box(labels.with_array(np.isin(labels.array, values)))
        (node,) = [node for node in nodes if contains_point(expected, node.ras)]
        assert compute_dice(node.mask, expected) == pytest.approx(1, abs=1e-4)
