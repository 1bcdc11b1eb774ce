from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage as ndi

from lesioncad import Image
from lesioncad.nodes import candidate_detector
from lesioncad.nodes.candidate_detector import find_peaks
from lesioncad.nodes.model import load_node_model
from Testing.nodes.phantoms import create_ball, create_scan


def test_the_peaks_are_those_of_a_maximum_filter_in_descending_order():
    logits = np.random.default_rng(0).normal(size=(9, 10, 11))
    is_peak = (logits == ndi.maximum_filter(logits, 3, mode="constant", cval=-np.inf)) & (logits > 1)
    indices, _ = find_peaks(logits, 1)
    assert logits[tuple(indices.T)].tolist() == sorted(logits[is_peak], reverse=True)


def test_a_peak_between_voxels_is_located_between_them():
    center = np.array([4.0, 4.3, 5.6])
    logits = -1.5 * ((np.moveaxis(np.indices((9, 9, 11)), 0, -1) - center) ** 2).sum(-1)
    assert find_peaks(logits, -5)[1] == pytest.approx(center[None], abs=0.08)


def test_a_long_scan_gives_the_same_candidates_in_chunks(ct_with_synthetic_nodes, monkeypatch):
    ct, nodes = ct_with_synthetic_nodes
    detector, bounds = (
        load_node_model().detector,
        (np.subtract(nodes[0].ras, (50, 50, 120)), np.add(nodes[0].ras, (50, 50, 120))),
    )
    whole = detector.find_candidates(ct, *bounds)
    monkeypatch.setattr(candidate_detector, "_CHUNK_SLICES", 32)
    chunked = np.array([candidate.ras for candidate in detector.find_candidates(ct, *bounds)])
    assert len(whole) >= 2
    assert all(np.linalg.norm(chunked - candidate.ras, axis=1).min() < 1.5 for candidate in whole[:2])


def test_the_coarse_pass_treats_a_mass_as_the_fine_pass_treats_one_of_half_its_size():
    small, detector = create_scan((create_ball(22, (5, 0, -3)), 50)), load_node_model().detector
    large = Image(small.array, np.diag([2, 2, 2, 1]) @ small.ijk_to_ras)

    def find_candidates(ct, half_width_mm, coarse_pass):
        spec = replace(detector.spec, parameters=detector.spec.parameters | {"coarse_pass": coarse_pass})
        peaks = replace(detector, spec=spec).find_candidates(ct, np.full(3, -half_width_mm), np.full(3, half_width_mm))
        return np.array([[*peak.ras, peak.diameter_mm, peak.logit] for peak in peaks])

    expected = find_candidates(small, 30, None)[0] * [2, 2, 2, 2, 1]
    for min_diameter_mm, is_kept in ((expected[3] - 1, True), (expected[3] + 1, False)):
        candidates = find_candidates(large, 60, {"scale": 2, "min_diameter_mm": min_diameter_mm})
        assert np.isclose(candidates, expected, atol=0.01).all(1).any() == is_kept
