import numpy as np
import pytest

from lesioncad.imaging.masks import compute_overlap_mm3
from lesioncad.nodes.localizer import locate_anatomy


def test_the_demo_nodes_are_enlarged_separate_and_mediastinal(ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    assert sorted(node.short_axis_mm for node in nodes) == pytest.approx([12, 14, 17, 20], abs=3.5)
    assert set(locate_anatomy(ct).get_regions([node.ras for node in nodes])) == {"mediastinum"}
    assert not any(compute_overlap_mm3(a.outline, b.outline) for a in nodes for b in nodes if a is not b)


def test_fat_becomes_soft_tissue_in_the_masks_and_distant_voxels_do_not_change(sample_ct, ct_with_synthetic_nodes):
    ct, nodes = ct_with_synthetic_nodes
    original = sample_ct.to_canonical().array.clip(-1000, 1500)
    is_changed = ct.array != original
    for node in nodes:
        mask = node.mask_on(ct)
        assert np.median(original[mask]) < 0 < 30 < np.median(ct.array[mask])
        corners = node.outline.get_corners()
        is_changed[ct.compute_bounding_box([corners.min(0) - 8, corners.max(0) + 8])] = False
    assert not is_changed.any()
